import { expect, test } from 'vitest';
import {
  isChangelogPath,
  removeChangelogEntries,
  uniteChangelogAdditions,
} from '../../../../src/domain/landing/changelog-union.ts';
import { createSeededRandom } from '../../../e2e/chaos/seeded-random.ts';

const HEADINGS = ['unreleased\n==========\n\n', '## [Unreleased]\n\n', ''];
const DETAILS = ['', '  - shared detail\n', '  continued\n', '\n  ```sh\n# a comment\n\n- an argument\n  ```\n'];
const countOccurrences = (text, part) => text.split(part).length - 1;

function drawAddition(random, heading, side) {
  const entries = [];
  let text = heading;
  for (const subheading of ['', '### Added\n\n', '### Fixed\n\n']) {
    if (subheading && random.drawBoolean(0.5)) continue;
    const drawEntry = (_, index) => `- ${side} ${entries.length + index}.\n${DETAILS[random.drawInteger(0, 3)]}`;
    const sectionEntries = Array.from({ length: random.drawInteger(1, 3) }, drawEntry);
    entries.push(...sectionEntries.map((entry) => ({ entry, subheading })));
    text += `${subheading}${sectionEntries.join('')}\n`;
  }
  return { text, entries };
}

test('a union has every entry whole under its own heading, repeats no heading, and is idempotent and reversible', () => {
  for (let seed = 0; seed < 200; seed++) {
    const random = createSeededRandom(seed);
    const heading = HEADINGS[seed % HEADINGS.length];
    const [ours, theirs] = ['ours', 'theirs'].map((side) => drawAddition(random, heading, side));
    const union = uniteChangelogAdditions(ours.text, theirs.text);
    for (const { entry, subheading } of [...ours.entries, ...theirs.entries]) {
      expect(countOccurrences(union, entry), union).toBe(1);
      expect(
        union
          .split(entry)[0]
          .match(/### \w+\n\n/g)
          ?.at(-1) ?? '',
        union,
      ).toBe(subheading);
    }
    for (const title of ['nreleased', '### Added', '### Fixed'])
      expect(countOccurrences(union, title), union).toBeLessThan(2);
    expect(uniteChangelogAdditions(union, theirs.text)).toBe(union);
    expect(removeChangelogEntries(union, theirs.text)).toBe(ours.text);
  }
});

test.each([
  ['an entry that both added appears once', '- a\n- b\n', '- b\n- c\n', '- a\n- b\n- c\n'],
  ['spaced entries stay spaced', '* a\n\n', '* b\n\n', '* a\n\n* b\n\n'],
  ['a detail stays with the entry above the hunk', '- a\n', '  - detail\n', '  - detail\n- a\n'],
  [
    'unreleased entries precede a release',
    '## 2.0\n- a\n',
    '## Unreleased\n- b\n',
    '## Unreleased\n- b\n## 2.0\n- a\n',
  ],
  ['CRLF is kept', '# Next\r\n\r\n- a\r\n\r\n', '# Next\r\n\r\n- b\r\n\r\n', '# Next\r\n\r\n- a\r\n- b\r\n\r\n'],
])('%s', (_, ours, theirs, expected) => {
  expect(uniteChangelogAdditions(ours, theirs)).toBe(expected);
});

test('only documents count as changelogs', () => {
  const changelogs = ['History.md', 'a/CHANGELOG', 'CHANGES.rst', 'NEWS', 'RELEASE_NOTES.md', 'CHANGELOG-1.2.md'];
  const otherPaths = ['history.ts', 'changes-view.tsx', 'changelog-2.js', 'news.json', 'README.md'];
  expect([...changelogs, ...otherPaths].filter(isChangelogPath)).toEqual(changelogs);
});
