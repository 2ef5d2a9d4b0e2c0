import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { ServiceError } from '../common/errors.ts';
import { syncPaths } from '../filesystem/durability.ts';
import { hasErrorCode, tryLstat } from '../filesystem/file-operations.ts';
import { getBranchRef } from './branch-checkout.ts';
import { type Checkout, copyIndex, listTreeChanges, updateIndex, withUserCheckout } from './checkout.ts';
import { createRepositoryGitRunner, type GitRunner, readPointerFile, splitPaths } from './git-runner.ts';
import { readIndexFlags } from './index-flags.ts';
import { getCheckedOutBranch, resolveRevision, runRefUpdate } from './repository.ts';

// The steps of a fast-forward, in the order in which a file transaction calls them. Each can be repeated after a crash.

const LOCK_TIMEOUT_MS = 5000;
const LOCK_POLL_MS = 50;
/** A running git holds an empty lock file for less time than this. */
const EMPTY_LOCK_GRACE_MS = 1000;
/** An empty lock file that was created longer than this after the journal's last write is someone else's. */
const LOCK_CREATION_WINDOW_MS = 2000;

export const branchUpdateSchema = z.object({
  /** The checkout that has the branch, if `isCheckedOut`. */
  repository: z.object({ root: z.string(), gitDir: z.string(), commonDir: z.string(), temporaryDirectory: z.string() }),
  isCheckedOut: z.boolean(),
  branch: z.string(),
  oldCommit: z.string(),
  newCommit: z.string(),
  reflogMessage: z.string(),
});
export type BranchUpdate = z.infer<typeof branchUpdateSchema>;

const getIndexLockPath = ({ repository }: BranchUpdate): string => join(repository.gitDir, 'index.lock');
const getNewIndexPath = ({ repository, newCommit }: BranchUpdate): string =>
  join(repository.gitDir, `xmesh-index-${newCommit}`);
const hasIndexLock = (update: BranchUpdate): boolean => readPointerFile(getIndexLockPath(update)) === update.newCommit;

/** Takes git's own lock, so that the user's git cannot commit or switch branches. Its content identifies the owner. */
export async function lockIndex(update: BranchUpdate): Promise<void> {
  const lockPath = getIndexLockPath(update);
  const deadlineMs = Date.now() + LOCK_TIMEOUT_MS;
  while (update.isCheckedOut && !hasIndexLock(update)) {
    try {
      fs.writeFileSync(lockPath, update.newCommit, { flag: 'wx', flush: true });
    } catch (error) {
      if (!hasErrorCode(error, ['EEXIST'])) throw error;
      const hint = 'Wait until the git command that holds it ends, or delete the file if none is running.';
      if (Date.now() > deadlineMs) throw new ServiceError('conflict', 'index-locked', `${lockPath} exists.`, hint);
      await sleep(LOCK_POLL_MS);
    }
  }
}

export function unlockIndex(update: BranchUpdate): void {
  fs.rmSync(getNewIndexPath(update), { force: true });
  if (hasIndexLock(update)) fs.rmSync(getIndexLockPath(update));
}

const resolveBranch = ({ repository, branch }: BranchUpdate): Promise<string | null> =>
  resolveRevision(createRepositoryGitRunner(repository), getBranchRef(branch));

/** A compare-and-swap. Returns false if the branch is no longer at `oldCommit`. */
export async function moveBranch(update: BranchUpdate): Promise<boolean> {
  const { repository, branch, oldCommit, newCommit, reflogMessage } = update;
  const args = ['update-ref', '--create-reflog', '-m', reflogMessage, getBranchRef(branch), newCommit, oldCommit];
  try {
    await runRefUpdate(repository, args);
    return true;
  } catch (error) {
    const tip = await resolveBranch(update);
    if (tip === oldCommit) throw error;
    return tip === newCommit;
  }
}

/** `superseded`: the branch has `newCommit`, but has moved on or is no longer checked out, so the files are the user's. */
export async function readUpdateState(update: BranchUpdate): Promise<'not-moved' | 'moved' | 'superseded'> {
  const { repository, branch, newCommit, isCheckedOut } = update;
  const tip = tryLstat(repository.gitDir) && (await resolveBranch(update));
  if (!tip) return 'not-moved';
  if (tip === newCommit) return !isCheckedOut || getCheckedOutBranch(repository) === branch ? 'moved' : 'superseded';
  const git = createRepositoryGitRunner(repository);
  const mergeBase = await git(['merge-base', newCommit, tip], { allowedExitCodes: [1, 128] });
  return mergeBase.trim() === newCommit ? 'superseded' : 'not-moved';
}

/** The paths whose index entries differ from `commit`. */
export const listStagedPaths = async (git: GitRunner, commit: string): Promise<string[]> =>
  splitPaths(await git(['diff-index', '--cached', '-z', '--name-only', '--no-renames', commit, '--']));

async function writeChangedEntries({ git }: Checkout, { oldCommit, newCommit }: BranchUpdate): Promise<void> {
  const [treeChanges, stagedPaths, flagsByPath] = await Promise.all([
    listTreeChanges(git, oldCommit, newCommit),
    listStagedPaths(git, oldCommit).then((paths) => new Set(paths)),
    readIndexFlags(git),
  ]);
  const changes = treeChanges.filter(({ path }) => !stagedPaths.has(path));
  // Sorting puts the removals first, since a file may have replaced a directory.
  const entries = changes.map(({ path, newMode, newHash }) => `${newMode} ${newHash}\t${path}\0`).sort();
  await git(['update-index', '--add', '--replace', '-z', '--index-info'], { input: entries.join('') });
  const keptPaths = changes.flatMap(({ path, status }) => (status === 'D' ? [] : path));
  const skippedPaths = keptPaths.filter((path) => flagsByPath.get(path)?.isSkipped);
  const assumedPaths = keptPaths.filter((path) => flagsByPath.get(path)?.isAssumedUnchanged);
  await updateIndex(git, ['--skip-worktree'], skippedPaths);
  await git(['update-index', '-q', '--unmerged', '--ignore-submodules', '--refresh'], { allowedExitCodes: [1] });
  await updateIndex(git, ['--assume-unchanged'], assumedPaths);
}

/** Gives the index the entries that the update changes, and keeps all others. Call it with the index locked. */
export async function advanceIndex(update: BranchUpdate): Promise<void> {
  if (!update.isCheckedOut) return;
  const { gitDir } = update.repository;
  const newIndexPath = getNewIndexPath(update);
  await withUserCheckout({ ...update.repository, privateObjectDirectories: [] }, async (checkout) => {
    await writeChangedEntries(checkout, update);
    copyIndex(checkout.indexPath, newIndexPath);
  });
  await syncPaths([newIndexPath]);
  fs.renameSync(newIndexPath, join(gitDir, 'index'));
  await syncPaths([gitDir]);
}

/** Removes the lock files that a killed `moveBranch`, or a `lockIndex` killed before its write, has left. */
export async function removeStaleLocks(update: BranchUpdate, journalWrittenAtMs: number): Promise<void> {
  const { repository, branch, newCommit } = update;
  const refLockPath = join(repository.commonDir, `${getBranchRef(branch)}.lock`);
  if (readPointerFile(refLockPath) === newCommit) fs.rmSync(refLockPath, { force: true });
  for (const path of [refLockPath, join(repository.gitDir, 'HEAD.lock'), getIndexLockPath(update)]) {
    const stats = tryLstat(path);
    const delayMs = (stats?.mtimeMs ?? 0) - journalWrittenAtMs;
    if (stats?.size !== 0 || delayMs < 0 || delayMs > LOCK_CREATION_WINDOW_MS) continue;
    await sleep(EMPTY_LOCK_GRACE_MS);
    if (tryLstat(path)?.mtimeMs === stats.mtimeMs) fs.rmSync(path, { force: true });
  }
}
