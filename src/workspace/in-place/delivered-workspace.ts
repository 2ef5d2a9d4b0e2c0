import { randomUUID } from 'node:crypto';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { SnapshotFile } from '../../domain/mission/snapshot-file.ts';
import { isSafeRelativePath, listParentPaths, lstatWithin, removeTree } from '../../filesystem/file-operations.ts';
import { joinPaths } from '../../git/git-runner.ts';
import type { WorkEnvironment } from '../../sandbox/launch-request.ts';
import { runSandboxedCommand } from '../../sandbox/run-command.ts';
import type { DeliveredTree, Reversions } from '../delivered-tree.ts';
import { readManifest } from '../environment/ecosystems.ts';
import type { EnvironmentRequest } from '../environment/environment-request.ts';
import { findInPlaceBuildCommand } from '../environment/in-place-build.ts';
import type { Trial } from '../trial.ts';

/** The changes of a mission that fills in place, and of its earlier tries. */
export interface WorkspaceChanges {
  /** `original` is the hash of the content before the first try, or null for an added file. */
  files: readonly { path: string; original: string | null; type?: SnapshotFile['type'] }[];
  /** Returns null for a file that was booked by its hash alone. */
  readBlob(hash: string): Promise<Buffer | null>;
}

/** The workspace as it is, where a check's writes remain. */
export async function createInPlaceTrial(environment: WorkEnvironment, request: EnvironmentRequest): Promise<Trial> {
  const { directory } = environment;
  const buildCommand = request.hasRunChecks ? await findInPlaceBuildCommand(directory, request.config) : null;
  return { directory, getEnvironment: () => environment, setupFailure: null, buildCommand };
}

/** Writes a file to the upper layer of an overlay that is not mounted, over the marks that deletions left there. */
async function writeToUpperLayer(upperDirectory: string, path: string, content: Buffer, type: SnapshotFile['type']) {
  for (const parent of listParentPaths(path)) {
    if (lstatWithin(upperDirectory, parent)?.isDirectory()) continue;
    await removeTree(join(upperDirectory, parent));
    mkdirSync(join(upperDirectory, parent));
  }
  const target = join(upperDirectory, path);
  await removeTree(target);
  if (type === 'symlink') symlinkSync(content, target);
  else writeFileSync(target, content, { mode: type === 'executable' ? 0o755 : 0o644 });
}

/** Returns the tree of a workspace that is filled in place. Its trials are overlays under `scratchDirectory`. */
export function openDeliveredWorkspace(
  environment: WorkEnvironment,
  scratchDirectory: string,
  changes: WorkspaceChanges,
): DeliveredTree {
  const { directory } = environment;
  const filesByPath = new Map(
    changes.files.flatMap((file) => (isSafeRelativePath(file.path) ? [[file.path, file]] : [])),
  );
  const readDelivered = async (path: string) => (isSafeRelativePath(path) ? readManifest(directory, path) : null);

  async function readBase(path: string): Promise<Buffer | null> {
    const file = filesByPath.get(path);
    if (!file) return readDelivered(path);
    return file.original === null ? null : changes.readBlob(file.original);
  }

  function guessType(path: string, content: Buffer): SnapshotFile['type'] {
    const stats = lstatWithin(directory, path);
    if (stats?.isSymbolicLink() && !content.includes('\n')) return 'symlink';
    const isExecutable = stats
      ? stats.isFile() && (stats.mode & 0o100) !== 0
      : content.subarray(0, 2).toString() === '#!';
    return (!stats && filesByPath.get(path)?.type) || (isExecutable ? 'executable' : 'file');
  }

  async function applyReversions(
    view: WorkEnvironment,
    upperDirectory: string,
    reversions: Reversions,
    request: EnvironmentRequest,
  ) {
    if (reversions.size === 0) return;
    // Only the kernel can mark a file as deleted in an upper layer.
    const { reason, output } = await runSandboxedCommand(
      { phase: 'check', command: 'xargs -0 rm -rf --' },
      { ...view, variables: {} },
      { ...request.commandOptions, observer: undefined, stdin: joinPaths([...reversions.keys()]) },
    );
    if (reason !== null) throw new Error(`the base's files could not be restored: ${output || reason}`);
    for (const [path, replacement] of reversions) {
      if (replacement === 'base' && filesByPath.get(path)?.original === null) continue;
      const content = replacement === 'base' ? await readBase(path) : replacement;
      if (!content) throw new Error(`the base's version of ${path} was booked only by its hash`);
      await writeToUpperLayer(upperDirectory, path, content, guessType(path, content));
    }
  }

  return {
    prefix: '',
    changes: [...filesByPath.values()].map(({ path, original }) => ({
      path,
      status: original === null ? 'added' : lstatWithin(directory, path) ? 'modified' : 'deleted',
    })),
    readBase,
    readDelivered,
    async withTrial(reversions, { request }, callback) {
      const viewDirectory = join(scratchDirectory, `view-${randomUUID()}`);
      const upperLayer = { directory: join(viewDirectory, 'upper'), workDirectory: join(viewDirectory, 'work') };
      for (const path of Object.values(upperLayer)) mkdirSync(path, { recursive: true, mode: 0o700 });
      // The doer's additions to the package caches are read, and the trial's own are discarded.
      const cacheLayers = environment.privateDirectory ? [join(environment.privateDirectory, 'caches')] : [];
      const view = {
        ...environment,
        upperLayer,
        cacheLayers,
        privateDirectory: viewDirectory,
        buildCache: request.buildCache,
      };
      try {
        await applyReversions(view, upperLayer.directory, reversions, request);
        return await callback(await createInPlaceTrial(view, request));
      } finally {
        await removeTree(viewDirectory);
      }
    },
  };
}
