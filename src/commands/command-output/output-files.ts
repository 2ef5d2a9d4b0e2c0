import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { ignoreInaccessible } from '../../filesystem/file-operations.ts';

/** The maximum size of one command's stored output. */
export const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;

/** `hash` comes from an event that another host may have written, so it is escaped. */
export const getOutputPath = (directory: string, hash: string): string =>
  join(directory, `${encodeURIComponent(hash)}.log`);

/** Writes `content` under its hash, atomically, and returns that hash. */
export async function writeOutputFile(directory: string, content: Uint8Array): Promise<string> {
  const hash = sha256(content);
  const path = getOutputPath(directory, hash);
  const temporaryPath = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  try {
    await writeFile(temporaryPath, content, { mode: 0o600, flush: true });
    await rename(temporaryPath, path);
  } catch (error) {
    await rm(temporaryPath, { force: true });
    throw error;
  }
  return hash;
}

export const readOutputFile = (directory: string, hash: string): Promise<Buffer | null> =>
  readFile(getOutputPath(directory, hash)).catch(ignoreInaccessible);
