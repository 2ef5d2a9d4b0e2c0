import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { tryFileOperation } from '../filesystem/file-operations.ts';
import { withUserCheckout } from './checkout.ts';
import { getObjectDirectory } from './git-directory.ts';
import { createRepositoryGitRunner, type GitOptions, type Repository } from './git-runner.ts';

const isPartialClone = (repository: Repository): boolean =>
  (tryFileOperation(() => fs.readdirSync(join(getObjectDirectory(repository), 'pack'))) ?? []).some((name) =>
    name.endsWith('.promisor'),
  );

/**
 * Runs a command that reads only the index, ignore rules and attributes of the user's checkout. In a partial clone's own
 * git directory, it would fail on fetching a `.gitignore` or `.gitattributes` that is outside the sparse checkout.
 */
export function queryIndex(repository: Repository, args: readonly string[], options?: GitOptions): Promise<string> {
  if (!isPartialClone(repository)) return createRepositoryGitRunner(repository)(args, options);
  const source = { ...repository, temporaryDirectory: tmpdir(), privateObjectDirectories: [] };
  return withUserCheckout(source, ({ git }) => git(args, options));
}
