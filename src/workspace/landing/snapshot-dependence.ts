import { listOwnCommits } from '../../git/base-commit.ts';
import { listTreeChanges, mergeTrees, type TreeChange } from '../../git/checkout.ts';
import type { GitRunner } from '../../git/git-runner.ts';
import { containsUncommittedLines } from '../../git/uncommitted-content.ts';
import type { MissionChange } from './landing-session.ts';

/** How a change relates to the edits that were uncommitted at its offer, and that the branch still lacks. */
export type SnapshotDependence = {
  /** The tip with such edits, and the files that have them. */
  editedTree: string;
  edits: TreeChange[];
  /** The files with such edits that the change touches. */
  touchedEdits: TreeChange[];
  /** All files with such edits if the change would commit one of their lines, and otherwise none. */
  sourcePaths: string[];
};

export async function findSnapshotDependence(
  git: GitRunner,
  tip: string,
  { base, commit }: MissionChange,
): Promise<SnapshotDependence> {
  const independence = { editedTree: tip, edits: [], touchedEdits: [], sourcePaths: [] };
  const snapshot = (await listOwnCommits(git, base, tip)).find(({ isSnapshot }) => isSnapshot);
  if (!snapshot) return independence;
  const { tree: editedTree } = snapshot.parent
    ? await mergeTrees(git, snapshot.parent, [tip, snapshot.commit])
    : { tree: snapshot.commit };
  const edits = await listTreeChanges(git, tip, editedTree);
  if (edits.length === 0) return independence;
  const [changes, { tree: candidate }] = await Promise.all([
    listTreeChanges(git, base, commit),
    mergeTrees(git, base, [tip, commit]),
  ]);
  const touchedPaths = new Set(changes.map(({ path }) => path));
  const hasCopiedLines = await containsUncommittedLines(git, { head: tip, snapshot: editedTree, candidate });
  return {
    editedTree,
    edits,
    touchedEdits: edits.filter(({ path }) => touchedPaths.has(path)),
    sourcePaths: hasCopiedLines ? edits.map(({ path }) => path) : [],
  };
}
