import type { GitRunner } from './git-runner.ts';

/** The hashes of the objects that `rev-list` selects, one a line, except those that a partial clone lacks. */
export const listObjects = (git: GitRunner, revisionArguments: readonly string[]): Promise<string> =>
  git(['rev-list', '--objects', '--no-object-names', '--missing=allow-any', ...revisionArguments]);

export async function findMissingObjects(git: GitRunner, hashes: readonly string[]): Promise<Set<string>> {
  if (hashes.length === 0) return new Set();
  const output = await git(['cat-file', '--batch-check=%(objectname)'], { input: `${hashes.join('\n')}\n` });
  return new Set(output.match(/^\w+(?= missing$)/gm));
}
