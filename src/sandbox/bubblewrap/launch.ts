import { closeSync, openSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { findTool } from '../../config/tools.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import { applyProxyVariables, buildCommandEnvironment, buildMindEnvironment } from '../access-policy.ts';
import { startEgressProxy } from '../egress-proxy.ts';
import { type LaunchScope, listSecretPaths, type SandboxHost } from '../launch-context.ts';
import type { LaunchRequest, PreparedLaunch, ProxiedNetwork } from '../launch-request.ts';
import { buildPortForwardingScript } from '../port-forwarding.ts';
import { planCacheMounts } from './cache-mounts.ts';
import { getPrivateHomePath, listHostSockets, PRIVATE_TEMPORARY_DIRECTORY, planHostMounts } from './host-mounts.ts';
import { createBind, formatMounts, isPathUnmounted } from './mounts.ts';
import type { OverlaySupport } from './overlay-support.ts';
import { CONFINEMENT_ARGUMENTS } from './probe.ts';
import { planTreeMounts } from './tree-mounts.ts';

/** The proxy's port on the sandbox's own loopback interface. */
const PROXY_PORT = 47_128;
const PROXY_ADDRESS = `127.0.0.1:${PROXY_PORT}`;
const PROXY_SOCKET = '/run/xmesh/proxy.sock';
const GPU_DEVICE_NAME = /^(nvidia.*|dri|kfd)$/;

// The program runs as the shell's child because pid 1 ignores signals for which it has no handler.
const INIT_SCRIPT = 'trap : INT TERM; "$@"; exit $?';
// `$0` is the path of socat. The loop ends once the kernel lists a socket, which can only be socat's.
const BRIDGE_SCRIPT = `"$0" -t 60 TCP-LISTEN:${PROXY_PORT},bind=127.0.0.1,fork,backlog=1024 UNIX-CONNECT:${PROXY_SOCKET} </dev/null >/dev/null 2>&1 &
until { read -r header && read -r socket; } </proc/net/tcp; do
  kill -0 $! 2>/dev/null || { echo "bwrap: $0 could not listen on ${PROXY_ADDRESS}" >&2; exit 1; }
done`;

/** Starts a proxy on a Unix socket, which socat connects to a port inside the sandbox. */
async function startProxyBridge({ env }: SandboxHost, network: ProxiedNetwork, scope: LaunchScope) {
  const socat = findTool('socat', env);
  if (!socat) throw new Error('the sandbox needs socat on PATH: apt install socat, or dnf install socat');
  // A socket's path has at most 107 bytes, so it is named through a descriptor of its directory.
  const directoryFd = openSync(scope.getDirectory(), 'r');
  scope.addCleanup(() => closeSync(directoryFd));
  const listen = { path: `/proc/self/fd/${directoryFd}/proxy.sock` };
  const proxy = await startEgressProxy({ providerUrls: [], ...network, listen, env });
  scope.addCleanup(proxy.close);
  return {
    socat,
    script: `${BRIDGE_SCRIPT}\n${buildPortForwardingScript(network.allowedHosts, '"$0"', String(PROXY_PORT))}`,
    mount: createBind(join(scope.getDirectory(), 'proxy.sock'), PROXY_SOCKET),
    providerProxyUrl: `http://${proxy.providerCredential}@${PROXY_ADDRESS}`,
  };
}

/** A mind may run a local model. */
const listGpuArguments = (): string[] =>
  readdirSync('/dev').flatMap((name) =>
    GPU_DEVICE_NAME.test(name) ? ['--dev-bind', `/dev/${name}`, `/dev/${name}`] : [],
  );

function buildEnvironment(host: SandboxHost, { role, env = {} }: LaunchRequest): NodeJS.ProcessEnv {
  const HOME = getPrivateHomePath(host);
  if (role !== 'mind') return { ...buildCommandEnvironment(role, host.env, true), HOME, TMPDIR: '/tmp' };
  return { ...buildMindEnvironment(env), HOME, TMPDIR: PRIVATE_TEMPORARY_DIRECTORY };
}

export async function prepareBubblewrapLaunch(
  { program, supportsOverlay }: { program: string; supportsOverlay: OverlaySupport },
  host: SandboxHost,
  requestAsGiven: LaunchRequest,
  scope: LaunchScope,
): Promise<Omit<PreparedLaunch, 'cleanUp'>> {
  const directory = tryRealPath(requestAsGiven.environment.directory) ?? requestAsGiven.environment.directory;
  const request = { ...requestAsGiven, environment: { ...requestAsGiven.environment, directory } };
  const { role, argv, network, environment, variables = {} } = request;
  const bridge = typeof network === 'object' ? await startProxyBridge(host, network, scope) : null;
  const outerMounts = [
    ...(await planHostMounts(host, request, supportsOverlay)),
    ...(await planCacheMounts(host, request, scope, supportsOverlay)),
  ];
  const mounts = [
    // A toolchain in the checkout, such as its virtualenv, must resolve to the working copy's.
    ...outerMounts.filter(({ target }) => !isPathWithin(environment.mountPath, target)),
    ...planTreeMounts(host, request, scope),
    ...(request.mounts ?? []).map(({ source, target }) => createBind(source, target, true)),
    ...(bridge ? [bridge.mount] : []),
  ];
  // The proxies' sockets are in the launch directories, and are bound only for their own launch.
  const hostSockets = listHostSockets().filter((path) => !isPathWithin('/proc', path));
  const args = [
    ...(network === 'host' ? [] : ['--unshare-net']),
    ...formatMounts(mounts, listSecretPaths(host, request, hostSockets)),
    ...(role === 'mind' ? listGpuArguments() : ['--dir', '/proc', '--remount-ro', '/']),
    ...Object.entries(variables).flatMap(([name, value]) => ['--setenv', name, value]),
    ...CONFINEMENT_ARGUMENTS,
    // Root needs this capability to map its uid into a new user namespace.
    ...(request.canNestSandbox && process.getuid?.() === 0 ? ['--cap-add', 'CAP_SETFCAP'] : []),
    ...['--chdir', environment.cwd, '--', '/bin/sh', '-c'],
    ...(bridge ? [bridge.script + INIT_SCRIPT, bridge.socat] : [INIT_SCRIPT, 'sh']),
    ...argv,
  ];
  const env = buildEnvironment(host, request);
  return {
    launch: {
      argv: [program, ...args],
      cwd: directory,
      env: bridge ? applyProxyVariables(env, `http://${PROXY_ADDRESS}`) : env,
      contained: true,
    },
    providerProxyUrl: bridge?.providerProxyUrl ?? null,
    isPathHidden: (path) => isPathUnmounted(mounts, path),
  };
}
