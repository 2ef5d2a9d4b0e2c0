import { relative } from 'node:path';
import { createCoalescer } from '../common/concurrency/coalescer.ts';
import { ServiceError } from '../common/errors.ts';
import { MISSION_TRAILER } from '../domain/landing/landing-message.ts';
import { commitTree, copyObjects, type ExtendedRepository, withUserCheckout, writeTree } from './checkout.ts';
import { createRepositoryGitRunner, type GitRunner, type Repository } from './git-runner.ts';
import { isDirectoryIgnored } from './ignored-paths.ts';
import { getBaseRef, IN_PLACE_HINT, runRefUpdate } from './repository.ts';

// A mission's commit descends from the user's HEAD through at most one snapshot of uncommitted files, and then through
// the commits of earlier tries and predecessors. A mission's commit has its trailer, or in format 1 a fill subject.
export const formatSnapshotSubject = (key: string): string => `Uncommitted work when ${key} was offered`;
export const formatFillSubject = (key: string): string => `Fill ${key}`;
const OWN_COMMIT = /^(?<commit>\w+) (?<parent>\w*) xmesh@localhost (?:\S| (?<snapshot>Uncommitted work when )| Fill )/;
const OWN_COMMIT_FORMAT = `--format=%H %P %ae %(trailers:key=${MISSION_TRAILER},valueonly,separator=%x2C) %s`;

/** A commit that xmesh made. `parent` is null in a repository with no commit. */
export type OwnCommit = { commit: string; parent: string | null; isSnapshot: boolean };

const coalesceCaptures = createCoalescer<string, string>();

/**
 * `commit` and its ancestors down to the user's own history, newest first, except those that the user has since merged
 * into `currentHead`. Only the last can be a snapshot of uncommitted files.
 */
export async function listOwnCommits(git: GitRunner, commit: string, currentHead: string | null): Promise<OwnCommit[]> {
  if (commit === currentHead) return [];
  const range = [commit, ...(currentHead ? [`^${currentHead}`] : [])];
  const log = await git(['rev-list', '--first-parent', '--no-commit-header', OWN_COMMIT_FORMAT, ...range]);
  const ownCommits: OwnCommit[] = [];
  for (const line of log.split('\n')) {
    const fields = OWN_COMMIT.exec(line)?.groups;
    if (!fields?.commit) break;
    ownCommits.push({ commit: fields.commit, parent: fields.parent || null, isSnapshot: Boolean(fields.snapshot) });
    if (fields.snapshot) break;
  }
  return ownCommits;
}

async function readHeadAndTree(repository: Repository): Promise<{ head: string | null; headTree: string | null }> {
  const args = ['rev-list', '--ignore-missing', '--max-count=1', '--no-commit-header', '--format=%H %T', 'HEAD', '--'];
  const [head = null, headTree = null] = (await createRepositoryGitRunner(repository)(args)).match(/\w+/g) ?? [];
  return { head, headTree };
}

const captureCheckout = (repository: ExtendedRepository, keys: readonly string[]): Promise<string> =>
  withUserCheckout(repository, async (checkout) => {
    const [{ head, headTree }, tree] = await Promise.all([readHeadAndTree(repository), writeTree(checkout)]);
    const isClean = head !== null && tree === headTree;
    const commit = isClean ? head : await commitTree(checkout.git, tree, head, formatSnapshotSubject(keys.join(', ')));
    if (!isClean) await copyObjects(checkout, { commit, boundary: head }, repository.privateObjectDirectories[0]);
    const refUpdates = [...new Set(keys)].map((key) => `update ${getBaseRef(key)} ${head}\n`).join('');
    if (head) await runRefUpdate(repository, ['update-ref', '--no-deref', '--stdin'], refUpdates);
    return commit;
  });

/**
 * Returns a commit of the checkout as it is now: HEAD, or a snapshot of the uncommitted and untracked files on top of it.
 * The snapshot's objects are saved outside the repository, so no push can send them. Concurrent offers share a capture
 * that starts after each of them.
 */
export async function captureBase(repository: ExtendedRepository, workspace: string, key: string): Promise<string> {
  if (await isDirectoryIgnored(repository, relative(repository.root, workspace))) {
    const message = `The repository at ${repository.root} ignores ${workspace}, so a worktree would not contain it.`;
    throw new ServiceError('invalid', 'workspace-ignored', message, IN_PLACE_HINT);
  }
  const batchKey = `${repository.root}\0${repository.privateObjectDirectories[0]}`;
  return coalesceCaptures(batchKey, (keys) => captureCheckout(repository, keys), key);
}
