import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { listAncestorDirectories } from '../../common/paths/hierarchy.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { lstatWithin, tryFileOperation } from '../../filesystem/file-operations.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import { getObjectDirectory } from '../../git/git-directory.ts';
import { findRepository } from '../../git/git-runner.ts';
import type { LaunchScope, SandboxHost } from '../launch-context.ts';
import type { LaunchRequest, WorkEnvironment } from '../launch-request.ts';
import { createBind, exposePaths, type Mount } from './mounts.ts';

/** Where the user's git directory appears, since a worktree shadows its usual path. */
const USER_GIT_DIRECTORY = '/run/xmesh/git';
const ALTERNATES_FILE = 'objects/info/alternates';
const MAX_POINTER_FILE_BYTES = 8192;

/**
 * The git directory that a linked worktree's `gitFile` points to. The doer can edit that file, so the git directory
 * must point back to it.
 */
function findLinkedGitDirectory(gitFile: string): string | null {
  const resolvePointerFile = (file: string) => {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile() || stats.size > MAX_POINTER_FILE_BYTES) return null;
    const target = readFileSync(file, 'utf8').replace('gitdir: ', '');
    return tryRealPath(resolve(dirname(file), target.trim()));
  };
  const gitDirectory = resolvePointerFile(gitFile);
  if (!gitDirectory || basename(dirname(gitDirectory)) !== 'worktrees') return null;
  return resolvePointerFile(join(gitDirectory, 'gitdir')) === gitFile ? gitDirectory : null;
}

function bindText(scope: LaunchScope, text: string, target: string): Mount {
  const source = join(scope.getDirectory(), basename(target));
  writeFileSync(source, `${text}\n`);
  return createBind(source, target);
}

/**
 * The git directory of `checkoutRoot`, read-only: hooks and settings written there would run outside the sandbox, at
 * the user's next git command.
 */
function planUserGitMounts(checkoutRoot: string, mountPath: string, scope: LaunchScope): Mount[] {
  const gitFile = join(checkoutRoot, '.git');
  const target = join(mountPath, '.git');
  const linkedGitDirectory = findLinkedGitDirectory(gitFile);
  if (linkedGitDirectory === null) return tryRealPath(gitFile) === gitFile ? [createBind(gitFile, target)] : [];
  return [
    createBind(dirname(dirname(linkedGitDirectory)), USER_GIT_DIRECTORY),
    bindText(scope, `gitdir: ${USER_GIT_DIRECTORY}/worktrees/${basename(linkedGitDirectory)}`, target),
  ];
}

/** A worktree's own git directory is writable, and reads the objects of the user's repository. */
function planWorktreeGitMounts({ directory, mountPath }: WorkEnvironment, scope: LaunchScope): Mount[] {
  // Format 1 made linked worktrees.
  if (!lstatWithin(directory, `.git/${ALTERNATES_FILE}`)?.isFile())
    return planUserGitMounts(directory, mountPath, scope);
  const repository = findRepository(mountPath);
  if (!repository) return [];
  const objectDirectory = getObjectDirectory(repository);
  const lfsDirectory = join(repository.commonDir, 'lfs/objects');
  const userAlternates = tryFileOperation(() => readFileSync(join(repository.commonDir, ALTERNATES_FILE), 'utf8'));
  return [
    createBind(objectDirectory, `${USER_GIT_DIRECTORY}/objects`),
    // git-lfs looks for objects beside each alternate.
    ...(existsSync(lfsDirectory) ? [createBind(lfsDirectory, `${USER_GIT_DIRECTORY}/lfs/objects`)] : []),
    ...exposePaths(userAlternates?.match(/^\/.*\/objects$/gm) ?? []),
    bindText(scope, `${USER_GIT_DIRECTORY}/objects`, join(mountPath, '.git', ALTERNATES_FILE)),
  ];
}

/** A workspace that is filled in place can read the rest of its repository. */
function planEnclosingRepositoryMounts({ home }: SandboxHost, environment: WorkEnvironment, scope: LaunchScope) {
  const { directory, mountPath } = environment;
  const checkoutRoot = [directory, ...listAncestorDirectories(directory)].find((path) =>
    existsSync(join(path, '.git')),
  );
  if (checkoutRoot === directory) return planUserGitMounts(directory, mountPath, scope);
  if (checkoutRoot === undefined || isPathWithin(checkoutRoot, home)) return [];
  return [createBind(checkoutRoot), ...planUserGitMounts(checkoutRoot, checkoutRoot, scope)];
}

/** An overlay's upper layer is its own path in the worktree, so the host sees there exactly what was written. */
function planOverlays({ directory, mountPath, overlays, privateDirectory }: WorkEnvironment): Mount[] {
  return overlays.flatMap(({ path, ...overlay }): Mount | [] => {
    const lowerDirectories = overlay.lowerDirectories.flatMap((lower) => tryRealPath(lower) ?? []);
    // A doer may have replaced a parent with a link, which would put the upper layer outside the worktree.
    if (!privateDirectory || lowerDirectories.length === 0 || !lstatWithin(directory, path)?.isDirectory()) return [];
    const upper = { directory: join(directory, path), workDirectory: join(privateDirectory, 'work', sha256(path)) };
    mkdirSync(upper.workDirectory, { recursive: true });
    return { kind: 'overlay', target: join(mountPath, path), lowerDirectories, upper };
  });
}

/** Mounts the working copy at `environment.mountPath`, with its git directory and its overlays. */
export function planTreeMounts(host: SandboxHost, request: LaunchRequest, scope: LaunchScope): Mount[] {
  const { environment, isReadOnly } = request;
  const { directory, mountPath, isWorktree, upperLayer } = environment;
  return [
    ...[...new Set([directory, mountPath])].map((target) => createBind(directory, target, !isReadOnly && !upperLayer)),
    ...(upperLayer
      ? [{ kind: 'overlay', target: mountPath, lowerDirectories: [directory], upper: upperLayer } as const]
      : []),
    ...(isWorktree
      ? planWorktreeGitMounts(environment, scope)
      : planEnclosingRepositoryMounts(host, environment, scope)),
    ...planOverlays(environment),
  ];
}
