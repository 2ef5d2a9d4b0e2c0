import { constants, existsSync, mkdirSync, renameSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { removeTree } from '../../filesystem/file-operations.ts';
import { resolveFutureRealPath } from '../../filesystem/real-paths.ts';
import type { LaunchScope, SandboxHost } from '../launch-context.ts';
import type { LaunchRequest } from '../launch-request.ts';
import { LOCKED_CACHE_NAMES, listPackageCaches, type PackageCache } from '../package-caches.ts';
import { getPrivateHomePath } from './host-mounts.ts';
import { createBind, type Mount } from './mounts.ts';
import type { OverlaySupport } from './overlay-support.ts';

/** A cache with its layers. `outputDirectory` is null if the project does not use the cache. */
type LayeredCache = PackageCache & { lowerDirectories: string[]; outputDirectory: string | null };

function planOverlay({ path: target, lowerDirectories, outputDirectory }: LayeredCache): Mount {
  if (outputDirectory === null) return { kind: 'overlay', target, lowerDirectories };
  const upper = { directory: outputDirectory, workDirectory: `${outputDirectory}.work` };
  for (const directory of Object.values(upper)) mkdirSync(directory, { recursive: true });
  return { kind: 'overlay', target, lowerDirectories, upper };
}

/**
 * Without overlays, each layer is a whole cache. A user's cache can hold gigabytes, so it is copied only if the launch
 * needs its files and can add to them.
 */
async function planCopy(cache: LayeredCache, { role, network }: LaunchRequest): Promise<Mount> {
  const { path: target, kind, lowerDirectories, outputDirectory } = cache;
  const topLayer = lowerDirectories.at(-1);
  const canDownload = network === 'host' || (network !== 'none' && network.allowedHosts.length > 0);
  const hasOutput = outputDirectory !== null && existsSync(outputDirectory);
  const isReadOnly = kind === 'installed' ? !canDownload || !outputDirectory : kind === 'downloads' && role === 'check';
  if (topLayer && isReadOnly && !hasOutput && !LOCKED_CACHE_NAMES.includes(cache.name))
    return createBind(topLayer, target);
  if (outputDirectory === null) return { kind: 'tmpfs', target };
  if (topLayer && !hasOutput && (kind === 'installed' || (kind === 'build' && topLayer !== target))) {
    const partialCopy = `${outputDirectory}.part`;
    await removeTree(partialCopy);
    const options = { recursive: true, verbatimSymlinks: true, preserveTimestamps: true };
    await cp(topLayer, partialCopy, { ...options, mode: constants.COPYFILE_FICLONE });
    renameSync(partialCopy, outputDirectory);
  }
  mkdirSync(outputDirectory, { recursive: true });
  return createBind(outputDirectory, target, true);
}

/** Mounts the user's package caches and their layers copy-on-write. No launch writes to the user's own. */
export async function planCacheMounts(
  host: SandboxHost,
  request: LaunchRequest,
  scope: LaunchScope,
  supportsOverlay: OverlaySupport,
): Promise<Mount[]> {
  const { directory, mountPath, cwd, cacheLayers, cacheOutputDirectory, privateDirectory, buildCache } =
    request.environment;
  const projectDirectories = [
    ...new Set(['', relative(mountPath, cwd), ...(request.environment.nestedProjectPaths ?? [])]),
  ].map((path) => join(directory, path));
  const isUsed = ({ markers }: PackageCache) =>
    !request.isReadOnly &&
    projectDirectories.some((project) => markers.some((marker) => existsSync(join(project, marker))));
  const getOutputRoot = () => cacheOutputDirectory ?? join(privateDirectory ?? scope.getDirectory(), 'caches');
  const mounts: Mount[] = [];
  for (const cache of listPackageCaches(host.home, host.env)) {
    const sharedCache = cache.kind === 'build' ? buildCache : undefined;
    const layers = [...cacheLayers, ...(sharedCache && !sharedCache.isWritable ? [sharedCache.directory] : [])];
    const lowerDirectories = [cache.path, ...layers.map((layer) => join(layer, cache.name))]
      .filter((path) => existsSync(path))
      .map(resolveFutureRealPath);
    const outputDirectory = isUsed(cache)
      ? join(sharedCache?.isWritable ? sharedCache.directory : getOutputRoot(), cache.name)
      : null;
    if (lowerDirectories.length === 0 && outputDirectory === null) continue;
    const path = resolveFutureRealPath(cache.path);
    if (isPathWithin(mountPath, path) || isPathWithin(path, getPrivateHomePath(host))) continue;
    const layeredCache = { ...cache, path, lowerDirectories, outputDirectory };
    const [bottomLayer] = lowerDirectories;
    const hasOverlay =
      bottomLayer && (await supportsOverlay(bottomLayer, outputDirectory ? dirname(outputDirectory) : undefined));
    mounts.push(hasOverlay ? planOverlay(layeredCache) : await planCopy(layeredCache, request));
  }
  return mounts;
}
