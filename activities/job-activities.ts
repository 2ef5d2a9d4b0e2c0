import { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { type MissionState, toMissionState, UNKNOWN_MISSION_STATE } from '../src/domain/mission/mission-state.ts';
import type { ExecutionHost } from './execution/execution-host.ts';
import type { JobRegistry } from './execution/job-registry.ts';

// An activity learns of its cancellation only from a heartbeat's response.
const HEARTBEAT_INTERVAL_MS = { fill: 5000, review: 500 };

/** The activities that every host runs. Each returns the mission's current state. */
export interface JobActivities {
  loadMissionState(key: string): Promise<MissionState>;
  fillMission(key: string, slotId: number): Promise<MissionState>;
  reviewMission(key: string, slotId: number): Promise<MissionState>;
}

export function createJobActivities(
  host: ExecutionHost,
  jobs: JobRegistry,
  getTaskQueue: (hostId: string) => string,
): JobActivities {
  async function loadMissionState(key: string): Promise<MissionState> {
    // Anyone with access to Temporal's port can start a run, so `key` may not be a string.
    const mission = await host.blotter.queries.findMission(String(key));
    return mission ? toMissionState(mission, getTaskQueue) : UNKNOWN_MISSION_STATE;
  }

  async function waitForJob(phase: 'fill' | 'review', key: string, slotId: number): Promise<MissionState> {
    const context = Context.current();
    const runningJob = await jobs.attach(key, slotId);
    if (!runningJob) {
      if (host.stopping.aborted) throw ApplicationFailure.retryable(`host ${host.engine} is stopping`);
      return loadMissionState(key);
    }
    const heartbeatTimer = setInterval(() => context.heartbeat(), HEARTBEAT_INTERVAL_MS[phase]);
    // Only the settle timer stops a job, and only once its window has elapsed. A job outlives a replaced or lost run.
    context.cancellationSignal.addEventListener('abort', () => {
      const { at, limits } = runningJob.job.slot;
      const hasWindowElapsed = Date.now() >= Date.parse(at) + limits.settleMs;
      const isCancelRequested = context.cancellationDetails?.cancelRequested;
      if (phase === 'review' && hasWindowElapsed && isCancelRequested) runningJob.stop('window');
    });
    await runningJob.finished.finally(() => clearInterval(heartbeatTimer));
    return loadMissionState(key);
  }

  return {
    loadMissionState,
    fillMission: (key, slotId) => waitForJob('fill', key, slotId),
    reviewMission: (key, slotId) => waitForJob('review', key, slotId),
  };
}
