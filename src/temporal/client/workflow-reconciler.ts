import { setTimeout as sleep } from 'node:timers/promises';
import type { JobRegistry } from '../../../activities/execution/job-registry.ts';
import type { Blotter } from '../../blotter/blotter.ts';
import type { CoordinatorContext } from '../../commands/context.ts';
import type { EventBody } from '../../domain/events/events.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { getMissionStage } from '../../domain/mission/mission-state.ts';
import type { MissionRuns } from './mission-runs.ts';
import { startSlotWatchdog } from './slot-watchdog.ts';
import { createWorkflowStartQueue } from './workflow-start-queue.ts';

// Lets Temporal's visibility index catch up, and keeps this work from slowing the service's start.
const CLOSE_DELAY_MS = 2000;
/** Event kinds after which a run has an activity to start or a new stage to show. */
const REFRESH_EVENT_KINDS = new Set<EventBody['kind']>(['offer', 'grant', 'booking', 'verdict', 'review-again']);

/** Keeps Temporal consistent with the blotter: every slot gets its activity, and every settled mission's run ends. */
export interface WorkflowReconciler {
  /** Gives every active mission a new run, those with a slot first. Called at start, and when Temporal has restarted. */
  restartAllRuns(): void;
}

export function startWorkflowReconciler(
  coordinator: CoordinatorContext,
  runs: MissionRuns,
  jobs: JobRegistry,
  stopping: AbortSignal,
): WorkflowReconciler {
  const { blotter, identity, log } = coordinator;
  const startQueue = createWorkflowStartQueue(runs, log, stopping);
  const closeSettledRuns = createSettledRunCloser(blotter, runs, stopping);
  const watchdog = startSlotWatchdog(coordinator, runs, jobs, stopping, (key) => {
    runs.markForRestart(key);
    startQueue.enqueueNow(key);
  });

  function enqueueRefresh({ key, grants }: Mission): void {
    if (grants.length > 0) startQueue.enqueueNow(key);
    else startQueue.enqueueDelayed(key);
  }

  blotter.subscribe((commit) => {
    if (commit.events.some(({ body }) => body.kind === 'page')) void closeSettledRuns();
    // Another host's events reach the run in its activity's result.
    const localEvents = commit.events.filter(
      ({ node, body }) => node === identity.nodeId && REFRESH_EVENT_KINDS.has(body.kind),
    );
    const changedKeys = new Set(localEvents.map(({ mission }) => mission));
    for (const mission of commit.missions.values()) {
      watchdog.watchMission(mission);
      if (changedKeys.has(mission.key) && !commit.notifiedKeys.has(mission.key)) enqueueRefresh(mission);
    }
  });

  return {
    restartAllRuns() {
      runs.markForRestart();
      for (const mission of blotter.activeState.active.values()) {
        watchdog.watchMission(mission);
        enqueueRefresh(mission);
      }
      void closeSettledRuns();
    },
  };
}

/** Ends the runs of settled missions, one at a time. The open runs are listed by Temporal, so a crash loses none. */
function createSettledRunCloser({ queries }: Blotter, runs: MissionRuns, stopping: AbortSignal): () => Promise<void> {
  let isRunning = false;
  let needsPass = false;

  async function closeSettledRuns(): Promise<void> {
    for await (const key of runs.listOpenRuns()) {
      if (stopping.aborted) return;
      const mission = await queries.findMission(key);
      if (!mission || getMissionStage(mission) !== 'settled') continue;
      await runs.refreshRun(key);
      runs.markForRestart(key);
    }
  }

  return async () => {
    needsPass = true;
    if (isRunning) return;
    isRunning = true;
    while (needsPass && !stopping.aborted) {
      await sleep(CLOSE_DELAY_MS, undefined, { ref: false });
      needsPass = false;
      await closeSettledRuns().catch(() => {
        // Temporal or the database is unavailable, so the pass is repeated.
        needsPass = true;
      });
    }
    isRunning = false;
  };
}
