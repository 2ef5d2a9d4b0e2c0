import { listBlockingPaths, listParentPaths } from '../../filesystem/file-operations.ts';
import { listStagedPaths } from '../../git/branch-update.ts';
import { type ExtendedRepository, GITLINK_MODE, type TreeChange, withUserCheckout } from '../../git/checkout.ts';
import { splitPaths } from '../../git/git-runner.ts';
import { clearIndexFlags } from '../../git/index-flags.ts';

/** Lists the user's edited, staged, untracked and ignored files that `changes` would overwrite. */
export type ObstacleFinder = (changes: readonly Pick<TreeChange, 'path' | 'oldMode'>[]) => string[];

/** Reads how the index and files of `repository` differ from `tip`. It stores none of their content. */
export const readUncommittedEdits = (repository: ExtendedRepository, tip: string): Promise<ObstacleFinder> =>
  withUserCheckout(repository, async (checkout) => {
    const { git, workTree } = checkout;
    const trackedPaths = await clearIndexFlags(checkout);
    const [stagedPaths, modifiedPaths] = await Promise.all([
      listStagedPaths(git, tip),
      git(['ls-files', '-z', '--modified']).then(splitPaths),
    ]);
    const editedPaths = new Set([...stagedPaths, ...modifiedPaths]);
    const editedDirectories = new Set([...editedPaths].flatMap(listParentPaths));
    function listObstacles(path: string, oldMode: string): string[] {
      // A submodule's files are never written, so only its index entry matters.
      if (oldMode === GITLINK_MODE) return stagedPaths.includes(path) ? [path] : [];
      if (editedDirectories.has(path)) return [path];
      const edits = [...listParentPaths(path), path].filter((candidate) => editedPaths.has(candidate));
      return [...edits, ...listBlockingPaths(workTree, path).filter((file) => !trackedPaths.has(file))];
    }
    return (changes) => [...new Set(changes.flatMap(({ path, oldMode }) => listObstacles(path, oldMode)))];
  });
