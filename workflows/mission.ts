import {
  ActivityCancellationType,
  allHandlersFinished,
  CancellationScope,
  condition,
  isCancellation,
  proxyActivities,
  proxyLocalActivities,
  setHandler,
} from '@temporalio/workflow';
import type { CommandActivities } from '../activities/command-activities.ts';
import type { JobActivities } from '../activities/job-activities.ts';
import type { AssignedSlot, MissionResult, MissionState } from '../src/domain/mission/mission-state.ts';
import { MissionTracker, runUncancellable } from './mission-tracker.ts';
import { abandonSignal, refreshSignal, replaySignal, rulingSignal } from './signals.ts';

const RETRY_POLICY = { initialInterval: '200 milliseconds', maximumInterval: '5 seconds' } as const;

const { loadMissionState, applyRuling, applyReplay, applyAbandon } = proxyLocalActivities<
  JobActivities & CommandActivities
>({ startToCloseTimeout: '1 minute', retry: RETRY_POLICY });

/**
 * One mission, from its offer to its settlement. `initialState` may be in any stage, and the phases before that stage
 * are skipped. The run has no state that the blotter lacks, so it can be replaced at any time.
 */
export async function mission(key: string, initialState: MissionState): Promise<MissionResult> {
  const tracker = new MissionTracker(initialState);
  setHandler(rulingSignal, (command) => tracker.updateFrom(() => applyRuling(key, command)));
  setHandler(replaySignal, (command) => tracker.updateFrom(() => applyReplay(key, command)));
  setHandler(abandonSignal, (command) => tracker.updateFrom(() => applyAbandon(key, command)));
  setHandler(refreshSignal, () => tracker.updateFrom(() => loadMissionState(key)));

  // A revoked slot returns the mission to `offered`.
  while (tracker.isInStage('offered', 'filling')) {
    await tracker.waitDuring('offered');
    await tracker.runSlotsDuring('filling', (slot) => fillAndBook(key, slot));
  }
  // `xmesh review` returns the mission to `reviewing`.
  while (tracker.isInStage('reviewing', 'awaiting-eod')) {
    await tracker.runSlotsDuring('reviewing', (slot) => reviewWithinSettleWindow(key, slot));
    await tracker.waitDuring('awaiting-eod');
  }

  await runUncancellable(() => condition(allHandlersFinished));
  const { outcome, reason, ruling } = tracker.state;
  return { outcome, reason, ruling };
}

/** Prepares the workspace, runs the doer, grades and books, in one activity. */
function fillAndBook(key: string, slot: AssignedSlot): Promise<MissionState> {
  return proxySlotActivities(slot).fillMission(key, slot.id);
}

/** Runs one reviewer. The settle timer cancels the activity, which then records the review as `silent`. */
async function reviewWithinSettleWindow(key: string, slot: AssignedSlot): Promise<MissionState> {
  const { reviewMission } = proxySlotActivities(slot);
  try {
    return await CancellationScope.withTimeout(slot.settleMs, () => reviewMission(key, slot.id));
  } catch (error) {
    if (!isCancellation(error)) throw error;
    // The activity was cancelled before it returned a state. If no job has the slot, the coordinator replaces this run.
    return loadMissionState(key);
  }
}

function proxySlotActivities({ id, role, taskQueue }: AssignedSlot) {
  return proxyActivities<JobActivities>({
    taskQueue,
    // The coordinator finds a slot's activity by this id.
    activityId: String(id),
    summary: role,
    // xmesh's own limits count running time only, which a Temporal timeout cannot.
    startToCloseTimeout: '365 days',
    heartbeatTimeout: '15 seconds',
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    retry: RETRY_POLICY,
  });
}
