import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { isPathWithin } from '../../common/paths/containment.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import {
  listDirectory,
  lstatWithin,
  readJsonRecord,
  removeTree,
  tryFileOperation,
  writeJsonRecord,
} from '../../filesystem/file-operations.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import type { Repository } from '../../git/git-runner.ts';
import type { TreeOverlay } from '../../sandbox/launch-request.ts';
import { classifyPath, type ProvidedPath, providedKindSchema } from './provided-paths.ts';

const RECORD_FILE = 'layer.json';
/** A layer is removed once it is neither among the most recently used of its repository, nor used for this long. */
const RETAINED_LAYER_COUNT = 4;
const RETENTION_MS = 24 * 3_600_000;

const layerRecordSchema = z.object({
  /** The path at which the set-up saw its tree. */
  setupRoot: z.string(),
  /** `isOverlay` says that the entry holds only changes to the checkout's directory. */
  entries: z.array(z.object({ path: z.string(), kind: providedKindSchema, isOverlay: z.boolean() })),
});

/** What one run of a set-up wrote: untracked files, and additions to the package caches. */
export interface SetupLayer {
  setupRoot: string;
  providedPaths: ProvidedPath[];
  cacheDirectory: string;
}

/** The owner of the layers that were made from the user's own code. Every mission may use them. */
export const SHARED_OWNER = 'base';

export const getRepositoryLayersDirectory = (layersDirectory: string, { root }: Repository): string =>
  join(layersDirectory, sha256(root).slice(0, 24));

/** The worktree in which a set-up has just run. */
interface SetupResult {
  directory: string;
  setupRoot: string;
  /** Its untracked paths, with each directory listed without its contents. */
  untrackedPaths: readonly string[];
  providedPaths: readonly ProvidedPath[];
  overlays: readonly TreeOverlay[];
  cacheDirectory: string;
}

/** A rename needs write permission on the parent, and on a directory that moves to another parent. */
function moveEntry(source: string, target: string): void {
  for (const path of [dirname(source), source]) {
    const stats = fs.lstatSync(path);
    if (stats.isDirectory()) fs.chmodSync(path, stats.mode | 0o700);
  }
  fs.renameSync(source, target);
}

function listLayerEntries({ directory, untrackedPaths, providedPaths, overlays }: SetupResult) {
  const kinds = new Map(providedPaths.map(({ path, kind }) => [path, kind]));
  const toEntries = (path: string): z.infer<typeof layerRecordSchema>['entries'] => {
    const stats = lstatWithin(directory, path);
    if (!stats || ['copy', 'submodule'].includes(kinds.get(path) ?? '')) return [];
    if (stats.isDirectory() && providedPaths.some((provided) => provided.path.startsWith(`${path}/`)))
      return listDirectory(join(directory, path)).flatMap((name) => toEntries(`${path}/${name}`));
    const kind = kinds.get(path) ?? classifyPath(directory, path) ?? 'generated';
    return [{ path, kind, isOverlay: overlays.some((overlay) => overlay.path === path) }];
  };
  return untrackedPaths.flatMap(toEntries);
}

/**
 * The results of set-ups in one repository, by fingerprint and owner. A layer that was made from a doer's code is owned
 * by that commit, so it reaches only the missions that build on that commit.
 */
export function openSetupLayers(layersDirectory: string, repository: Repository) {
  const repositoryDirectory = getRepositoryLayersDirectory(layersDirectory, repository);
  const getLayerPath = (fingerprint: string, owner: string) =>
    join(repositoryDirectory, `${fingerprint.slice(0, 24)}-${owner}`);

  function readLayer(layerPath: string): SetupLayer | null {
    const directory = tryRealPath(layerPath);
    const record = directory && readJsonRecord(join(directory, RECORD_FILE), layerRecordSchema);
    if (!directory || !record) return null;
    fs.utimesSync(directory, new Date(), new Date());
    const tree = join(directory, 'tree');
    const providedPaths = record.entries.map(({ path, kind, isOverlay }) => ({
      path,
      kind,
      sourceRoots: isOverlay ? [repository.root, tree] : [tree],
    }));
    return { setupRoot: record.setupRoot, providedPaths, cacheDirectory: join(directory, 'caches') };
  }

  async function removeExpiredLayers(): Promise<void> {
    const layers = listDirectory(repositoryDirectory)
      .map((name) => join(repositoryDirectory, name))
      .map((path) => ({ path, usedAtMs: tryFileOperation(() => fs.statSync(path).mtimeMs) ?? 0 }))
      .sort((left, right) => right.usedAtMs - left.usedAtMs);
    for (const { path, usedAtMs } of layers.slice(RETAINED_LAYER_COUNT)) {
      if (Date.now() - usedAtMs < RETENTION_MS) continue;
      fs.rmSync(join(path, RECORD_FILE), { force: true });
      await removeTree(path);
    }
  }

  return {
    /** The layer that is shared, or is owned by `commit` or one of `ancestors`. It then belongs to `commit` too. */
    find(fingerprint: string, commit: string, ancestors: readonly string[]): SetupLayer | null {
      for (const owner of [SHARED_OWNER, commit, ...ancestors]) {
        const layer = readLayer(getLayerPath(fingerprint, owner));
        if (!layer) continue;
        const aliasPath = getLayerPath(fingerprint, commit);
        if (owner !== SHARED_OWNER && !lstatWithin(dirname(aliasPath), basename(aliasPath)))
          fs.symlinkSync(basename(dirname(layer.cacheDirectory)), aliasPath);
        return layer;
      }
      return null;
    },

    /** Moves the set-up's files into a new layer. Its record is written last, so a crash leaves no usable layer. */
    async save(fingerprint: string, owner: string, result: SetupResult): Promise<SetupLayer | null> {
      const layerPath = getLayerPath(fingerprint, owner);
      await removeTree(layerPath);
      fs.mkdirSync(join(layerPath, 'tree'), { recursive: true, mode: 0o700 });
      const entries = listLayerEntries(result).filter(({ path }) => !isPathWithin('.git', path));
      for (const { path } of entries) {
        fs.mkdirSync(dirname(join(layerPath, 'tree', path)), { recursive: true });
        moveEntry(join(result.directory, path), join(layerPath, 'tree', path));
      }
      tryFileOperation(() => fs.renameSync(result.cacheDirectory, join(layerPath, 'caches')));
      writeJsonRecord(join(layerPath, RECORD_FILE), { setupRoot: result.setupRoot, entries }, { flush: true });
      await removeExpiredLayers();
      return readLayer(layerPath);
    },
  };
}
