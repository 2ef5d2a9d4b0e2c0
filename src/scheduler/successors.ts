import type { BlotterTransaction } from '../blotter/write/transaction.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../commands/context.ts';
import { bookUnfilledMission } from '../commands/missions/booking.ts';
import { appendRevision } from '../commands/missions/replay.ts';
import { findActiveLanding } from '../domain/landing/landing-state.ts';
import type { Mission } from '../domain/mission/mission.ts';
import { isMatchedOrValidated, isMissionActive, isRevisionDue, matchBooking } from '../domain/settlement/matching.ts';
import { listCoveredAncestors } from '../domain/settlement/supersession.ts';

/** Creates the revisions that are due, and unblocks or withdraws the missions whose predecessor has finished. */
export async function advanceSuccessors(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  missions: readonly Mission[],
): Promise<void> {
  for (const mission of missions.filter(isRevisionDue)) await appendRevision(coordinator, transaction, mission);

  for (const mission of missions) {
    const { key, offer, unblocked, ending } = mission;
    if (!offer.after || unblocked || ending) continue;
    const latest = await findLatestTry(transaction, offer.after, mission);
    if (isMissionActive(latest)) continue;
    if (isMatchedOrValidated(latest)) {
      // Once it has landed, clean-up deletes the branch that keeps its booked commit.
      const base = findActiveLanding(latest)?.commit ?? latest.booking?.commit ?? null;
      const result = { by: latest.key, base, host: latest.accept?.host ?? null };
      transaction.append(key, { kind: 'unblocked', ...result }, `unblocked:${key}`);
    } else {
      const reason = `it was to start after ${offer.after}, and ${latest.key} did not match: ${matchBooking(latest)?.reason ?? 'it was dismissed'}`;
      bookUnfilledMission(coordinator, transaction, mission, { kind: 'withdrawal', by: 'the desk', reason });
    }
  }
}

/**
 * Follows the replays of mission `key` until one is matched, validated or still active, and has not been replaced
 * through feedback or a failed landing. Skips those that do not cover its terms.
 * Stops at a replay in another workspace, whose result `successor` cannot start from.
 */
async function findLatestTry(transaction: BlotterTransaction, key: string, successor: Mission): Promise<Mission> {
  const original = await getMissionOrThrow(transaction, key);
  const ancestors: Mission[] = [];
  let latest = original;
  let current = original;
  while (current.replay && current.replay !== successor.key) {
    const next = await getMissionOrThrow(transaction, current.replay);
    const isReplaced = latest.hasFeedbackReplay || next.offer.landingTry;
    if (isMatchedOrValidated(latest) && !isReplaced) break;
    const { workspace, isolation, after } = next.offer;
    const isSameLocation = workspace === original.offer.workspace && isolation === original.offer.isolation;
    if (!isSameLocation || after === successor.key) break;
    ancestors.unshift(current);
    // An agent's feedback may change what its own successors start from, and no one else's.
    const isOwnFeedback = next.offer.trigger === successor.offer.trigger && next.offer.by === successor.offer.by;
    const comparedOffer = isOwnFeedback ? { ...next.offer, feedback: original.offer.feedback } : next.offer;
    if ([next.offer, comparedOffer].some((offer) => listCoveredAncestors(offer, ancestors).includes(original)))
      latest = next;
    current = next;
  }
  return latest;
}
