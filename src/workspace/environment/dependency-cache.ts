import fs from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import { sha256 } from '../../domain/events/hash-chain.ts';
import {
  hasErrorCode,
  ignoreInaccessible,
  lstatWithin,
  readJsonRecord,
  removeTree,
  tryFileOperation,
  tryLstat,
  writeJsonRecord,
} from '../../filesystem/file-operations.ts';
import { type MirrorRequest, mirrorDirectories } from './mirror-directories.ts';

const MAX_CACHE_ENTRIES_PER_REPOSITORY = 2;
const MAX_CACHE_ENTRIES = 8;

const cloneRecordSchema = z.object({
  roots: z.array(z.string()),
  /**
   * Two elements per file: its path, then its stat signatures in the checkout and in the clone at the time of copying.
   */
  stamps: z.array(z.string()),
});
type CloneRecord = z.infer<typeof cloneRecordSchema>;

export interface DependencyCache {
  /** Copies the checkout's paths into a worktree, and writes a record of them to its `metadataDirectory`. */
  cloneDependencies(mirror: MirrorRequest, metadataDirectory: string): Promise<void>;
  /** Moves the copies out of a worktree that is about to be removed. */
  saveToCache(checkoutRoot: string, worktreeDirectory: string, metadataDirectory: string): Promise<void>;
}

export const getSparesDirectory = (storeDirectory: string): string => join(storeDirectory, 'spares');

function readCloneRecord(directory: string): CloneRecord | null {
  try {
    return readJsonRecord(join(directory, 'clones.json'), cloneRecordSchema);
  } catch {
    // A power failure has corrupted the record, so the files cannot be trusted.
    return null;
  }
}

/** Returns false if the paths are on different file systems, or `sourcePath` no longer exists. */
function tryRename(sourcePath: string, targetPath: string): boolean {
  try {
    fs.renameSync(sourcePath, targetPath);
    return true;
  } catch (error) {
    if (!hasErrorCode(error, ['EXDEV'])) ignoreInaccessible(error);
    return false;
  }
}

/**
 * Dependencies are real copies, since a write through a hard link would modify the user's file. To make that cheap, a
 * removed worktree's copies go into a cache under `spares/`. The next worktree takes that cache entry, and copies only
 * the files that have changed on either side.
 */
export function openDependencyCache(storeDirectory: string): DependencyCache {
  const cacheDirectory = getSparesDirectory(storeDirectory);
  const getRepositoryHash = (checkoutRoot: string) => sha256(checkoutRoot).slice(0, 24);
  const listCacheEntries = () => (tryFileOperation(() => fs.readdirSync(cacheDirectory)) ?? []).sort().reverse();
  const getCachedPath = (cacheEntry: string, root: string) => join(cacheEntry, sha256(root));

  function takeCacheEntry(checkoutRoot: string, metadataDirectory: string): CloneRecord | null {
    const name = listCacheEntries().find((cacheEntry) => cacheEntry.includes(getRepositoryHash(checkoutRoot)));
    if (!name || !tryRename(join(cacheDirectory, name), join(metadataDirectory, 'spare'))) return null;
    return readCloneRecord(join(metadataDirectory, 'spare'));
  }

  return {
    async cloneDependencies(mirror, metadataDirectory) {
      const { sourceRoot, targetRoot, roots } = mirror;
      const cacheEntry = takeCacheEntry(sourceRoot, metadataDirectory);
      if (cacheEntry) {
        const entryDirectory = join(metadataDirectory, 'spare');
        for (const root of roots) tryRename(getCachedPath(entryDirectory, root), join(targetRoot, root));
      }
      const signatures = await mirrorDirectories(mirror, cacheEntry?.stamps ?? []);
      writeJsonRecord(join(metadataDirectory, 'clones.json'), { roots, stamps: signatures });
      await removeTree(join(metadataDirectory, 'spare'));
    },

    async saveToCache(checkoutRoot, worktreeDirectory, metadataDirectory) {
      const roots = readCloneRecord(metadataDirectory)?.roots;
      if (!roots || !tryLstat(worktreeDirectory)?.isDirectory()) return;
      const cacheEntry = join(
        cacheDirectory,
        `${Date.now()}.${getRepositoryHash(checkoutRoot)}.${basename(metadataDirectory)}`,
      );
      fs.mkdirSync(cacheEntry, { recursive: true, mode: 0o700 });
      tryRename(join(metadataDirectory, 'clones.json'), join(cacheEntry, 'clones.json'));
      for (const root of roots) {
        if (!lstatWithin(worktreeDirectory, root)?.isDirectory()) continue;
        tryRename(join(worktreeDirectory, root), getCachedPath(cacheEntry, root));
      }
      const entryNames = listCacheEntries();
      const evictedNames = [
        ...entryNames
          .filter((name) => name.includes(getRepositoryHash(checkoutRoot)))
          .slice(MAX_CACHE_ENTRIES_PER_REPOSITORY),
        ...entryNames.slice(MAX_CACHE_ENTRIES),
      ];
      // An evicted entry is renamed first, so that no worktree takes it during its removal. It is deleted with
      // `metadataDirectory`.
      for (const name of evictedNames) tryRename(join(cacheDirectory, name), join(metadataDirectory, name));
    },
  };
}
