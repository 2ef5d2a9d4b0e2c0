import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import { getPauseId, isPauseActive } from '../../src/domain/events/registry.ts';
import type { Mission, SlotAssignment } from '../../src/domain/mission/mission.ts';
import type { Mind } from '../../src/minds/mind.ts';
import type { ExecutionHost } from './execution-host.ts';

/** Why an agent is stopped. The first four reasons are external to its job; the others are its own limits. */
export type StopReason = 'withdrawn' | 'recalled' | 'shutdown' | 'window' | 'deadline' | 'stalled' | 'budget';

/** The work of one slot assignment. */
export interface Job {
  key: string;
  slot: SlotAssignment;
  /** Its `reason` is a `StopReason`. */
  signal: AbortSignal;
}

/** Returns the job's mission while the job has its slot. Nothing is recorded for a slot that was revoked. */
export function findJobMission(source: ExecutionHost | BlotterTransaction, job: Job): Mission | undefined {
  const mission =
    'blotter' in source ? source.blotter.activeState.active.get(job.key) : source.getCachedMission(job.key);
  return mission?.grants.some(({ id }) => id === job.slot.id) ? mission : undefined;
}

export function canLaunchAgent(host: ExecutionHost, { signal }: Job, mind: Mind): boolean {
  const pause = host.blotter.activeState.registry.pauses.get(getPauseId(host.identity.nodeId, mind.kind));
  const isPaused = pause !== undefined && isPauseActive(pause, Date.now());
  return !isPaused && !signal.aborted && host.holdsLease();
}
