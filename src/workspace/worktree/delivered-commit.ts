import { join, relative } from 'node:path';
import { Readable } from 'node:stream';
import { encodeBytes } from '../../filesystem/path-encoding.ts';
import { formatSnapshotSubject } from '../../git/base-commit.ts';
import {
  type Checkout,
  commitTree,
  type ExtendedRepository,
  listTreeChanges,
  type TreeChange,
  withCheckout,
} from '../../git/checkout.ts';
import { resolveHead } from '../../git/repository.ts';
import type { DeliveredChange, DeliveredTree, Reversions } from '../delivered-tree.ts';
import type { WithTrialWorktree } from './trial-worktree.ts';

const MAX_READ_BYTES = 10 * 1024 * 1024;
const ABSENT_MODE = '000000';

/** `commit` descends from `base` through the commits of earlier tries. */
export type DeliveredCommit = { workspace: string; base: string; commit: string };

const toDeliveredChange = ({ path, status }: TreeChange): DeliveredChange => ({
  path,
  status: status === 'A' ? 'added' : status === 'D' ? 'deleted' : 'modified',
});

async function readBlob({ git }: Checkout, commit: string, path: string): Promise<Buffer | null> {
  if (path.includes('\n')) return null;
  // A partial clone fails on an object that it lacks.
  const entry = await git(['cat-file', '--batch-check'], { input: `${commit}:${path}\n`, allowedExitCodes: [128] });
  const [, hash, size] = /^(\w+) blob (\d+)\n$/.exec(entry) ?? [];
  return hash && Number(size) <= MAX_READ_BYTES
    ? Buffer.from(encodeBytes(await git(['cat-file', 'blob', hash])))
    : null;
}

/** Writes an unsaved commit of `commit` with `reversions` applied. */
async function commitReversions(
  checkout: Checkout,
  commit: string,
  changes: readonly TreeChange[],
  reversions: Reversions,
) {
  const { git, repository } = checkout;
  const entries: string[] = [];
  for (const { path, oldMode, oldHash } of changes) {
    const content = reversions.get(path);
    if (content === 'base') entries.push(`${oldMode} ${oldHash}\t${path}\0`);
    else if (content) {
      const hash = await git(['hash-object', '-w', '--no-filters', '--stdin'], { input: Readable.from([content]) });
      entries.push(`${oldMode === ABSENT_MODE ? '100644' : oldMode} ${hash.trim()}\t${path}\0`);
    }
  }
  await git(['read-tree', commit]);
  // The removals come first, since a file may have replaced a directory.
  await git(['update-index', '--add', '--replace', '-z', '--index-info'], { input: entries.sort().join('') });
  const tree = (await git(['write-tree', '--missing-ok'])).trim();
  return commitTree(git, tree, await resolveHead(repository), formatSnapshotSubject('a trial'));
}

/** Calls `callback` with the tree of a mission that filled in a worktree. */
export function withDeliveredCommit<Result>(
  repository: ExtendedRepository,
  withTrialWorktree: WithTrialWorktree,
  { workspace, base, commit }: DeliveredCommit,
  callback: (tree: DeliveredTree) => Promise<Result>,
): Promise<Result> {
  return withCheckout(repository, repository.root, async (checkout) => {
    const changes = await listTreeChanges(checkout.git, base, commit);
    return callback({
      prefix: relative(repository.root, workspace),
      changes: changes.map(toDeliveredChange),
      readBase: (path) => readBlob(checkout, base, join(path, '.')),
      readDelivered: (path) => readBlob(checkout, commit, join(path, '.')),
      async withTrial(reversions, options, trialCallback) {
        if (reversions.size === 0) return withTrialWorktree({ workspace, commit }, options, trialCallback);
        const variant = await commitReversions(checkout, commit, changes, reversions);
        const tree = { workspace, commit: variant, unsavedObjectDirectory: checkout.objectDirectory };
        return withTrialWorktree(tree, options, trialCallback);
      },
    });
  });
}
