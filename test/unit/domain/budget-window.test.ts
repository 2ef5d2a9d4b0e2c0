import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  computeHeldUntilMs,
  computeReservationMicroUsd,
  createBudgetAccount,
  getAccountId,
  listUnexpiredCharges,
} from '../../../src/domain/budget/budget.ts';
import { buildDispatchClosedEvent, buildInterruptedDispatchResult } from '../../../src/domain/budget/ledger.ts';
import { applyEvents, buildGrantEvent, buildOfferedMission } from '../../helpers/mission-builders.ts';

const WINDOW_MS = 3_600_000;
const getDeferredUntilMs = (charges, nowMs, reservedMicroUsd = 0, limitMicroUsd = 5e6) =>
  computeHeldUntilMs({
    charges: listUnexpiredCharges(charges, nowMs, WINDOW_MS),
    reservedMicroUsd,
    limitMicroUsd,
    nowMs,
    windowMs: WINDOW_MS,
  });

test('a charge expires exactly one window after it was made', () => {
  const charges = [{ atMs: 0, microUsd: 4_000_001 }];
  expect([getDeferredUntilMs(charges, WINDOW_MS - 1), getDeferredUntilMs(charges, WINDOW_MS)]).toEqual([
    WINDOW_MS,
    null,
  ]);
});

test('a mission is not deferred if its reservation reaches the limit exactly', () => {
  expect(getDeferredUntilMs([{ atMs: 0, microUsd: 4_000_000 }], 1)).toBeNull();
});

test('a deferred mission can start at the reported time and not before', () => {
  const chargeArbitrary = fc.record({ atMs: fc.nat(WINDOW_MS), microUsd: fc.integer({ min: 1, max: 4e6 }) });
  const property = fc.property(
    fc.array(chargeArbitrary, { maxLength: 8 }),
    fc.nat(4),
    (unsortedCharges, runningCount) => {
      const charges = unsortedCharges.sort((left, right) => left.atMs - right.atMs);
      const untilMs = getDeferredUntilMs(charges, WINDOW_MS, runningCount * 1e6);
      fc.pre(untilMs !== null);
      expect([untilMs - 1, untilMs].map((nowMs) => getDeferredUntilMs(charges, nowMs, runningCount * 1e6))).toEqual([
        untilMs,
        null,
      ]);
    },
  );
  fc.assert(property, { seed: 8 });
});

test('a budget of zero starts one mission at a time', () => {
  expect([getDeferredUntilMs([], 0, 0, 0), getDeferredUntilMs([], 0, computeReservationMicroUsd(0), 0)]).toEqual([
    null,
    WINDOW_MS,
  ]);
});

test('an account id does not depend on the order of its pair', () => {
  expect([createBudgetAccount(null, 'a', 'b'), createBudgetAccount(null, 'b', 'a')].map(getAccountId)).toEqual([
    'default a b',
    'default a b',
  ]);
});

test('each standing room is a separate channel', () => {
  expect(getAccountId(createBudgetAccount('docs', 'a', 'b'))).toBe('docs a b');
});

test('a dispatch that reports no usage is charged the flat estimate, whatever its duration', () => {
  const mission = applyEvents(
    buildOfferedMission({ trigger: 'agent' }),
    buildGrantEvent('doer', 'desk', createBudgetAccount(null, 'a', 'b')),
  );
  const getCharge = (runningMs) =>
    buildDispatchClosedEvent(mission, 1, buildInterruptedDispatchResult({ session: null }, 'interrupted', runningMs))
      .charge;
  expect([0, 59 * 60_000].map(getCharge)).toMatchObject([{ microUsd: 100_000 }, { microUsd: 100_000 }]);
});
