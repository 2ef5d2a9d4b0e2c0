import fs from 'node:fs';
import { join } from 'node:path';
import { encodeBytes } from '../filesystem/path-encoding.ts';
import { listOwnCommits } from './base-commit.ts';
import {
  type Checkout,
  checkOutTree,
  copyIndex,
  copyObjects,
  type ExtendedRepository,
  withCheckout,
} from './checkout.ts';
import { initializeGitDirectory } from './git-directory.ts';
import { createSharedQueryRunner, type Repository } from './git-runner.ts';
import { isSparseCheckout, selectDoerSettings } from './git-settings.ts';
import { resolveHead } from './repository.ts';
import { addFilesOutsidePatterns, findMissingPatternBlobs, reconcileSparseWorktree } from './sparse-checkout.ts';

/** `indexPath` holds the index as of the checkout, where the doer cannot change it. */
type WorktreePaths = { directory: string; indexPath: string };

const listRefs = (repository: Repository): Promise<string> =>
  createSharedQueryRunner(repository)([
    'for-each-ref',
    '--format=%(objectname) %(refname)',
    'refs/heads',
    'refs/remotes',
    'refs/tags',
  ]);

/** Returns `packed-refs` lines that make the doer's git read each missing ignore or attributes file as empty. */
async function buildReplacementRefs(checkout: Checkout, gitDirectory: string): Promise<string> {
  const missingHashes = await findMissingPatternBlobs(checkout);
  if (missingHashes.size === 0) return '';
  const variables = { GIT_OBJECT_DIRECTORY: join(gitDirectory, 'objects') };
  const emptyBlob = await checkout.git(['hash-object', '-w', '--stdin'], { variables });
  return [...missingHashes].map((hash) => `${emptyBlob.trim()} refs/replace/${hash}\n`).join('');
}

/**
 * Writes the files of the commit `base` to `directory`, and creates the git directory that the doer uses there: detached
 * at `base`, with copies of the repository's refs. It is not a linked worktree, whose HEAD and index would have to name
 * objects in the user's repository.
 */
export function checkOutWorktree(
  repository: ExtendedRepository,
  { directory, indexPath }: WorktreePaths,
  base: string,
): Promise<void> {
  const gitDirectory = join(directory, '.git');
  fs.mkdirSync(gitDirectory, { recursive: true });
  return withCheckout(repository, directory, async (checkout) => {
    const { settings } = checkout;
    const [, ownCommits, refs] = await Promise.all([
      checkOutTree(checkout, base),
      resolveHead(repository).then((head) => listOwnCommits(checkout.git, base, head)),
      listRefs(repository),
    ]);
    initializeGitDirectory({ repository, settings }, gitDirectory, {
      head: base,
      config: selectDoerSettings(settings),
    });
    const oldestOwnCommit = ownCommits.at(-1);
    const userCommit = oldestOwnCommit ? oldestOwnCommit.parent : base;
    // The state tree is hidden from the doer, so its git needs copies of the objects that are there.
    if (oldestOwnCommit?.isSnapshot)
      await copyObjects(checkout, { commit: base, boundary: userCommit }, join(gitDirectory, 'objects'));
    let replacementRefs = '';
    if (isSparseCheckout(settings)) {
      await addFilesOutsidePatterns(repository, checkout, { userCommit, base });
      replacementRefs = await buildReplacementRefs(checkout, gitDirectory);
    }
    fs.writeFileSync(join(gitDirectory, 'packed-refs'), encodeBytes(refs + replacementRefs));
    for (const copyPath of [indexPath, join(gitDirectory, 'index')]) copyIndex(checkout.indexPath, copyPath);
  });
}

/** Calls `callback` with a worktree that a doer may have changed, and the index that `checkOutWorktree` saved. */
export const withWorktreeCheckout = <Result>(
  repository: ExtendedRepository,
  { directory, indexPath }: WorktreePaths,
  callback: (checkout: Checkout) => Promise<Result>,
): Promise<Result> =>
  withCheckout(repository, directory, async (checkout) => {
    copyIndex(indexPath, checkout.indexPath);
    await reconcileSparseWorktree(checkout);
    return callback(checkout);
  });
