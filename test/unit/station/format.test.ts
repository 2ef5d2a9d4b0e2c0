import { expect, test } from 'vitest';
import { formatUsd } from '../../../src/station/lib/format.ts';

test('invariant 10: never formats an unknown cost or a fraction of a cent as $0', () => {
  expect([null, 0, 0.002, 1234.5].map(formatUsd)).toEqual(['unknown', '$0.00', '<$0.01', '$1,234.50']);
});
