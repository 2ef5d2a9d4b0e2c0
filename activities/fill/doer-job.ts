import { setTimeout as sleep } from 'node:timers/promises';
import { getEndingNaturalKey } from '../../src/commands/missions/booking.ts';
import { getMissionWorkingCopy } from '../../src/commands/missions/workspace-location.ts';
import { getErrorMessage } from '../../src/common/errors.ts';
import { toMicroUsd } from '../../src/domain/budget/cost.ts';
import {
  countDispatchesWithResult,
  listRoleDispatches,
  MAX_ATTEMPTS,
  MAX_INTERRUPTIONS,
  sumMeteredMicroUsd,
  sumRunningMs,
} from '../../src/domain/budget/ledger.ts';
import type { EventOfKind, FailureCause } from '../../src/domain/events/events.ts';
import { toHostCapability } from '../../src/domain/mission/capability.ts';
import { parseConflictLine } from '../../src/domain/mission/conflict-report.ts';
import {
  DOER_ROLE,
  getEffectiveMaxUsd,
  hasDoerWorked,
  isDeepReport,
  type Mission,
} from '../../src/domain/mission/mission.ts';
import type { Mind, MindRun } from '../../src/minds/mind.ts';
import { waitForShutdownSignal } from '../../src/minds/runner/run-agent.ts';
import { SetupError } from '../../src/workspace/environment/run-setup.ts';
import { dispatchAgent } from '../dispatch/dispatch-agent.ts';
import { isInterruption } from '../dispatch/dispatch-result.ts';
import { commitWithRetry, type ExecutionHost, rethrowIfDatabaseError } from '../execution/execution-host.ts';
import { canLaunchAgent, findJobMission, type Job, type StopReason } from '../execution/job.ts';
import { type DoerAssignment, withAnalystAssignment, withDoerAssignment } from './doer-assignment.ts';
import { gradeAndBook } from './grade-and-book.ts';
import { releaseBaseline } from './mission-baseline.ts';

const RETRY_DELAY_MS = 250;

type EndingEvent = EventOfKind<'completion' | 'failure'>;
const createFailure = (cause: FailureCause, reason: string, capability: string | null = null): EndingEvent => ({
  kind: 'failure',
  cause,
  reason,
  capability,
});
const createDeadlineFailure = ({ slot }: Job) =>
  createFailure('deadline', `it ran past its deadline of ${slot.limits.deadlineMs} ms`);
const createBudgetFailure = (mission: Mission) =>
  createFailure('budget', `it passed its cap of $${getEffectiveMaxUsd(mission)}`);

function createStartFailure({ redact }: ExecutionHost, error: unknown): EndingEvent {
  const reason = redact(`it could not start: ${getErrorMessage(error)}`);
  if (!(error instanceof SetupError)) return createFailure('failed', reason);
  return error.deniedHost
    ? createFailure('capability', reason, toHostCapability(error.deniedHost))
    : createFailure('environment', reason);
}

/** Dispatches the doer until the mission has an ending, then books it. Returning earlier releases the slot. */
export const runDoerJob = (host: ExecutionHost, job: Job): Promise<void> =>
  fillAndBook(host, job).finally(() => releaseBaseline(job));

async function fillAndBook(host: ExecutionHost, job: Job): Promise<void> {
  const recordEnding = (ending: EndingEvent) =>
    commitWithRetry(host, (transaction) => {
      if (findJobMission(transaction, job)?.ending === null)
        transaction.append(job.key, ending, getEndingNaturalKey(job.key));
    });

  for (let mission = findJobMission(host, job); mission; mission = findJobMission(host, job)) {
    if (mission.ending) return gradeAndBook(host, job, mission, mission.ending);
    const { doer } = host;
    const limitFailure = doer ? findExceededLimit(job, mission) : createFailure('no-mind', 'this host has no doer');
    if (limitFailure) {
      await recordEnding(limitFailure);
      continue;
    }
    if (!doer || !canLaunchAgent(host, job, doer)) return discardUnusedWorkingCopy(host, mission);
    try {
      await runAttempt(host, job, mission, doer);
    } catch (error) {
      await rethrowIfDatabaseError(host, error);
      // A signal to the whole process tree can end the set-up before this process sees it.
      if (error instanceof SetupError) await waitForShutdownSignal(job.signal);
      if (!job.signal.aborted) await recordEnding(createStartFailure(host, error));
    }
  }
}

/**
 * A mission that has done no work releases its workspace lock, so its baseline must be taken again at its next start.
 */
async function discardUnusedWorkingCopy(host: ExecutionHost, mission: Mission): Promise<void> {
  if (mission.accept && !hasDoerWorked(mission))
    await host.workingCopies.discardWorkingCopy(getMissionWorkingCopy(host, mission, mission.accept.base));
}

function getRemainingMicroUsd(mission: Mission): number | null {
  const maxUsd = getEffectiveMaxUsd(mission);
  return maxUsd === null
    ? null
    : Math.max(toMicroUsd(maxUsd), 1) - sumMeteredMicroUsd(listRoleDispatches(mission, DOER_ROLE));
}

/** Attempts, running time and cost are computed from the ledger, so the limits survive a restart. */
function findExceededLimit(job: Job, mission: Mission): EndingEvent | null {
  const entries = listRoleDispatches(mission, DOER_ROLE);
  const lastReason = entries.at(-1)?.closing?.reason;
  if (countDispatchesWithResult(entries, 'failed') >= MAX_ATTEMPTS)
    return createFailure('failed', `${MAX_ATTEMPTS} attempts failed: ${lastReason}`);
  if (countDispatchesWithResult(entries.slice(-MAX_ATTEMPTS), 'refused') === MAX_ATTEMPTS)
    return createFailure('no-mind', `it would not launch: ${lastReason}`);
  if (countDispatchesWithResult(entries, 'interrupted') >= MAX_INTERRUPTIONS)
    return createFailure('failed', `it was interrupted ${MAX_INTERRUPTIONS} times`);
  if (sumRunningMs(entries) >= job.slot.limits.deadlineMs) return createDeadlineFailure(job);
  return (getRemainingMicroUsd(mission) ?? 1) <= 0 ? createBudgetFailure(mission) : null;
}

async function runAttempt(host: ExecutionHost, job: Job, mission: Mission, mind: Mind): Promise<void> {
  const entries = listRoleDispatches(mission, DOER_ROLE);
  const lastResult = entries.at(-1)?.closing?.result;
  if (lastResult === 'failed' || lastResult === 'refused') await sleep(RETRY_DELAY_MS * entries.length);
  const { deadlineMs, stallMs } = job.slot.limits;
  const dispatchAssignment = ({ recordAcceptance, ...assignment }: DoerAssignment) =>
    dispatchAgent(host, job, {
      ...assignment,
      mind,
      limits: {
        timeMs: deadlineMs - sumRunningMs(entries),
        timeoutReason: 'deadline',
        stallMs,
        microUsd: getRemainingMicroUsd(mission),
      },
      onOpen(transaction, currentMission) {
        recordAcceptance(transaction, currentMission);
        return !currentMission.ending;
      },
      onClose(transaction, currentMission, result, stopReason) {
        const ending = currentMission.ending ? null : toEndingEvent(job, currentMission, result, stopReason);
        if (ending) transaction.append(job.key, ending, getEndingNaturalKey(job.key));
      },
    });
  await (isDeepReport(mission) ? withAnalystAssignment : withDoerAssignment)(
    host,
    job,
    mission,
    mind,
    dispatchAssignment,
  );
}

/** Returns null if the mission continues: it is retried, deferred or restarted. */
function toEndingEvent(
  job: Job,
  mission: Mission,
  { ending, text, lastDenial }: MindRun,
  stopReason: StopReason | null,
): EndingEvent | null {
  if (ending.kind === 'completed') {
    const conflictReason = isDeepReport(mission) ? null : parseConflictLine(text);
    if (conflictReason === null) return { kind: 'completion', summary: text, lastDenial };
    return createFailure('conflict', `its doer reports that the task and its checks conflict: ${conflictReason}`);
  }
  if (ending.kind === 'blocked') {
    const reason = `it lacks ${ending.capability}: ${ending.reason}`;
    return isDeepReport(mission)
      ? createFailure('failed', reason)
      : createFailure('capability', reason, ending.capability);
  }
  if (isInterruption(stopReason)) return null;
  if (stopReason === 'deadline') return createDeadlineFailure(job);
  if (stopReason === 'stalled') return createFailure('stalled', `it was silent for ${job.slot.limits.stallMs} ms`);
  if (stopReason === 'budget' || ending.kind === 'over-budget') return createBudgetFailure(mission);
  if (ending.kind === 'login-failed' || (ending.kind === 'failed' && !ending.retryable))
    return createFailure('failed', ending.reason);
  return null;
}
