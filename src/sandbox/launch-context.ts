import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { isPathWithin } from '../common/paths/containment.ts';
import { removeTree } from '../filesystem/file-operations.ts';
import { resolveFutureRealPath } from '../filesystem/real-paths.ts';
import { listKeyPaths, listStateTreesAndBackups, listTokenPaths } from './access-policy.ts';
import type { LaunchRequest } from './launch-request.ts';

/** What the sandbox's back ends know of the host. */
export interface SandboxHost {
  home: string;
  env: NodeJS.ProcessEnv;
  stateTrees: readonly string[];
  /** The parent of each launch's own directory. */
  temporaryDirectory: string;
  /** Existing directories that appear empty, except for what a launch names in them. */
  concealedDirectories: readonly string[];
}

/** The resources of one launch. */
export interface LaunchScope {
  /** Returns a private directory, which the first call creates. */
  getDirectory(): string;
  addCleanup(cleanup: () => unknown): void;
  /** Runs the cleanups in reverse order. A failure is ignored, since it must not fail the launch. */
  cleanUp(): Promise<void>;
}

export function createLaunchScope({ temporaryDirectory }: SandboxHost): LaunchScope {
  const cleanups: (() => unknown)[] = [];
  let directory: string | undefined;
  return {
    getDirectory() {
      if (directory !== undefined) return directory;
      mkdirSync(temporaryDirectory, { recursive: true, mode: 0o700 });
      const createdDirectory = mkdtempSync(join(temporaryDirectory, 'xmesh-launch-'));
      cleanups.push(() => removeTree(createdDirectory));
      directory = createdDirectory;
      return directory;
    },
    addCleanup: (cleanup) => void cleanups.push(cleanup),
    async cleanUp() {
      for (const cleanup of cleanups.splice(0).reverse()) await Promise.allSettled([Promise.resolve().then(cleanup)]);
    },
  };
}

/**
 * The paths that `request` may not access: the state trees, and those of the keys and `extraPaths` that it has not
 * opened. Opening the home directory opens no key.
 */
export function listSecretPaths(
  { home, env, stateTrees }: SandboxHost,
  { role, readPaths = [], writePaths = [] }: LaunchRequest,
  extraPaths: readonly string[] = [],
): string[] {
  const openedPaths = [...readPaths, ...writePaths]
    .flatMap((path) => [path, resolveFutureRealPath(path)])
    .filter((path) => !isPathWithin(path, home) && !isPathWithin(path, resolveFutureRealPath(home)));
  const keyPaths = [...listKeyPaths(home, env), ...(role === 'mind' ? [] : listTokenPaths(role, home, env))];
  const isOpened = (path: string) => openedPaths.some((openedPath) => isPathWithin(openedPath, path));
  return [...listStateTreesAndBackups(stateTrees), ...[...keyPaths, ...extraPaths].filter((path) => !isOpened(path))];
}
