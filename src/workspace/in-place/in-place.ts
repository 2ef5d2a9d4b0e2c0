import { join } from 'node:path';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import type { Redactor } from '../../common/redaction.ts';
import { ensureDirectory, isSafeRelativePath, lstatWithin, tryLstat } from '../../filesystem/file-operations.ts';
import { findRepository } from '../../git/git-runner.ts';
import type { FileTransactions } from '../file-transaction.ts';
import {
  createFileNode,
  type DirectoryNode,
  diffScans,
  type FileNode,
  matchesStat,
  scanDirectory,
  type TreeNode,
} from '../snapshot/directory-scan.ts';
import { findHiddenProtectedChanges, type ProtectedScope } from '../snapshot/protected-files.ts';
import {
  type ChangeCandidate,
  type CollectOptions,
  type FileVersion,
  readVersionContent,
  resolveCheckedPaths,
  type TrackedPaths,
  takeSnapshot,
} from '../snapshot/snapshot.ts';
import { type Baseline, findNode, openBaselines } from './baselines.ts';
import { type DirectoryChanges, openUndoStore, type UndoableChange, type UndoOptions } from './undo.ts';

/** File timestamps lag the system clock by up to one tick. */
const FILE_CLOCK_TICK_MS = 20;

const toFileNode = (treeNode: TreeNode | null | undefined): FileNode | null =>
  treeNode?.kind === 'file' || treeNode?.kind === 'link' ? treeNode : null;

function getBaselineVersion({ storeDirectory }: Baseline, node: FileNode | null): FileVersion | null {
  return node && { node, source: node.kind === 'file' && node.copy ? join(storeDirectory, node.copy) : null };
}

function compareWithBaseline(directory: string, baseline: Baseline, currentScan: DirectoryNode | null) {
  const candidates = new Map<string, ChangeCandidate>();
  const directoryChanges: DirectoryChanges = { made: [], lost: [] };
  for (const { path, before, after } of diffScans(baseline.root, currentScan)) {
    if (after?.kind === 'folder' && before?.kind !== 'folder') directoryChanges.made.push(path);
    if (before?.kind === 'folder' && after?.kind !== 'folder') directoryChanges.lost.push({ path, mode: before.mode });
    const original = getBaselineVersion(baseline, toFileNode(before));
    const node = toFileNode(after);
    if (original || node)
      candidates.set(path, { path, before: original, after: node && { node, source: join(directory, path) } });
  }
  return { candidates, directoryChanges };
}

/**
 * Builds the candidate for a checked file that the scan did not report. Its original version is unknown if git ignores
 * it and the baseline did not record it.
 */
async function buildCheckedCandidate(directory: string, baseline: Baseline, path: string) {
  const source = join(directory, path);
  const stats = lstatWithin(directory, path);
  const treeNode = findNode(baseline.root, path);
  const node = await createFileNode(source, stats);
  const after = node && { node, source };
  if (treeNode?.kind === 'ignored' && !baseline.named.has(path)) {
    const predatesBaseline = stats !== null && stats.ctimeMs < baseline.takenAtMs;
    return { candidate: { path, before: predatesBaseline ? after : null, after }, isOriginalKnown: false };
  }
  const original = baseline.named.get(path) ?? toFileNode(treeNode);
  const before = original && stats && matchesStat(original, stats) ? after : getBaselineVersion(baseline, original);
  return { candidate: { path, before, after }, isOriginalKnown: true };
}

/** Lists the changes to the saved ignored files. They may hold secrets, so their content is never booked. */
async function listIgnoredFileChanges(directory: string, baseline: Baseline): Promise<UndoableChange[]> {
  const changes: UndoableChange[] = [];
  for (const [path, original] of baseline.ignored) {
    const source = join(directory, path);
    const stats = lstatWithin(directory, path);
    if (stats && matchesStat(original, stats)) continue;
    const node = await createFileNode(source, stats);
    const after = node && { node, source };
    const rawHash = (after && (await readVersionContent(after))?.hash) ?? null;
    changes.push({ path, before: getBaselineVersion(baseline, original), after, rawHash, ignored: true });
  }
  return changes;
}

/**
 * Marks the candidates that hold the content of an ignored file under another name: a copy of a saved one, or a file
 * that is older than the baseline and was not in it. Returns the paths of those that undo has no other copy of.
 */
async function markRelocatedIgnoredFiles(
  baseline: Baseline,
  candidates: readonly ChangeCandidate[],
): Promise<string[]> {
  const savedNodes = baseline.ignored.flatMap(([, node]) => (node.kind === 'file' && node.size > 0 ? node : []));
  const baselineInodes = new Set(candidates.map(({ before }) => before?.node.ino));
  const onlyCopies: string[] = [];
  for (const candidate of candidates) {
    const { path, before, after } = candidate;
    if (after?.node.kind !== 'file' || baselineInodes.has(after.node.ino)) continue;
    const hash = savedNodes.some(({ size }) => size === after.node.size) && (await readVersionContent(after))?.hash;
    const isSaved = savedNodes.some((node) => node.hash === hash);
    // A file system that records no creation time reports 0.
    const createdAtMs = tryLstat(after.source ?? '')?.birthtimeMs ?? 0;
    const isMoved = createdAtMs > 0 && createdAtMs < baseline.takenAtMs - FILE_CLOCK_TICK_MS;
    candidate.isConfidential = isSaved || isMoved;
    if (isMoved && !isSaved && !before) onlyCopies.push(path);
  }
  return onlyCopies;
}

/** Missions that fill in the user's own directory, or in a directory of their own. */
export function openInPlaceWorkspaces(storeDirectory: string, redact: Redactor, transactions: FileTransactions) {
  const baselines = openBaselines(storeDirectory);
  const undoStore = openUndoStore(storeDirectory, transactions);
  const runExclusively = createKeyedMutex();
  type InPlaceWorkingCopy = { key: string; directory: string };

  /** Protection covers the whole repository, as in a worktree, unless that holds the state tree, as one at `~` does. */
  function getProtectedScope(workspace: string, globs: readonly string[] = []): ProtectedScope {
    const root = globs.length > 0 && findRepository(workspace)?.root;
    return { root: root && !isPathWithin(root, storeDirectory) ? root : workspace, workspace, globs };
  }

  return {
    async prepare({ directory, key }: InPlaceWorkingCopy, { checked, protect }: TrackedPaths): Promise<void> {
      ensureDirectory(directory);
      await baselines.takeBaseline(
        directory,
        key,
        resolveCheckedPaths(directory, checked),
        getProtectedScope(directory, protect),
      );
    },

    async collect({ directory, key }: InPlaceWorkingCopy, options: CollectOptions) {
      const baseline = await baselines.loadBaseline(directory, key);
      if (!baseline) return { files: [], diff: '' };
      const currentScan = await scanDirectory(directory, baseline.root);
      const { candidates, directoryChanges } = compareWithBaseline(directory, baseline, currentScan);
      const scope = getProtectedScope(directory, baseline.protectedFiles && options.protect);
      const hiddenChanges = await findHiddenProtectedChanges(
        scope,
        baseline.protectedFiles ?? [],
        new Set(candidates.keys()),
      );
      const checked = currentScan ? resolveCheckedPaths(directory, options.checked) : [];
      const irreversiblePaths = new Set(await markRelocatedIgnoredFiles(baseline, [...candidates.values()]));
      for (const path of checked.filter((path) => !candidates.has(path))) {
        const { candidate, isOriginalKnown } = await buildCheckedCandidate(directory, baseline, path);
        candidates.set(path, { ...candidate, wasIgnored: findNode(baseline.root, path)?.kind === 'ignored' });
        if (!isOriginalKnown) irreversiblePaths.add(path);
      }
      for (const candidate of hiddenChanges.filter(({ path }) => !candidates.has(path))) {
        candidates.set(candidate.path, candidate);
        if (candidate.before || !isSafeRelativePath(candidate.path)) irreversiblePaths.add(candidate.path);
      }
      const { files, diff, changed } = await takeSnapshot(
        directory,
        [...candidates.values()],
        { ...options, checked },
        redact,
      );
      const isReversible = (path: string) => candidates.has(path) && !irreversiblePaths.has(path);
      const otherChanges = (await listIgnoredFileChanges(directory, baseline)).filter(
        ({ path }) => !isReversible(path),
      );
      await undoStore.recordChanges(
        key,
        [...changed.filter(({ path }) => isReversible(path)), ...otherChanges],
        directoryChanges,
      );
      return { files, diff };
    },

    listBaselineStores: baselines.listStores,

    release: ({ directory, key }: InPlaceWorkingCopy): void => baselines.deleteBaseline(directory, key),

    forget({ directory, key }: InPlaceWorkingCopy): void {
      baselines.deleteBaseline(directory, key);
      undoStore.deleteRecord(key);
    },

    undo: ({ directory, key }: InPlaceWorkingCopy, options: UndoOptions) =>
      runExclusively(directory, () => undoStore.revertChanges(directory, key, options)),
  };
}
