import { isApplied, isSuperseded } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { getMissionOrThrow, type HostContext } from '../context.ts';

/** `mission` and its earlier tries, newest first. */
export async function loadTries({ blotter }: HostContext, mission: Mission): Promise<Mission[]> {
  const tries = [mission];
  for (let key = mission.offer.parent; key; key = tries.at(-1)?.offer.parent ?? null)
    tries.push(await getMissionOrThrow(blotter.queries, key));
  return tries;
}

/** The missions whose work `mission` contains: itself, its earlier tries, and the same of its predecessors. */
export async function loadAncestry(host: HostContext, mission: Mission): Promise<Mission[]> {
  const tries = await loadTries(host, mission);
  const predecessorKey = tries.find(({ unblocked }) => unblocked)?.unblocked?.by;
  if (!predecessorKey || tries.some(({ key }) => key === predecessorKey)) return tries;
  return [...tries, ...(await loadAncestry(host, await getMissionOrThrow(host.blotter.queries, predecessorKey)))];
}

/** Of the try that `mission` started from and its replays: the first that is applied, else the first not superseded. */
export async function findPredecessor({ blotter }: HostContext, mission: Mission): Promise<Mission | null> {
  const tries: Mission[] = [];
  let key = mission.offer.after && (mission.unblocked?.by ?? mission.offer.after);
  while (key && key !== mission.key) {
    const current = await getMissionOrThrow(blotter.queries, key);
    if (isApplied(current)) return current;
    tries.push(current);
    key = current.replay;
  }
  return tries.find((current) => !isSuperseded(current)) ?? tries.at(-1) ?? null;
}

/** The mission's predecessor, unless it is already in the user's branch or files. */
export async function findPendingPredecessor(host: HostContext, mission: Mission): Promise<Mission | null> {
  const predecessor = await findPredecessor(host, mission);
  return predecessor && !isApplied(predecessor) && predecessor.offer.isolation !== 'none' ? predecessor : null;
}

/** A replay of one of the mission's earlier tries that was requested after its own, and has the same intent. */
export async function findNewerSibling(host: HostContext, mission: Mission): Promise<Mission | null> {
  const tries = await loadTries(host, mission);
  for (const [index, { replay }] of tries.entries()) {
    if (index === 0 || !replay || replay === tries[index - 1]?.key) continue;
    const sibling = await getMissionOrThrow(host.blotter.queries, replay);
    const isReplacement = !sibling.weakened && sibling.ending?.kind !== 'withdrawal';
    const { intent, workspace } = sibling.offer;
    if (isReplacement && intent === mission.offer.intent && workspace === mission.offer.workspace) return sibling;
  }
  return null;
}
