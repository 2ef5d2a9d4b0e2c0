import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { getHomeDirectory } from '../../config/root-paths.ts';
import { findTool } from '../../config/tools.ts';
import type { Permissions } from '../../domain/mission/capability.ts';
import { lstatWithin, tryFileOperation, tryLstat } from '../../filesystem/file-operations.ts';
import { resolveFutureRealPath, tryRealPath } from '../../filesystem/real-paths.ts';
import { findRepository } from '../../git/git-runner.ts';
import type { Launch } from '../../process/supervise.ts';
import { getSearchPath } from '../../sandbox/access-policy.ts';
import { type EgressProxyOptions, startEgressProxy } from '../../sandbox/egress-proxy.ts';
import type { WorkEnvironment } from '../../sandbox/launch-request.ts';
import type { MindHost } from '../mind-host.ts';
import { formatPlaceholderExcludes } from './mount-placeholders.ts';
import { type AccessPolicy, PROVIDER_PROXY_VARIABLES, type VendorCli } from './vendor-cli.ts';

export interface CliSandboxRequest extends Pick<EgressProxyOptions, 'onDeniedHost'> {
  host: MindHost;
  cli: VendorCli;
  /** The host's path of the working directory. */
  cwd: string;
  environment: WorkEnvironment;
  canWrite: boolean;
  permissions: Permissions;
  /** The host's paths that commands may not read. */
  hiddenPaths: string[];
  scratchDirectory: string;
  addCleanup(cleanup: () => unknown): void;
}

/** A launch of the CLI with no arguments, and the part of its commands' policy that depends on what surrounds it. */
export type CliSandbox = Omit<
  AccessPolicy,
  'canWrite' | 'permissions' | 'secretVariables' | 'workspaceSettings' | 'scratchDirectory'
> & { launch: Launch };

/** The CLI's own shell and git read these outside its sandbox, so a command must not create them in the private home. */
const HOME_STARTUP_FILES = ['.bashrc', '.zshenv', '.gitconfig'];
const ACCOUNTS_FILE = '/etc/passwd';
const GIT_EXCLUDE_FILE = '.git/info/exclude';

/** Read-only, so that a doer cannot move the user's branches and a sandbox cannot leave a lock file there. */
function listGitPaths(cwd: string): string[] {
  const repository = findRepository(cwd);
  const paths = repository ? [join(repository.root, '.git'), repository.commonDir] : [];
  return [...new Set(paths.flatMap((path) => tryRealPath(path) ?? []))];
}

/** Runs the CLI on the host: macOS cannot nest sandboxes, and `XMESH_SANDBOX=off` disables both. */
export function prepareHostCli(request: CliSandboxRequest): CliSandbox {
  const { host, cli, cwd, environment, permissions, hiddenPaths, scratchDirectory } = request;
  const temporaryDirectory = join(scratchDirectory, 'tmp');
  mkdirSync(temporaryDirectory);
  return {
    launch: { argv: [cli.path], cwd, env: cli.env },
    confinement: host.sandbox.state === 'off' ? 'none' : 'vendor',
    cwd,
    writablePaths: [cwd, temporaryDirectory, ...permissions.directories],
    readOnlyPaths: listGitPaths(cwd),
    hiddenPaths,
    privateGitDirectory: null,
    proxyPort: null,
    commandVariables: environment.variables,
    temporaryDirectory,
  };
}

/**
 * Codex runs commands in the account's login shell, and `sh` has no start-up file that could restore their `PATH`.
 * Returns an account database that names bash instead, if one is needed.
 */
function listAccountFiles({ env }: VendorCli) {
  const accounts = tryFileOperation(() => readFileSync(ACCOUNTS_FILE, 'utf8')) ?? '';
  const shellPattern = new RegExp(`^((?:[^:\\n]*:){2}${process.getuid?.()}:.*:)(?:(?:/usr)?/bin/sh)?$`, 'm');
  const bash = shellPattern.test(accounts) && findTool('bash', env);
  if (!bash) return [];
  const text = accounts.replace(shellPattern, (_, fields) => fields + bash);
  return [{ target: resolveFutureRealPath(ACCOUNTS_FILE), text }];
}

/** The files that exist only inside the sandbox. Their sources are in `scratchDirectory`. */
function prepareFileMounts({ cli, cwd, environment: { directory, mountPath }, scratchDirectory }: CliSandboxRequest) {
  const home = tryRealPath(getHomeDirectory(cli.env));
  const startupFiles = home && home !== mountPath ? HOME_STARTUP_FILES.map((name) => join(home, name)) : [];
  const files = startupFiles.filter((path) => !tryLstat(path)).map((target) => ({ target, text: '' }));
  files.push(...listAccountFiles(cli));
  if (lstatWithin(directory, GIT_EXCLUDE_FILE)?.isFile()) {
    // `git add -A` and `git stash -u` fail on a placeholder.
    const text = `${readFileSync(join(directory, GIT_EXCLUDE_FILE), 'utf8')}\n${formatPlaceholderExcludes(directory, cwd)}`;
    files.push({ target: join(mountPath, GIT_EXCLUDE_FILE), text });
  }
  return files.map(({ target, text }, index) => {
    const source = join(scratchDirectory, `mount-${index}`);
    writeFileSync(source, text);
    return { source, target };
  });
}

/** For a CLI that has the host's network while its commands do not. Returns the proxy's port. */
async function startCommandProxy({ host, permissions, onDeniedHost, addCleanup }: CliSandboxRequest) {
  const options = { allowedHosts: permissions.hosts, providerUrls: [], onDeniedHost, env: host.env };
  const proxy = await startEgressProxy({ ...options, listen: { port: 0 } });
  addCleanup(proxy.close);
  return proxy.port;
}

/** The CLI must not find a program, such as git or bwrap, in a directory that its commands can write. */
const listTrustedSearchPath = ({ cli, environment }: CliSandboxRequest): string[] =>
  getSearchPath(cli.env).filter(
    (path) => existsSync(path) && !isPathWithin(environment.mountPath, resolveFutureRealPath(path)),
  );

/** The loopback interface has no exemption, because a gateway on the host's is reached through the proxy too. */
const buildProviderProxyVariables = (url: string) => ({
  ...Object.fromEntries(PROVIDER_PROXY_VARIABLES.map((name) => [name, url])),
  NO_PROXY: undefined,
  no_proxy: undefined,
});

/** Runs the CLI in xmesh's sandbox. The vendor's, inside it, keeps commands from what is open only for the CLI. */
export async function prepareNestedCli(request: CliSandboxRequest): Promise<CliSandbox> {
  const { host, cli, environment, canWrite, permissions, onDeniedHost, scratchDirectory } = request;
  const { directory, mountPath } = environment;
  const { home: cliHome, providerUrls, ...access } = cli.prepareHostAccess(permissions);
  for (const path of [cliHome, ...access.mounts.flatMap(({ source, target }) => [source, target])])
    mkdirSync(path, { recursive: true, mode: 0o700 });
  const fileMounts = canWrite ? prepareFileMounts(request) : [];
  const hasHostNetwork = permissions.network || providerUrls === 'any';
  const { launch, providerProxyUrl, cleanUp } = await host.sandbox.prepareLaunch({
    role: 'mind',
    argv: [cli.path],
    env: cli.env,
    environment,
    network: hasHostNetwork ? 'host' : { allowedHosts: permissions.hosts, providerUrls, onDeniedHost },
    isReadOnly: !canWrite,
    canNestSandbox: true,
    readPaths: [scratchDirectory, ...access.readPaths],
    writePaths: [cliHome, ...access.writePaths, ...permissions.directories],
    mounts: [
      ...access.mounts.map(({ source, target }) => ({ source, target: resolveFutureRealPath(target) })),
      ...fileMounts,
    ],
  });
  request.addCleanup(cleanUp);
  const { HOME = '/', TMPDIR = '/tmp' } = launch.env;
  const env = {
    ...launch.env,
    ...(providerProxyUrl ? buildProviderProxyVariables(providerProxyUrl) : {}),
    PATH: listTrustedSearchPath(request).join(delimiter),
  };
  const replacedVariables = Object.entries(launch.env).flatMap(([name, value]) =>
    value === undefined || value === env[name as keyof typeof env] ? [] : [[name, value]],
  );
  const hasPrivateGit = environment.isWorktree && Boolean(lstatWithin(directory, '.git')?.isDirectory());
  // The working copy is visible at two paths, and covers the user's checkout.
  const listVisiblePaths = (path: string) => {
    if (isPathWithin(directory, path)) return [path, mountPath + path.slice(directory.length)];
    return isPathWithin(mountPath, path) ? [] : [path];
  };
  const openedPaths = [...access.readPaths, ...access.writePaths].flatMap((path) => tryRealPath(path) ?? []);
  const bridgePort = providerProxyUrl ? Number(new URL(providerProxyUrl).port) : null;
  return {
    launch: { ...launch, env },
    confinement: 'nested',
    cwd: environment.cwd,
    writablePaths: [mountPath, TMPDIR, '/tmp', '/dev/shm', HOME, ...permissions.directories],
    readOnlyPaths: [
      resolveFutureRealPath(cliHome),
      ...fileMounts.map(({ target }) => target),
      ...(environment.isWorktree ? [] : listGitPaths(request.cwd)),
    ],
    hiddenPaths: [...request.hiddenPaths, ...openedPaths].flatMap(listVisiblePaths),
    privateGitDirectory: hasPrivateGit ? join(mountPath, '.git') : null,
    proxyPort: hasHostNetwork && canWrite && !permissions.network ? await startCommandProxy(request) : bridgePort,
    commandVariables: { ...Object.fromEntries(replacedVariables), ...environment.variables },
    temporaryDirectory: TMPDIR,
  };
}
