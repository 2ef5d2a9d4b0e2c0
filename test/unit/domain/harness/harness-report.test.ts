import { expect, test } from 'vitest';
import { computeWilsonInterval } from '../../../../src/domain/harness/harness-report.ts';

test.each([
  [5, 5, { low: expect.closeTo(0.5655, 3), high: 1 }],
  [50, 100, { low: expect.closeTo(0.4038, 3), high: expect.closeTo(0.5962, 3) }],
])('computes the 95%% Wilson interval of %i successes in %i trials', (successCount, trialCount, expectedInterval) => {
  expect(computeWilsonInterval(successCount, trialCount)).toEqual(expectedInterval);
});
