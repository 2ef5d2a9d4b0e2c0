import { constants } from 'node:fs';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { listParentPaths } from '../../filesystem/file-operations.ts';
import { type Checkout, exportFiles, type TreeChange } from '../../git/checkout.ts';
import { type FileState, readFileState, readVersionAt } from '../file-state.ts';
import type { FileChange } from '../file-transaction.ts';
import type { FileVersion } from '../snapshot/snapshot.ts';
import { keepLineEndings } from './line-endings.ts';

// Converts the changes between two trees into those of a file transaction.

export async function readFileStates(root: string, treeChanges: readonly TreeChange[]) {
  const states = new Map<string, FileState>();
  const yielder = createEventLoopYielder();
  for (const { path } of treeChanges) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    states.set(path, await readFileState(root, path));
  }
  return states;
}

/** The directories of the deleted files, deepest first. */
export const listEmptiedDirectories = (treeChanges: readonly TreeChange[]): string[] =>
  [...new Set(treeChanges.flatMap(({ path, status }) => (status === 'D' ? listParentPaths(path) : [])))]
    .sort()
    .reverse();

/** Git records only the executable bit. The file keeps the user's other permissions, so a private one stays private. */
function keepPermissions(version: FileVersion, oldState: FileState): FileVersion {
  if (version.node.kind !== 'file' || !oldState || (oldState.mode & constants.S_IFMT) !== constants.S_IFREG)
    return version;
  const isExecutable = (version.node.mode & 0o100) !== 0;
  if (isExecutable === ((oldState.mode & 0o100) !== 0))
    return { ...version, node: { ...version.node, mode: oldState.mode } };
  const mode = isExecutable ? oldState.mode | ((oldState.mode & 0o444) >> 2) : oldState.mode & ~0o111;
  return { ...version, node: { ...version.node, mode } };
}

/** Checks the new versions out into the throwaway directory, so that git itself writes none of the user's files. */
export async function buildFileChanges(
  checkout: Checkout,
  tree: string,
  oldStates: ReadonlyMap<string, FileState>,
  treeChanges: readonly TreeChange[],
) {
  const writtenPaths = treeChanges.flatMap(({ path, status }) => (status === 'D' ? [] : path));
  const outputDirectory = await exportFiles(checkout, tree, writtenPaths);
  await keepLineEndings(checkout, outputDirectory, writtenPaths);
  const yielder = createEventLoopYielder();
  const changes: FileChange[] = [];
  for (const [path, oldState] of oldStates) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const version = await readVersionAt(outputDirectory, path);
    changes.push({ path, oldState, newVersion: version && keepPermissions(version, oldState) });
  }
  return changes;
}
