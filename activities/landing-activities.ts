import { Context } from '@temporalio/activity';
import type { LandingQueue } from '../src/commands/landing/landing-queue.ts';

const HEARTBEAT_INTERVAL_MS = 5000;

export interface LandingActivities {
  /** Returns false once the repository has no mission that can proceed. */
  landNextBatch(queueId: string): Promise<boolean>;
}

/** A batch stops only with the service: a replaced run waits for it, and then finds its results on the blotter. */
export const createLandingActivities = (queue: LandingQueue, stopping: AbortSignal): LandingActivities => ({
  landNextBatch(queueId) {
    const context = Context.current();
    const timer = setInterval(() => context.heartbeat(), HEARTBEAT_INTERVAL_MS);
    return queue.landNextBatch(queueId, stopping).finally(() => clearInterval(timer));
  },
});
