import { join, relative } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { MISSION_TRAILER } from '../../domain/landing/landing-message.ts';
import { formatBytes } from '../../filesystem/path-encoding.ts';
import { applyChange } from '../../git/apply-change.ts';
import { formatFillSubject, formatSnapshotSubject } from '../../git/base-commit.ts';
import { findBranchCheckout, getBranchRef } from '../../git/branch-checkout.ts';
import { commitTree, listTreeChanges, mergeTrees, withCheckout } from '../../git/checkout.ts';
import { createRepositoryGitRunner, type GitRunner } from '../../git/git-runner.ts';
import { resolveRevision } from '../../git/repository.ts';
import type { ApplyResult, LandingSession, MissionChange } from './landing-session.ts';
import { publishSteps, type SessionContext } from './publish-steps.ts';
import { findSnapshotDependence, type SnapshotDependence } from './snapshot-dependence.ts';
import { type ObstacleFinder, readUncommittedEdits } from './uncommitted-edits.ts';

async function findLandedCommits(git: GitRunner, tip: string, changes: readonly MissionChange[]) {
  const landedCommits = new Map<string, string>();
  if (changes.length === 0) return landedCommits;
  // No mission can have landed before its own base. With no common ancestor, the whole history is searched.
  const bases = new Set(changes.map(({ base }) => base));
  const boundary = (await git(['merge-base', '--octopus', tip, ...bases], { allowedExitCodes: [1, 128] })).trim();
  const format = `--format=%H %(trailers:key=${MISSION_TRAILER},valueonly,separator=%x20)`;
  const range = [tip, ...(boundary ? [`^${boundary}`] : []), '--'];
  const log = await git(['rev-list', '--no-commit-header', `--grep=^${MISSION_TRAILER}:`, format, ...range]);
  for (const [commit = '', ...keys] of log.split('\n').map((line) => line.split(' '))) {
    for (const { key } of changes) if (keys.includes(key)) landedCommits.set(key, commit);
  }
  return landedCommits;
}

function getOrCompute<Value>(cache: Map<string, Value>, key: string, compute: () => Value): Value {
  const value = cache.get(key) ?? compute();
  cache.set(key, value);
  return value;
}

/** `findObstacles` is null if the branch is checked out nowhere. */
function createSession(context: SessionContext, findObstacles: ObstacleFinder | null): LandingSession {
  const { checkout, tip } = context;
  const { git } = checkout;
  const dependences = new Map<string, Promise<SnapshotDependence>>();
  const results = new Map<string, Promise<ApplyResult>>();
  const getDependence = (change: MissionChange) =>
    getOrCompute(dependences, `${change.base} ${change.commit}`, () => findSnapshotDependence(git, tip, change));

  async function addUncommittedEdits(commit: string, change: MissionChange) {
    const { editedTree, edits } = await getDependence(change);
    const paths = findObstacles?.(edits) ?? edits.map(({ path }) => path);
    if (paths.length === 0) return null;
    const { tree } = await mergeTrees(git, tip, [commit, editedTree]);
    return {
      commit: await commitTree(git, tree, tip, formatSnapshotSubject(change.key)),
      paths: paths.map(formatBytes),
    };
  }

  async function computeResult(onto: string, change: MissionChange): Promise<ApplyResult> {
    const [{ tree, conflictingPaths }, { touchedEdits, sourcePaths }] = await Promise.all([
      applyChange(checkout, onto, change),
      getDependence(change),
    ]);
    const toResult = (kind: 'conflict' | 'needs-commit', paths: readonly string[]): ApplyResult => ({
      kind,
      paths: [...new Set(paths)].map(formatBytes),
    });
    const hasConflict = conflictingPaths.length > 0;
    const awaitedPaths = findObstacles?.(touchedEdits) ?? (hasConflict ? touchedEdits.map(({ path }) => path) : []);
    if (awaitedPaths.length > 0) return toResult('needs-commit', awaitedPaths);
    if (hasConflict) return toResult('conflict', conflictingPaths);
    const [treeChanges, commit] = await Promise.all([
      listTreeChanges(git, onto, tree),
      commitTree(git, tree, onto, formatFillSubject(change.key)),
    ]);
    if (treeChanges.length === 0) return { kind: 'empty' };
    const uncommittedPaths = [...sourcePaths, ...(findObstacles?.(treeChanges) ?? [])];
    return uncommittedPaths.length > 0 ? toResult('needs-commit', uncommittedPaths) : { kind: 'applied', commit };
  }

  return {
    tip,
    findLandedCommits: (changes) => findLandedCommits(git, tip, changes),
    apply: (onto, change) => getOrCompute(results, JSON.stringify([onto, change]), () => computeResult(onto, change)),
    addUncommittedEdits,
    listChangedPaths: async (workspace, commit) =>
      (await listTreeChanges(git, `${commit}^`, commit)).map(({ path }) =>
        formatBytes(relative(workspace, join(checkout.workTree, path))),
      ),
    toTrialTree: (workspace, commit) => ({ workspace, commit, unsavedObjectDirectory: checkout.objectDirectory }),
    publish: (steps, undo) => publishSteps(context, steps, undo),
  };
}

export async function withLandingSession<Result>(
  { repository, transactions, branch }: Omit<SessionContext, 'checkout' | 'tip'>,
  callback: (session: LandingSession) => Promise<Result>,
): Promise<Result> {
  const branchCheckout = findBranchCheckout(repository, branch);
  const { tip, findObstacles } = await transactions.runBetweenTransactions(async () => {
    const tip = await resolveRevision(createRepositoryGitRunner(repository), `${getBranchRef(branch)}^{commit}`);
    if (!tip) {
      const message = `The branch ${branch} does not exist in ${repository.root}, or has no commit.`;
      throw new ServiceError('conflict', 'branch-missing', message, `Create it: git branch ${branch} <commit>`);
    }
    const findObstacles = branchCheckout && (await readUncommittedEdits({ ...repository, ...branchCheckout }, tip));
    return { tip, findObstacles };
  });
  return withCheckout(repository, repository.root, (checkout) =>
    callback(createSession({ repository, transactions, checkout, branch, tip }, findObstacles)),
  );
}
