import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDiffLines } from '../../../src/station/lib/diff-lines.ts';
import { formatPatch } from '../../../src/workspace/snapshot/patch.ts';

const FILE_PATH = 'a b/c.md';
// Several of these lines look like diff headers.
const fileLinesArbitrary = fc.array(
  fc.constantFrom('a', 'b', '', '-- a/x', '++ b/x', '@@ -1 +1 @@', 'diff --git a/x b/x'),
  { maxLength: 30 },
);
const toFileVersion = (lines) => ({
  gitMode: '100644',
  content: Buffer.from(lines.map((line) => `${line}\n`).join('')),
});

function assertForRandomDiffs(assertDiff) {
  const property = fc.property(fileLinesArbitrary, fileLinesArbitrary, (oldLines, newLines) => {
    const diffLines = parseDiffLines(formatPatch(FILE_PATH, toFileVersion(oldLines), toFileVersion(newLines), 10_000));
    assertDiff({ diffLines, oldLines, newLines });
  });
  fc.assert(property, { seed: 5 });
}

test('parses only the real file header', () => {
  assertForRandomDiffs(({ diffLines }) => {
    expect(diffLines.filter(({ kind }) => kind === 'file').map(({ text }) => text)).toEqual([FILE_PATH]);
  });
});

test('gives each line its line numbers in the old and the new file', () => {
  assertForRandomDiffs(({ diffLines, oldLines, newLines }) => {
    for (const { text, oldLineNumber, newLineNumber } of diffLines) {
      if (oldLineNumber) expect(text).toBe(oldLines[oldLineNumber - 1]);
      if (newLineNumber) expect(text).toBe(newLines[newLineNumber - 1]);
    }
  });
});

test('added lines minus removed lines equals the change in file length', () => {
  assertForRandomDiffs(({ diffLines, oldLines, newLines }) => {
    const countLines = (kind) => diffLines.filter((line) => line.kind === kind).length;
    expect(countLines('added') - countLines('removed')).toBe(newLines.length - oldLines.length);
  });
});
