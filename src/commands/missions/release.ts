import { ServiceError } from '../../common/errors.ts';
import { isAgentTriggered } from '../../domain/mission/mission.ts';
import type { CallerRequest } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';

/** Makes an agent-triggered mission count as an operator's, so that the loop budget no longer defers it. */
export function releaseMission(coordinator: CoordinatorContext, { caller }: CallerRequest, key: string): Promise<void> {
  return coordinator.blotter.commit(async (transaction) => {
    const mission = await getMissionOrThrow(transaction, key);
    if (mission.released) return;
    if (!isAgentTriggered(mission) || mission.account || mission.ending) {
      const hint = 'Its `waitingFor` says what else it waits for, if anything.';
      throw new ServiceError('conflict', 'not-deferred', `${key} is not held by a budget.`, hint);
    }
    transaction.append(key, { kind: 'release', by: caller.name }, `release:${key}`);
  });
}
