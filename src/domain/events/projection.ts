import { toMicroUsd } from '../budget/cost.ts';
import { getFillCost, getReviewCost } from '../budget/ledger.ts';
import { getLanding, isApplied, isSuperseded } from '../landing/landing-state.ts';
import {
  getEarnedAuthority,
  getMissionStatus,
  hasOpenCard,
  isDeepReport,
  isDelivery,
  type Mission,
} from '../mission/mission.ts';
import { isMissionActive, matchBooking } from '../settlement/matching.ts';
import { findCriticVerdict, isReviewAbsent, isReviewed, summarizeReview } from '../settlement/review.ts';
import type { Outcome } from './events.ts';

// Values that the blotter derives from a mission's state and stores, so that no read has to scan all missions.

/** `ready` also has the missions that need a commit. `applied` has those that are landed or merged. */
export const MISSION_LIST_NAMES = ['queue', 'attention', 'card', 'ready', 'landing', 'applied'] as const;
export type MissionListName = (typeof MISSION_LIST_NAMES)[number];

export function getMissionLists(mission: Mission): MissionListName[] {
  const landingState = getLanding(mission)?.state;
  const isUnresolved = mission.booking !== null && !isSuperseded(mission) && !isDeepReport(mission);
  const needsAttention = mission.booking?.status === 'root-cause' || isUnreviewedDelivery(mission);
  const lists: MissionListName[] = [];
  if (mission.queued) lists.push('queue');
  const hasFailedToLand = landingState === 'conflict' || landingState === 'checks-failed';
  if (isUnresolved && (hasFailedToLand || (needsAttention && !mission.queued && !mission.ruling)))
    lists.push('attention');
  if (hasOpenCard(mission)) lists.push('card');
  if (landingState === 'ready' || landingState === 'needs-commit') lists.push('ready');
  if (landingState === 'queued') lists.push('landing');
  if (isApplied(mission)) lists.push('applied');
  return lists;
}

const isUnreviewedDelivery = (mission: Mission): boolean =>
  isDelivery(mission) &&
  isReviewAbsent(summarizeReview(mission).state) &&
  matchBooking(mission)?.outcome === 'no-counterparty';

/** The settled outcome, else the provisional one. Null until review ends. End of day does not change it. */
export const getMissionOutcome = (mission: Mission): Outcome | null =>
  (mission.settlement ?? (isReviewed(mission) ? matchBooking(mission) : null))?.outcome ?? null;

function classifyCriticVerdict(mission: Mission): string | null {
  const verdict = findCriticVerdict(mission)?.verdict;
  if (verdict === undefined) return null;
  return verdict === 'approve' || verdict === 'object' ? 'verdict' : 'absent';
}

/** The mission's line on the next page. Null while it is active, after it is settled, and for a deep report. */
export function computeProvisionalLine(mission: Mission) {
  const matchResult = isMissionActive(mission) || mission.settlement ? null : matchBooking(mission);
  if (!matchResult) return null;
  return {
    seq: mission.seq,
    key: mission.key,
    outcome: matchResult.outcome,
    reason: matchResult.reason,
    payee: matchResult.outcome === 'matched' ? (mission.accept?.doer ?? null) : null,
    room: mission.offer.room,
    // The nearest ancestor that this line may supersede.
    parent: mission.weakened ? mission.weakened.coveredAncestor : mission.offer.parent,
    queues: matchResult.outcome === 'break' && !mission.cleared,
    critic: classifyCriticVerdict(mission),
  };
}

export const formatCounterName = (family: 'status' | 'authority' | 'harness', ...subject: string[]): string =>
  [family, ...subject].join('|');

/** The contribution of `mission` to each of the blotter's counters. */
export function computeCounters(mission: Mission): Record<string, number> {
  const counters = { [formatCounterName('status', getMissionStatus(mission))]: 1 };
  if (mission.accept && getEarnedAuthority(mission)) counters[formatCounterName('authority', mission.accept.doer)] = 1;
  const stamp = mission.booking?.stamp;
  if (!stamp || !isReviewed(mission) || isDeepReport(mission)) return counters;

  const { approvals, objections } = summarizeReview(mission);
  const outcome = matchBooking(mission)?.outcome;
  const costs = [getFillCost(mission).usd, getReviewCost(mission).usd];
  const counts = {
    bookings: 1,
    matched: Number(outcome === 'matched'),
    breaks: Number(outcome === 'break'),
    objections: objections.length,
    approvals,
    microUsd: costs.reduce<number>((total, usd) => total + toMicroUsd(usd ?? 0), 0),
    unpriced: Number(costs.includes(null)),
    // Counters support only addition, so groups are ordered by the mean seq at which their missions started.
    seqSum: mission.dispatches[0]?.id ?? mission.seq,
  };
  for (const [name, count] of Object.entries(counts)) counters[formatCounterName('harness', stamp, name)] = count;
  return counters;
}
