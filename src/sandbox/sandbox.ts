import { homedir, tmpdir } from 'node:os';
import { delimiter } from 'node:path';
import which from 'which';
import { getSearchPath, listKeyPaths, listStateTreesAndBackups } from './access-policy.ts';
import { prepareBubblewrapLaunch } from './bubblewrap/launch.ts';
import { createOverlaySupport, type OverlaySupport } from './bubblewrap/overlay-support.ts';
import { probeBubblewrap } from './bubblewrap/probe.ts';
import { prepareHostLaunch } from './host-launch.ts';
import { createLaunchScope, type LaunchScope, type SandboxHost } from './launch-context.ts';
import type { LaunchRequest, PreparedLaunch } from './launch-request.ts';
import { buildCommandProfile } from './seatbelt.ts';
import { describeNamespaceRemedy, findStartFailure } from './start-failure.ts';

/** Confines set-ups, minds and `run` checks on this host. */
export interface Sandbox {
  state: 'on' | 'off' | 'missing';
  /** Instructions for the operator on how to enable the sandbox. */
  remedy: string;
  /** True with bubblewrap: a launch then has its own mounts and network. False on macOS, and unless `state` is `on`. */
  hasNamespaces: boolean;
  /** The state trees and their backups, both agents' login files, and SSH and cloud keys. Some may not exist. */
  hiddenPaths: readonly string[];
  stateTrees: readonly string[];
  supportsOverlay: OverlaySupport;
  /** Rejects if `state` is `missing`. If it is `off`, the launch is unconfined. */
  prepareLaunch(request: LaunchRequest): Promise<PreparedLaunch>;
}

interface SandboxOptions {
  enabled: boolean;
  stateTrees: readonly string[];
  env: NodeJS.ProcessEnv;
  /** The parent of each launch's own files, by default the system's. In a state tree, no launch can read another's. */
  temporaryDirectory?: string;
  /** The paths that the operator has opened to every mind, for reading and writing. */
  mindPaths?: readonly string[];
  /** See `SandboxHost.concealedDirectories`. */
  concealedDirectories?: readonly string[];
}

type SandboxBackend = Pick<Sandbox, 'state' | 'remedy'> &
  Partial<Pick<Sandbox, 'hasNamespaces' | 'supportsOverlay'>> & {
    prepare(host: SandboxHost, request: LaunchRequest, scope: LaunchScope): Promise<Omit<PreparedLaunch, 'cleanUp'>>;
  };

const SEATBELT_PROGRAM = '/usr/bin/sandbox-exec';
const OPT_OUT_HINT = 'To run agents and checks with no sandbox, set XMESH_SANDBOX=off.';
const INSTALL_HINT = `Install bubblewrap (apt install bubblewrap, or dnf install bubblewrap) and restart xmesh. ${OPT_OUT_HINT}`;

const DISABLED_BACKEND: SandboxBackend = {
  state: 'off',
  remedy: 'Unset XMESH_SANDBOX and restart xmesh.',
  prepare: (...args) => prepareHostLaunch(null, ...args),
};

const createMissingBackend = (remedy: string): SandboxBackend => ({
  state: 'missing',
  remedy,
  prepare: () => Promise.reject(new Error(`this host has no sandbox. ${remedy}`)),
});

const createFailedBackend = (program: string, failure: string, remedy: string): SandboxBackend =>
  createMissingBackend(`${program} cannot start a sandbox here: ${failure}.\n${remedy}\n${OPT_OUT_HINT}`);

async function openSeatbelt(): Promise<SandboxBackend> {
  const argv = [SEATBELT_PROGRAM, '-p', buildCommandProfile([], [], null), '/bin/sh', '-c', ':'];
  const failure = await findStartFailure({ argv, cwd: '/', env: {} });
  if (failure !== null) return createFailedBackend(SEATBELT_PROGRAM, failure, 'Start xmesh outside any other sandbox.');
  return { state: 'on', remedy: OPT_OUT_HINT, prepare: (...args) => prepareHostLaunch(SEATBELT_PROGRAM, ...args) };
}

async function openBubblewrap(env: NodeJS.ProcessEnv): Promise<SandboxBackend> {
  const path = getSearchPath(env).join(delimiter);
  // With an empty `path`, `which` would search the working directory.
  const program = path === '' ? null : which.sync('bwrap', { path, nothrow: true });
  if (program === null) return createMissingBackend(INSTALL_HINT);
  const failure = await probeBubblewrap(program, ['--unshare-net', '--ro-bind', '/', '/', '--dev', '/dev']);
  if (failure !== null) return createFailedBackend(program, failure, describeNamespaceRemedy(program));
  const supportsOverlay = createOverlaySupport(program);
  return {
    state: 'on',
    remedy: INSTALL_HINT,
    hasNamespaces: true,
    supportsOverlay,
    prepare: (...args) => prepareBubblewrapLaunch({ program, supportsOverlay }, ...args),
  };
}

async function openBackend({ enabled, env }: SandboxOptions): Promise<SandboxBackend> {
  if (!enabled) return DISABLED_BACKEND;
  return process.platform === 'darwin' ? openSeatbelt() : openBubblewrap(env);
}

export async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { stateTrees, env, temporaryDirectory = tmpdir(), mindPaths = [], concealedDirectories = [] } = options;
  const host = { home: env.HOME || homedir(), env, stateTrees, temporaryDirectory, concealedDirectories };
  const { prepare, ...backend } = await openBackend(options);
  return {
    hasNamespaces: false,
    supportsOverlay: async () => false,
    ...backend,
    stateTrees,
    get hiddenPaths() {
      return [...listStateTreesAndBackups(stateTrees), ...listKeyPaths(host.home, env)];
    },
    async prepareLaunch(request) {
      const scope = createLaunchScope(host);
      const writePaths = [...(request.writePaths ?? []), ...(request.role === 'mind' ? mindPaths : [])];
      try {
        return { ...(await prepare(host, { ...request, writePaths }, scope)), cleanUp: scope.cleanUp };
      } catch (error) {
        await scope.cleanUp();
        throw error;
      }
    },
  };
}
