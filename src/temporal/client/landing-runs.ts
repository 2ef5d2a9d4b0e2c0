import type { Client } from '@temporalio/client';
import type { CoordinatorContext } from '../../commands/context.ts';
import { getQueueId, loadMissionList } from '../../commands/landing/landing-target.ts';
import { getErrorMessage } from '../../common/errors.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { getLanding } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { TemporalNames } from './names.ts';

// A start can fail, and any local process can terminate a run.
const RECONCILE_INTERVAL_MS = 30_000;

/** Keeps a `landing` run for each repository that has queued missions. Returns a function that replaces all the runs. */
export function startLandingRuns(
  coordinator: CoordinatorContext,
  client: Client,
  names: TemporalNames,
  stopping: AbortSignal,
): () => void {
  const { blotter, log } = coordinator;

  async function signalRuns(missions: readonly Mission[], conflictPolicy: 'USE_EXISTING' | 'TERMINATE_EXISTING') {
    for (const queueId of new Set(missions.map(getQueueId))) {
      await client.workflow.signalWithStart('landing', {
        workflowId: names.formatWorkflowId(`landing-${sha256(queueId).slice(0, 16)}`),
        taskQueue: names.queue,
        workflowIdConflictPolicy: conflictPolicy,
        args: [queueId],
        signal: 'refresh',
      });
    }
  }

  function logFailure(error: unknown): void {
    if (!stopping.aborted) log.warn({ cause: getErrorMessage(error) }, 'a landing has not started yet');
  }

  // A mission that waits for its predecessor proceeds when that one is merged, too.
  const reconcileRuns = (conflictPolicy: 'USE_EXISTING' | 'TERMINATE_EXISTING') =>
    void loadMissionList(coordinator, 'landing')
      .then((missions) => signalRuns(missions, conflictPolicy))
      .catch(logFailure);

  const unsubscribe = blotter.subscribe(({ missions }) => {
    const queuedMissions = [...missions.values()].filter((mission) => getLanding(mission)?.state === 'queued');
    if (queuedMissions.length > 0) signalRuns(queuedMissions, 'USE_EXISTING').catch(logFailure);
  });
  const timer = setInterval(() => reconcileRuns('USE_EXISTING'), RECONCILE_INTERVAL_MS);
  stopping.addEventListener('abort', () => {
    unsubscribe();
    clearInterval(timer);
  });
  return () => reconcileRuns('TERMINATE_EXISTING');
}
