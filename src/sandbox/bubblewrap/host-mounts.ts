import { type Dirent, existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { tryFileOperation } from '../../filesystem/file-operations.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import { listRegistryConfigPaths } from '../access-policy.ts';
import type { SandboxHost } from '../launch-context.ts';
import type { LaunchRequest } from '../launch-request.ts';
import { listToolchainPaths, SYSTEM_DIRECTORIES } from '../toolchains.ts';
import { createBind, exposePaths, type Mount } from './mounts.ts';
import type { OverlaySupport } from './overlay-support.ts';

export const PRIVATE_TEMPORARY_DIRECTORY = '/run/xmesh/tmp';
const FALLBACK_HOME = '/run/xmesh/home';
/** The directories of a home in which programs create their own. */
const CONTAINER_DIRECTORIES = ['.cache', '.config', '.local', '.local/share', '.local/state'];
// Each entry is a mount, and bubblewrap accepts 9,000 arguments.
const MAX_MIRRORED_ENTRIES = 300;

const createTmpfs = (target: string): Mount => ({ kind: 'tmpfs', target });

/** A read-only mount does not stop a connection to a socket in it, so each of the host's is masked. */
export function listHostSockets(): string[] {
  const socketTable = existsSync('/proc/net/unix') ? readFileSync('/proc/net/unix', 'utf8') : '';
  return [...new Set(socketTable.match(/(?<=\d )\/.*/g))];
}

/** The private home is at the path of the user's, since virtualenvs and build caches contain that path. */
export function getPrivateHomePath({ home }: SandboxHost): string {
  const realHome = tryRealPath(home);
  return realHome === null || ['/', '/tmp'].includes(realHome) ? FALLBACK_HOME : realHome;
}

const getMirrorRank = (entry: Dirent): number => Number(!entry.name.startsWith('.')) + Number(entry.isFile());

/**
 * A directory in memory with the entries of `directory`, read-only. A new entry is private. With too many entries it is
 * read-only, or if `mustBeWritable`, it omits some, starting with ordinary files.
 */
function mirrorDirectory(directory: string, mustBeWritable: boolean): Mount[] {
  const entries = tryFileOperation(() => readdirSync(directory, { withFileTypes: true })) ?? [];
  if (entries.length > MAX_MIRRORED_ENTRIES && !mustBeWritable) return [createBind(directory)];
  entries.sort((left, right) => getMirrorRank(left) - getMirrorRank(right));
  const entryMounts = entries.slice(0, MAX_MIRRORED_ENTRIES).flatMap((entry): Mount | [] => {
    const target = join(directory, entry.name);
    if (entry.isDirectory() || entry.isFile()) return createBind(target);
    const destination = entry.isSymbolicLink() ? tryFileOperation(() => readlinkSync(target)) : null;
    return destination ? { kind: 'symlink', target, destination } : [];
  });
  return [createTmpfs(directory), ...entryMounts];
}

/**
 * Writes to /tmp and ~/.cache are private. A write to any other existing path fails, so that a mind asks for a grant
 * instead of doing work that is then discarded.
 */
async function planMindMounts(host: SandboxHost, request: LaunchRequest, supportsOverlay: OverlaySupport) {
  const home = getPrivateHomePath(host);
  const planOverlay = async (target: string): Promise<Mount[]> =>
    tryRealPath(target) === target && (await supportsOverlay(target))
      ? [{ kind: 'overlay', target, lowerDirectories: [target] }]
      : [];
  const containers = CONTAINER_DIRECTORIES.map((path) => join(home, path)).filter((path) => tryRealPath(path) === path);
  const cacheOverlay = await planOverlay(join(home, '.cache'));
  // A project or a home under /tmp has the same read-only surroundings as one anywhere else.
  const temporaryProjects = [home, request.environment.mountPath]
    .filter((path) => isPathWithin('/tmp', path) && path !== '/tmp')
    .map((path) => createBind(join('/tmp', relative('/tmp', path).split('/')[0] ?? '')));
  // A nested sandbox creates mount points in /tmp and the home.
  const { canNestSandbox = false } = request;
  return [
    createBind('/'),
    createTmpfs('/run'),
    ...exposePaths(['/run/media', '/run/current-system', '/run/opengl-driver']),
    ...(canNestSandbox ? [createTmpfs('/tmp')] : []),
    ...(await planOverlay('/tmp')),
    ...temporaryProjects,
    ...mirrorDirectory(home, canNestSandbox),
    ...containers.filter((path) => path !== cacheOverlay[0]?.target).flatMap((path) => mirrorDirectory(path, false)),
    ...cacheOverlay,
  ];
}

function planCommandMounts(host: SandboxHost): Mount[] {
  const home = getPrivateHomePath(host);
  const homeLink: Mount[] =
    home === host.home || home === FALLBACK_HOME ? [] : [{ kind: 'symlink', target: host.home, destination: home }];
  return [createTmpfs('/tmp'), createTmpfs(home), ...homeLink];
}

/** The host's files that `request.role` sees, without the working copy and the package caches. */
export async function planHostMounts(
  host: SandboxHost,
  request: LaunchRequest,
  supportsOverlay: OverlaySupport,
): Promise<Mount[]> {
  const { home, env } = host;
  const { role, environment, network, readPaths = [], writePaths = [] } = request;
  const virtualenvBinDirectories = [environment.mountPath, environment.cwd].map((path) => join(path, '.venv/bin'));
  const toolchainPaths = listToolchainPaths(home, env, virtualenvBinDirectories);
  const exposedPaths = [
    // A mind sees every toolchain already, unless it is in a directory that is private.
    ...(role === 'mind'
      ? toolchainPaths.filter(
          (path) => isPathWithin('/run', path) || (request.canNestSandbox && isPathWithin('/tmp', path)),
        )
      : [...SYSTEM_DIRECTORIES, ...toolchainPaths]),
    ...(role === 'setup' ? listRegistryConfigPaths(home, env) : []),
    ...(network === 'host' ? ['/etc/resolv.conf'] : []),
    // A mind reads its home already, and a read-only mount would replace the writable one.
    ...environment.readPaths.filter((path) => role !== 'mind' || path !== home),
    ...readPaths,
  ];
  const baseMounts = role === 'mind' ? await planMindMounts(host, request, supportsOverlay) : planCommandMounts(host);
  const writableMounts = exposePaths(writePaths, true);
  const exposedMounts = exposePaths(exposedPaths);
  const concealedDirectories = host.concealedDirectories
    .flatMap((directory) => tryRealPath(directory) ?? [])
    .filter((directory) => role === 'mind' || exposedMounts.some(({ target }) => isPathWithin(target, directory)));
  return [
    ...baseMounts.filter((mount) => !writableMounts.some(({ target }) => isPathWithin(target, mount.target))),
    ...concealedDirectories.map(createTmpfs),
    { kind: 'devices', target: '/dev' },
    createTmpfs(PRIVATE_TEMPORARY_DIRECTORY),
    ...exposedMounts,
    ...writableMounts,
  ];
}
