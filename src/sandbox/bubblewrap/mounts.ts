import { statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { listAncestorDirectories, removeNestedPaths } from '../../common/paths/hierarchy.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';

/** One entry of a sandbox's file system. Every source is a real path on the host. */
export type Mount = { target: string } & (
  | { kind: 'bind'; source: string; isWritable: boolean }
  | { kind: 'tmpfs' }
  | { kind: 'devices' }
  | { kind: 'symlink'; destination: string }
  /** Without `upper`, the writes are kept in memory. A later lower directory has priority. */
  | { kind: 'overlay'; lowerDirectories: readonly string[]; upper?: { directory: string; workDirectory: string } }
);

export const createBind = (source: string, target = source, isWritable = false): Mount => ({
  kind: 'bind',
  source,
  target,
  isWritable,
});

/** Mounts each existing path at its real path, with a link to it from the path as given. */
export function exposePaths(paths: readonly string[], isWritable = false): Mount[] {
  const realPaths = new Map(paths.flatMap((path) => (tryRealPath(path) ? [[join(path, '.'), tryRealPath(path)]] : [])));
  const sources = removeNestedPaths([...realPaths.values()].flatMap((path) => path ?? []));
  const linkPaths = removeNestedPaths([...sources, ...realPaths.keys()]).filter((path) => !sources.includes(path));
  return [
    ...sources.map((source) => createBind(source, source, isWritable)),
    ...linkPaths.map((target): Mount => ({ kind: 'symlink', target, destination: realPaths.get(target) ?? target })),
  ];
}

const listSources = (mount: Mount): readonly string[] =>
  mount.kind === 'overlay' ? mount.lowerDirectories : mount.kind === 'bind' ? [mount.source] : [];

const findEnclosingMount = (mounts: readonly Mount[], path: string): Mount | undefined =>
  mounts.findLast(({ target }) => isPathWithin(target, path));

/** Orders `mounts` with parents first. Of two with one target the later applies, and those that add nothing are dropped. */
function orderMounts(mounts: readonly Mount[]): Mount[] {
  const uniqueMounts = [...new Map(mounts.map((mount) => [mount.target, mount])).values()];
  const orderedMounts: Mount[] = [];
  for (const mount of uniqueMounts.sort((left, right) => left.target.length - right.target.length)) {
    const parent = findEnclosingMount(orderedMounts, mount.target);
    // A link can be created only in memory. Elsewhere, the host's own link is visible.
    if (parent?.kind === 'symlink' || (mount.kind === 'symlink' && parent && parent.kind !== 'tmpfs')) continue;
    const isVisible = parent?.kind === 'bind' && parent.source === parent.target && !parent.isWritable;
    if (isVisible && mount.kind === 'bind' && mount.source === mount.target && !mount.isWritable) continue;
    orderedMounts.push(mount);
  }
  return orderedMounts;
}

function formatMount(mount: Mount): string[] {
  switch (mount.kind) {
    case 'bind':
      // A read-only source may be deleted before the launch, as an entry of the home directory can be.
      return [mount.isWritable ? '--bind' : '--ro-bind-try', mount.source, mount.target];
    case 'tmpfs':
      return ['--tmpfs', mount.target];
    case 'devices':
      return ['--dev', mount.target];
    case 'symlink':
      return ['--symlink', mount.destination, mount.target];
    case 'overlay':
      return [
        ...mount.lowerDirectories.flatMap((directory) => ['--overlay-src', directory]),
        ...(mount.upper ? ['--overlay', mount.upper.directory, mount.upper.workDirectory] : ['--tmp-overlay']),
        mount.target,
      ];
  }
}

/** The arguments that cover `secretPath` at each path where `mounts` show it. */
function formatMasks(mounts: readonly Mount[], secretPath: string): string[] {
  return mounts.flatMap((mount) =>
    listSources(mount).flatMap((source) => {
      if (!isPathWithin(source, secretPath)) return [];
      const target = join(mount.target, relative(source, secretPath));
      if (findEnclosingMount(mounts, target) !== mount) return [];
      const stats = statSync(secretPath, { throwIfNoEntry: false });
      // A connection does not pass through an overlay.
      if (!stats || (stats.isSocket() && mount.kind === 'overlay')) return [];
      return stats.isDirectory() ? ['--tmpfs', target, '--remount-ro', target] : ['--ro-bind', '/dev/null', target];
    }),
  );
}

/** A mount point cannot be renamed, so no secret can be moved to a path that later launches do not mask. */
function pinAncestors(mounts: readonly Mount[], secretPath: string): Mount[] {
  const mount = findEnclosingMount(mounts, secretPath);
  if (mount?.kind !== 'bind' || !mount.isWritable || mount.source !== mount.target) return [];
  return listAncestorDirectories(secretPath)
    .filter((directory) => isPathWithin(mount.target, directory))
    .map((directory) => createBind(directory, directory, true));
}

/** Whether `mounts` show none of the host's files at `path`. */
export const isPathUnmounted = (mounts: readonly Mount[], path: string): boolean =>
  (findEnclosingMount(orderMounts(mounts), path)?.kind ?? 'tmpfs') === 'tmpfs' &&
  !mounts.some(({ target }) => isPathWithin(path, target));

/** The bubblewrap arguments for `mounts`, with each of `secretPaths` masked wherever it would be visible. */
export function formatMounts(mounts: readonly Mount[], secretPaths: readonly string[]): string[] {
  const secrets = removeNestedPaths(secretPaths.flatMap((path) => tryRealPath(path) ?? []));
  const requestedMounts = orderMounts(mounts);
  const pins = secrets.flatMap((secret) => pinAncestors(requestedMounts, secret));
  const allMounts = pins.length > 0 ? orderMounts([...requestedMounts, ...pins]) : requestedMounts;
  return [...allMounts.flatMap(formatMount), ...secrets.flatMap((secret) => formatMasks(allMounts, secret))];
}
