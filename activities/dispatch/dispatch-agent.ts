import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import { getLocalWorkspacePath } from '../../src/commands/missions/workspace-location.ts';
import { computeMeteredMicroUsd } from '../../src/domain/budget/budget.ts';
import { toUsd } from '../../src/domain/budget/cost.ts';
import { buildDispatchClosedEvent, findResumableSession, listRoleDispatches } from '../../src/domain/budget/ledger.ts';
import { DOER_ROLE, type Mission } from '../../src/domain/mission/mission.ts';
import type { Mind, MindJob, MindRun } from '../../src/minds/mind.ts';
import { getBackendOrDefault } from '../../src/minds/registry.ts';
import { closeInterruptedDispatches, getDispatchClosedNaturalKey } from '../../src/scheduler/slot-revocation.ts';
import { commitWithRetry, type ExecutionHost } from '../execution/execution-host.ts';
import { findJobMission, type Job, type StopReason } from '../execution/job.ts';
import { buildDispatchResult } from './dispatch-result.ts';
import { openEvidenceLog } from './evidence-log.ts';
import { createProgressRecorder } from './progress-recorder.ts';
import { startRunningClock } from './running-clock.ts';
import { pauseVendor } from './vendor-pause.ts';

export type DispatchRequest = Pick<
  MindJob,
  'role' | 'cwd' | 'environment' | 'context' | 'systemPrompt' | 'prompt' | 'capabilities' | 'doerModels'
> & {
  mind: Mind;
  limits: { timeMs: number; timeoutReason: StopReason; stallMs: number; microUsd: number | null };
  /** Runs in the transaction that opens the ledger entry. Returning false cancels the dispatch. */
  onOpen?(transaction: BlotterTransaction, mission: Mission): boolean;
  /** Runs in the transaction that closes the ledger entry, if the slot is still assigned. */
  onClose(transaction: BlotterTransaction, mission: Mission, run: MindRun, stopReason: StopReason | null): void;
};

/** Runs an agent once. The ledger entry is committed before the process spawns, and closed after it exits. */
export async function dispatchAgent(host: ExecutionHost, job: Job, request: DispatchRequest): Promise<void> {
  const { key, slot } = job;
  const assignedMission = findJobMission(host, job);
  if (!assignedMission) return;
  const earlierDispatches = listRoleDispatches(assignedMission, slot.seat);
  const priorStepCount =
    earlierDispatches.length > 0 && slot.seat === DOER_ROLE ? (await host.blotter.queries.listSteps(key)).length : 0;
  const id = await openLedgerEntry(host, job, request);
  if (id === null) return;

  // A session id is valid only for the kind of mind that created it, and a host can restart with another kind.
  const lastOtherKindIndex = earlierDispatches.findLastIndex(({ adapter }) => adapter !== request.mind.kind);
  const resume = findResumableSession(earlierDispatches.slice(lastOtherKindIndex + 1), host.identity.nodeId);
  const evidenceLog = openEvidenceLog(host, key, priorStepCount);
  const progressRecorder = createProgressRecorder(host, key, id);
  let stepCount = 0;
  const { run, stop, runningMs } = await runWithLimits(host, job, request, {
    tag: `${host.processTag}${id}`,
    workspace: getLocalWorkspacePath(host, assignedMission.offer),
    retry: earlierDispatches.length > 0,
    resume,
    onStep(text) {
      stepCount += 1;
      if (slot.seat === DOER_ROLE) evidenceLog.add(text);
    },
    onSession: progressRecorder.session,
    onSpend: progressRecorder.recordSpend,
  });
  const reportedMicroUsd = progressRecorder.close();

  const dispatchResult = buildDispatchResult(run, stop, {
    runningMs,
    reportedMicroUsd,
    stepCount,
    resumedSession: resume?.session ?? null,
  });
  await commitWithRetry(host, async (transaction) => {
    evidenceLog.close(transaction);
    const mission = await transaction.findMission(key);
    if (!mission || mission.dispatches.find((entry) => entry.id === id)?.closing) return;
    transaction.append(key, buildDispatchClosedEvent(mission, id, dispatchResult), getDispatchClosedNaturalKey(id));
    pauseVendor(host, transaction, request.mind, run);
    const currentMission = findJobMission(transaction, job);
    if (currentMission) request.onClose(transaction, currentMission, run, stop);
  });
}

function openLedgerEntry(
  host: ExecutionHost,
  job: Job,
  { role, mind, onOpen }: DispatchRequest,
): Promise<number | null> {
  const { seat } = job.slot;
  return commitWithRetry(host, async (transaction) => {
    const mission = findJobMission(transaction, job);
    if (!mission) return null;
    // A role has only one job at a time, so an entry that is still open has no running agent.
    const staleEntries = mission.dispatches.filter((entry) => entry.seat === seat && !entry.closing);
    if (staleEntries.length > 0)
      await closeInterruptedDispatches(host, transaction, mission, staleEntries, 'its job was gone');
    if (onOpen?.(transaction, mission) === false) return null;
    const round = seat === DOER_ROLE ? 1 : (mission.round?.n ?? 1);
    const agentFields = { host: host.identity.nodeId, engine: host.engine, adapter: mind.kind, model: mind.model };
    return transaction.append(job.key, { kind: 'dispatch-opened', seat, role, round, ...agentFields }).seq;
  });
}

type RunOptions = Pick<MindJob, 'tag' | 'workspace' | 'retry' | 'resume' | 'onStep' | 'onSession'> & {
  onSpend(microUsd: number): void;
};

/** Runs the agent and enforces its running-time, stall and cost limits. */
async function runWithLimits(
  host: ExecutionHost,
  job: Job,
  { mind, limits, onOpen, onClose, ...brief }: DispatchRequest,
  options: RunOptions,
) {
  const controller = new AbortController();
  const stopDispatch = (stopReason: StopReason) => controller.abort(stopReason);
  let lastActivityMs = 0;
  const clock = startRunningClock(Math.min(limits.timeMs, limits.stallMs), (runningMs) => {
    if (runningMs >= limits.timeMs) stopDispatch(limits.timeoutReason);
    else if (runningMs - lastActivityMs >= limits.stallMs) stopDispatch('stalled');
  });
  const onAbort = () => {
    // The workflow's timer includes time in which the host was suspended. In that case `clock` ends the settle window
    // instead.
    if (job.signal.reason !== 'window' || !clock.wasSuspended()) stopDispatch(job.signal.reason);
  };
  if (job.signal.aborted) onAbort();
  else if (!host.holdsLease()) stopDispatch('recalled');
  job.signal.addEventListener('abort', onAbort);

  const run = await mind.run({
    ...brief,
    ...options,
    mission: job.key,
    maxUsd: limits.microUsd === null ? null : toUsd(limits.microUsd),
    signal: controller.signal,
    isHostDraining: host.isDraining,
    onActivity() {
      lastActivityMs = clock.getRunningMs();
    },
    onUsage(total) {
      const microUsd = computeMeteredMicroUsd(total) ?? 0;
      options.onSpend(microUsd);
      const margin = total.usd === null ? getBackendOrDefault(mind.kind).costEstimateMargin : 1;
      if (limits.microUsd !== null && microUsd > limits.microUsd * margin) stopDispatch('budget');
    },
  });
  clock.stop();
  job.signal.removeEventListener('abort', onAbort);
  const stopReason: StopReason | null = controller.signal.aborted ? controller.signal.reason : null;
  // Without this, an agent that reports `resume-rejected` for a new session would be relaunched indefinitely.
  if (run.ending.kind === 'resume-rejected' && !options.resume)
    run.ending = { kind: 'failed', reason: 'the agent found no conversation to start', retryable: true };
  return { run, stop: stopReason, runningMs: Math.round(clock.getRunningMs()) };
}
