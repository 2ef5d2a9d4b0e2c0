import { type ReviewerVerdict, recordVerdict } from '../../src/commands/settlement/verdict.ts';
import { getErrorMessage } from '../../src/common/errors.ts';
import { truncateMiddle } from '../../src/common/text/truncate.ts';
import {
  computeReviewerCapMicroUsd,
  countDispatchesWithResult,
  listRoleDispatches,
  MAX_INTERRUPTIONS,
} from '../../src/domain/budget/ledger.ts';
import { buildReviewPrompt } from '../../src/domain/harness/prompts.ts';
import { DOER_ROLE, type Mission } from '../../src/domain/mission/mission.ts';
import { CRITIC_ROLE } from '../../src/domain/settlement/review.ts';
import type { Mind, MindRun } from '../../src/minds/mind.ts';
import { dispatchAgent } from '../dispatch/dispatch-agent.ts';
import { isInterruption } from '../dispatch/dispatch-result.ts';
import { commitWithRetry, type ExecutionHost, rethrowIfDatabaseError } from '../execution/execution-host.ts';
import { canLaunchAgent, findJobMission, type Job, type StopReason } from '../execution/job.ts';
import { loadHarnessTexts, loadReviewInput, withReviewCopy } from './review-input.ts';

// The workflow's timer ends the settle window. If that timer is lost, the host ends the window this much later.
const SETTLE_TIMER_GRACE_MS = 3000;

const createUnavailableResult = (reason: string): ReviewerVerdict => ({ verdict: 'unavailable', reason });
const OVER_BUDGET_RESULT = createUnavailableResult('it reached its share of XMESH_MISSION_MAX_USD');
const createTimeoutResult = ({ slot }: Job): ReviewerVerdict => ({
  verdict: 'silent',
  reason: `no verdict within ${slot.limits.settleMs} ms`,
});

/**
 * Runs one reviewer and records its verdict or the reason for its absence (invariant 3). Returning without either
 * leaves the role pending for a new settle window.
 */
export async function runReviewerJob(host: ExecutionHost, job: Job): Promise<void> {
  const recordResult = (result: ReviewerVerdict) =>
    commitWithRetry(host, (transaction) => {
      const mission = findJobMission(transaction, job);
      if (mission) recordVerdict(host, transaction, mission, job.slot.seat, result);
      transaction.markWorkflowNotified(job.key);
    });
  const { critic } = host;
  if (!critic) return recordResult(createUnavailableResult('this host has no critic'));

  for (let mission = findJobMission(host, job); mission; mission = findJobMission(host, job)) {
    if (job.signal.reason === 'window') return recordResult(createTimeoutResult(job));
    if (countDispatchesWithResult(listRoleDispatches(mission, job.slot.seat), 'interrupted') >= MAX_INTERRUPTIONS) {
      return recordResult(createUnavailableResult(`it was interrupted ${MAX_INTERRUPTIONS} times`));
    }
    if ((computeReviewerCapMicroUsd(mission, job.slot.seat) ?? 1) <= 0) return recordResult(OVER_BUDGET_RESULT);
    if (!canLaunchAgent(host, job, critic)) return;
    try {
      await dispatchReviewer(host, job, mission, critic);
    } catch (error) {
      await rethrowIfDatabaseError(host, error);
      if (!job.signal.aborted) return recordResult(createUnavailableResult(host.redact(getErrorMessage(error))));
    }
  }
}

async function dispatchReviewer(host: ExecutionHost, job: Job, mission: Mission, mind: Mind): Promise<void> {
  const { seat, limits } = job.slot;
  const { accept, round, dispatches } = mission;
  if (!accept) throw new Error(`${job.key} has no accept event, so its harness is unknown`);
  const lens = round?.reviewers.find((reviewer) => reviewer.seat === seat)?.brief;
  const reviewInput = await loadReviewInput(host, mission);
  const texts = await loadHarnessTexts(host, accept.harness);
  const { extras, ...brief } = buildReviewPrompt({
    ...reviewInput,
    ...texts,
    lens: lens ? await host.blotter.queries.getBlobText(lens) : null,
  });
  const doerModels = dispatches.flatMap((entry) => (entry.seat === DOER_ROLE ? (entry.closing?.models ?? []) : []));
  await withReviewCopy(host, reviewInput, extras, (cwd) =>
    dispatchAgent(host, job, {
      ...brief,
      mind,
      role: seat === CRITIC_ROLE ? 'critic' : 'lens',
      cwd,
      context: reviewInput.context ?? undefined,
      capabilities: [],
      doerModels,
      limits: {
        timeMs: limits.settleMs + SETTLE_TIMER_GRACE_MS,
        timeoutReason: 'window',
        stallMs: Number.POSITIVE_INFINITY,
        microUsd: computeReviewerCapMicroUsd(mission, seat),
      },
      onClose(transaction, currentMission, run, stopReason) {
        const result = toReviewResult(job, run, stopReason);
        if (!result) return;
        recordVerdict(host, transaction, currentMission, seat, result);
        transaction.markWorkflowNotified(job.key);
      },
    }),
  );
}

/** Returns null if the reviewer must run again. */
function toReviewResult(
  job: Job,
  { ending, review: verdict, text }: MindRun,
  stopReason: StopReason | null,
): ReviewerVerdict | null {
  if (ending.kind === 'completed') {
    return (
      verdict ?? {
        verdict: 'unreadable',
        reason: `it gave no valid verdict${text ? `: ${truncateMiddle(text, 1000)}` : ''}`,
      }
    );
  }
  if (stopReason === 'window') return createTimeoutResult(job);
  if (stopReason === 'budget') return OVER_BUDGET_RESULT;
  if (isInterruption(stopReason)) return null;
  switch (ending.kind) {
    case 'rate-limited':
    case 'resume-rejected':
    case 'stopped':
      return null;
    case 'blocked':
      return { verdict: 'unable', reason: `it lacks ${ending.capability}: ${ending.reason}` };
    case 'over-budget':
      return OVER_BUDGET_RESULT;
    case 'failed':
    case 'login-failed':
    case 'refused':
      return createUnavailableResult(ending.reason);
  }
}
