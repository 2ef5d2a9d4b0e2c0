import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

export const getHomeDirectory = (env: NodeJS.ProcessEnv): string => env.HOME || homedir();

/** Resolves a path from a setting or an option. Expands a leading `~`, since systemd units and MCP clients do not. */
export const resolveUserPath = (text: string, env: NodeJS.ProcessEnv): string =>
  resolve(text.replace(/^~(?=\/|$)/, () => getHomeDirectory(env)));

export type StateFilePaths = Record<
  'passcode' | 'agentPasscode' | 'url' | 'team' | 'blotter' | 'resources' | 'temporal' | 'commandOutput',
  string
>;

/** The absolute paths of a team root's three directories, and of the entries of `state`. */
export interface RootPaths {
  state: string;
  participants: string;
  missions: string;
  files: StateFilePaths;
}

export const getStateFilePaths = (state: string): StateFilePaths => ({
  passcode: join(state, 'passcode'),
  agentPasscode: join(state, 'agent-passcode'),
  url: join(state, 'url'),
  team: join(state, 'team'),
  blotter: join(state, 'blotter.db'),
  resources: join(state, 'resources'),
  temporal: join(state, 'temporal'),
  commandOutput: join(state, 'command-output'),
});

/** Computes the paths of a deployment's directories and state files, with no file access. */
export function locateRoot(env: NodeJS.ProcessEnv): RootPaths {
  const root = env.XMESH_TEAM_ROOT?.trim();
  const resolveDirectory = (pathInRoot: string, pathInHome: string) =>
    root ? join(resolveUserPath(root, env), pathInRoot) : resolve(getHomeDirectory(env), pathInHome);
  const state = resolveDirectory('xmesh', '.xmesh');
  return {
    state,
    participants: resolveDirectory('sym', '.sym'),
    missions: resolveDirectory('missions', '.xmesh-missions'),
    files: getStateFilePaths(state),
  };
}

/**
 * Whether the root has a team file and none of a coordinator's files.
 * Starting `xmesh` on such a root would create those files, and a worker could then no longer use it.
 */
export function isWorkerRoot(env: NodeJS.ProcessEnv): boolean {
  const { team, passcode, agentPasscode, blotter } = locateRoot(env).files;
  return existsSync(team) && ![passcode, agentPasscode, blotter].some((file) => existsSync(file));
}
