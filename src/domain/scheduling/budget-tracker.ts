import {
  type BudgetCharge,
  computeHeldUntilMs,
  computeReservationMicroUsd,
  getAccountId,
  listUnexpiredCharges,
  sumReservationsByAccount,
} from '../budget/budget.ts';
import type { BudgetAccount } from '../events/events.ts';
import type { Mission } from '../mission/mission.ts';

export interface BudgetTrackerInput {
  missions: readonly Mission[];
  /** The charges of one account, oldest first. */
  listCharges(accountKey: string): readonly BudgetCharge[];
  getLimitMicroUsd(credential: string): number;
  /** The length of the budget's sliding window. */
  windowMs: number;
  nowMs: number;
}

/** The spend and reservations of each account during one scheduling pass. */
export interface BudgetTracker {
  /** Adds the reservation of a mission that starts in this pass. */
  reserveBudget(account: BudgetAccount, credential: string): void;
  /** The earliest time at which `account` may start a mission, or null if it may now. */
  getHeldUntilMs(account: BudgetAccount, credential: string): number | null;
}

export function createBudgetTracker(input: BudgetTrackerInput): BudgetTracker {
  const { missions, listCharges, getLimitMicroUsd, windowMs, nowMs } = input;
  const reservedByAccount = sumReservationsByAccount(missions, getLimitMicroUsd);
  // Valid until the next reservation.
  const heldUntilCache = new Map<string, number | null>();
  return {
    reserveBudget(account, credential) {
      const id = getAccountId(account);
      reservedByAccount.set(
        id,
        (reservedByAccount.get(id) ?? 0) + computeReservationMicroUsd(getLimitMicroUsd(credential)),
      );
      heldUntilCache.clear();
    },
    getHeldUntilMs(account, credential) {
      const id = getAccountId(account);
      const cacheKey = `${id} ${credential}`;
      const cachedUntilMs = heldUntilCache.get(cacheKey);
      if (cachedUntilMs !== undefined) return cachedUntilMs;
      const untilMs = computeHeldUntilMs({
        charges: listUnexpiredCharges(listCharges(id), nowMs, windowMs),
        reservedMicroUsd: reservedByAccount.get(id) ?? 0,
        limitMicroUsd: getLimitMicroUsd(credential),
        nowMs,
        windowMs,
      });
      heldUntilCache.set(cacheKey, untilMs);
      return untilMs;
    },
  };
}
