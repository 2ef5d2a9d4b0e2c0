import { homedir } from 'node:os';
import { delimiter, join, relative } from 'node:path';
import { expandHome } from '../../common/paths/home-path.ts';
import { packageFiles } from '../../config/package-files.ts';
import { parseCapabilities } from '../../domain/mission/capability.ts';
import type { RepositoryConfig } from '../../domain/mission/repository-config.ts';
import { createPlainEnvironment, type TreeOverlay, type WorkEnvironment } from '../../sandbox/launch-request.ts';
import type { CommandOptions } from '../../sandbox/run-command.ts';
import { detectNestedProjects, detectProjects, listEcosystemVariables } from './ecosystems.ts';

/** What determines the environment of one tree. */
export interface EnvironmentRequest {
  config: RepositoryConfig;
  /** The mission's grants. Those of hosts and of the network apply to its set-up too. */
  capabilities: readonly string[];
  /** Without a `run` check, only a configured set-up runs. */
  hasRunChecks: boolean;
  /** True if no doer has changed the tree. Only then is the result of its set-up shared with other missions. */
  isUserTree: boolean;
  /** The commits of the earlier tries and predecessors that the tree builds on. */
  ancestors: readonly string[];
  buildCache?: WorkEnvironment['buildCache'];
  commandOptions: CommandOptions;
}

/** The directory beside a worktree that holds its overlays' work directories and its private caches. */
export const getPrivateDirectory = (worktreeDirectory: string): string => `${worktreeDirectory}.private`;

const WRAPPER_DIRECTORY = join(packageFiles.resources, 'bin');

/** The fields that depend on the package managers of the workspace at `prefix` in the tree at `root`. */
function buildProjectFields(root: string, prefix: string, checkoutRoot: string, config: RepositoryConfig) {
  const nestedProjects = detectNestedProjects(root, prefix, checkoutRoot);
  const projects = [...nestedProjects, ...detectProjects(root, prefix)];
  const variables = { ...listEcosystemVariables(projects, checkoutRoot), ...config.env };
  const wrapperDirectories = variables.UV_NO_SYNC && !config.env.UV_NO_SYNC ? [WRAPPER_DIRECTORY] : [];
  if (wrapperDirectories.length > 0)
    variables.PATH = [WRAPPER_DIRECTORY, variables.PATH ?? process.env.PATH].join(delimiter);
  return {
    nestedProjectPaths: nestedProjects.map(({ directory }) => directory),
    variables,
    readPaths: [...config.readPaths.map((path) => expandHome(path, homedir())), ...wrapperDirectories],
  };
}

/** The environment of a workspace that is used in place. */
export function buildInPlaceEnvironment(
  { directory, mountPath }: Pick<WorkEnvironment, 'directory' | 'mountPath'>,
  privateDirectory: string | null,
  { config, buildCache, commandOptions }: EnvironmentRequest,
): WorkEnvironment {
  return {
    ...createPlainEnvironment(directory, commandOptions.sandbox.hasNamespaces ? mountPath : directory),
    privateDirectory,
    buildCache,
    ...buildProjectFields(directory, '', directory, config),
    allowedHosts: config.allowedHosts,
  };
}

interface WorktreeLayout {
  checkoutRoot: string;
  workspace: string;
  directory: string;
  overlays: readonly TreeOverlay[];
  cacheLayers: readonly string[];
}

export function buildWorktreeEnvironment(
  { checkoutRoot, workspace, directory, overlays, cacheLayers }: WorktreeLayout,
  request: EnvironmentRequest,
): WorkEnvironment {
  const { config, capabilities } = request;
  const prefix = relative(checkoutRoot, workspace);
  const environment = buildInPlaceEnvironment(
    { directory, mountPath: checkoutRoot },
    getPrivateDirectory(directory),
    request,
  );
  return {
    ...environment,
    cwd: join(environment.mountPath, prefix),
    isWorktree: true,
    overlays,
    cacheLayers,
    ...buildProjectFields(directory, prefix, checkoutRoot, config),
    allowedHosts: [...config.allowedHosts, ...parseCapabilities(capabilities).hosts],
  };
}
