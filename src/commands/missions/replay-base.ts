import { findLandedChange, isApplied } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { Seed } from '../../domain/mission/offer.ts';
import { isMatchedOrValidated } from '../../domain/settlement/matching.ts';
import { continuesWorkspace } from '../../domain/settlement/supersession.ts';
import { createRepositoryGitRunner } from '../../git/git-runner.ts';
import {
  deleteBaseRef,
  getCheckedOutBranch,
  getRepositoryOrThrow,
  resolveRevision,
  writeBaseRef,
} from '../../git/repository.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { captureCheckoutBase, isLocalWorktree, type PlannedMission, withBaseRefCleanup } from './offer.ts';

// Decides the commit from which a replay starts.

export interface ReplayBase {
  /** The commit that its worktree starts from. */
  base: string | null;
  /** Present if it does not continue from its parent's commit: the earlier tries' change, or null to apply none. */
  seed?: Seed | null;
  /** Its predecessor's result no longer matches, so it is scheduled as a new mission with that `after` would be. */
  awaitsPredecessor?: true;
}

/** A replay that never started has no branch, so its tip is the commit that it would have started from. */
export const getBranchTip = ({ booking, offer }: Mission): string | null =>
  booking?.commit ?? (offer.origin && offer.base);

/** The whole change of `mission` and its earlier tries. */
export function getLineageChange(mission: Mission): Seed | null {
  const base = mission.offer.origin ?? mission.accept?.base;
  const commit = getBranchTip(mission);
  return base && commit ? { base, commit } : (mission.offer.seed ?? null);
}

/** `unapplied`: only the predecessor's commit has its change. */
async function getPredecessorState({ blotter }: CoordinatorContext, { unblocked }: Mission) {
  if (!unblocked) return 'unapplied';
  const predecessor = await getMissionOrThrow(blotter.queries, unblocked.by);
  let current = predecessor;
  while (!isApplied(current) && current.replay) current = await getMissionOrThrow(blotter.queries, current.replay);
  if (isApplied(current)) return 'applied';
  if (!isMatchedOrValidated(predecessor)) return 'unmatched';
  return predecessor.offer.isolation === 'none' ? 'applied' : 'unapplied';
}

/** Pins and returns a capture of the checkout, or the tip of the target branch if that is not checked out. */
async function pinCurrentTip({ workingCopies }: CoordinatorContext, parent: Mission, key: string): Promise<string> {
  const { workspace, targetBranch } = parent.offer;
  const repository = getRepositoryOrThrow(workspace);
  // A merge wrote to the working files, whichever branch is checked out.
  const isInWorkingFiles = isApplied(parent) && parent.landing?.state !== 'landed';
  const branchTip =
    targetBranch && !isInWorkingFiles && targetBranch !== getCheckedOutBranch(repository)
      ? await resolveRevision(createRepositoryGitRunner(repository), `refs/heads/${targetBranch}^{commit}`)
      : null;
  if (!branchTip) return workingCopies.captureBase(workspace, key);
  await writeBaseRef(workspace, key, branchTip);
  return branchTip;
}

/** Returns null if the replay continues from its parent's commit. */
async function findRestart(coordinator: CoordinatorContext, parent: Mission, replay: PlannedMission) {
  const { key, validatedOffer } = replay;
  const { workspace, isolation, after } = validatedOffer;
  const wasApplied =
    isLocalWorktree(validatedOffer) && (parent.mergedAt !== null || parent.landing?.state === 'landed');
  const seed = isApplied(parent) ? null : (findLandedChange(parent) ?? getLineageChange(parent));
  if (after && !wasApplied) {
    const predecessorState = await getPredecessorState(coordinator, parent);
    const awaitsAgain = predecessorState === 'unmatched' || (!parent.unblocked && seed !== null);
    if (awaitsAgain) return { base: null, ...(isolation === 'worktree' && { seed }), awaitsPredecessor: true as const };
    const isOnPredecessor = predecessorState === 'unapplied' && (getBranchTip(parent) || !parent.offer.seed);
    if (isOnPredecessor) return null;
  }
  if (!isLocalWorktree(validatedOffer) || !(seed || wasApplied)) return null;
  const base = await pinCurrentTip(coordinator, parent, key);
  if (!seed || wasApplied || !getBranchTip(parent)) return { base, seed };
  if (await coordinator.workingCopies.hasSeedConflict(workspace, base, seed)) return { base, seed };
  await deleteBaseRef(workspace, key);
  return null;
}

/** Calls `record` with the start of `replay`, whose commit is pinned meanwhile. */
export function withReplayBase<Result>(
  coordinator: CoordinatorContext,
  parent: Mission,
  replay: PlannedMission,
  record: (replayBase: ReplayBase) => Promise<Result>,
): Promise<Result> {
  const isContinuation = continuesWorkspace(parent.offer, replay.validatedOffer);
  const inheritedBase = isContinuation ? getBranchTip(parent) : null;
  return withBaseRefCleanup(coordinator, replay, async () => {
    const restart = isContinuation ? await findRestart(coordinator, parent, replay) : null;
    return record(restart ?? { base: inheritedBase ?? (await captureCheckoutBase(coordinator, replay)) });
  });
}
