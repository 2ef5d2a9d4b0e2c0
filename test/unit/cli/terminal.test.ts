import fc from 'fast-check';
import { expect, test } from 'vitest';
import { escapeControlCharacters } from '../../../src/cli/output/terminal.ts';

const arbitraryCharacter = fc.oneof(
  fc.string({ unit: 'binary', maxLength: 1 }),
  fc.constantFrom(...'\\\u001b\u007f\u0085\u009b\u061c\u200f\u202e\u2028\u2069'),
);
const arbitraryText = fc.string({ unit: arbitraryCharacter });

test('escaped JSON parses to the same value', () => {
  const property = fc.property(arbitraryText, (text) => {
    expect(JSON.parse(escapeControlCharacters(JSON.stringify(text)))).toBe(text);
  });
  fc.assert(property, { seed: 1 });
});

test('escaped JSON contains no control character', () => {
  const property = fc.property(arbitraryText, (text) => {
    expect(escapeControlCharacters(JSON.stringify(text))).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  });
  fc.assert(property, { seed: 1 });
});
