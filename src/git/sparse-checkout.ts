import { join } from 'node:path';
import { isSafeRelativePath, listBlockingPaths, lstatWithin } from '../filesystem/file-operations.ts';
import { type Checkout, checkOutFiles, copyIndex, GITLINK_MODE, listTreeChanges, updateIndex } from './checkout.ts';
import { SPARSE_PATTERNS_FILE } from './git-directory.ts';
import type { GitRunner, Repository } from './git-runner.ts';
import { findMissingObjects } from './objects.ts';

/** `isSkipped` is the skip-worktree bit, which marks a file that the sparse checkout leaves out. */
type IndexEntry = { path: string; mode: string; hash: string; isSkipped: boolean };

const PATTERN_FILE = /(^|\/)\.git(ignore|attributes)$/;

async function listIndexEntries(git: GitRunner): Promise<IndexEntry[]> {
  const output = await git(['ls-files', '-z', '-t', '--stage']);
  return [...output.matchAll(/(\S) (\d+) (\w+) \d\t([^\0]+)\0/g)].map(([, tag, mode = '', hash = '', path = '']) => ({
    path,
    mode,
    hash,
    isSkipped: tag === 'S',
  }));
}

/** Checks out the skipped `entries`, except those whose blobs a partial clone lacks. */
async function checkOutSkippedEntries(checkout: Checkout, entries: readonly IndexEntry[]): Promise<void> {
  const missingHashes = await findMissingObjects(
    checkout.git,
    entries.map(({ hash }) => hash),
  );
  const paths = entries.flatMap(({ path, mode, hash }) =>
    mode === GITLINK_MODE || missingHashes.has(hash) ? [] : path,
  );
  await updateIndex(checkout.git, ['--no-skip-worktree'], paths);
  await checkOutFiles(checkout, paths);
}

/**
 * Adds to a new worktree the files outside the sparse-checkout patterns that the user's checkout has, and those that
 * differ between `userCommit` and `base`: uncommitted files, and the results of earlier missions.
 */
export async function addFilesOutsidePatterns(
  repository: Repository,
  checkout: Checkout,
  { userCommit, base }: { userCommit: string | null; base: string },
): Promise<void> {
  const { git } = checkout;
  const userGit: GitRunner = (args) =>
    git(args, { workTree: repository.root, variables: { GIT_INDEX_FILE: join(repository.gitDir, 'index') } });
  const [entries, userEntries, changes] = await Promise.all([
    listIndexEntries(git),
    listIndexEntries(userGit),
    listTreeChanges(git, userCommit ?? (await git(['mktree'])).trim(), base),
  ]);
  const requiredPaths = new Set(
    [...userEntries.filter(({ isSkipped }) => !isSkipped), ...changes].map(({ path }) => path),
  );
  await checkOutSkippedEntries(
    checkout,
    entries.filter(({ path, isSkipped }) => isSkipped && requiredPaths.has(path)),
  );
}

/**
 * The blobs of skipped `.gitignore` and `.gitattributes` files that a partial clone lacks. `git status` fetches such a
 * blob as soon as its directory exists, and fails with no network.
 */
export async function findMissingPatternBlobs({ git }: Checkout): Promise<Set<string>> {
  const entries = (await listIndexEntries(git)).filter(({ path, isSkipped }) => isSkipped && PATTERN_FILE.test(path));
  return findMissingObjects(
    git,
    entries.map(({ hash }) => hash),
  );
}

/**
 * In a sparse worktree, an absent file is deleted only if the doer's index does not skip it. This restores the files that
 * the doer's git has removed on applying the patterns, as `git stash` does to a committed file outside them, and unmarks
 * the files that the doer has deleted after widening the patterns.
 */
export async function reconcileSparseWorktree(checkout: Checkout): Promise<void> {
  const { workTree, git, gitDirectory } = checkout;
  const hasFile = (name: string) => lstatWithin(workTree, `.git/${name}`)?.isFile();
  if (!hasFile(SPARSE_PATTERNS_FILE) || !hasFile('index')) return;
  const doerIndexPath = join(gitDirectory, 'doer-index');
  copyIndex(join(workTree, '.git/index'), doerIndexPath);
  // The doer's objects are not trusted, so they are visible only to the commands that turn them into files.
  const doerVariables = { GIT_INDEX_FILE: doerIndexPath, GIT_ALTERNATE_OBJECT_DIRECTORIES: '.git/objects' };
  const doerGit: GitRunner = (args, options) =>
    git(args, { ...options, variables: { ...options?.variables, ...doerVariables } });
  // An index that git cannot read says nothing about the files.
  const [entries, doerEntries] = await Promise.all([listIndexEntries(git), listIndexEntries(doerGit).catch(() => [])]);
  if (doerEntries.length === 0) return;
  const indexSkippedEntries = (allEntries: readonly IndexEntry[]) =>
    new Map(allEntries.filter(({ isSkipped }) => isSkipped).map((entry) => [entry.path, entry]));
  const [skipped, doerSkipped] = [indexSkippedEntries(entries), indexSkippedEntries(doerEntries)];
  const removedEntries = [...doerSkipped.values()].filter(
    ({ path, mode, hash }) =>
      (skipped.get(path)?.hash !== hash || skipped.get(path)?.mode !== mode) &&
      isSafeRelativePath(path) &&
      listBlockingPaths(workTree, path).length === 0,
  );
  await checkOutSkippedEntries({ ...checkout, git: doerGit }, removedEntries);
  await updateIndex(
    git,
    ['--no-skip-worktree'],
    [...skipped.keys()].filter((path) => !doerSkipped.has(path)),
  );
}
