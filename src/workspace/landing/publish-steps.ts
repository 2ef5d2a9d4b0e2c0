import { lstatWithin } from '../../filesystem/file-operations.ts';
import { findBranchCheckout } from '../../git/branch-checkout.ts';
import {
  type Checkout,
  copyObjects,
  type ExtendedRepository,
  GITLINK_MODE,
  listTreeChanges,
  type TreeChange,
  withUserCheckout,
} from '../../git/checkout.ts';
import { getObjectDirectory } from '../../git/git-directory.ts';
import { commitAsUser } from '../../git/user-commit.ts';
import type { FileTransactions } from '../file-transaction.ts';
import { buildFileChanges, listEmptiedDirectories, readFileStates } from '../worktree/checkout-changes.ts';
import type { LandingStep, PublishResult, UndoRecording } from './landing-session.ts';
import { readUncommittedEdits } from './uncommitted-edits.ts';

/** `checkout` holds the session's unsaved objects. */
export type SessionContext = {
  repository: ExtendedRepository;
  transactions: FileTransactions;
  checkout: Checkout;
  branch: string;
  tip: string;
};

/** Submodules, and files outside the sparse checkout, change only in the index. */
async function planFileChanges(checkout: Checkout, commit: string, treeChanges: readonly TreeChange[]) {
  const fileChanges = treeChanges.filter(
    ({ path, status, oldMode, newMode }) =>
      oldMode !== GITLINK_MODE && (status === 'A' ? newMode !== GITLINK_MODE : lstatWithin(checkout.workTree, path)),
  );
  const oldStates = await readFileStates(checkout.workTree, fileChanges);
  return buildFileChanges(checkout, commit, oldStates, fileChanges);
}

export async function publishSteps(
  { repository, transactions, checkout, branch, tip }: SessionContext,
  steps: readonly LandingStep[],
  undo?: UndoRecording,
): Promise<PublishResult> {
  const commits: string[] = [];
  for (const { commit, message } of steps)
    commits.push(await commitAsUser(checkout, { tree: `${commit}^{tree}`, parent: commits.at(-1) ?? tip, message }));
  const newCommit = commits.at(-1);
  if (!newCommit) return { kind: 'landed', commits };
  await copyObjects(checkout, { commit: newCommit, boundary: tip }, getObjectDirectory(repository));

  const branchCheckout = findBranchCheckout(repository, branch);
  const target = { ...repository, ...branchCheckout };
  const treeChanges = branchCheckout ? await listTreeChanges(checkout.git, tip, newCommit) : [];
  const keys = steps.map(({ key }) => key).join(', ');
  const event = undo?.event ?? { kind: 'land' as const, key: keys, by: '', files: [] };
  const branchUpdate = {
    repository: target,
    isCheckedOut: branchCheckout !== null,
    branch,
    oldCommit: tip,
    newCommit,
    reflogMessage: `xmesh ${event.kind}: ${keys}`,
  };
  async function canProceed(): Promise<boolean> {
    if (findBranchCheckout(repository, branch)?.gitDir !== branchCheckout?.gitDir) return false;
    return !branchCheckout || (await readUncommittedEdits(target, tip))(treeChanges).length === 0;
  }
  const directories = { removedDirectories: listEmptiedDirectories(treeChanges), createdDirectories: [] };
  const hasMoved = await withUserCheckout(target, async (userCheckout) => {
    const changes = await planFileChanges(userCheckout, newCommit, treeChanges);
    return transactions.applyWithBranch(
      { root: target.root, event, changes, ...directories, branchUpdate, canProceed },
      undo?.recordEvent ?? (async () => {}),
    );
  });
  return hasMoved ? { kind: 'landed', commits } : { kind: 'stale' };
}
