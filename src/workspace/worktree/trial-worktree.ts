import { randomUUID } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import { ensureDirectory, lstatWithin, removeTree } from '../../filesystem/file-operations.ts';
import type { ExtendedRepository } from '../../git/checkout.ts';
import { buildWorktreeEnvironment } from '../environment/environment-request.ts';
import { type EnvironmentServices, populateWorktree } from '../environment/populate-worktree.ts';
import { providePaths } from '../environment/provide-paths.ts';
import type { ProvidedPath } from '../environment/provided-paths.ts';
import type { Trial, TrialOptions } from '../trial.ts';

/** A commit of the repository that contains `workspace`. */
export interface TrialTree {
  workspace: string;
  commit: string;
  /** Holds the objects of a `commit` that is saved nowhere. */
  unsavedObjectDirectory?: string;
}

/** Calls `callback` with a worktree that has only the files of `tree`, pristine dependencies and the set-up's files. */
export type WithTrialWorktree = <Result>(
  tree: TrialTree,
  options: TrialOptions,
  callback: (trial: Trial) => Promise<Result>,
) => Promise<Result>;

/** Calls `callback` with a trial worktree of `tree` under `scratchDirectory`, and then removes it. */
export async function withTrialWorktree<Result>(
  { scratchDirectory, ...services }: EnvironmentServices & { scratchDirectory: string },
  repository: ExtendedRepository,
  { workspace, commit, unsavedObjectDirectory, request, checkedPaths }: TrialTree & TrialOptions,
  callback: (trial: Trial) => Promise<Result>,
): Promise<Result> {
  const metadataDirectory = join(scratchDirectory, `trial-${randomUUID()}`);
  const directory = join(metadataDirectory, 'tree');
  mkdirSync(metadataDirectory, { recursive: true, mode: 0o700 });
  try {
    const { contents, buildCommand, omittedPaths, deferredPaths } = await populateWorktree(services, {
      repository: {
        ...repository,
        privateObjectDirectories: [
          ...repository.privateObjectDirectories,
          ...(unsavedObjectDirectory ? [unsavedObjectDirectory] : []),
        ],
      },
      workspace,
      commit,
      directory,
      metadataDirectory,
      request,
      checkedPaths,
      willBuild: request.hasRunChecks,
    });
    const layout = { ...contents, checkoutRoot: repository.root, workspace, directory };
    let environment = buildWorktreeEnvironment(layout, request);
    async function provideMissingPaths(paths: readonly ProvidedPath[]): Promise<void> {
      const target = { repository, directory, metadataDirectory, sandbox: request.commandOptions.sandbox };
      const { overlays } = await providePaths(
        target,
        paths.filter(({ path }) => !lstatWithin(directory, path)),
        {},
      );
      environment = { ...environment, overlays: [...environment.overlays, ...overlays] };
    }
    return await callback({
      directory: ensureDirectory(directory, relative(repository.root, workspace)),
      getEnvironment: () => environment,
      setupFailure: contents.setupFailure,
      buildCommand,
      worktree: {
        checkoutRoot: repository.root,
        omittedPaths,
        provideRemainingOutput: () => provideMissingPaths(deferredPaths),
        provideOmittedPaths: (paths) =>
          provideMissingPaths(paths.map((path) => ({ path, kind: 'copy', sourceRoots: [repository.root] }))),
      },
    });
  } finally {
    await services.dependencyCache.saveToCache(repository.root, directory, metadataDirectory);
    await removeTree(metadataDirectory);
  }
}
