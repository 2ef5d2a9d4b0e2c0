import type { JobRegistry } from '../../../activities/execution/job-registry.ts';
import type { CoordinatorContext } from '../../commands/context.ts';
import type { Mission, SlotAssignment } from '../../domain/mission/mission.ts';
import type { MissionRuns } from './mission-runs.ts';

const CHECK_INTERVAL_MS = 1000;
const CLAIM_TIMEOUT_MS = { local: 5000, remote: 15_000 };

/** Detects a slot that no job has claimed, which means that its run or its activity was lost. */
export interface SlotWatchdog {
  watchMission(mission: Mission): void;
}

export function startSlotWatchdog(
  { blotter, identity }: CoordinatorContext,
  runs: MissionRuns,
  jobs: JobRegistry,
  stopping: AbortSignal,
  onSlotLost: (key: string) => void,
): SlotWatchdog {
  const watchedKeys = new Set<string>();
  let unclaimedSinceMsBySlotId = new Map<number, number>();
  const isLocal = (slot: SlotAssignment) => slot.host === identity.nodeId;

  function isClaimed({ dispatches }: Mission, slot: SlotAssignment): boolean {
    if (isLocal(slot)) return jobs.hasJob(slot.id);
    return dispatches.some(({ seat, closing }) => seat === slot.seat && !closing);
  }

  /** A remote job has no open dispatch while it prepares its workspace or grades, so Temporal is asked about it too. */
  async function reportUnlessRunning(key: string, slot: SlotAssignment): Promise<void> {
    // If the run cannot be described, it is treated as lost.
    const isRunning = !isLocal(slot) && (await runs.isActivityRunning(key, slot.id).catch(() => false));
    const isStillAssigned = blotter.activeState.active.get(key)?.grants.some(({ id }) => id === slot.id);
    if (!isRunning && isStillAssigned) onSlotLost(key);
  }

  function checkSlots(): void {
    const nowMs = performance.now();
    const previous = unclaimedSinceMsBySlotId;
    unclaimedSinceMsBySlotId = new Map();
    for (const key of watchedKeys) {
      const mission = blotter.activeState.active.get(key);
      if (!mission?.grants.length) {
        watchedKeys.delete(key);
        continue;
      }
      for (const slot of mission.grants.filter((candidate) => !isClaimed(mission, candidate))) {
        const sinceMs = previous.get(slot.id) ?? nowMs;
        const timeoutMs = isLocal(slot) ? CLAIM_TIMEOUT_MS.local : CLAIM_TIMEOUT_MS.remote;
        if (nowMs - sinceMs > timeoutMs) void reportUnlessRunning(key, slot);
        else unclaimedSinceMsBySlotId.set(slot.id, sinceMs);
      }
    }
  }

  const timer = setInterval(checkSlots, CHECK_INTERVAL_MS);
  stopping.addEventListener('abort', () => clearInterval(timer));

  return {
    watchMission({ key, grants }) {
      if (grants.length > 0) watchedKeys.add(key);
    },
  };
}
