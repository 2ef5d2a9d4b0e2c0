// Resolves one conflicting hunk of a changelog. A hunk is parsed into nested sections of entries, so that no entry is
// split and no heading is repeated.

const CHANGELOG_NAME =
  /(^|\/)(history|change-?log|changes|news|release[-_ ]?notes|releases)([-_.]v?\d[\dx.-]*|[-_][\w-]+(?=\.))?(\.(md|markdown|mdx|txt|rst|adoc|rdoc|org))?$/i;
const ATX_HEADING = /^(#{1,6})\s+\S/;
const UNDERLINE = /^([=\-~^])\1{2,}\s*$/;
const UNDERLINE_CHARACTERS = '=-~^';
const BULLET = /^\s*([-*+]|\d+[.)])\s/;
const CODE_FENCE = /^\s*(```|~~~(?!~))[^`]*$/;
const UNRELEASED_TITLE = 'unreleased';

/** `gap` is the blank lines after `text`. */
type Entry = { text: string; indent: number; gap: string };
/** `heading` includes the blank lines after it. The root has level 0, and only those blank lines. */
type Section = { heading: string; title: string; level: number; entries: Entry[]; children: Section[] };

export const isChangelogPath = (path: string): boolean => CHANGELOG_NAME.test(path);

function getHeadingLevel(line: string, nextLine: string): number {
  const underline = /^\S/.test(line) && !BULLET.test(line) ? UNDERLINE.exec(nextLine)?.[1] : undefined;
  return ATX_HEADING.exec(line)?.[1]?.length ?? (underline ? UNDERLINE_CHARACTERS.indexOf(underline) + 1 : 0);
}

function normalizeTitle(line: string): string {
  const title = line
    .replace(/[#[\]]/g, '')
    .trim()
    .toLowerCase();
  return title.includes(UNRELEASED_TITLE) ? UNRELEASED_TITLE : title;
}

function appendLine(section: Section, line: string, isInCodeBlock: boolean): void {
  const entry = section.entries.at(-1);
  const indent = line.search(/\S/);
  if (indent < 0 && !isInCodeBlock) {
    if (entry) entry.gap += line;
    else section.heading += line;
    return;
  }
  const canStartEntry = !isInCodeBlock && !CODE_FENCE.test(line) && (BULLET.test(line) || entry?.gap !== '');
  if (!entry || (canStartEntry && indent <= entry.indent)) section.entries.push({ text: line, indent, gap: '' });
  else Object.assign(entry, { text: entry.text + entry.gap + line, gap: '' });
}

function parseSections(text: string): Section {
  const root: Section = { heading: '', title: '', level: 0, entries: [], children: [] };
  const sections = [root];
  const lines = text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  let isInCodeBlock = false;
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index] ?? '';
    const level = isInCodeBlock ? 0 : getHeadingLevel(line, lines[index + 1] ?? '');
    if (level === 0) {
      appendLine(sections.at(-1) ?? root, line, isInCodeBlock);
      if (CODE_FENCE.test(line)) isInCodeBlock = !isInCodeBlock;
      continue;
    }
    const heading = ATX_HEADING.test(line) ? line : line + lines[++index];
    const section = { heading, title: normalizeTitle(line), level, entries: [], children: [] };
    sections.findLast((parent) => parent.level < level)?.children.push(section);
    sections.push(section);
  }
  return root;
}

const formatSection = ({ heading, entries, children }: Section): string =>
  heading + entries.map(({ text, gap }) => text + gap).join('') + children.map(formatSection).join('');

const hasEntry = ({ entries }: Section, { text }: Entry): boolean =>
  entries.some((entry) => entry.text.trim() === text.trim());
const findChild = ({ children }: Section, { title }: Section): Section | undefined =>
  children.find((child) => child.title === title);

/** The blank lines between two entries: those that either side has there, or else those around a lone entry. */
function getSeparator(ours: Section, theirs: Section): string {
  const [innerEntry] = [ours, theirs].flatMap(({ entries }) => entries.slice(0, -1));
  if (innerEntry) return innerEntry.gap;
  const [entry] = theirs.entries;
  const isPadded = (theirs.level === 0 && theirs.children.length === 0) || !BULLET.test(entry?.text ?? '');
  return isPadded ? entry?.gap || theirs.heading.replace(/^.*\S.*\r?\n/gm, '') : '';
}

function uniteEntries(ours: Section, theirs: Section): Entry[] {
  const added = theirs.entries.filter((entry) => !hasEntry(ours, entry));
  const lastEntry = ours.entries.at(-1);
  if (!lastEntry || added.length === 0) return [...ours.entries, ...added];
  // Lines that are indented further continue the entry above the hunk, so they stay next to it.
  const nestedCount = ours.level === 0 ? added.findLastIndex(({ indent }) => indent > lastEntry.indent) + 1 : 0;
  const separator = getSeparator(ours, theirs);
  const entries = [
    ...added.slice(0, nestedCount),
    ...ours.entries.slice(0, -1),
    { ...lastEntry, gap: separator },
    ...added.slice(nestedCount),
  ];
  const finalGap = lastEntry.gap || (theirs.entries.at(-1)?.gap ?? '');
  return entries.map((entry, index) => (index === entries.length - 1 ? { ...entry, gap: finalGap } : entry));
}

function uniteSections(ours: Section, theirs: Section): Section {
  const added = theirs.children.filter((child) => !findChild(ours, child));
  const children = ours.children.map((child) => {
    const counterpart = findChild(ours, child) === child && findChild(theirs, child);
    return counterpart ? uniteSections(child, counterpart) : child;
  });
  // A subsection goes before any section that would otherwise become its parent.
  const minLevel = Math.min(...children.map(({ level }) => level));
  const goesFirst = ({ title, level }: Section) => title === UNRELEASED_TITLE || level > minLevel;
  return {
    ...ours,
    entries: uniteEntries(ours, theirs),
    children: [...added.filter(goesFirst), ...children, ...added.filter((child) => !goesFirst(child))],
  };
}

/** Unites the lines that two sides inserted at one position. Within a section, the entries of `ours` come first. */
export const uniteChangelogAdditions = (ours: string, theirs: string): string =>
  formatSection(uniteSections(parseSections(ours), parseSections(theirs)));

const isEmptySection = ({ entries, children }: Section): boolean => entries.length + children.length === 0;

function subtractSection(section: Section, removed: Section): Section | null {
  const hasAll =
    removed.entries.every((entry) => hasEntry(section, entry)) &&
    removed.children.every((child) => findChild(section, child));
  if (!hasAll) return null;
  const children: Section[] = [];
  for (const child of section.children) {
    const counterpart = findChild(section, child) === child && findChild(removed, child);
    const remainder = counterpart ? subtractSection(child, counterpart) : child;
    if (!remainder) return null;
    if (!counterpart || !isEmptySection(remainder)) children.push(remainder);
  }
  const entries = section.entries.filter((entry) => !hasEntry(removed, entry));
  const lastEntry = entries.pop();
  if (lastEntry) entries.push({ ...lastEntry, gap: section.entries.at(-1)?.gap ?? '' });
  return { ...section, entries, children };
}

/** `text` without the entries of `removed`, and the headings that only they were under. Null if it lacks one of them. */
export function removeChangelogEntries(text: string, removed: string): string | null {
  const remainder = subtractSection(parseSections(text), parseSections(removed));
  return remainder && formatSection(remainder);
}
