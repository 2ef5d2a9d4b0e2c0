import { ServiceError } from '../../common/errors.ts';
import type { EventPayload } from '../events/events.ts';
import { findActiveLanding, isApplied } from '../landing/landing-state.ts';
import { isDeepReport, isDelivery, type Mission } from '../mission/mission.ts';
import { deduplicateObjections, isReviewAbsent, listLateObjections, summarizeReview } from './review.ts';

// Preconditions of the operator's actions on a mission. Each error states the alternative action.

const formatReplayHint = (mission: Mission): string =>
  isDeepReport(mission)
    ? `To read it: GET /api/commissions/${mission.offer.parent}/rca`
    : `To try again: POST /api/commissions/${mission.key}/replay`;

export function assertRulable(mission: Mission): void {
  const { key, settlement } = mission;
  if (isDeepReport(mission))
    throw new ServiceError('conflict', 'not-rulable', `${key} is a deep report: it is on no page.`);
  if (!settlement) {
    const remedy = mission.booking
      ? 'run end of day first'
      : 'wait until it is booked and reviewed, then run end of day';
    throw new ServiceError(
      'conflict',
      'not-settled',
      `${key} is not settled yet: ${remedy}.`,
      'xmesh eod, or POST /api/eod',
    );
  }
  if (settlement.outcome === 'no-counterparty' && listLateObjections(mission).length === 0) {
    const message = `${key} had no counterparty (${settlement.reason}). Only a break or a matched booking can be ruled on.`;
    throw new ServiceError('conflict', 'not-rulable', message, formatReplayHint(mission));
  }
}

/** A repeated ruling has no effect, unless it resolves a late break. */
export const isRepeatRuling = (mission: Mission, verdict: EventPayload<'ruling'>['verdict']): boolean =>
  mission.ruling?.verdict === verdict && !mission.queued;

export function assertReplayable(mission: Mission): void {
  const { key } = mission;
  if (!mission.booking) {
    throw new ServiceError(
      'conflict',
      'still-open',
      `${key} is still open.`,
      'Wait until it is booked, or abandon it.',
    );
  }
  if (isDeepReport(mission)) {
    const hint = `POST /api/commissions/${mission.offer.parent}/rca/deep`;
    throw new ServiceError(
      'conflict',
      'not-replayable',
      `${key} is a deep report, which cannot be replayed. Request a new one.`,
      hint,
    );
  }
}

export function assertAbandonable(mission: Mission): void {
  if (!mission.booking && (!mission.ending || mission.ending.kind === 'withdrawal')) return;
  const state = mission.booking ? `is booked (${mission.booking.status})` : 'has ended, and is being booked';
  const alternative = isDeepReport(mission) ? '' : ': replay it or rule on it instead';
  const message = `${mission.key} ${state}, so it cannot be abandoned${alternative}.`;
  throw new ServiceError('conflict', 'already-booked', message, formatReplayHint(mission));
}

export function assertReviewableAgain(mission: Mission): void {
  const createNotReviewableError = (reason: string, hint?: string) =>
    new ServiceError('conflict', 'not-reviewable', `${mission.key} cannot be reviewed again: ${reason}.`, hint);
  const { state } = summarizeReview(mission);
  if (mission.settlement) throw createNotReviewableError('it is settled', formatReplayHint(mission));
  if (!isReviewAbsent(state))
    throw createNotReviewableError(`its review state is "${state}", and only an absent review can be repeated`);
  if (!isDelivery(mission)) throw createNotReviewableError('it is no delivery');
}

/** The reason why `mission` is in the breaks queue. */
export function getBreakReason(mission: Mission): string {
  if (mission.queued !== 'late') return mission.settlement?.reason ?? '';
  const reason = getLateBreakReason(mission);
  if (!isApplied(mission)) return reason;
  const landing = findActiveLanding(mission);
  return `${reason}; its code has landed ${landing ? `on ${landing.branch}` : 'in your working files'} (xmesh undo ${mission.key})`;
}

function getLateBreakReason(mission: Mission): string {
  const objections = listLateObjections(mission);
  const latestObjection = objections.at(-1);
  if (latestObjection && latestObjection.at >= (mission.ruling?.at ?? ''))
    return `${deduplicateObjections(objections).length} late objection(s) against a delivery`;
  return `dismissed after it was matched and paid${mission.ruling?.note ? `: ${mission.ruling.note}` : ''}`;
}

export function assertExplainable(mission: Mission): void {
  const { key } = mission;
  if (!mission.booking) {
    throw new ServiceError(
      'conflict',
      'still-open',
      `${key} is still open, so it has no break to analyze.`,
      'Wait until it is booked.',
    );
  }
  if (isDeepReport(mission)) {
    const hint = `GET /api/commissions/${mission.offer.parent}/rca`;
    throw new ServiceError(
      'conflict',
      'no-break',
      `${key} is itself a deep report, which has no root cause analysis.`,
      hint,
    );
  }
}
