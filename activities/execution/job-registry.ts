import { DOER_ROLE, type SlotAssignment } from '../../src/domain/mission/mission.ts';
import { declineIfWorkspaceMissing } from '../../src/scheduler/missing-workspaces.ts';
import { revokeSlot } from '../../src/scheduler/slot-revocation.ts';
import { runDoerJob } from '../fill/doer-job.ts';
import { runReviewerJob } from '../review/reviewer-job.ts';
import { commitWithRetry, type ExecutionHost } from './execution-host.ts';
import { findJobMission, type Job, type StopReason } from './job.ts';

interface RunningJob {
  job: Job;
  stop(reason: StopReason): void;
  finished: Promise<void>;
}

/**
 * The jobs that this host is running. A job belongs to the host, not to the activity that started it: an activity that
 * Temporal retries, times out or loses attaches to the same job, so one slot never has two agents (invariant 7).
 */
export interface JobRegistry {
  /** Returns the slot's job, starting it if necessary. Returns undefined unless the blotter assigns the slot to this host. */
  attach(key: string, slotId: number): Promise<RunningJob | undefined>;
  /** Returns this host's slots that have no job to the scheduler. For a host that cannot reach Temporal. */
  revokeUnclaimedSlots(reason: string): Promise<void>;
  hasJob(slotId: number): boolean;
  countJobs(): number;
  stopAll(reason: StopReason): void;
  /** Resolves when the jobs that are running now have ended. */
  waitUntilIdle(): Promise<unknown>;
}

export function createJobRegistry(host: ExecutionHost): JobRegistry {
  const jobsBySlotId = new Map<number, RunningJob>();

  function stopAll(reason: StopReason): void {
    for (const { stop } of jobsBySlotId.values()) stop(reason);
  }

  host.stopping.addEventListener('abort', () => stopAll('shutdown'));
  host.blotter.subscribe(({ missions }) => {
    for (const { job, stop } of jobsBySlotId.values()) {
      const mission = missions.get(job.key);
      if (!mission) continue;
      if (!mission.grants.some(({ id }) => id === job.slot.id)) stop('recalled');
      else if (job.slot.seat === DOER_ROLE && mission.ending?.kind === 'withdrawal') stop('withdrawn');
    }
  });

  function startJob(key: string, slot: SlotAssignment): RunningJob {
    const controller = new AbortController();
    const job: Job = { key, slot, signal: controller.signal };
    // The agent of a revoked slot may not have exited yet.
    const previousJobs = [...jobsBySlotId.values()].filter(
      (other) => other.job.key === key && other.job.slot.seat === slot.seat,
    );
    const finished = Promise.allSettled(previousJobs.map((previous) => previous.finished))
      .then(() => runJob(host, job))
      .then(() => releaseUnusedSlot(host, job))
      .finally(() => jobsBySlotId.delete(slot.id));
    const runningJob: RunningJob = { job, finished, stop: (reason) => controller.abort(reason) };
    jobsBySlotId.set(slot.id, runningJob);
    return runningJob;
  }

  return {
    async attach(key, slotId) {
      if (!jobsBySlotId.has(slotId) && host.blotter.activeState.head.seq < slotId) await host.blotter.refresh();
      const slot = host.blotter.activeState.active.get(key)?.grants.find(({ id }) => id === slotId);
      if (slot?.host !== host.identity.nodeId) return undefined;
      const runningJob = jobsBySlotId.get(slotId);
      if (runningJob || host.stopping.aborted) return runningJob;
      return startJob(key, slot);
    },
    async revokeUnclaimedSlots(reason) {
      const isUnclaimed = (slot: SlotAssignment) => slot.host === host.identity.nodeId && !jobsBySlotId.has(slot.id);
      if (![...host.blotter.activeState.active.values()].some(({ grants }) => grants.some(isUnclaimed))) return;
      await host.blotter.commit(async (transaction) => {
        for (const mission of transaction.listActiveMissions()) {
          for (const slot of mission.grants.filter(isUnclaimed))
            await revokeSlot(host, transaction, mission, slot, reason);
        }
      });
    },
    hasJob: (slotId) => jobsBySlotId.has(slotId),
    countJobs: () => jobsBySlotId.size,
    stopAll,
    waitUntilIdle: () => Promise.allSettled([...jobsBySlotId.values()].map(({ finished }) => finished)),
  };
}

async function runJob(host: ExecutionHost, job: Job): Promise<void> {
  if (job.slot.seat !== DOER_ROLE) return runReviewerJob(host, job);
  const mission = findJobMission(host, job);
  if (mission && !(await declineIfWorkspaceMissing(host, mission, job.slot))) await runDoerJob(host, job);
}

/** Returns the slot to the scheduler if its job ended with neither a booking nor a verdict. */
async function releaseUnusedSlot(host: ExecutionHost, job: Job): Promise<void> {
  if (!findJobMission(host, job)) return;
  const reason = job.signal.aborted ? String(job.signal.reason) : 'its vendor is paused, or its host has no lease';
  await commitWithRetry(host, async (transaction) => {
    const mission = findJobMission(transaction, job);
    if (mission) await revokeSlot(host, transaction, mission, job.slot, reason);
  });
}
