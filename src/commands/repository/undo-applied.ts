import { ServiceError } from '../../common/errors.ts';
import { formatPathList } from '../../common/paths/path-list.ts';
import { formatRevertMessage, MISSION_TRAILER } from '../../domain/landing/landing-message.ts';
import { findActiveLanding, findLandedChange, isApplied } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { createRepositoryGitRunner } from '../../git/git-runner.ts';
import { getRepositoryOrThrow } from '../../git/repository.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { createChangedSinceError, type UndoResult } from '../../workspace/in-place/undo.ts';
import type { LandingSession } from '../../workspace/landing/landing-session.ts';
import type { RevertOptions } from '../../workspace/worktree/merge.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { createEventRecorder, recoverCheckouts } from './checkout-recovery.ts';
import { findMergedTryCommit, getMergeDirectory } from './merge.ts';

const NOTHING_RESTORED: UndoResult = { restored: [], savedTo: null };

function createCommitMissingError(key: string): ServiceError {
  const message = `Nothing was undone: no commit on the branch has the trailer of ${key}.`;
  return new ServiceError('missing', 'commit-missing', message, `Revert it manually: xmesh diff ${key}`);
}

/** The recorded commit of its landing, if that still exists and is the mission's own. The branch may no longer have it. */
async function findRecordedCommit({ key, offer, landing }: Mission): Promise<string | null> {
  if (!landing?.commit) return null;
  const args = ['rev-list', '--ignore-missing', '--max-count=1', '--format=%B', landing.commit, '--'];
  const message = await createRepositoryGitRunner(getRepositoryOrThrow(offer.workspace))(args);
  return message.split('\n').includes(`${MISSION_TRAILER}: ${key}`) ? landing.commit : null;
}

/** Returns null if the user has already removed the mission's change from the branch. */
async function revertLanding(
  session: LandingSession,
  mission: Mission,
  options: RevertOptions,
): Promise<UndoResult | null> {
  const { key, workspace, by, recordEvent } = options;
  // The trailer identifies the commit even after the user has rebased the branch.
  const branchCommit = (await session.findLandedCommits([options])).get(key);
  const commit = branchCommit ?? (await findRecordedCommit(mission));
  if (!commit) throw createCommitMissingError(key);
  // A branch that the user merged has one commit for each try.
  const before = commit === options.commit ? options.base : `${commit}^`;
  const result = await session.apply(session.tip, { key, base: commit, commit: before, isRevert: true });
  if (result.kind === 'empty') return null;
  if (!branchCommit) throw createCommitMissingError(key);
  if (result.kind === 'conflict') throw createChangedSinceError(key, result.paths);
  if (result.kind === 'needs-commit') {
    const message = `Nothing was undone: there are uncommitted edits in ${formatPathList(result.paths)}.`;
    throw new ServiceError('conflict', 'needs-commit', message, 'Commit or stash them, and run it again.');
  }
  const files = await session.listChangedPaths(workspace, result.commit);
  const step = { key, commit: result.commit, message: formatRevertMessage(mission, commit) };
  const { kind } = await session.publish([step], { event: { kind: 'undo', key, by, files }, recordEvent });
  if (kind === 'landed') return { restored: files, savedTo: null };
  const message = `Nothing was undone: the branch or a file changed while the undo of ${key} ran.`;
  throw new ServiceError('conflict', 'changed-since', message, `Run it again: xmesh undo ${key}`);
}

async function revertMission(coordinator: CoordinatorContext, mission: Mission, by: string): Promise<UndoResult> {
  const { key, offer, accept, booking } = mission;
  const { workspace } = offer;
  const base = offer.origin ?? accept?.base;
  if (!isApplied(mission) || !base || !booking?.commit) return NOTHING_RESTORED;
  const options = { key, workspace, base, commit: booking.commit, by, recordEvent: createEventRecorder(coordinator) };
  const { workingCopies } = coordinator;
  const landing = findActiveLanding(mission);
  if (!landing) {
    const mergedCommit = await findMergedTryCommit(coordinator, mission);
    return workingCopies.revertMerge({ ...options, ...findLandedChange(mission), mergedCommit });
  }
  const target = { root: getRepositoryOrThrow(workspace).root, branch: landing.branch };
  const result = await workingCopies.withLandingSession(target, (session) => revertLanding(session, mission, options));
  if (result) return result;
  await coordinator.blotter.commit(async (transaction) => {
    await getMissionOrThrow(transaction, key);
    transaction.append(key, { kind: 'undo', by, files: [] });
  });
  return NOTHING_RESTORED;
}

/** Reverses a merged mission in the working files, or a landed one with a revert commit. */
export async function undoAppliedMission(
  coordinator: CoordinatorContext,
  scheduler: Scheduler,
  by: string,
  mission: Mission,
) {
  const { key, offer } = mission;
  const lock = { directory: getMergeDirectory(mission), holder: `the undo of ${key}` };
  const result = await scheduler.withWorkspaceLock(lock, async () => {
    // The recovery, or the previous holder of the lock, may have finished an undo of this mission.
    await recoverCheckouts(coordinator);
    return revertMission(coordinator, await getMissionOrThrow(coordinator.blotter.queries, key), by);
  });
  return { key, workspace: offer.workspace, ...result };
}
