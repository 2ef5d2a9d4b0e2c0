import fs from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { createEventLoopYielder } from '../common/concurrency/event-loop-yielder.ts';
import { listReviewEntries } from '../domain/harness/review-layout.ts';
import type { SnapshotFile } from '../domain/mission/snapshot-file.ts';
import {
  hasErrorCode,
  isSafeRelativePath,
  listParentPaths,
  lstatWithin,
  removeTree,
  tryFileOperation,
  tryLstat,
} from '../filesystem/file-operations.ts';

/** Up to this many files, synchronous removal is cheaper than dispatching each to the thread pool. */
const MAX_SYNC_REMOVAL_FILES = 32;

/**
 * Creates a read-only copy of a booking's snapshot. A symbolic link is recreated only if its target is a file of the
 * copy. Any other link, and a file that was booked by hash only, becomes a text file that describes it.
 */
export async function createReviewCopy(
  copyDirectory: string,
  files: readonly SnapshotFile[],
  readBlob: (hash: string) => Promise<Uint8Array>,
  extraFiles: Record<string, string> = {},
): Promise<{ remove(): Promise<void> }> {
  if (tryLstat(copyDirectory)) await removeTree(copyDirectory);
  fs.mkdirSync(copyDirectory, { recursive: true, mode: 0o700 });
  const yielder = createEventLoopYielder();
  const directories = new Set(['']);
  const entries = listReviewEntries(files).filter((entry) => isSafeRelativePath(entry.path));
  const regularFilePaths = new Set(entries.filter((file) => file.type !== 'symlink').map((file) => file.path));

  function createEntry(path: string, create: (target: string) => void): void {
    try {
      for (const parent of listParentPaths(path).filter((parent) => !directories.has(parent))) {
        fs.mkdirSync(join(copyDirectory, parent));
        directories.add(parent);
      }
      create(join(copyDirectory, path));
    } catch (error) {
      // The first entry with a given path wins, so a doer's file cannot impersonate one of `extraFiles`.
      if (!hasErrorCode(error, ['EEXIST', 'ENAMETOOLONG'])) throw error;
    }
  }
  const writeFile = (path: string, content: string | Uint8Array, mode = 0o444) =>
    createEntry(path, (target) => fs.writeFileSync(target, content, { mode, flag: 'wx' }));

  function writeLink(path: string, target: string): void {
    const destination = join(dirname(path), target);
    if (target.startsWith('/') || !regularFilePaths.has(destination))
      writeFile(path, `[a symbolic link to ${target}]\n`);
    else
      createEntry(path, (linkPath) =>
        fs.symlinkSync(relative(dirname(linkPath), join(copyDirectory, destination)), linkPath),
      );
  }

  try {
    for (const [path, text] of Object.entries(extraFiles)) if (isSafeRelativePath(path)) writeFile(path, text);
    for (const { path, type, blobHash, note } of entries) {
      if (yielder.shouldYield()) await yielder.yieldControl();
      if (blobHash === null) writeFile(path, note);
      else if (type === 'symlink') writeLink(path, Buffer.from(await readBlob(blobHash)).toString());
      else writeFile(path, await readBlob(blobHash), type === 'executable' ? 0o555 : 0o444);
    }
    for (const directory of directories) fs.chmodSync(join(copyDirectory, directory), 0o500);
  } catch (error) {
    await removeTree(copyDirectory);
    throw error;
  }
  const removeSynchronously = () => {
    for (const directory of directories)
      if (lstatWithin(copyDirectory, directory)?.isDirectory()) fs.chmodSync(join(copyDirectory, directory), 0o700);
    fs.rmSync(copyDirectory, { recursive: true, force: true });
  };
  return {
    async remove() {
      if (entries.length > MAX_SYNC_REMOVAL_FILES || tryFileOperation(removeSynchronously) === null)
        await removeTree(copyDirectory);
    },
  };
}
