import { proxyActivities, setHandler } from '@temporalio/workflow';
import type { LandingActivities } from '../activities/landing-activities.ts';
import { refreshSignal } from './signals.ts';

const { landNextBatch } = proxyActivities<LandingActivities>({
  startToCloseTimeout: '7 days',
  heartbeatTimeout: '1 minute',
  retry: { initialInterval: '1 second', maximumInterval: '1 minute' },
});

/** Lands the queued missions of one repository. The queue is on the blotter, so a run can be replaced at any time. */
export async function landing(queueId: string): Promise<void> {
  let hasWork = true;
  setHandler(refreshSignal, () => {
    hasWork = true;
  });
  while (hasWork) {
    hasWork = false;
    if (await landNextBatch(queueId)) hasWork = true;
  }
}
