import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import { isPathWithin } from '../common/paths/containment.ts';
import { listAbsoluteCheckPaths } from '../domain/criteria/criteria.ts';

const LIST_ROOTS_TIMEOUT_MS = 10_000;
const MAX_PATH_LENGTH = 4096;

/** Returns the client's first root, or this server's working directory if it has none. */
export async function getProjectDirectory(server: Server): Promise<string> {
  if (!server.getClientCapabilities()?.roots) return process.cwd();
  try {
    const [root] = (await server.listRoots(undefined, { timeout: LIST_ROOTS_TIMEOUT_MS })).roots;
    return root ? fileURLToPath(root.uri) : process.cwd();
  } catch (error) {
    const message = `Cannot get the project directory from the client's roots: ${getErrorMessage(error)}`;
    throw new ServiceError('invalid', 'no-project', message, 'Pass `workspace`.', { cause: error });
  }
}

/** Resolves symlinks in the longest existing prefix of `path`, since a checked file may not exist yet. */
function resolveExistingPrefix(path: string): string {
  if (path.length > MAX_PATH_LENGTH) return path;
  return existsSync(path) ? realpathSync(path) : join(resolveExistingPrefix(dirname(path)), basename(path));
}

/**
 * Returns `workspaceRoot` (XMESH_WORKSPACE) if every absolute check path is under it and at least one is outside
 * `projectDirectory`. Otherwise returns `projectDirectory`.
 */
export function selectWorkspace(
  texts: readonly string[],
  projectDirectory: string,
  workspaceRoot: string | null,
): string {
  if (workspaceRoot === null) return projectDirectory;
  const paths = listAbsoluteCheckPaths(texts).map(resolveExistingPrefix);
  const hasPathOutsideProject = paths.some((path) => !isPathWithin(resolveExistingPrefix(projectDirectory), path));
  return hasPathOutsideProject && paths.every((path) => isPathWithin(workspaceRoot, path))
    ? workspaceRoot
    : projectDirectory;
}
