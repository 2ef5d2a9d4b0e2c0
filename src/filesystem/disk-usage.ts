import { join } from 'node:path';
import { createEventLoopYielder } from '../common/concurrency/event-loop-yielder.ts';
import { listDirectory, tryFileOperation, tryLstat } from './file-operations.ts';

const STAT_BLOCK_BYTES = 512;

/** `byteCount` excludes files with other hard links, since removing those frees nothing. */
export type DiskUsage = { byteCount: number; modifiedAtMs: number };

/** The paths of the entries of `directory`. Empty if it is missing or cannot be read. */
export const listEntries = (directory: string): string[] =>
  (tryFileOperation(() => listDirectory(directory)) ?? []).map((name) => join(directory, name));

/** Returns the allocated size and the latest mtime of the trees at `paths`. It follows no link. */
export async function measureDiskUsage(paths: readonly string[]): Promise<DiskUsage> {
  const yielder = createEventLoopYielder();
  const usage = { byteCount: 0, modifiedAtMs: 0 };
  const pendingPaths = [...paths];
  for (let path = pendingPaths.pop(); path !== undefined; path = pendingPaths.pop()) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const stats = tryLstat(path);
    if (!stats) continue;
    usage.modifiedAtMs = Math.max(usage.modifiedAtMs, stats.mtimeMs);
    if (stats.isDirectory() || stats.nlink === 1) usage.byteCount += stats.blocks * STAT_BLOCK_BYTES;
    if (stats.isDirectory()) for (const entry of listEntries(path)) pendingPaths.push(entry);
  }
  return usage;
}
