import { computeMeteredMicroUsd } from '../../src/domain/budget/budget.ts';
import type { DispatchResult } from '../../src/domain/budget/ledger.ts';
import type { MindRun } from '../../src/minds/mind.ts';
import type { StopReason } from '../execution/job.ts';

/** Whether the service stopped the run, as opposed to the agent or one of its limits. */
export const isInterruption = (stopReason: StopReason | null): boolean =>
  stopReason === 'shutdown' || stopReason === 'recalled';

export function buildDispatchResult(
  run: MindRun,
  stopReason: StopReason | null,
  observed: { runningMs: number; reportedMicroUsd: number; stepCount: number; resumedSession: string | null },
): DispatchResult {
  const { ending, cost, models, session } = run;
  // If the final cost is unknown or zero, the usage reported during the run still counts.
  const finalMicroUsd = computeMeteredMicroUsd(cost);
  const metered = finalMicroUsd || observed.reportedMicroUsd || finalMicroUsd;
  const createResult = (
    result: DispatchResult['result'],
    reason: string | null,
    overrides?: Partial<DispatchResult>,
  ): DispatchResult => ({
    result,
    reason,
    cost,
    session,
    models,
    runningMs: observed.runningMs,
    worked: true,
    meteredMicroUsd: metered,
    ...overrides,
  });
  switch (ending.kind) {
    case 'completed':
    case 'blocked':
      return createResult('completed', null);
    case 'refused':
      return createResult('refused', ending.reason, { worked: false });
    case 'resume-rejected':
      return createResult('turned-away', 'the agent no longer has that session', { worked: false, session: null });
    case 'rate-limited':
      return createResult(
        'turned-away',
        'rate limited',
        observed.stepCount > 0 ? {} : { worked: false, session: observed.resumedSession },
      );
    case 'over-budget':
      return createResult('stopped', 'budget');
    case 'stopped':
      if (run.unspawned) return createResult('refused', stopReason, { worked: false });
      return createResult(isInterruption(stopReason) ? 'interrupted' : 'stopped', stopReason);
    case 'failed':
    case 'login-failed':
      return createResult(isInterruption(stopReason) ? 'interrupted' : 'failed', ending.reason);
  }
}
