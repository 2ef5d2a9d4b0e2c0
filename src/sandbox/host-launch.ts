import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { isPathWithin } from '../common/paths/containment.ts';
import {
  applyProxyVariables,
  buildCommandEnvironment,
  buildMindEnvironment,
  listRegistryConfigPaths,
} from './access-policy.ts';
import { startEgressProxy } from './egress-proxy.ts';
import { type LaunchScope, listSecretPaths, type SandboxHost } from './launch-context.ts';
import type { LaunchRequest, PreparedLaunch } from './launch-request.ts';
import { listPackageCaches } from './package-caches.ts';
import { buildCommandProfile, buildMindProfile } from './seatbelt.ts';
import { listHomeToolchains } from './toolchains.ts';

/** Creates a home and a temporary directory on disk. The home has links to the user's toolchains and packages. */
function createTemporaryHome({ home, env }: SandboxHost, { role }: LaunchRequest, scope: LaunchScope) {
  const variables = { HOME: join(scope.getDirectory(), 'home'), TMPDIR: join(scope.getDirectory(), 'tmp') };
  for (const directory of Object.values(variables)) mkdirSync(directory);
  const linkedPaths = [
    ...listHomeToolchains(home),
    ...listPackageCaches(home, { ...env, VIRTUAL_ENV: undefined }).flatMap(({ kind, path }) =>
      kind === 'installed' ? path : [],
    ),
    ...(role === 'setup' ? listRegistryConfigPaths(home, env) : [join(home, '.npm/_cacache')]),
  ];
  for (const path of new Set(linkedPaths.filter((path) => isPathWithin(home, path) && existsSync(path)))) {
    const link = join(variables.HOME, relative(home, path));
    if (existsSync(link)) continue;
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(path, link);
  }
  return variables;
}

/**
 * A launch that sees the host's own file system, with the working copy at its real path. `seatbeltProgram` is macOS's
 * sandbox-exec, or null for no confinement.
 */
export async function prepareHostLaunch(
  seatbeltProgram: string | null,
  host: SandboxHost,
  request: LaunchRequest,
  scope: LaunchScope,
): Promise<Omit<PreparedLaunch, 'cleanUp'>> {
  const { role, network, environment, variables = {} } = request;
  const { directory, mountPath } = environment;
  const cwd = join(directory, relative(mountPath, environment.cwd));
  const assignments = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  const buildLaunch = (profile: string, env: NodeJS.ProcessEnv) => {
    const wrapper = seatbeltProgram === null ? [] : [seatbeltProgram, '-p', profile];
    const argv = [...wrapper, ...(assignments.length > 0 ? ['/usr/bin/env', ...assignments] : []), ...request.argv];
    return { launch: { argv, cwd, env }, providerProxyUrl: null };
  };
  const secretPaths = listSecretPaths(host, request);
  if (role === 'mind') {
    const readOnlyPaths = request.isReadOnly ? [directory, ...environment.readPaths] : [];
    return buildLaunch(buildMindProfile(secretPaths, readOnlyPaths), buildMindEnvironment(request.env ?? {}));
  }
  const temporaryHome = createTemporaryHome(host, request, scope);
  const env = { ...buildCommandEnvironment(role, host.env, false), ...temporaryHome };
  const writablePaths = [directory, ...Object.values(temporaryHome)];
  if (seatbeltProgram === null || typeof network !== 'object')
    return buildLaunch(buildCommandProfile(writablePaths, secretPaths, network === 'host' ? '*:*' : null), env);
  const proxy = await startEgressProxy({ providerUrls: [], ...network, listen: { port: 0 }, env: host.env });
  scope.addCleanup(proxy.close);
  return buildLaunch(
    buildCommandProfile(writablePaths, secretPaths, `localhost:${proxy.port}`),
    applyProxyVariables(env, `http://127.0.0.1:${proxy.port}`),
  );
}
