import { lstatWithin } from '../filesystem/file-operations.ts';
import { type Checkout, updateIndex } from './checkout.ts';
import { type GitRunner, splitPaths } from './git-runner.ts';

export type IndexFlags = { isSkipped: boolean; isAssumedUnchanged: boolean };

/** The skip-worktree and assume-unchanged bits of every path in the index. */
export async function readIndexFlags(git: GitRunner): Promise<Map<string, IndexFlags>> {
  return new Map(
    splitPaths(await git(['ls-files', '-z', '-v'])).map((entry) => [
      entry.slice(2),
      { isSkipped: /^s/i.test(entry), isAssumedUnchanged: /^[a-z]/.test(entry) },
    ]),
  );
}

/**
 * Git does not read a file that is marked assume-unchanged or skip-worktree, so the user's edit to one would be lost.
 * An absent file keeps its skip-worktree bit: it is outside the sparse checkout, not deleted. `paths` defaults to the
 * whole index. Returns the earlier flags.
 */
export async function clearIndexFlags({ git, workTree }: Checkout, paths?: readonly string[]) {
  const flagsByPath = await readIndexFlags(git);
  const flaggedPaths = (paths ?? [...flagsByPath.keys()]).filter((path) => {
    const flags = flagsByPath.get(path);
    return (flags?.isSkipped || flags?.isAssumedUnchanged) && lstatWithin(workTree, path);
  });
  for (const flag of ['--no-assume-unchanged', '--no-skip-worktree']) await updateIndex(git, [flag], flaggedPaths);
  return flagsByPath;
}
