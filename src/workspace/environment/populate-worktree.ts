import { copyFileSync, rmSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { z } from 'zod';
import { isPathWithin } from '../../common/paths/containment.ts';
import { ensureDirectory, isSafeRelativePath, lstatWithin } from '../../filesystem/file-operations.ts';
import type { ExtendedRepository } from '../../git/checkout.ts';
import { checkOutWorktree } from '../../git/worktree-checkout.ts';
import type { TreeOverlay } from '../../sandbox/launch-request.ts';
import type { DependencyCache } from './dependency-cache.ts';
import { detectNestedProjects, detectProjects, inferBuildCommand } from './ecosystems.ts';
import type { EnvironmentRequest } from './environment-request.ts';
import { providePaths } from './provide-paths.ts';
import { listCheckoutPaths, type ProvidedPath } from './provided-paths.ts';
import { type createSetupRunner, setupFailureSchema } from './run-setup.ts';
import { planSetup } from './setup-plan.ts';

/** What a worktree has besides its commit. The fields with a default are absent in format 1. */
export const worktreeContentsSchema = z.object({
  /** The provided paths whose changes are never booked. */
  dependencies: z.array(z.string()),
  overlays: z.array(z.object({ path: z.string(), lowerDirectories: z.array(z.string()).readonly() })).default([]),
  cacheLayers: z.array(z.string()).default([]),
  submodules: z.array(z.string()).default([]),
  /** The set-up's other files. One is booked only if it was modified after `atMs`. */
  generated: z.object({ paths: z.array(z.string()), atMs: z.number() }).default({ paths: [], atMs: 0 }),
  setupFailure: setupFailureSchema.nullable().default(null),
});
export type WorktreeContents = z.infer<typeof worktreeContentsSchema>;

export interface EnvironmentServices {
  resolveSetup: ReturnType<typeof createSetupRunner>;
  dependencyCache: DependencyCache;
}

interface PopulateOptions {
  repository: ExtendedRepository;
  workspace: string;
  commit: string;
  directory: string;
  metadataDirectory: string;
  request: EnvironmentRequest;
  /** Paths that checks name, relative to `workspace`. The checkout's build output does not supply them. */
  checkedPaths: readonly string[];
  /** If the tree has a build command, leaves the build output out, so that the build cannot keep a stale file. */
  willBuild: boolean;
}

interface PopulatedWorktree {
  contents: WorktreeContents;
  buildCommand: string | null;
  /** The checkout's ignored paths that the worktree does not have. */
  omittedPaths: readonly string[];
  /** The build output that `willBuild` left out. */
  deferredPaths: readonly ProvidedPath[];
}

/** A set-up's files replace the checkout's. Its build output is of an earlier tree, so the checkout's is preferred. */
function mergeProvidedPaths(checkoutPaths: readonly ProvidedPath[], layerPaths: readonly ProvidedPath[]) {
  const pathsByName = new Map(checkoutPaths.map((provided) => [provided.path, provided]));
  for (const provided of layerPaths) {
    if (provided.kind !== 'output' || !pathsByName.has(provided.path)) pathsByName.set(provided.path, provided);
  }
  return [...pathsByName.values()];
}

const listPathsOfKinds = (paths: readonly ProvidedPath[], ...kinds: ProvidedPath['kind'][]): string[] =>
  paths.flatMap(({ path, kind }) => (kinds.includes(kind) ? path : []));

/** File checks read the worktree from the host, which sees no overlay. The checkout's build output must not pass one. */
function prepareCheckedPath(
  directory: string,
  path: string,
  outputPaths: readonly string[],
  overlays: readonly TreeOverlay[],
): void {
  if (outputPaths.some((outputPath) => isPathWithin(outputPath, path))) {
    if (lstatWithin(directory, path)?.isFile()) rmSync(join(directory, path));
    return;
  }
  const overlay = overlays.find((candidate) => isPathWithin(candidate.path, path));
  const pathInLayer = relative(overlay?.path ?? '', path);
  const layer = overlay?.lowerDirectories.findLast((candidate) => lstatWithin(candidate, pathInLayer));
  if (!layer || !lstatWithin(layer, pathInLayer)?.isFile()) return;
  ensureDirectory(directory, dirname(path));
  copyFileSync(join(layer, pathInLayer), join(directory, path));
}

/** Checks `commit` out into `directory`, and adds the dependencies, the build output and the set-up's files. */
export async function populateWorktree(
  services: EnvironmentServices,
  { repository, workspace, commit, directory, metadataDirectory, request, checkedPaths, willBuild }: PopulateOptions,
): Promise<PopulatedWorktree> {
  const { config, hasRunChecks, commandOptions } = request;
  const indexPath = join(metadataDirectory, 'index');
  const prefix = relative(repository.root, workspace);
  const [{ providedPaths: checkoutPaths, omittedPaths, submodules }] = await Promise.all([
    listCheckoutPaths(repository, config.copy),
    checkOutWorktree(repository, { directory, indexPath }, commit),
    // The first probe of a file system syncs it, which takes far longer once the checkout has written its files.
    commandOptions.sandbox.supportsOverlay(repository.root, dirname(directory)),
  ]);
  const nestedProjects = detectNestedProjects(directory, prefix, repository.root);
  const projects = [...detectProjects(directory, prefix), ...nestedProjects];
  const plan =
    hasRunChecks || config.setup
      ? await planSetup({ repository, directory, indexPath, projects, nestedProjects, config })
      : null;
  const setup = plan && (await services.resolveSetup({ repository, commit, plan, checkoutPaths, request }));
  const allPaths = mergeProvidedPaths(checkoutPaths, setup?.layer?.providedPaths ?? []);
  const outputPaths = listPathsOfKinds(allPaths, 'output');
  const buildCommand = (willBuild && (config.build ?? inferBuildCommand(directory, prefix, outputPaths))) || null;
  const isDeferred = ({ kind }: ProvidedPath) => buildCommand !== null && kind === 'output';

  const atMs = Date.now();
  const { overlays, providedPaths } = await providePaths(
    { repository, directory, metadataDirectory, sandbox: commandOptions.sandbox },
    allPaths.filter((provided) => !isDeferred(provided)),
    { dependencyCache: services.dependencyCache, setupRoot: setup?.layer?.setupRoot },
  );
  for (const path of checkedPaths.map((checkedPath) => join(prefix, checkedPath)).filter(isSafeRelativePath))
    prepareCheckedPath(directory, path, listPathsOfKinds(providedPaths, 'output'), overlays);
  const contents = {
    dependencies: listPathsOfKinds(providedPaths, 'dependency', 'submodule', 'copy'),
    overlays,
    submodules,
    cacheLayers: setup?.layer ? [setup.layer.cacheDirectory] : [],
    generated: { paths: listPathsOfKinds(providedPaths, 'generated'), atMs },
    setupFailure: setup?.failure ?? null,
  };
  return { contents, buildCommand, omittedPaths, deferredPaths: allPaths.filter(isDeferred) };
}

/** Whether `path` in the worktree at `directory` is a provided file, and therefore no part of the doer's change. */
export function isProvidedFile(
  { dependencies, generated }: WorktreeContents,
  directory: string,
  path: string,
): boolean {
  if (dependencies.some((root) => isPathWithin(root, path))) return true;
  if (!generated.paths.some((root) => isPathWithin(root, path))) return false;
  const stats = lstatWithin(directory, path);
  // A copy keeps the modification time of its source, except that of a symbolic link.
  return stats !== null && (stats.isSymbolicLink() || stats.mtimeMs <= generated.atMs);
}
