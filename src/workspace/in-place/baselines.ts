import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { MISSION_KEY_PATTERN } from '../../domain/mission/offer.ts';
import { listEntries } from '../../filesystem/disk-usage.ts';
import { syncDirectory, writeSyncedRecord } from '../../filesystem/durability.ts';
import {
  cloneFile,
  ignoreInaccessible,
  lstatWithin,
  readFileWithHash,
  readJsonRecord,
  removeTree,
  tryLstat,
  writeJsonRecord,
} from '../../filesystem/file-operations.ts';
import {
  createFileNode,
  type DirectoryNode,
  type FileNode,
  fileNodeSchema,
  type SaveFile,
  scanDirectory,
  type TreeNode,
} from '../snapshot/directory-scan.ts';
import {
  listProtectedFiles,
  type ProtectedFiles,
  type ProtectedScope,
  protectedFilesSchema,
} from '../snapshot/protected-files.ts';
import { listSmallIgnoredFiles } from './ignored-files.ts';
import { createListingStore, storedNodeSchema } from './listing-store.ts';

const MAX_CACHED_SCANS = 4;
const GARBAGE_COLLECTION_THRESHOLD_BYTES = 32 * 1024 * 1024;
const BLOCK_BYTES = 4096;
const STORE_IDLE_TIMEOUT_MS = 14 * 24 * 3600_000;
const PRUNE_INTERVAL_MS = 3600_000;

const latestScanSchema = z.object({ dir: z.string(), root: storedNodeSchema, unsweptBytes: z.number() });
const baselineSchema = z.object({
  takenAtMs: z.number(),
  /** Null for an empty directory, which needs no baseline store. */
  root: storedNodeSchema.nullable(),
  /** The files that checks refer to, which git may ignore. */
  named: z.array(z.tuple([z.string(), fileNodeSchema.nullable()])),
  /** Other ignored files, which only an undo uses. */
  ignored: z.array(z.tuple([z.string(), fileNodeSchema])).default([]),
  /** Absent in format 1. */
  protectedFiles: protectedFilesSchema.optional(),
});
export type Baseline = Pick<z.infer<typeof baselineSchema>, 'takenAtMs' | 'ignored' | 'protectedFiles'> & {
  root: DirectoryNode | null;
  named: Map<string, FileNode | null>;
  /** The baseline store that holds the copies to which `root`, `named` and `ignored` refer. */
  storeDirectory: string;
};

/** `remove` returns false, and keeps the store, if a baseline has been opened in it meanwhile. */
export type BaselineStore = { path: string; isInUse(): boolean; remove(): Promise<boolean> };

/**
 * Each workspace has one baseline store under `shelves/`: a copy of every file and a listing of every directory, shared
 * by all its baselines. A new baseline adds only what has changed since the previous one. Garbage collection deletes
 * the objects that no open baseline references.
 */
export function openBaselines(rootDirectory: string) {
  const storesDirectory = join(rootDirectory, 'shelves');
  const baselinesDirectory = join(rootDirectory, 'baselines');
  // A mission's own directory is identified by its key, not its path, so its baseline stays valid when a backup is
  // restored under another team root.
  const getStoreName = (directory: string) =>
    sha256(MISSION_KEY_PATTERN.test(basename(directory)) ? basename(directory) : directory).slice(0, 24);
  const getRecordPath = (directory: string, key: string) =>
    join(baselinesDirectory, `${getStoreName(directory)}.${key}.json`);
  const listOpenBaselines = (name: string) =>
    (fs.existsSync(baselinesDirectory) ? fs.readdirSync(baselinesDirectory) : []).filter(
      (file) => file.startsWith(name) && file.endsWith('.json'),
    );
  const listings = createListingStore();
  const scanCache = new LRUCache<string, DirectoryNode>({ max: MAX_CACHED_SCANS });
  const runExclusively = createKeyedMutex();
  const yielder = createEventLoopYielder();
  let prunedAtMs = 0;

  async function loadBaseline(recordPath: string, storeDirectory: string): Promise<Baseline | null> {
    const savedRecord = readJsonRecord(recordPath, baselineSchema);
    if (!savedRecord) return null;
    const root = await listings.readNode(storeDirectory, savedRecord.root, scanCache.get(storeDirectory));
    return { ...savedRecord, storeDirectory, named: new Map(savedRecord.named), root };
  }

  async function collectGarbage(name: string, storeDirectory: string): Promise<void> {
    const liveObjects = new Set<string | null | undefined>(['latest']);
    const markLive = (node: TreeNode | null): void => {
      if (node?.kind === 'file') liveObjects.add(node.copy);
      if (node?.kind !== 'folder' || liveObjects.has(listings.getListingName(node))) return;
      liveObjects.add(listings.getListingName(node));
      for (const child of node.children.values()) markLive(child);
    };
    markLive(scanCache.get(storeDirectory) ?? null);
    for (const file of listOpenBaselines(name)) {
      const baseline = await loadBaseline(join(baselinesDirectory, file), storeDirectory);
      if (!baseline) continue;
      markLive(baseline.root);
      for (const [, fileNode] of [...baseline.named, ...baseline.ignored]) markLive(fileNode);
    }
    for (const file of await readdir(storeDirectory)) {
      if (yielder.shouldYield()) await yielder.yieldControl();
      if (!liveObjects.has(file)) fs.rmSync(join(storeDirectory, file));
    }
  }

  /** Removes a baseline store, unless it has an open baseline or `isRetained` holds. Returns whether it did. */
  const removeStore = (name: string, isRetained = (_latestPath: string) => false): Promise<boolean> =>
    runExclusively(name, async () => {
      const latest = join(storesDirectory, name, 'latest');
      if (isRetained(latest) || listOpenBaselines(name).length > 0) return false;
      scanCache.delete(join(storesDirectory, name));
      fs.rmSync(latest, { force: true });
      await removeTree(join(storesDirectory, name));
      return true;
    });

  /** Removes the baseline stores of workspaces that no longer exist or were unused for `STORE_IDLE_TIMEOUT_MS`. */
  async function pruneIdleStores(): Promise<void> {
    for (const name of await readdir(storesDirectory)) {
      await removeStore(name, (latest) => {
        const isRecent = Date.now() - (tryLstat(latest)?.mtimeMs ?? 0) < STORE_IDLE_TIMEOUT_MS;
        return isRecent && fs.existsSync(readJsonRecord(latest, latestScanSchema)?.dir ?? '');
      });
      if (yielder.shouldYield()) await yielder.yieldControl();
    }
  }

  /** The most recent scan in the store, or null if there is none or it cannot be read. */
  async function readLatestScan(storeDirectory: string) {
    try {
      const latest = readJsonRecord(join(storeDirectory, 'latest'), latestScanSchema);
      if (!latest) return null;
      return { ...latest, root: await listings.readNode(storeDirectory, latest.root, scanCache.get(storeDirectory)) };
    } catch {
      // A power failure has corrupted the store. The caller then copies every file again.
      return null;
    }
  }

  async function saveBaseline(
    directory: string,
    key: string,
    checkedPaths: readonly string[],
    protectedFiles: ProtectedFiles,
  ): Promise<void> {
    const takenAtMs = Date.now();
    const storeDirectory = join(storesDirectory, getStoreName(directory));
    fs.mkdirSync(storeDirectory, { recursive: true, mode: 0o700 });
    const latest = await readLatestScan(storeDirectory);
    let unsweptBytes = latest?.unsweptBytes ?? 0;
    const writtenFiles: string[] = [];
    const recordWrite = (name: string, bytes: number) => {
      writtenFiles.push(join(storeDirectory, name));
      if (latest) unsweptBytes += bytes + BLOCK_BYTES;
    };
    const saveFile: SaveFile = async (path, bytes) => {
      const copyName = randomUUID();
      recordWrite(copyName, bytes);
      if (yielder.shouldYield()) await yielder.yieldControl();
      const isSaved = await cloneFile(path, join(storeDirectory, copyName), bytes).then(() => true, ignoreInaccessible);
      return isSaved
        ? { copy: copyName, hash: (await readFileWithHash(join(storeDirectory, copyName)))?.hash }
        : { copy: null };
    };
    const rootNode = await scanDirectory(directory, latest?.root ?? null, saveFile);
    if (!rootNode) throw new Error(`The workspace ${directory} is not a readable directory.`);
    const named = [];
    for (const path of checkedPaths.filter((path) => isIgnored(rootNode, path))) {
      named.push([path, await createFileNode(join(directory, path), lstatWithin(directory, path), saveFile)]);
    }
    const ignored = [];
    for (const { path, stats } of listSmallIgnoredFiles(directory, rootNode)) {
      ignored.push([path, await createFileNode(join(directory, path), stats, saveFile)]);
    }
    const root = await listings.writeNode(storeDirectory, rootNode, recordWrite);
    const isCollectionDue = unsweptBytes > GARBAGE_COLLECTION_THRESHOLD_BYTES;
    // The copies are on disk before any record names them, and before the doer can overwrite the originals.
    await syncDirectory(storeDirectory, writtenFiles);
    writeJsonRecord(join(storeDirectory, 'latest'), {
      dir: directory,
      root,
      unsweptBytes: isCollectionDue ? 0 : unsweptBytes,
    });
    await writeSyncedRecord(getRecordPath(directory, key), { takenAtMs, root, named, ignored, protectedFiles });
    scanCache.set(storeDirectory, rootNode);
    if (isCollectionDue) await collectGarbage(getStoreName(directory), storeDirectory);
  }

  return {
    takeBaseline: (directory: string, key: string, checkedPaths: readonly string[], protectedScope: ProtectedScope) =>
      runExclusively(getStoreName(directory), async () => {
        if (fs.existsSync(getRecordPath(directory, key))) return;
        const named = checkedPaths.map((path) => [path, null]);
        const protectedFiles = await listProtectedFiles(protectedScope);
        if (fs.readdirSync(directory).length === 0) {
          writeJsonRecord(getRecordPath(directory, key), { takenAtMs: Date.now(), root: null, named, protectedFiles });
          return;
        }
        await saveBaseline(directory, key, checkedPaths, protectedFiles);
        if (Date.now() - prunedAtMs < PRUNE_INTERVAL_MS) return;
        prunedAtMs = Date.now();
        // Pruning must not delay or fail a mission. The next run retries whatever this one fails to remove.
        pruneIdleStores().catch(() => {});
      }),
    loadBaseline: (directory: string, key: string) =>
      loadBaseline(getRecordPath(directory, key), join(storesDirectory, getStoreName(directory))),
    listStores: (): BaselineStore[] =>
      listEntries(storesDirectory).map((path) => ({
        path,
        isInUse: () => listOpenBaselines(basename(path)).length > 0,
        remove: () => removeStore(basename(path)),
      })),
    deleteBaseline: (directory: string, key: string) => fs.rmSync(getRecordPath(directory, key), { force: true }),
  };
}

/** The node at the relative `path`, or the ignored node that contains it. */
export function findNode(root: DirectoryNode | null, path: string): TreeNode | undefined {
  let node: TreeNode | undefined = root ?? undefined;
  for (const name of path.split('/')) {
    if (node?.kind === 'ignored') return node;
    if (node?.kind !== 'folder') return undefined;
    node = node.children.get(name);
  }
  return node;
}

function isIgnored(root: DirectoryNode, path: string): boolean {
  const kind = findNode(root, path)?.kind;
  // A file that does not exist yet may be ignored once it does.
  return kind === 'ignored' || kind === undefined;
}
