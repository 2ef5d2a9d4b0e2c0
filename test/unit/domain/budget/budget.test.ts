import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { computeHeldUntilMs, listUnexpiredCharges } from '../../../../src/domain/budget/budget.ts';

const PROPERTY_OPTIONS = { seed: 20270104, numRuns: 300 };
const HOUR_MS = 3_600_000;
const USD = 1_000_000;

describe('the loop budget', () => {
  const getHeldUntilMs = (charges, nowMs, reservedMicroUsd = 0) =>
    computeHeldUntilMs({
      charges: listUnexpiredCharges(charges, nowMs, HOUR_MS),
      reservedMicroUsd,
      limitMicroUsd: 5 * USD,
      nowMs,
      windowMs: HOUR_MS,
    });

  test('allows a mission whose reservation reaches the limit exactly', () => {
    expect(getHeldUntilMs([{ atMs: 0, microUsd: 4 * USD }], 1)).toBe(null);
  });

  test('holds a mission that would exceed the limit by 1 micro-USD', () => {
    expect(getHeldUntilMs([{ atMs: 0, microUsd: 4 * USD + 1 }], HOUR_MS - 1)).toBe(HOUR_MS);
  });

  test('ignores a charge that is exactly one window old', () => {
    expect(getHeldUntilMs([{ atMs: 0, microUsd: 4 * USD + 1 }], HOUR_MS)).toBe(null);
  });

  test('returns the earliest time at which a held mission may start', () => {
    const charge = fc.record({
      atMs: fc.integer({ min: 1, max: HOUR_MS }),
      microUsd: fc.integer({ min: 1, max: 3 * USD }),
    });
    const property = fc.property(
      fc.array(charge, { maxLength: 8 }),
      fc.integer({ min: 0, max: 4 }),
      (unsortedCharges, reservationCount) => {
        const charges = unsortedCharges.toSorted((left, right) => left.atMs - right.atMs);
        const untilMs = getHeldUntilMs(charges, HOUR_MS, reservationCount * USD);
        fc.pre(untilMs !== null);
        expect(getHeldUntilMs(charges, untilMs - 1, reservationCount * USD)).not.toBe(null);
        expect(getHeldUntilMs(charges, untilMs, reservationCount * USD)).toBe(null);
      },
    );
    fc.assert(property, PROPERTY_OPTIONS);
  });
});
