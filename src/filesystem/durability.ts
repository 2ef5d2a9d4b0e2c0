import { execFile } from 'node:child_process';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { ignoreInaccessible, writeJsonRecord } from './file-operations.ts';
import { encodeBytes } from './path-encoding.ts';

const CONCURRENT_SYNCS = 16;
/** Above this many files, one flush of their file system is faster than an fsync of each. */
const MAX_INDIVIDUAL_SYNCS = 256;

async function syncPath(path: string): Promise<void> {
  const handle = await open(encodeBytes(path), 'r').catch(ignoreInaccessible);
  await handle?.sync().finally(() => handle.close());
}

/** Flushes regular files and directories to disk. Skips those that do not exist. */
export async function syncPaths(paths: Iterable<string>): Promise<void> {
  const remainingPaths = new Set(paths).values();
  const drainQueue = async () => {
    for (const path of remainingPaths) await syncPath(path);
  };
  await Promise.all(Array.from({ length: CONCURRENT_SYNCS }, drainQueue));
}

/** Flushes `files`, which are all directly in `directory`, and the directory itself. */
export async function syncDirectory(directory: string, files: readonly string[]): Promise<void> {
  if (files.length > MAX_INDIVIDUAL_SYNCS) await promisify(execFile)('/bin/sync', ['-f', directory]);
  else await syncPaths([...files, directory, dirname(directory)]);
}

/** Like `writeJsonRecord`, and the record also survives a power failure. */
export async function writeSyncedRecord(path: string, record: unknown): Promise<void> {
  writeJsonRecord(path, record, { flush: true });
  await syncPaths([dirname(path), dirname(dirname(path))]);
}
