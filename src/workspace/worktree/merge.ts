import { accessSync, constants } from 'node:fs';
import { join, relative } from 'node:path';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import { ServiceError } from '../../common/errors.ts';
import { formatPathList } from '../../common/paths/path-list.ts';
import { listBlockingPaths, lstatWithin, tryFileOperation } from '../../filesystem/file-operations.ts';
import { encodeBytes, formatBytes } from '../../filesystem/path-encoding.ts';
import { applyChange } from '../../git/apply-change.ts';
import { formatSnapshotSubject } from '../../git/base-commit.ts';
import {
  type Checkout,
  commitTree,
  type ExtendedRepository,
  listTreeChanges,
  withUserCheckout,
  writeTree,
} from '../../git/checkout.ts';
import { isSparseCheckout } from '../../git/git-settings.ts';
import { clearIndexFlags } from '../../git/index-flags.ts';
import { resolveHead, resolveRevision } from '../../git/repository.ts';
import { type FileTransactions, findExistingParent, type RecordEvent } from '../file-transaction.ts';
import { createChangedSinceError, type UndoResult } from '../in-place/undo.ts';
import { backUpBeforeUndo } from '../in-place/undo-backup.ts';
import { buildFileChanges, listEmptiedDirectories, readFileStates } from './checkout-changes.ts';
import type { TrialTree } from './trial-worktree.ts';

export type MergeOptions = {
  key: string;
  workspace: string;
  base: string;
  commit: string;
  /** The commit of an earlier try, between `base` and `commit`, that has been merged already. */
  mergedCommit?: string | null;
  /** Grades the merged tree, and throws to refuse. `currentTree` has the checkout's files before the merge. */
  verify: (tree: TrialTree, currentTree: TrialTree) => Promise<void>;
  by: string;
  recordEvent: RecordEvent;
};
/** With `backupsDirectory`, the merge is an undo, which first saves the files that it overwrites there. */
type MergeContext = { repository: ExtendedRepository; transactions: FileTransactions; backupsDirectory?: string };
export type RevertOptions = Omit<MergeOptions, 'verify'>;

type MergeResult = { files: string[]; savedTo: string | null };

const runExclusively = createKeyedMutex();

function createConflictError(key: string, paths: readonly string[], isRevert: boolean): ServiceError {
  if (isRevert) return createChangedSinceError(key, [...new Set(paths)]);
  const pathList = formatBytes(formatPathList([...new Set(paths)]));
  const message = `Nothing was merged: ${key} conflicts with the checkout in ${pathList}.`;
  return new ServiceError(
    'conflict',
    'merge-conflict',
    message,
    `Offer the work again, or apply it manually: xmesh diff ${key}`,
  );
}

/** Only the index could record the deletion of a file outside the sparse checkout, and a merge does not modify it. */
function assertDeletable(key: string, { workTree, settings }: Checkout, deletedPaths: readonly string[]): void {
  const absentPaths = deletedPaths.filter((path) => !lstatWithin(workTree, path));
  if (absentPaths.length === 0 || !isSparseCheckout(settings)) return;
  const message = `Nothing was merged: ${key} deletes ${formatBytes(formatPathList(absentPaths))}, outside the sparse checkout.`;
  const hint = 'Check those paths out with `git sparse-checkout add`, and merge again.';
  throw new ServiceError('conflict', 'outside-sparse-checkout', message, hint);
}

async function verifyMergedTree(checkout: Checkout, mergedTree: string, currentTree: string, options: MergeOptions) {
  const { key, workspace, verify } = options;
  const head = await resolveHead(checkout.repository);
  const toTrialTree = async (tree: string): Promise<TrialTree> => ({
    workspace,
    commit: await commitTree(checkout.git, tree, head, formatSnapshotSubject(key)),
    unsavedObjectDirectory: checkout.objectDirectory,
  });
  await verify(await toTrialTree(mergedTree), await toTrialTree(currentTree));
}

const isWritable = (root: string, path: string): boolean =>
  tryFileOperation(() => accessSync(encodeBytes(join(root, findExistingParent(root, path))), constants.W_OK)) !== null;

/**
 * A try that corrects or reverts a merged one is measured from that one. Whatever the checkout has since lost of the
 * earlier try is applied again first, since the later try builds on it.
 */
async function mergeDelivery(
  checkout: Checkout,
  currentTree: string,
  { base, commit, mergedCommit }: MergeOptions,
  isRevert: boolean,
) {
  if (!mergedCommit) return applyChange(checkout, currentTree, { base, commit, isRevert });
  const reapplied = await applyChange(checkout, currentTree, { base, commit: mergedCommit });
  const onto = reapplied.conflictingPaths.length > 0 ? currentTree : reapplied.tree;
  return applyChange(checkout, onto, { base: mergedCommit, commit });
}

async function applyMerge(context: MergeContext, checkout: Checkout, options: MergeOptions): Promise<MergeResult> {
  const { backupsDirectory } = context;
  const isRevert = backupsDirectory !== undefined;
  const { key, workspace, base, commit, mergedCommit, by, recordEvent } = options;
  const { workTree: root, git } = checkout;
  // The user's version of each file that the mission touched takes part, even if git ignores it.
  const deliveredChanges = await Promise.all(
    [commit, mergedCommit ?? base].map((tip) => listTreeChanges(git, base, tip)),
  );
  const touchedPaths = deliveredChanges.flat().map(({ path }) => path);
  await clearIndexFlags(checkout, touchedPaths);
  const currentTree = await writeTree(checkout, touchedPaths);
  const { tree: mergedTree, conflictingPaths } = await mergeDelivery(checkout, currentTree, options, isRevert);
  if (conflictingPaths.length > 0) throw createConflictError(key, conflictingPaths, isRevert);
  const treeChanges = await listTreeChanges(git, currentTree, mergedTree);
  if (treeChanges.length === 0) return { files: [], savedTo: null };
  const deletedPaths = treeChanges.flatMap(({ path, status }) => (status === 'D' ? path : []));
  assertDeletable(key, checkout, deletedPaths);
  await verifyMergedTree(checkout, mergedTree, currentTree, options);

  // The user may have edited files while the checks ran. The transaction detects any edit after this read.
  const paths = treeChanges.map(({ path }) => path);
  const oldStates = await readFileStates(root, treeChanges);
  await clearIndexFlags(checkout, paths);
  const laterEdits = await listTreeChanges(git, currentTree, await writeTree(checkout, paths));
  const blockingPaths = treeChanges.flatMap(({ path, status }) =>
    status === 'A' ? listBlockingPaths(root, path) : [],
  );
  const blockedPaths = [
    ...laterEdits.map(({ path }) => path).filter((path) => oldStates.has(path)),
    ...blockingPaths.filter((path) => !oldStates.has(path)),
    ...paths.filter((path) => !isWritable(root, path) || oldStates.get(path)?.hash === null),
  ];
  if (blockedPaths.length > 0) throw createConflictError(key, blockedPaths, isRevert);

  const files = paths.map((path) => formatBytes(relative(workspace, join(root, path))));
  const transaction = {
    root,
    event: { kind: isRevert ? ('undo' as const) : ('merge' as const), key, by, files },
    changes: await buildFileChanges(checkout, mergedTree, oldStates, treeChanges),
    removedDirectories: listEmptiedDirectories(treeChanges),
    createdDirectories: [],
  };
  const savedTo = isRevert
    ? await backUpBeforeUndo({ key, workspace: root, backupsDirectory }, transaction.changes)
    : null;
  await context.transactions.apply(transaction, recordEvent);
  return { files, savedTo };
}

/** Applies the changes from `base` to `commit` to the checkout's files. Its index and HEAD are not modified. */
export function mergeIntoCheckout(context: MergeContext, options: MergeOptions): Promise<MergeResult> {
  const { repository } = context;
  return runExclusively(repository.root, () =>
    withUserCheckout(repository, async (checkout) => {
      const commits = [options.base, options.commit].map((commit) =>
        resolveRevision(checkout.git, `${commit}^{commit}`),
      );
      if ((await Promise.all(commits)).every(Boolean)) return applyMerge(context, checkout, options);
      const message = `The commit of ${options.key} is no longer in ${repository.root}.`;
      const hint = `Restore the branch xmesh/${options.key}, or offer the work again.`;
      throw new ServiceError('missing', 'commit-missing', message, hint);
    }),
  );
}

/** Applies the inverse of a merge to the checkout's files, and keeps the edits that do not overlap it. */
export async function revertMerge(
  context: Required<MergeContext>,
  { base, commit, mergedCommit, ...options }: RevertOptions,
): Promise<UndoResult> {
  const inverse = { ...options, base: commit, commit: mergedCommit ?? base, verify: async () => {} };
  const { files, savedTo } = await mergeIntoCheckout(context, inverse);
  return { restored: files, savedTo };
}
