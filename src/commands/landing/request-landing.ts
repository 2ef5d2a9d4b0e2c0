import { realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { expandHome } from '../../common/paths/home-path.ts';
import { getLanding, isApplied, isSuperseded } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { isMatchedOrValidated, matchBooking } from '../../domain/settlement/matching.ts';
import { tryRealPath } from '../../filesystem/real-paths.ts';
import { findRepository } from '../../git/git-runner.ts';
import { getRepositoryOrThrow } from '../../git/repository.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { appendLanding } from './land-batch.ts';
import { getLandingTarget, loadMissionList } from './landing-target.ts';
import { findNewerSibling, findPendingPredecessor } from './lineage.ts';

/** Either `keys`, or with `all`, every ready mission. `workspace` limits `all` to the repository that contains it. */
export type LandingRequest = { keys?: readonly string[]; all?: boolean; workspace?: string | null };

const canBeQueued = (mission: Mission): boolean =>
  !isSuperseded(mission) && ![undefined, 'landed', 'queued'].includes(getLanding(mission)?.state);

export function describeObstacle(mission: Mission): string {
  const { offer, booking, ruling, replay, landing } = mission;
  if (!booking) return 'it is still open';
  if (offer.isolation === 'none') return 'it filled in place, so its changes are already in its workspace';
  if (offer.place !== 'desk') return 'only a worker has its repository';
  if (isApplied(mission)) return 'it was merged into the working files, which are yours to commit';
  if (isSuperseded(mission)) return `its replay ${replay} has taken its place`;
  if (landing?.state === 'landed') return 'its landing was undone, so it needs a replay';
  if (isMatchedOrValidated(mission)) return 'it has no delivered commit';
  const cause =
    ruling?.verdict === 'dismissed' ? 'it was dismissed' : (matchBooking(mission)?.reason ?? 'it is a late break');
  return `it is neither matched nor validated: ${cause}`;
}

async function loadNamedMissions(coordinator: CoordinatorContext, keys: readonly string[]): Promise<Mission[]> {
  const missions = await Promise.all(
    [...new Set(keys)].map((key) => getMissionOrThrow(coordinator.blotter.queries, key)),
  );
  for (const mission of missions) {
    const state = getLanding(mission)?.state;
    if (state === 'landed' || state === 'queued') continue;
    if (!canBeQueued(mission)) {
      const message = `Nothing was queued: ${mission.key} cannot land, since ${describeObstacle(mission)}.`;
      throw new ServiceError('conflict', 'not-landable', message, `xmesh status ${mission.key}`);
    }
    const predecessor = await findPendingPredecessor(coordinator, mission);
    if (predecessor && !keys.includes(predecessor.key) && getLanding(predecessor)?.state !== 'queued') {
      const message = `Nothing was queued: ${mission.key} builds on ${predecessor.key}, which has not landed.`;
      throw new ServiceError(
        'conflict',
        'predecessor-not-landed',
        message,
        getLanding(predecessor) ? `xmesh land ${predecessor.key} ${mission.key}` : `xmesh status ${predecessor.key}`,
      );
    }
  }
  return missions;
}

/**
 * Two replays of one mission are alternatives, so the older lands only if an operator names it. Records that reason on
 * each such mission, and returns the others.
 */
export async function excludeOlderSiblings(
  coordinator: CoordinatorContext,
  missions: readonly Mission[],
): Promise<Mission[]> {
  const remainingMissions: Mission[] = [];
  for (const mission of missions) {
    const sibling = mission.landing?.state === 'queued' ? null : await findNewerSibling(coordinator, mission);
    if (!sibling) {
      remainingMissions.push(mission);
      continue;
    }
    const reason = `${sibling.key} is a newer try of the same task. To land this one: xmesh land ${mission.key}`;
    await coordinator.blotter.commit(async (transaction) => {
      const current = await getMissionOrThrow(transaction, mission.key);
      if (current.landing?.state !== 'queued')
        appendLanding(transaction, current, current.offer.targetBranch ?? '', { state: 'ready', reason });
    });
  }
  return remainingMissions;
}

async function loadReadyMissions(
  coordinator: CoordinatorContext,
  workspace: LandingRequest['workspace'],
): Promise<Mission[]> {
  const directory = workspace ? expandHome(workspace.trim(), homedir()) : null;
  if (directory !== null && !(isAbsolute(directory) && tryRealPath(directory))) {
    const message = `\`workspace\` ${JSON.stringify(workspace)} is not the absolute path of a directory that exists.`;
    throw new ServiceError('invalid', 'bad-workspace', message);
  }
  const root = directory && getRepositoryOrThrow(realpathSync(directory)).root;
  const missions = (
    await Promise.all([loadMissionList(coordinator, 'ready'), loadMissionList(coordinator, 'landing')])
  ).flat();
  const selectedMissions = missions.filter(({ offer }) => {
    const repository = findRepository(offer.workspace);
    return repository !== null && (root === null || repository.root === root);
  });
  return excludeOlderSiblings(coordinator, selectedMissions);
}

/** Queues those of `missions` that can be, once each of their repositories is known to accept a commit with no prompt. */
export async function queueMissions(
  coordinator: CoordinatorContext,
  missions: readonly Mission[],
  by: string,
): Promise<void> {
  const targets = new Map(missions.filter(canBeQueued).map((mission) => [mission.key, getLandingTarget(mission)]));
  for (const root of new Set([...targets.values()].map(({ repository }) => repository.root)))
    await coordinator.workingCopies.assertCanCommit(root);
  await coordinator.blotter.commit(async (transaction) => {
    for (const [key, { branch }] of targets) {
      if (canBeQueued(await getMissionOrThrow(transaction, key)))
        transaction.append(key, { kind: 'landing', state: 'queued', by, branch, commit: null, reason: null });
    }
  });
}

/** Queues the requested missions, and returns their keys in the order of their offers. A repeated request adds nothing. */
export async function requestLanding(
  coordinator: CoordinatorContext,
  by: string,
  request: LandingRequest,
): Promise<string[]> {
  const { keys = [], all = false, workspace } = request;
  if (all === keys.length > 0 || (workspace && !all)) {
    const message = 'Give either `keys`, or `all` with an optional `workspace`.';
    throw new ServiceError('invalid', 'bad-body', message, 'xmesh land <key>…, or xmesh land --all');
  }
  const missions = await (all ? loadReadyMissions(coordinator, workspace) : loadNamedMissions(coordinator, keys));
  await queueMissions(coordinator, missions, by);
  return missions.sort((left, right) => left.seq - right.seq).map(({ key }) => key);
}
