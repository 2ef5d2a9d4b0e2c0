import { existsSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { doPathsOverlap, isPathWithin } from '../../common/paths/containment.ts';
import { expandHome } from '../../common/paths/home-path.ts';
import { resolveUserPath } from '../../config/root-paths.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { Offer } from '../../domain/mission/offer.ts';
import { assertNoSecrets } from '../../domain/mission/offer-secrets.ts';
import { hasWorkspace } from '../../domain/scheduling/host-selection.ts';
import { resolveFutureRealPath } from '../../filesystem/real-paths.ts';
import type { WorkingCopy } from '../../workspace/working-copies.ts';
import type { CoordinatorContext, HostContext } from '../context.ts';

export type WorkspaceLocation = Pick<Offer, 'workspace' | 'place'>;

export const getWorktreesDirectory = ({ missionsDirectory }: HostContext): string =>
  join(missionsDirectory, '.worktrees');
export const getScratchDirectory = ({ missionsDirectory }: Pick<HostContext, 'missionsDirectory'>): string =>
  join(missionsDirectory, '.scratch');
export const getLayersDirectory = ({ missionsDirectory }: Pick<HostContext, 'missionsDirectory'>): string =>
  join(missionsDirectory, '.environments');

const createWorkspaceError = (message: string, hint: string) =>
  new ServiceError('invalid', 'bad-workspace', message, hint);

/** Resolves `requestedPath`, else XMESH_WORKSPACE, else a new per-mission directory. */
export function resolveWorkspace(
  coordinator: CoordinatorContext,
  key: string,
  requestedPath: string | null | undefined,
): WorkspaceLocation {
  assertNoSecrets({ workspace: requestedPath }, coordinator.redact);
  const expandedPath = expandHome(requestedPath?.trim() ?? '', homedir()) || coordinator.workspace;
  if (!expandedPath) return { workspace: join(coordinator.missionsDirectory, key), place: 'own' };
  if (!isAbsolute(expandedPath) || /\p{Cc}/u.test(expandedPath)) {
    throw createWorkspaceError(
      `The workspace ${JSON.stringify(expandedPath)} is not an absolute path.`,
      'Give one such as /home/me/project or ~/project.',
    );
  }
  const existsLocally = existsSync(expandedPath);
  const workspace = existsLocally ? realpathSync(expandedPath) : resolve(expandedPath);
  if (coordinator.workspace && !isPathWithin(coordinator.workspace, workspace)) {
    throw createWorkspaceError(
      `The workspace ${workspace} is outside XMESH_WORKSPACE.`,
      `Pass a \`workspace\` under ${coordinator.workspace}.`,
    );
  }
  if (
    [
      ...coordinator.sandbox.stateTrees,
      getWorktreesDirectory(coordinator),
      getScratchDirectory(coordinator),
      getLayersDirectory(coordinator),
    ].some((tree) => doPathsOverlap(tree, workspace))
  ) {
    const message = `The workspace ${workspace} contains, or is inside, an xmesh state directory.`;
    throw createWorkspaceError(message, "Pass the project's own directory as `workspace`.");
  }
  if (existsLocally && statSync(workspace).isDirectory()) return { workspace, place: 'desk' };
  const remote = { workspace, place: 'remote' } as const;
  if (
    !existsLocally &&
    [...coordinator.blotter.activeState.registry.hosts.values()].some((host) => hasWorkspace(host, remote))
  )
    return remote;
  throw createWorkspaceError(
    `The workspace ${workspace} does not exist or is not a directory.`,
    'Create it, or pass another `workspace`.',
  );
}

/** The form in which offers store `path`, which may no longer exist. */
export const resolveRepositoryFilter = (path: string): string =>
  resolveFutureRealPath(resolveUserPath(path, process.env));

/** The ancestors of `paths` that resolve to `workspace` through symlinks. */
export function findWorkspaceAliases(paths: readonly string[], workspace: string): string[] {
  const aliases = new Set<string>();
  for (const path of paths.filter((candidate) => !isPathWithin(workspace, candidate) && candidate.length <= 4096)) {
    for (let ancestor = dirname(path); ancestor !== dirname(ancestor); ancestor = dirname(ancestor)) {
      if (existsSync(ancestor) && realpathSync(ancestor) === workspace) aliases.add(ancestor);
    }
  }
  return [...aliases];
}

/** A per-mission workspace is under the missions directory of the host that fills it. */
export const getLocalWorkspacePath = (
  { missionsDirectory }: HostContext,
  { workspace, place }: WorkspaceLocation,
): string => (place === 'own' ? join(missionsDirectory, basename(workspace)) : workspace);

/** `base` is null for a mission that fills in place. */
export function getMissionWorkingCopy(host: HostContext, { key, offer }: Mission, base: string | null): WorkingCopy {
  const workspace = getLocalWorkspacePath(host, offer);
  return base === null
    ? { key, workspace, directory: workspace, isolation: 'none' }
    : {
        key,
        workspace,
        directory: join(getWorktreesDirectory(host), key),
        isolation: 'worktree',
        base,
        seed: offer.seed,
      };
}
