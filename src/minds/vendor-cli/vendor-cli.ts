import type { Permissions } from '../../domain/mission/capability.ts';
import type { ModelCatalog } from '../backend.ts';
import type { WorkspaceSettings } from '../claude-settings.ts';
import type { MindJob } from '../mind.ts';
import type { Environment } from '../mind-host.ts';
import type { LaunchPlan } from '../runner/run-agent.ts';

/** In the CLI's own environment, these hold the proxy credential that reaches its provider. */
export const PROVIDER_PROXY_VARIABLES = ['HTTP_PROXY', 'HTTPS_PROXY', 'http_proxy', 'https_proxy'];

/** What the CLI's own process needs from the host inside xmesh's sandbox. Its commands get none of it. */
export interface CliHostAccess {
  /** Holds the login and the sessions, so it is writable. */
  home: string;
  /** Further credential files and sockets to read. */
  readPaths: readonly string[];
  /** The same as `readPaths`, and writable. */
  writePaths: readonly string[];
  /** Directories under `home` that are replaced with others. */
  mounts: readonly { source: string; target: string }[];
  /**
   * The origins of the provider and its login service. `any` gives the CLI the host's network, so it is only for a CLI
   * whose own sandbox gives each command a private one.
   */
  providerUrls: readonly string[] | 'any';
}

/** The access policy for one dispatch's commands. Each back end translates it into its vendor's sandbox settings. */
export interface AccessPolicy {
  /** `nested` if the CLI runs in xmesh's sandbox, `vendor` if it has only its own (macOS), `none` if sandboxes are off. */
  confinement: 'nested' | 'vendor' | 'none';
  /** Whether the agent may write in its working directory. True only for a doer. */
  canWrite: boolean;
  /** `hosts` includes the repository's allowed hosts. */
  permissions: Permissions;
  /** The working directory as the CLI sees it. */
  cwd: string;
  writablePaths: string[];
  /** Exceptions to `writablePaths`. */
  readOnlyPaths: string[];
  /** Paths that can be neither read nor written. */
  hiddenPaths: string[];
  /** The git directory that commands may write, if the working copy has a private one. */
  privateGitDirectory: string | null;
  /** The egress proxy's port on the CLI's loopback interface, if commands must use it. */
  proxyPort: number | null;
  /** Environment variables to withhold from the agent's commands. */
  secretVariables: string[];
  /** Environment variables for the agent's commands, which must not affect the CLI or its sandbox program. */
  commandVariables: Readonly<Record<string, string>>;
  workspaceSettings: WorkspaceSettings;
  /** Contains the dispatch's own files. Commands cannot write them. */
  scratchDirectory: string;
  temporaryDirectory: string;
}

/** A CLI's arguments, and the variables to add to its environment. */
type CliInvocation = Pick<LaunchPlan, 'stdin' | 'createParser'> & { args: string[]; variables: Environment };

/** An installed vendor CLI, with the user's provider and login configuration. */
export interface VendorCli extends ModelCatalog {
  path: string;
  env: Environment;
  /** Variables that contain its credentials, even if their names do not look secret. */
  keyVariables: readonly string[];
  /** The tools that a `tool:` capability can enable. */
  grantableTools: readonly string[];
  /** The model in the user's own configuration. */
  model: string | null;
  isLoggedIn(): Promise<boolean>;
  prepareHostAccess(permissions: Permissions): CliHostAccess;
  planInvocation(job: MindJob, model: string | null, policy: AccessPolicy): CliInvocation;
}
