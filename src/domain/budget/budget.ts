import type { BudgetAccount } from '../events/events.ts';
import { isAgentTriggered, type Mission } from '../mission/mission.ts';
import { isReviewed } from '../settlement/review.ts';
import { type Cost, toMicroUsd } from './cost.ts';

// The list price of a mid-range model, in micro-USD per token. Only the budget uses these estimates.
const MICRO_USD_PER_TOKEN = { input: 3, cached: 0.3, cacheWrite: 3.75, output: 15 };
const MIN_ESTIMATE_MICRO_USD = 10_000;
/** The charge for a run that reported no usage, regardless of its duration. */
export const FLAT_ESTIMATE_MICRO_USD = 100_000;
// Caps each charge, so that a sum of charges stays a safe integer.
const MAX_CHARGE_MICRO_USD = 1e12;
const RESERVATIONS_PER_BUDGET = 5;

export type BudgetCharge = { atMs: number; microUsd: number };

/** The cost of a run: the reported USD, else an estimate from its token counts, else null. */
export function computeMeteredMicroUsd({ usd, input, cached, cacheWrite, output }: Cost): number | null {
  if (usd !== null) return Math.min(toMicroUsd(usd), MAX_CHARGE_MICRO_USD);
  const price = MICRO_USD_PER_TOKEN;
  const estimate =
    (input ?? 0) * price.input +
    (cached ?? 0) * price.cached +
    (cacheWrite ?? 0) * price.cacheWrite +
    (output ?? 0) * price.output;
  if (estimate === 0) return null;
  return Math.min(Math.max(Math.round(estimate), MIN_ESTIMATE_MICRO_USD), MAX_CHARGE_MICRO_USD);
}

/** The channel is never a per-mission room, because a runaway agent could create any number of those. */
export function createBudgetAccount(standingRoom: string | null, agent: string, mind: string): BudgetAccount {
  return { channel: standingRoom ?? 'default', pair: agent <= mind ? [agent, mind] : [mind, agent] };
}

// A space is a safe separator: room names and credential names contain none.
export const getAccountId = ({ channel, pair }: BudgetAccount): string => `${channel} ${pair[0]} ${pair[1]}`;

/** At least 1. Otherwise a budget of 0 would start an unbounded number of missions concurrently. */
export const computeReservationMicroUsd = (limitMicroUsd: number): number =>
  Math.max(1, Math.floor(limitMicroUsd / RESERVATIONS_PER_BUDGET));

/** Reserved micro-USD by account id. A mission holds its reservation from its start until its review ends. */
export function sumReservationsByAccount(
  missions: Iterable<Mission>,
  getLimitMicroUsd: (credential: string) => number,
) {
  const reserved = new Map<string, number>();
  for (const mission of missions) {
    if (!mission.account || !isAgentTriggered(mission) || isReviewed(mission)) continue;
    const id = getAccountId(mission.account);
    reserved.set(id, (reserved.get(id) ?? 0) + computeReservationMicroUsd(getLimitMicroUsd(mission.offer.by)));
  }
  return reserved;
}

/** A charge exactly one window old has expired. */
export const listUnexpiredCharges = (
  charges: readonly BudgetCharge[],
  nowMs: number,
  windowMs: number,
): BudgetCharge[] => charges.filter(({ atMs }) => nowMs - atMs < windowMs);

export const sumCharges = (charges: readonly BudgetCharge[]): number =>
  charges.reduce((total, { microUsd }) => total + microUsd, 0);

/**
 * The earliest time at which the pair's next mission may start, or null if it may start now. `charges` must be
 * unexpired and sorted oldest first. If reservations alone exceed the limit, returns the time by which all current
 * charges have expired; the mission starts earlier if a reservation ends earlier.
 */
export function computeHeldUntilMs(state: {
  charges: readonly BudgetCharge[];
  reservedMicroUsd: number;
  limitMicroUsd: number;
  nowMs: number;
  windowMs: number;
}): number | null {
  const { charges, reservedMicroUsd, limitMicroUsd, nowMs, windowMs } = state;
  const isWithinLimit = (spentMicroUsd: number) =>
    spentMicroUsd + reservedMicroUsd === 0 ||
    spentMicroUsd + reservedMicroUsd + computeReservationMicroUsd(limitMicroUsd) <= limitMicroUsd;
  let spentMicroUsd = sumCharges(charges);
  if (isWithinLimit(spentMicroUsd)) return null;
  for (const { atMs, microUsd } of charges) {
    spentMicroUsd -= microUsd;
    if (isWithinLimit(spentMicroUsd)) return atMs + windowMs;
  }
  return nowMs + windowMs;
}
