import type { EventPayload } from '../events/events.ts';
import { isDelivery, type Mission } from '../mission/mission.ts';
import { isMatchedOrValidated } from '../settlement/matching.ts';

export type LandingState = EventPayload<'landing'>['state'];

/** `commit` is set once it has landed. `reason` says why it has not. */
export type Landing = { state: LandingState; commit: string | null; reason: string | null };

/** Whether a later try has taken the place of `mission`. */
export const isSuperseded = ({ replay, hasOnlyWeakenedReplays, hasFeedbackReplay = false }: Mission): boolean =>
  replay !== null && (hasFeedbackReplay || !hasOnlyWeakenedReplays);

/** Whether its change is in the user's branch or working files, and has not been undone. */
export const isApplied = ({ landing, mergedAt, undoneAt }: Mission): boolean => {
  const landedAt = landing?.state === 'landed' ? landing.at : null;
  return [landedAt, mergedAt].some((appliedAt) => appliedAt !== null && appliedAt > (undoneAt ?? ''));
};

/** The record of its landing, unless that has been undone. */
export const findActiveLanding = ({ landing, undoneAt }: Mission): Mission['landing'] =>
  landing?.state === 'landed' && landing.at > (undoneAt ?? '') ? landing : undefined;

/** The change of the commit that xmesh made to land it. Unlike the booked commit, that outlives the mission's branch. */
export function findLandedChange({ landing, booking }: Mission): { base: string; commit: string } | null {
  const commit = landing?.state === 'landed' ? landing.commit : null;
  return commit && commit !== booking?.commit ? { base: `${commit}^`, commit } : null;
}

const isLandable = (mission: Mission): boolean =>
  isDelivery(mission) &&
  Boolean(mission.booking?.commit) &&
  mission.offer.place === 'desk' &&
  isMatchedOrValidated(mission) &&
  !isApplied(mission);

/** Null for a mission that cannot land: it has not matched, filled in place, is merged or superseded, or its landing was undone. */
export function getLanding(mission: Mission): Landing | null {
  const { landing, offer } = mission;
  const stored = landing && { state: landing.state, commit: landing.commit, reason: landing.reason };
  if (stored?.state === 'landed') return findActiveLanding(mission) ? stored : null;
  if (!isLandable(mission)) return null;
  const hasFailed = stored?.state === 'conflict' || stored?.state === 'checks-failed';
  if (isSuperseded(mission) && !hasFailed) return null;
  // The replay that a failed landing creates rejoins the queue by itself.
  return stored ?? { state: offer.landingTry ? 'queued' : 'ready', commit: null, reason: null };
}
