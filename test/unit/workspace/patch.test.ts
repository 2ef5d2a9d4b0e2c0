import { applyPatch } from 'diff';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatPatch } from '../../../src/workspace/snapshot/patch.ts';

const createSide = (text) => ({ gitMode: '100644', content: Buffer.from(text) });
const applyFormattedPatch = (before, after) =>
  applyPatch(before, formatPatch('f', createSide(before), createSide(after)), { autoConvertLineEndings: false });

test('applying the patch to the old text gives the new text', () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'b', '\n', '\n', 'é'), maxLength: 30, size: 'max' });
  const property = fc.property(text, text, (before, after) => {
    expect(applyFormattedPatch(before, after)).toBe(after);
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test('a change that exceeds the search limits becomes one replacement hunk', () => {
  const buildText = (word) =>
    `${'head\n'.repeat(9)}${Array.from({ length: 20_000 }, (_, index) => `${word}${index}\n`).join('')}${'tail\n'.repeat(9)}`;
  expect(formatPatch('f', createSide(buildText('old')), createSide(buildText('new')))).toContain(
    '@@ -7,20006 +7,20006 @@\n',
  );
  expect(applyFormattedPatch(buildText('old'), buildText('new'))).toBe(buildText('new'));
});

test('binary content is reported without a hunk', () => {
  expect(formatPatch('f', null, createSide('a\0'.repeat(50)))).toMatch(/Binary files \/dev\/null and b\/f differ\n$/);
});

test('text with a NUL byte or in another encoding is shown, with those bytes escaped', () => {
  const after = { gitMode: '100644', content: Buffer.from('// \0 caf\xe9\nexit(0);\n', 'latin1') };
  expect(formatPatch('f', createSide('exit(1);\n'), after)).toContain('-exit(1);\n+// \\x00 caf\\xe9\n+exit(0);\n');
});
