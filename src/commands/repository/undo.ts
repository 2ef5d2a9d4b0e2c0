import { ServiceError } from '../../common/errors.ts';
import { isApplied } from '../../domain/landing/landing-state.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { CallerRequest } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { getMissionWorkingCopy } from '../missions/workspace-location.ts';
import { createEventRecorder, recoverCheckouts } from './checkout-recovery.ts';
import { undoAppliedMission } from './undo-applied.ts';

export async function undoMission(
  coordinator: CoordinatorContext,
  scheduler: Scheduler,
  { caller }: CallerRequest,
  key: string,
) {
  const mission = await getMissionOrThrow(coordinator.blotter.queries, key);
  const { accept, booking } = mission;
  if (!booking)
    throw new ServiceError(
      'conflict',
      'still-open',
      `${key} is still open.`,
      'Wait until it is booked, or abandon it.',
    );
  if (!accept) throw new ServiceError('conflict', 'nothing-to-undo', `${key} never started, so it changed nothing.`);
  if (isApplied(mission)) return undoAppliedMission(coordinator, scheduler, caller.name, mission);
  if (accept.host !== coordinator.identity.nodeId) {
    throw new ServiceError(
      'conflict',
      'other-host',
      `${key} filled on a worker, and what it overwrote is kept only in that worker's root.`,
    );
  }
  const options = { by: caller.name, recordEvent: createEventRecorder(coordinator) };
  const result = await scheduler.withWorkspaceLock(
    { directory: accept.workspace, holder: `the undo of ${key}` },
    async () => {
      await recoverCheckouts(coordinator);
      return coordinator.workingCopies.undoChanges(getMissionWorkingCopy(coordinator, mission, accept.base), options);
    },
  );
  return { key, workspace: accept.workspace, ...result };
}
