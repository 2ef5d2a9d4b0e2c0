import type { MixedFormat } from './mixed-format.ts';

/** A range of a text that holds tests. `isTopLevel` says that it has the same meaning at the end of the text. */
export type TestSection = { name: string; start: number; end: number; isTopLevel: boolean };

/** A format whose tests are named ranges of its text. `listSections` returns them in order, without overlaps. */
export function defineSectionFormat(listSections: (text: string) => TestSection[]): MixedFormat {
  function indexSections(text: string): Map<string, TestSection & { text: string }> {
    const occurrenceCounts = new Map<string, number>();
    return new Map(
      listSections(text).map((section) => {
        const occurrence = occurrenceCounts.get(section.name) ?? 0;
        occurrenceCounts.set(section.name, occurrence + 1);
        return [`${section.name} ${occurrence}`, { ...section, text: text.slice(section.start, section.end) }];
      }),
    );
  }
  const removeEmptyLines = (text: string) =>
    text
      .split('\n')
      .filter((line) => line.trim())
      .join('\n');
  return {
    replaceTests(target, source) {
      const sourceSections = indexSections(source);
      let result = '';
      let offset = 0;
      for (const [key, { start, end }] of indexSections(target)) {
        result += target.slice(offset, start) + (sourceSections.get(key)?.text ?? '');
        sourceSections.delete(key);
        offset = end;
      }
      const appended = [...sourceSections.values()].flatMap(({ text, isTopLevel }) =>
        isTopLevel ? `\n${text}\n` : [],
      );
      return result + target.slice(offset) + appended.join('');
    },
    isEquivalent: (left, right) => removeEmptyLines(left) === removeEmptyLines(right),
  };
}

/** A section's header and the lines up to the next header, without the empty ones at its end. */
const SETUP_CFG_TEST_SECTION =
  /^\[(tool:pytest|pytest|coverage:\w+|tox:tox|testenv[^\]\n]*)\].*(?:[\r\n]+[^[\r\n].*)*/gm;

export const SETUP_CFG_FORMAT = defineSectionFormat((text) =>
  [...text.matchAll(SETUP_CFG_TEST_SECTION)].map(({ 0: section, 1: name = '', index: start }) => ({
    name,
    start,
    end: start + section.length,
    isTopLevel: true,
  })),
);
