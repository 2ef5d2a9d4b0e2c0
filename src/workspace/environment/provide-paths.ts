import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import {
  ensureDirectory,
  listBlockingPaths,
  listDirectory,
  lstatWithin,
  tryFileOperation,
  tryLstat,
} from '../../filesystem/file-operations.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import type { Repository } from '../../git/git-runner.ts';
import type { TreeOverlay } from '../../sandbox/launch-request.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { DependencyCache } from './dependency-cache.ts';
import { mirrorDirectories } from './mirror-directories.ts';
import { DEPENDENCY_DIRECTORY, type ProvidedPath } from './provided-paths.ts';

/** A worktree that has been checked out. */
export interface TreeTarget {
  repository: Repository;
  directory: string;
  metadataDirectory: string;
  sandbox: Pick<Sandbox, 'hasNamespaces' | 'supportsOverlay'>;
}

// An overlay is a mount point, on which `rm -rf dist` fails. Build output below these limits is therefore copied.
const MAX_COPIED_ENTRIES = 2000;
const MAX_COPIED_BYTES = 100 * 1024 * 1024;

function exceedsCopyLimits(root: string): boolean {
  const paths = [root];
  let byteCount = 0;
  for (const path of paths) {
    const stats = tryLstat(path);
    byteCount += stats?.size ?? 0;
    const names = stats?.isDirectory() ? (tryFileOperation(() => listDirectory(path)) ?? []) : [];
    if (paths.length + names.length > MAX_COPIED_ENTRIES || byteCount > MAX_COPIED_BYTES) return true;
    paths.push(...names.map((name) => join(path, name)));
  }
  return false;
}

/** Whether the files in `lowerDirectory` can be changed through an overlay whose upper layer is in `upperParent`. */
export async function canMountOverlay(sandbox: TreeTarget['sandbox'], lowerDirectory: string, upperParent: string) {
  // A user namespace maps only the user's own ids, and an overlay cannot copy a file that has another.
  const { uid, gid } = statSync(lowerDirectory);
  const hasOwnIds = process.getuid?.() === 0 || (uid === process.getuid?.() && gid === process.getgid?.());
  return hasOwnIds && sandbox.supportsOverlay(lowerDirectory, upperParent);
}

/** The layers of an overlay for `providedPath`, or null if it must be copied. */
async function findOverlayLayers({ directory, sandbox }: TreeTarget, { path, kind, sourceRoots }: ProvidedPath) {
  // A link that leaves its tree is not followed.
  const layers = sourceRoots.flatMap((root) => {
    const layer = tryRealPath(join(root, path));
    return layer && layer !== root && isPathWithin(root, layer) ? layer : [];
  });
  if (sourceRoots.length > 1) return layers;
  const [layer] = layers;
  // A submodule's `.git` file must be left out.
  if (!layer || kind === 'submodule' || !sandbox.hasNamespaces) return null;
  if (kind !== 'dependency' && !exceedsCopyLimits(layer)) return null;
  return (await canMountOverlay(sandbox, layer, dirname(directory))) ? layers : null;
}

/** False if the tree has files there, or has no parent for it, as when the path belongs to a package that it lacks. */
function canProvide(directory: string, { path, kind }: ProvidedPath): boolean {
  const parent = dirname(path);
  const mayCreateParent = kind === 'copy' || kind === 'generated' || DEPENDENCY_DIRECTORY.test(parent);
  const hasParent = mayCreateParent || lstatWithin(directory, parent)?.isDirectory() === true;
  return hasParent && listBlockingPaths(directory, path).length === 0;
}

/**
 * Puts `paths` in the worktree: as an overlay where the host has one, else as a copy. `setupRoot` is the path at which
 * the set-up that made some of them saw its tree. Returns the overlays, and the paths that were provided.
 */
export async function providePaths(
  target: TreeTarget,
  paths: readonly ProvidedPath[],
  { dependencyCache, setupRoot }: { dependencyCache?: DependencyCache; setupRoot?: string },
): Promise<{ overlays: TreeOverlay[]; providedPaths: ProvidedPath[] }> {
  const { repository, directory, metadataDirectory, sandbox } = target;
  const providedPaths = paths.filter((providedPath) => canProvide(directory, providedPath));
  const overlays: TreeOverlay[] = [];
  const copiedPathsBySource = new Map<string, string[]>();
  for (const providedPath of providedPaths) {
    const {
      path,
      sourceRoots: [sourceRoot = repository.root],
    } = providedPath;
    const lowerDirectories = await findOverlayLayers(target, providedPath);
    ensureDirectory(directory, lowerDirectories ? path : dirname(path));
    if (lowerDirectories) overlays.push({ path, lowerDirectories });
    else if (copiedPathsBySource.has(sourceRoot)) copiedPathsBySource.get(sourceRoot)?.push(path);
    else copiedPathsBySource.set(sourceRoot, [path]);
  }
  for (const [sourceRoot, roots] of copiedPathsBySource) {
    const isCheckout = sourceRoot === repository.root;
    // With namespaces, the worktree appears at the checkout's own path, so absolute paths in the copies stay valid.
    const originalRoot = sandbox.hasNamespaces ? null : isCheckout ? sourceRoot : (setupRoot ?? null);
    const mirror = { sourceRoot, targetRoot: directory, roots, originalRoot };
    if (isCheckout && dependencyCache) await dependencyCache.cloneDependencies(mirror, metadataDirectory);
    else if (existsSync(sourceRoot)) await mirrorDirectories(mirror, []);
  }
  return { overlays, providedPaths };
}
