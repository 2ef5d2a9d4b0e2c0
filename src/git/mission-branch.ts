import { formatFillSubject, listOwnCommits, type OwnCommit } from './base-commit.ts';
import { type Checkout, commitTree, copyObjects, type ExtendedRepository, mergeTrees } from './checkout.ts';
import { getObjectDirectory } from './git-directory.ts';
import { isMissingObjectError } from './git-failure.ts';
import type { GitRunner } from './git-runner.ts';
import { getBaseRef, resolveHead, runRefUpdate } from './repository.ts';
import { containsUncommittedLines } from './uncommitted-content.ts';

export const getBranchName = (key: string): string => `xmesh/${key}`;

/** The changes from `snapshot` to `tree`, applied to the user's HEAD. Null if they depend on the uncommitted files. */
async function rebaseOntoHead(git: GitRunner, snapshot: OwnCommit, tree: string): Promise<string | null> {
  const head = snapshot.parent ?? (await git(['mktree'])).trim();
  const { tree: candidate, conflictingPaths } = await mergeTrees(git, snapshot.commit, [head, tree]);
  if (conflictingPaths.length > 0) return null;
  return (await containsUncommittedLines(git, { head, snapshot: snapshot.commit, candidate })) ? null : candidate;
}

async function createBranch(
  repository: ExtendedRepository,
  checkout: Checkout,
  key: string,
  tip: { commit: string; boundary: string | null },
): Promise<string> {
  await copyObjects(checkout, tip, getObjectDirectory(repository));
  const commands = `update refs/heads/${getBranchName(key)} ${tip.commit}\ndelete ${getBaseRef(key)}\n`;
  await runRefUpdate(repository, ['update-ref', '--no-deref', '--stdin'], commands);
  return getBranchName(key);
}

/**
 * Saves `tree` as one commit on `base`, whatever the doer did with git, and creates the mission's branch.
 * Where `base` holds uncommitted files, that commit is saved outside the repository, and the branch is the user's HEAD
 * plus the mission's own change. `branch` is null if the change cannot be separated from those files.
 */
export async function commitResult(
  repository: ExtendedRepository,
  checkout: Checkout,
  { key, base, tree, message = formatFillSubject(key) }: { key: string; base: string; tree: string; message?: string },
): Promise<{ commit: string; branch: string | null }> {
  const { git } = checkout;
  const [commit, ownCommits] = await Promise.all([
    commitTree(git, tree, base, message),
    resolveHead(repository).then((head) => listOwnCommits(git, base, head)),
  ]);
  const snapshot = ownCommits.find(({ isSnapshot }) => isSnapshot);
  if (!snapshot) return { commit, branch: await createBranch(repository, checkout, key, { commit, boundary: base }) };

  const boundary = snapshot.parent;
  await copyObjects(checkout, { commit, boundary }, repository.privateObjectDirectories[0]);
  const branchTree = await rebaseOntoHead(git, snapshot, tree).catch((error: unknown) =>
    // Without a blob that a partial clone lacks, the change cannot be shown to be free of uncommitted lines.
    isMissingObjectError(error) ? null : Promise.reject(error),
  );
  if (!branchTree) return { commit, branch: null };
  const tip = await commitTree(git, branchTree, boundary, message);
  return { commit, branch: await createBranch(repository, checkout, key, { commit: tip, boundary }) };
}
