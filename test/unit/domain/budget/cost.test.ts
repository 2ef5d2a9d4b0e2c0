import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sumCosts, ZERO_COST } from '../../../../src/domain/budget/cost.ts';

test('invariant 10: a field of a sum is null exactly when it is null in one of the costs', () => {
  const centAmounts = fc.array(fc.option(fc.nat(1000)), { maxLength: 5 });
  const property = fc.property(centAmounts, (amounts) => {
    const costs = amounts.map((cents) => ({ ...ZERO_COST, input: 1, usd: cents === null ? null : cents / 100 }));
    const expectedUsd = amounts.includes(null) ? null : amounts.reduce((total, cents) => total + cents, 0) / 100;
    expect(sumCosts(costs)).toMatchObject({ usd: expectedUsd, input: amounts.length });
  });
  fc.assert(property, { seed: 20270104, numRuns: 200 });
});
