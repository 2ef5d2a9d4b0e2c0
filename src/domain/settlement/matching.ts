import { hasFailedOnDelivery } from '../criteria/environment-problem.ts';
import type { Outcome } from '../events/events.ts';
import { isDeepReport, isDelivery, listChangedPaths, type Mission } from '../mission/mission.ts';
import { isReviewed, summarizeReview } from './review.ts';

export type MatchResult = { outcome: Outcome; reason: string | null };

/** Applies the matching table: the first applicable row decides. Null for an open mission or a deep report. */
export function matchBooking(mission: Mission): MatchResult | null {
  const { booking } = mission;
  if (!booking || isDeepReport(mission)) return null;
  if (booking.status !== 'delivered') {
    return {
      outcome: 'no-counterparty',
      reason: `booked ${booking.status}${booking.cause ? ` (${booking.cause})` : ''}`,
    };
  }
  const createBreak = (reason: string): MatchResult => ({ outcome: 'break', reason });
  const { checks } = booking;
  const passedCount = checks.filter((check) => check.passed).length;
  if (passedCount < checks.length) {
    const environmentCount = checks.length - passedCount - checks.filter(hasFailedOnDelivery).length;
    const environmentNote = environmentCount > 0 ? `; ${environmentCount} failed because of the environment` : '';
    return createBreak(`delivered with ${passedCount}/${checks.length} checks passing${environmentNote}`);
  }
  if (!checks.some((check) => check.substantive)) {
    return createBreak('delivered on file-existence checks only — no substantive check ran');
  }
  const { objections, split, approvals, state } = summarizeReview(mission);
  if (objections.length > 0) return createBreak(`${objections.length} critic objection(s) against a delivery`);
  if (split > 0) return createBreak(`cross-node judges split on the completion record (${split} judges)`);
  if (approvals === 0 || state === 'pending') return { outcome: 'no-counterparty', reason: `review ${state}` };
  return { outcome: 'matched', reason: null };
}

/** Whether successors and merges may use its result. The latest ruling takes precedence over the match result. */
export function isMatchedOrValidated(mission: Mission): boolean {
  if (mission.queued) return false;
  return mission.ruling ? mission.ruling.verdict === 'validated' : matchBooking(mission)?.outcome === 'matched';
}

/** Whether the coordinator has yet to create an automatic revision of this delivery. None can repair its environment. */
export function isRevisionDue(mission: Mission): boolean {
  const { offer, booking, replay, settlement } = mission;
  if (offer.revisions === 0 || replay || settlement || !isDelivery(mission) || !isReviewed(mission)) return false;
  const wouldBreak = booking?.checks.some(hasFailedOnDelivery) || summarizeReview(mission).objections.length > 0;
  return wouldBreak && listChangedPaths(mission).length > 0;
}

/** Whether the coordinator has remaining work on `mission` before end of day. */
export const isMissionActive = (mission: Mission): boolean => !isReviewed(mission) || isRevisionDue(mission);
