import fc from 'fast-check';
import { expect, test } from 'vitest';
import { truncateMiddle } from '../../../src/common/text/truncate.ts';

const PROPERTY_OPTIONS = { seed: 20270104, numRuns: 200 };
const truncatedTexts = fc
  .tuple(fc.string({ unit: 'grapheme', minLength: 30 }), fc.integer({ min: 2, max: 20 }))
  .map(([text, maxLength]) => truncateMiddle(text, maxLength));

test('truncation never splits a surrogate pair', () => {
  const property = fc.property(truncatedTexts, (text) => {
    expect(text.isWellFormed()).toBe(true);
  });
  fc.assert(property, PROPERTY_OPTIONS);
});

test('a truncated text states the number of removed characters', () => {
  const property = fc.property(truncatedTexts, (text) => {
    expect(text).toMatch(/\[… \d+ characters cut …\]/);
  });
  fc.assert(property, PROPERTY_OPTIONS);
});
