import type { JobRegistry } from '../../../activities/execution/job-registry.ts';
import type { Blotter } from '../../blotter/blotter.ts';
import { runPeriodically } from '../../common/concurrency/run-periodically.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import { LEASE_CHECK_INTERVAL_MS } from './lease-timing.ts';
import type { LeaseWatchdog } from './lease-watchdog.ts';

const MAX_RENEWAL_INTERVAL_MS = 1000;
// A worker that has not detected lease expiry after this delay cannot stop its agents within the grace period.
const WATCHDOG_DELAY_MS = 2000;

/** Creates a worker's lease. The worker renews it periodically, and stops its agents when it expires. */
export function createWorkerLease(leaseMs: number, isAcceptingWork: () => boolean, watchdog: LeaseWatchdog) {
  // The monotonic clock stops while a host is suspended, and the wall clock can be set back, so both are checked.
  const readClocks = () => ({ monotonicMs: performance.now(), wallMs: Date.now() });
  let renewedAt = { monotonicMs: Number.NEGATIVE_INFINITY, wallMs: 0 };
  function isHeld(): boolean {
    const { monotonicMs, wallMs } = readClocks();
    return Math.max(monotonicMs - renewedAt.monotonicMs, wallMs - renewedAt.wallMs) < leaseMs;
  }
  async function renewLease(blotter: Blotter): Promise<void> {
    const sentAt = readClocks();
    await blotter.renewLease(!isAcceptingWork());
    renewedAt = sentAt;
    if (isHeld()) watchdog.arm(sentAt.monotonicMs + leaseMs + WATCHDOG_DELAY_MS - performance.now());
  }
  return {
    isHeld,
    renewLease,
    startRenewal(blotter: Blotter, jobs: JobRegistry, log: ServiceLogger, shutdownSignal: AbortSignal): void {
      runPeriodically(Math.min(MAX_RENEWAL_INTERVAL_MS, leaseMs / 5), shutdownSignal, () => renewLease(blotter));
      shutdownSignal.addEventListener('abort', watchdog.disarm);
      let wasHeld = true;
      runPeriodically(LEASE_CHECK_INTERVAL_MS, shutdownSignal, async () => {
        const isHeldNow = isHeld();
        const hasChanged = isHeldNow !== wasHeld;
        wasHeld = isHeldNow;
        if (!isHeldNow) jobs.stopAll('recalled');
        if (!hasChanged) return;
        log.warn({}, isHeldNow ? 'the lease is held again' : 'the lease ran out, so this worker stops its agents');
        if (!isHeldNow) watchdog.disarm();
      });
    },
  };
}
