import type { HostContext } from '../../commands/context.ts';
import { runPeriodically } from '../../common/concurrency/run-periodically.ts';
import type { HostState, HostStateLookup } from '../../scheduler/scheduler.ts';
import { revokeHostSlots } from '../../scheduler/slot-revocation.ts';
import { LEASE_CHECK_INTERVAL_MS, LEASE_GRACE_PERIOD_MS } from './lease-timing.ts';

type LeaseObservation = { beat: number | undefined; sinceMs: number; state: HostState };

/** Runs on the coordinator. Revokes a worker's slots once its lease and the grace period have expired. */
export function monitorWorkerLeases(
  hostContext: HostContext,
  onChange: () => void,
  shutdownSignal: AbortSignal,
): HostStateLookup {
  const { blotter, identity, log } = hostContext;
  const observations = new Map<string, LeaseObservation>();

  async function checkLeases(): Promise<void> {
    const queriedAtMs = performance.now();
    const leases = new Map((await blotter.queries.listLeases()).map((lease) => [lease.host, lease]));
    for (const { id, name, leaseMs } of blotter.activeState.registry.hosts.values()) {
      if (id === identity.nodeId) continue;
      const lease = leases.get(id);
      const previous = observations.get(id);
      let current: LeaseObservation = previous ?? { beat: lease?.beat, sinceMs: performance.now(), state: 'closed' };
      if (lease && lease.beat !== current.beat) {
        current = { beat: lease.beat, sinceMs: performance.now(), state: lease.draining ? 'closed' : 'open' };
      } else if (current.state !== 'lost' && queriedAtMs - current.sinceMs > leaseMs + LEASE_GRACE_PERIOD_MS) {
        observations.set(id, { ...current, state: 'closed' });
        if (await revokeSlotsIfExpired(id, current.beat)) current = { ...current, state: 'lost' };
      } else if (current.state === 'open' && queriedAtMs - current.sinceMs > leaseMs)
        current = { ...current, state: 'closed' };
      observations.set(id, current);
      if (current.state === (previous?.state ?? 'closed')) continue;
      log.info({ host: name, state: current.state }, 'a worker changed state');
      onChange();
    }
  }

  /** Rereads the heartbeat under the write lock, which excludes a concurrent renewal. */
  const revokeSlotsIfExpired = (host: string, beat: number | undefined) =>
    blotter.commit(async (transaction) => {
      const isExpired = (await transaction.getHeartbeat(host)) === beat;
      if (isExpired) await revokeHostSlots(hostContext, transaction, host, "its host's lease ran out");
      return isExpired;
    });

  if (blotter.isShared) runPeriodically(LEASE_CHECK_INTERVAL_MS, shutdownSignal, checkLeases);
  const defaultState = blotter.isShared ? 'closed' : 'lost';
  return (host) => (host === identity.nodeId ? 'open' : (observations.get(host)?.state ?? defaultState));
}
