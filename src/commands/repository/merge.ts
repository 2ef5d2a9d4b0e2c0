import { ServiceError } from '../../common/errors.ts';
import { findActiveLanding, findLandedChange, isApplied } from '../../domain/landing/landing-state.ts';
import { isDelivery, type Mission } from '../../domain/mission/mission.ts';
import { isMatchedOrValidated, matchBooking } from '../../domain/settlement/matching.ts';
import { getCheckedOutBranch, getRepositoryOrThrow } from '../../git/repository.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { TrialTree } from '../../workspace/worktree/trial-worktree.ts';
import type { CallerRequest } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { createCombinedTester, formatFailures } from '../landing/combined-checks.ts';
import { findPendingPredecessor } from '../landing/lineage.ts';
import { createEventRecorder, recoverCheckouts } from './checkout-recovery.ts';

const createConflictError = (code: string, message: string, hint?: string, options?: ErrorOptions) =>
  new ServiceError('conflict', code, message, hint, options);

/** A change outside the workspace is merged too, so it needs the lock of the whole repository. */
export function getMergeDirectory({ offer, booking }: Mission): string {
  const reachesOutside = [...offer.inherited, ...(booking?.files ?? [])].some(({ path }) => path.startsWith('../'));
  return reachesOutside ? getRepositoryOrThrow(offer.workspace).root : offer.workspace;
}

/** The commit of the latest earlier try that was merged. */
export async function findMergedTryCommit(coordinator: CoordinatorContext, { offer }: Mission): Promise<string | null> {
  if (!offer.origin || !offer.parent) return null;
  const parent = await getMissionOrThrow(coordinator.blotter.queries, offer.parent);
  return parent.mergedAt && isApplied(parent)
    ? (parent.booking?.commit ?? null)
    : findMergedTryCommit(coordinator, parent);
}

export async function mergeMission(
  coordinator: CoordinatorContext,
  scheduler: Scheduler,
  { caller }: CallerRequest,
  key: string,
  unreviewed = false,
) {
  const mission = await getMissionOrThrow(coordinator.blotter.queries, key);
  const { offer, accept, booking } = mission;
  if (offer.isolation === 'none') {
    throw createConflictError(
      'in-place',
      `${key} fills in place, so there is nothing to merge.`,
      `To revert its changes: xmesh undo ${key}`,
    );
  }
  if (!isDelivery(mission) || !booking?.commit || !accept?.base)
    throw createConflictError('not-delivered', `${key} has no delivered commit to merge.`);
  const landing = findActiveLanding(mission);
  if (landing) {
    const message = `${key} has already landed on ${landing.branch}.`;
    throw createConflictError('already-landed', message, `To revert it: xmesh undo ${key}`);
  }
  if (!unreviewed && !isMatchedOrValidated(mission)) {
    const reason =
      mission.ruling?.verdict === 'dismissed'
        ? 'it was dismissed'
        : (matchBooking(mission)?.reason ?? 'it is a late break');
    throw createConflictError(
      'not-matched',
      `${key} is neither matched nor validated: ${reason}.`,
      `To merge it without approval, if its checks pass: xmesh merge ${key} --unreviewed`,
    );
  }

  const { workspace } = offer;
  async function verifyMergedTree(tree: TrialTree, target: TrialTree): Promise<void> {
    const repository = getRepositoryOrThrow(workspace);
    const testCombination = createCombinedTester(coordinator, {
      root: repository.root,
      branch: getCheckedOutBranch(repository),
      target,
    });
    const failures = await testCombination(tree, [mission]);
    if (failures.length === 0) return;
    // Only an operator can merge, so the error may quote a hidden check.
    const message = `Nothing was merged, since the checks fail on the merged tree:\n${formatFailures(failures, true)}`;
    throw createConflictError('checks-fail', message, `To read its changes: xmesh diff ${key}`);
  }
  const mergeOptions = {
    key,
    workspace,
    base: offer.origin ?? accept.base,
    commit: booking.commit,
    ...findLandedChange(mission),
    mergedCommit: await findMergedTryCommit(coordinator, mission),
    verify: verifyMergedTree,
    by: caller.name,
    recordEvent: createEventRecorder(coordinator),
  };
  const predecessor = (await findPendingPredecessor(coordinator, mission))?.key;
  const warnings = predecessor
    ? [`It builds on ${predecessor}, which xmesh has not merged: xmesh merge ${predecessor}`]
    : [];
  const branch = getCheckedOutBranch(getRepositoryOrThrow(workspace));
  if (offer.targetBranch && branch !== offer.targetBranch)
    warnings.push(
      `It was offered on the branch ${offer.targetBranch}, and ${branch ?? 'a detached HEAD'} is checked out.`,
    );
  const lock = { directory: getMergeDirectory(mission), holder: `the merge of ${key}` };
  const { merged } = await scheduler
    .withWorkspaceLock(lock, async () => {
      await recoverCheckouts(coordinator);
      return coordinator.workingCopies.mergeChanges(mergeOptions);
    })
    .catch((error: unknown) => {
      if (!(error instanceof ServiceError && ['merge-conflict', 'checks-fail'].includes(error.code))) throw error;
      throw createConflictError(error.code, error.message, [...warnings, error.hint].join('\n'), { cause: error });
    });
  return { key, workspace, merged, warnings };
}
