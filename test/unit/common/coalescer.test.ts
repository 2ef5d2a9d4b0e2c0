import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createCoalescer } from '../../../src/common/concurrency/coalescer.ts';

const joinItems = async (items) => setImmediate(items.join());

test('calls share a run only if they have one key and precede its start', async () => {
  const coalesce = createCoalescer();
  const results = [coalesce('a', joinItems, 1), coalesce('a', joinItems, 2), coalesce('b', joinItems, 3)];
  await Promise.resolve();
  results.push(coalesce('a', joinItems, 4), coalesce('a', joinItems, 5));
  expect(await Promise.all(results)).toEqual(['1,2', '1,2', '3', '4,5', '4,5']);
});

test('a failed run does not fail the next one', async () => {
  const coalesce = createCoalescer();
  await expect(coalesce('a', () => Promise.reject(new Error('failed')))).rejects.toThrow('failed');
  expect(await coalesce('a', joinItems, 1)).toBe('1');
});
