import { randomUUID } from 'node:crypto';
import { mkdirSync, renameSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { PrunedItem } from '../../domain/retention/pruned-item.ts';
import { type DiskUsage, listEntries, measureDiskUsage } from '../../filesystem/disk-usage.ts';
import { removeTree, tryLstat } from '../../filesystem/file-operations.ts';
import { findRepository } from '../../git/git-runner.ts';
import { getSparesDirectory } from '../../workspace/environment/dependency-cache.ts';
import { getRepositoryLayersDirectory } from '../../workspace/environment/setup-layers.ts';
import { getOutputPath } from '../command-output/output-files.ts';
import { getBuildCacheDirectory, getBuildCachesDirectory } from '../missions/mission-environment.ts';
import { getLayersDirectory, getScratchDirectory } from '../missions/workspace-location.ts';
import type { PruneRun } from './prune-run.ts';

/** The size limit removes nothing that was used more recently: a job may be about to record it. */
const MIN_IDLE_MS = 3_600_000;
const REPOSITORY_LAYERS_NAME = /^[0-9a-f]{24}$/;

/** `remove` is called in the same tick as `isInUse`, and returns false if it keeps the entry. */
type CacheEntry = { kind: PrunedItem['kind']; path: string; isInUse(): boolean; remove(): Promise<unknown> };

/** The rename is atomic, so no reader sees a partial tree. A start empties `temporaryDirectory`. */
async function removeAtomically(path: string, temporaryDirectory: string): Promise<void> {
  const temporaryPath = join(temporaryDirectory, `pruned-${randomUUID()}`);
  mkdirSync(temporaryDirectory, { recursive: true, mode: 0o700 });
  renameSync(path, temporaryPath);
  await removeTree(temporaryPath);
}

function listEnvironmentEntries({ host }: PruneRun): CacheEntry[] {
  const layersDirectory = getLayersDirectory(host);
  const scratchDirectory = getScratchDirectory(host);
  const listUsedDirectories = () =>
    [...host.blotter.activeState.active.values()].flatMap(({ offer: { workspace } }) => {
      const repository = findRepository(workspace);
      const layers = repository ? [getRepositoryLayersDirectory(layersDirectory, repository)] : [];
      return [getBuildCacheDirectory(host, workspace), ...layers];
    });
  const toEntry = (path: string, directory: string): CacheEntry => ({
    kind: 'cache',
    path,
    // A merge or a landing runs its checks in the scratch directory, for a mission that is no longer active.
    isInUse: () => listEntries(scratchDirectory).length > 0 || listUsedDirectories().includes(directory),
    remove: () => removeAtomically(path, scratchDirectory),
  });
  return [
    ...listEntries(layersDirectory)
      .filter((directory) => REPOSITORY_LAYERS_NAME.test(basename(directory)))
      .flatMap((directory) => listEntries(directory).map((path) => toEntry(path, directory))),
    ...listEntries(getBuildCachesDirectory(host)).map((path) => toEntry(path, path)),
  ];
}

function listOutputEntries({ host: { outputDirectory }, plan }: PruneRun): CacheEntry[] {
  const protectedHashes = [...plan.protectedRecords].flatMap(({ outputHashes }) => outputHashes);
  const protectedPaths = new Set(protectedHashes.map((hash) => getOutputPath(outputDirectory, hash)));
  return listEntries(outputDirectory).map((path) => ({
    kind: 'command-output',
    path,
    isInUse: () => protectedPaths.has(path),
    remove: () => removeTree(path),
  }));
}

const listCacheEntries = (run: PruneRun): CacheEntry[] => [
  ...listEnvironmentEntries(run),
  ...listOutputEntries(run),
  ...run.host.workingCopies.listBaselineStores().map((store) => ({ ...store, kind: 'snapshot' as const })),
  ...listEntries(getSparesDirectory(run.storeDirectory)).map((path) => ({
    kind: 'cache' as const,
    path,
    // A worktree takes an entry by moving it out of the directory.
    isInUse: () => false,
    remove: () => removeAtomically(path, join(run.storeDirectory, 'tmp')),
  })),
];

/** Removes the expired entries, and then the least recently used until the total is within `maxCacheBytes`. */
export async function pruneCaches(run: PruneRun): Promise<void> {
  const entries: (CacheEntry & DiskUsage)[] = [];
  for (const entry of listCacheEntries(run)) entries.push({ ...entry, ...(await measureDiskUsage([entry.path])) });
  entries.sort((left, right) => left.modifiedAtMs - right.modifiedAtMs);
  let totalBytes = entries.reduce((sum, { byteCount }) => sum + byteCount, 0);
  for (const { kind, path, byteCount, modifiedAtMs, isInUse, remove } of entries) {
    const cutoffMs = totalBytes > run.maxCacheBytes ? Date.now() - MIN_IDLE_MS : run.cutoffMs;
    const usedAtMs = Math.max(modifiedAtMs, tryLstat(path)?.mtimeMs ?? cutoffMs);
    if (usedAtMs >= cutoffMs || isInUse()) continue;
    if (await run.removeItem({ kind, name: path, byteCount }, remove)) totalBytes -= byteCount;
  }
}
