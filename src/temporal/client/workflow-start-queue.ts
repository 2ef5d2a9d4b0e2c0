import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage } from '../../common/errors.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import type { MissionRuns } from './mission-runs.ts';

const MAX_CONCURRENT_CALLS = 64;
const MAX_CONCURRENT_DELAYED_CALLS = 8;
const RETRY_DELAY_MS = 500;
// A mission that is assigned a slot within this time starts its run with the slot, which saves a signal and a workflow
// task. When offers outnumber slots, that is nearly every mission.
const START_DELAY_MS = 5000;

/** The runs to start or refresh. Concurrency is bounded, and each call is retried until Temporal responds. */
export interface WorkflowStartQueue {
  /** For a mission that has a slot. */
  enqueueNow(key: string): void;
  /** For a mission whose run only has to show its stage. */
  enqueueDelayed(key: string): void;
}

export function createWorkflowStartQueue(
  runs: MissionRuns,
  log: ServiceLogger,
  stopping: AbortSignal,
): WorkflowStartQueue {
  const immediateKeys = new Set<string>();
  const dueTimesMs = new Map<string, number>();
  let timer: NodeJS.Timeout | undefined;
  let activeCallCount = 0;
  let isFailing = false;

  async function refreshRun(key: string): Promise<void> {
    immediateKeys.delete(key);
    dueTimesMs.delete(key);
    activeCallCount += 1;
    try {
      await runs.refreshRun(key);
      isFailing = false;
    } catch (error) {
      if (!isFailing && !stopping.aborted) {
        log.warn({ cause: getErrorMessage(error) }, 'Temporal does not answer; missions wait for it');
      }
      isFailing = true;
      await sleep(RETRY_DELAY_MS);
      immediateKeys.add(key);
    }
    activeCallCount -= 1;
    processQueue();
  }

  function processQueue(): void {
    if (stopping.aborted) return;
    for (const key of immediateKeys) {
      if (activeCallCount >= MAX_CONCURRENT_CALLS) return;
      void refreshRun(key);
    }
    for (const [key, dueTimeMs] of dueTimesMs) {
      if (activeCallCount >= MAX_CONCURRENT_DELAYED_CALLS) return;
      const remainingMs = dueTimeMs - performance.now();
      if (remainingMs > 0) {
        clearTimeout(timer);
        timer = setTimeout(processQueue, remainingMs).unref();
        return;
      }
      void refreshRun(key);
    }
  }

  return {
    enqueueNow(key) {
      immediateKeys.add(key);
      processQueue();
    },
    enqueueDelayed(key) {
      if (!dueTimesMs.has(key)) dueTimesMs.set(key, performance.now() + START_DELAY_MS);
      processQueue();
    },
  };
}
