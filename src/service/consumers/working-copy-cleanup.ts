import { readdir } from 'node:fs/promises';
import type { HostContext } from '../../commands/context.ts';
import { getMissionWorkingCopy, getWorktreesDirectory } from '../../commands/missions/workspace-location.ts';
import { hasDoerWorked, type Mission } from '../../domain/mission/mission.ts';
import { isReviewed } from '../../domain/settlement/review.ts';
import { deleteBaseRef } from '../../git/repository.ts';

/** If a worktree's changes were not committed at booking, the worktree is their only copy. */
const hasUnbookedWork = (mission: Mission): boolean =>
  mission.offer.isolation === 'worktree' && hasDoerWorked(mission) && !mission.booking?.commit;

/** Removes a mission's worktree or baseline when its review ends. At start-up, removes those left by a crash. */
export function startWorkingCopyCleanup(hostContext: HostContext): { waitUntilIdle(): Promise<unknown> } {
  const { blotter, workingCopies, log } = hostContext;
  const pendingRemovals = new Set<Promise<void>>();
  function trackRemoval(removal: Promise<void>): void {
    const trackedRemoval = removal
      .catch((error: unknown) => log.warn({ error }, 'a worktree could not be removed'))
      .finally(() => pendingRemovals.delete(trackedRemoval));
    pendingRemovals.add(trackedRemoval);
  }
  const releaseWorkingCopy = async (mission: Mission) => {
    if (hasUnbookedWork(mission)) return;
    const base = mission.accept?.base ?? mission.offer.base ?? '';
    await workingCopies.releaseWorkingCopy(
      getMissionWorkingCopy(hostContext, mission, mission.offer.isolation === 'none' ? null : base),
    );
  };

  blotter.subscribe(({ events, missions }) => {
    const endingEvents = events.filter(
      ({ body }) => body.kind === 'booking' || (body.kind === 'verdict' && !body.late),
    );
    for (const key of new Set(endingEvents.map(({ mission }) => mission))) {
      const mission = missions.get(key ?? '');
      if (!mission || !isReviewed(mission) || mission.offer.purpose === 'deep') continue;
      trackRemoval(releaseWorkingCopy(mission));
      const { isolation, workspace } = mission.offer;
      if (isolation === 'worktree' && !mission.booking?.commit && !hasUnbookedWork(mission))
        trackRemoval(deleteBaseRef(workspace, mission.key));
    }
  });

  async function removeLeftovers(): Promise<void> {
    // The directory does not exist before the first worktree is created.
    const keys = await readdir(getWorktreesDirectory(hostContext)).catch(() => []);
    for (const key of keys) {
      const mission = await blotter.queries.findMission(key);
      if (mission && isReviewed(mission)) await releaseWorkingCopy(mission);
    }
  }
  trackRemoval(removeLeftovers());
  return { waitUntilIdle: () => Promise.all(pendingRemovals) };
}
