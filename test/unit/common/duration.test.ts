import { expect, test } from 'vitest';
import { parseDurationMs } from '../../../src/common/text/duration.ts';

test.each([
  ['12H', 43_200_000],
  [' 2 days ', 172_800_000],
  ['1h 30m', 5_400_000],
  ['1.5 hours ago', 5_400_000],
  ['12', null],
  ['-1h', null],
  ['2 months', null],
  ['1h!', null],
  ['', null],
])('parseDurationMs(%j) is %s', (text, expected) => {
  expect(parseDurationMs(text)).toBe(expected);
});
