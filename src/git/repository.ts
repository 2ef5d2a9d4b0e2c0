import { spawnSync } from 'node:child_process';
import { join, relative } from 'node:path';
import { createKeyedMutex } from '../common/concurrency/keyed-mutex.ts';
import { ServiceError } from '../common/errors.ts';
import { doPathsOverlap } from '../common/paths/containment.ts';
import {
  createGitRunner,
  createSharedQueryRunner,
  findRepository,
  type GitRunner,
  type Repository,
  readPointerFile,
} from './git-runner.ts';
import { readGitSettings } from './git-settings.ts';
import { isDirectoryIgnored } from './ignored-paths.ts';

const runExclusively = createKeyedMutex();
const FILTER_SETTING = /^filter\..*\.(clean|smudge|process)$/;
export const IN_PLACE_HINT = 'Offer the mission with isolation "none".';

/** Whether `workspace` is in a git repository that does not ignore it. */
export async function isTrackedWorkspace(workspace: string): Promise<boolean> {
  const repository = findRepository(workspace);
  return repository !== null && !(await isDirectoryIgnored(repository, relative(repository.root, workspace)));
}

/**
 * The reason why `workspace` cannot use a worktree, or null if it can. A worktree must not contain a copy of any of
 * `hiddenPaths`.
 */
export async function findWorktreeUnavailableReason(
  workspace: string,
  hiddenPaths: readonly string[],
): Promise<string | null> {
  const repository = findRepository(workspace);
  if (!repository) return 'it is in no git repository';
  const { root } = repository;
  if (hiddenPaths.some((hiddenPath) => doPathsOverlap(root, hiddenPath)))
    return `its repository, ${root}, also contains xmesh's state or your keys`;
  const [isInRepository, { repositorySettings }] = await Promise.all([
    isTrackedWorkspace(workspace),
    readGitSettings(repository),
  ]);
  const [filter] = repositorySettings.find(([name]) => FILTER_SETTING.test(name)) ?? [];
  if (!isInRepository) return `its repository, ${root}, ignores it`;
  // Without its filter, a worktree would hold ciphertext, and its branch the doer's plain text.
  return filter ? `its repository sets ${filter}, and xmesh runs no repository's filters` : null;
}

/** Refuses a repository in which the branch `xmesh/<key>` could not be created. */
export async function assertBranchNameAvailable(workspace: string): Promise<void> {
  const repository = getRepositoryOrThrow(workspace);
  if (!(await resolveRevision(createSharedQueryRunner(repository), 'refs/heads/xmesh'))) return;
  const message = `${repository.root} has a branch named "xmesh", so git cannot create the branch xmesh/<key> for a mission.`;
  throw new ServiceError(
    'invalid',
    'branch-name-conflict',
    message,
    'Rename it (git branch -m xmesh xmesh-old), or pass isolation "none".',
  );
}

export function getRepositoryOrThrow(workspace: string): Repository {
  const repository = findRepository(workspace);
  if (repository) return repository;
  throw new ServiceError('invalid', 'not-a-repository', `${workspace} is not in a git repository.`, IN_PLACE_HINT);
}

/** What the HEAD file of a repository with the reftable format always holds. */
const REFTABLE_HEAD = 'ref: refs/heads/.invalid';

/** The short name of the branch that HEAD names. Null for a detached HEAD. */
export function getCheckedOutBranch({ gitDir }: Repository): string | null {
  const head = readPointerFile(join(gitDir, 'HEAD'));
  const ref =
    head && head !== REFTABLE_HEAD
      ? head.replace(/^ref:\s*/, '')
      : spawnSync('git', ['--git-dir', gitDir, 'symbolic-ref', '-q', 'HEAD'], { encoding: 'utf8' }).stdout;
  return /^refs\/heads\/(.+)/.exec(ref ?? '')?.[1] ?? null;
}

/** Git fails on a held lock instead of waiting, so ref updates in one repository are serialized. */
export const runRefUpdate = (repository: Repository, args: readonly string[], input = ''): Promise<string> =>
  runExclusively(repository.commonDir, () =>
    createGitRunner(repository.root, repository.gitDir, {}, ['core.fsync=reference'])(args, { input }),
  );

/** Keeps the user's commit under a mission's base from being pruned, for as long as the mission has no branch. */
export const getBaseRef = (key: string): string => `refs/xmesh/base/${key}`;

export async function writeBaseRef(workspace: string, key: string, commit: string): Promise<void> {
  await runRefUpdate(getRepositoryOrThrow(workspace), ['update-ref', '--no-deref', getBaseRef(key), commit]);
}

/** Deletes the base ref of a mission that has booked no commit. */
export async function deleteBaseRef(workspace: string, key: string): Promise<void> {
  const repository = findRepository(workspace);
  if (repository) await runRefUpdate(repository, ['update-ref', '--no-deref', '-d', getBaseRef(key)]);
}

/** The hash of `revision`, or null if it does not exist. */
export const resolveRevision = async (git: GitRunner, revision: string): Promise<string | null> =>
  (await git(['rev-parse', '--quiet', '--verify', revision], { allowedExitCodes: [1] })).trim() || null;

export const resolveHead = (repository: Repository): Promise<string | null> =>
  resolveRevision(createSharedQueryRunner(repository), 'HEAD^{commit}');
