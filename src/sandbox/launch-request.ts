import type { Launch } from '../process/supervise.ts';
import type { EgressProxyOptions } from './egress-proxy.ts';

/** A directory that shows the files of `lowerDirectories`, and keeps each write at `path` in the working copy. */
export interface TreeOverlay {
  /** Relative to `WorkEnvironment.directory`. */
  path: string;
  /** A later directory has priority. */
  lowerDirectories: readonly string[];
}

/** One working copy as its set-up, its doer and its checks see it. */
export interface WorkEnvironment {
  /** The host's path of the writable files: the top of a worktree, or a workspace that is filled in place. */
  directory: string;
  /** The path at which processes see `directory`. For a worktree on Linux, it is the top of the user's checkout. */
  mountPath: string;
  /** The working directory of processes: `mountPath` or a directory under it. */
  cwd: string;
  /** A worktree's git directory is private and writable. The user's own is read-only. */
  isWorktree: boolean;
  overlays: readonly TreeOverlay[];
  /**
   * Holds the overlays' work directories and the writes to package caches, from one launch to the next. It is on the
   * file system of `directory`, and is created on demand. With null, such writes last for one launch.
   */
  privateDirectory: string | null;
  /** Directories of cache files that extend the user's caches. A later one has priority. */
  cacheLayers: readonly string[];
  /** The separate projects below `cwd`, relative to `directory`. Their package caches are kept too. */
  nestedProjectPaths?: readonly string[];
  /** Receives the writes to package caches instead of `privateDirectory`, so that it can become a cache layer. */
  cacheOutputDirectory?: string;
  /** Holds the compilers' caches that all missions of a repository read. Only a run on the user's own tree writes it. */
  buildCache?: { directory: string; isWritable: boolean };
  /** If set, `directory` is itself an overlay, and this receives its writes. */
  upperLayer?: { directory: string; workDirectory: string };
  /** The variables of the set-up, the checks and the doer's commands. They must not reach an agent CLI itself. */
  variables: Readonly<Record<string, string>>;
  /** Absolute paths outside the working copy that the set-up and the checks may read. */
  readPaths: readonly string[];
  /** The hosts that the set-up and the doer may reach without a grant. */
  allowedHosts: readonly string[];
}

/** The environment of a directory that is used as it is. */
export const createPlainEnvironment = (directory: string, mountPath = directory): WorkEnvironment => ({
  directory,
  mountPath,
  cwd: mountPath,
  isWorktree: false,
  overlays: [],
  privateDirectory: null,
  cacheLayers: [],
  variables: {},
  readPaths: [],
  allowedHosts: [],
});

/** A private network whose only route is the egress proxy. */
export interface ProxiedNetwork {
  allowedHosts: readonly string[];
  /** Origins that only a client with `PreparedLaunch.providerProxyUrl` may reach. */
  providerUrls?: readonly string[];
  onDeniedHost: EgressProxyOptions['onDeniedHost'];
}

export interface LaunchRequest {
  /** A `mind` reads all but the hidden paths. The other roles read the system, the toolchains and the working copy. */
  role: 'setup' | 'check' | 'mind';
  argv: readonly string[];
  environment: WorkEnvironment;
  /** `none` leaves a private loopback interface. `host` shares the host's network. */
  network: 'none' | 'host' | ProxiedNetwork;
  /** A mind's variables. Those of the other roles come from an allowlist. */
  env?: Launch['env'];
  /** Set inside the sandbox, so that a variable such as LD_PRELOAD cannot affect the sandbox's own program. */
  variables?: Readonly<Record<string, string>>;
  /** Makes the working copy read-only, as for a reviewer. */
  isReadOnly?: boolean;
  /** Whether the program starts bubblewrap itself. */
  canNestSandbox?: boolean;
  /** Host paths to read. Keys and sockets at or under them are visible, and state trees are not. */
  readPaths?: readonly string[];
  /** The same as `readPaths`, and writable. */
  writePaths?: readonly string[];
  /** Writable host paths that appear at another path. Linux only. */
  mounts?: readonly { source: string; target: string }[];
}

export interface PreparedLaunch {
  /** Its `argv` ends with the request's. With a `ProxiedNetwork`, its `env` has the proxy variables, with no credential. */
  launch: Launch;
  /** The proxy's URL with the credential for `ProxiedNetwork.providerUrls`. Null without a proxy. */
  providerProxyUrl: string | null;
  /** Whether a path of the host is absent from the sandbox's file system. Absent without namespaces. */
  isPathHidden?(path: string): boolean;
  /** Call it after the process has exited. Never rejects. */
  cleanUp(): Promise<void>;
}
