import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { getLanding } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { isMissionActive } from '../../domain/settlement/matching.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { AUTO_LANDER, findManualReason } from './auto-land.ts';
import { appendLanding, type BatchContext, landBatch } from './land-batch.ts';
import { getLandingTarget, getQueueId, loadMissionList } from './landing-target.ts';
import { findPendingPredecessor } from './lineage.ts';
import { describeObstacle, excludeOlderSiblings } from './request-landing.ts';

/** Lands the missions that the blotter has as queued. It keeps no state that a crash could lose. */
export interface LandingQueue {
  /** Lands one batch of the repository `queueId`. Returns false if none of its missions can proceed. */
  landNextBatch(queueId: string, signal: AbortSignal): Promise<boolean>;
  /** What the running batch of the mission's repository is doing, or null. */
  getProgress(mission: Mission): string | null;
  waitUntilIdle(): Promise<unknown>;
}

/** False for a mission that has been told to wait for its predecessor, which has not landed since. */
async function canProceed(coordinator: CoordinatorContext, mission: Mission): Promise<boolean> {
  return !mission.landing?.reason || (await findPendingPredecessor(coordinator, mission)) === null;
}

/** Missions of different branches land in different batches. */
const getBatchId = ({ offer, landing }: Mission): string => `${offer.targetBranch ?? landing?.branch}`;

/** Takes `missions` out of the queue after an error that none of them caused. */
function returnToReady(coordinator: CoordinatorContext, missions: readonly Mission[], error: unknown): Promise<void> {
  const hint = error instanceof ServiceError && error.hint ? ` ${error.hint}` : '';
  const reason = coordinator.redact(getErrorMessage(error) + hint);
  return coordinator.blotter.commit(async (transaction) => {
    for (const { key } of missions) {
      const mission = await getMissionOrThrow(transaction, key);
      const branch = mission.offer.targetBranch ?? mission.landing?.branch ?? '';
      if (getLanding(mission)?.state === 'queued')
        appendLanding(transaction, mission, branch, { state: 'ready', reason });
    }
  });
}

/** A replay rejoins the queue by itself, so if end of day queued its parent, its new change must meet the same rules. */
async function withdrawManualReplays(coordinator: CoordinatorContext, missions: readonly Mission[]): Promise<boolean> {
  for (const mission of missions.filter(({ offer, landing }) => !landing && offer.landingTry?.by === AUTO_LANDER)) {
    const reason = await findManualReason(coordinator, mission).catch(getErrorMessage);
    if (reason === null) continue;
    await returnToReady(coordinator, [mission], new Error(`end of day did not land it: ${reason}`));
    return true;
  }
  return false;
}

/** Returns to `ready` a mission that would otherwise wait indefinitely. Returns false if there is none. */
async function withdrawOrphanedSuccessor(
  coordinator: CoordinatorContext,
  missions: readonly Mission[],
): Promise<boolean> {
  for (const mission of missions) {
    const predecessor = await findPendingPredecessor(coordinator, mission);
    if (!predecessor || isMissionActive(predecessor) || getLanding(predecessor) !== null) continue;
    const reason = `it builds on ${predecessor.key}, which cannot land, since ${describeObstacle(predecessor)}`;
    await returnToReady(coordinator, [mission], new Error(reason));
    return true;
  }
  return false;
}

export function createLandingQueue(
  coordinator: CoordinatorContext,
  scheduler: BatchContext['scheduler'],
): LandingQueue {
  const runExclusively = createKeyedMutex();
  const progressByQueue = new Map<string, string>();
  const runningBatches = new Set<Promise<unknown>>();

  async function landNextBatch(queueId: string, signal: AbortSignal): Promise<boolean> {
    const queuedMissions = (await loadMissionList(coordinator, 'landing')).filter(
      (mission) => getQueueId(mission) === queueId,
    );
    if (await withdrawOrphanedSuccessor(coordinator, queuedMissions)) return true;
    const proceedFlags = await Promise.all(queuedMissions.map((mission) => canProceed(coordinator, mission)));
    const firstMission = queuedMissions[proceedFlags.indexOf(true)];
    if (!firstMission) return false;
    const missions = queuedMissions.filter((mission) => getBatchId(mission) === getBatchId(firstMission));
    if ((await excludeOlderSiblings(coordinator, missions)).length < missions.length) return true;
    if (await withdrawManualReplays(coordinator, missions)) return true;
    const reportProgress = (text: string) => void progressByQueue.set(queueId, text);
    try {
      reportProgress(`applying ${missions.length} mission(s)`);
      await landBatch({ coordinator, scheduler, signal, reportProgress, ...getLandingTarget(firstMission) }, missions);
    } catch (error) {
      signal.throwIfAborted();
      await returnToReady(coordinator, missions, error);
    } finally {
      progressByQueue.delete(queueId);
    }
    return true;
  }

  return {
    landNextBatch(queueId, signal) {
      const batch = runExclusively(queueId, () => landNextBatch(queueId, signal));
      runningBatches.add(batch);
      return batch.finally(() => runningBatches.delete(batch));
    },
    getProgress: (mission) => progressByQueue.get(getQueueId(mission)) ?? null,
    waitUntilIdle: () => Promise.allSettled(runningBatches),
  };
}
