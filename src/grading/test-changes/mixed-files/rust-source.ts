import { defineSectionFormat, type TestSection } from './text-sections.ts';

/** The start of a block comment, or a whole line comment, raw string, string or character literal. */
const NON_CODE = /\/\*|\/\/[^\n]*|\b[bc]?r(#*)".*?"\1|"[^"\\]*(?:\\.[^"\\]*)*"|'(?:\\.[^'\n]{0,8}|[^\\'\n])'/gsu;
/** An item with its attributes, or a brace. */
const ITEM_OR_BRACE = /((?:#\[[^\]]{0,500}\]\s*){1,20})(?:pub(?:\([^)]*\))?\s+)?(?:async\s+)?(?:mod|fn)\s+(\w+)|[{};]/g;
const TEST_ATTRIBUTE = /#\[\s*(?:cfg\s*\(\s*(?:all\s*\((?:[^()]*,)?\s*)?test\b|(?:\w+::)?test\b)/;

function findBlockCommentEnd(text: string, start: number): number {
  const delimiters = /\/\*|\*\//g;
  delimiters.lastIndex = start;
  let depth = 0;
  for (let match = delimiters.exec(text); match; match = delimiters.exec(text)) {
    depth += match[0] === '/*' ? 1 : -1;
    if (depth === 0) return delimiters.lastIndex;
  }
  return text.length;
}

/** Replaces comments and literals with spaces, so that their braces do not count and offsets stay the same. */
function maskNonCode(text: string): string {
  const pattern = new RegExp(NON_CODE);
  let masked = '';
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    if (match[0] === '/*') pattern.lastIndex = findBlockCommentEnd(text, match.index);
    masked += text.slice(masked.length, match.index) + ' '.repeat(pattern.lastIndex - match.index);
  }
  return masked + text.slice(masked.length);
}

/** The `#[cfg(test)]` modules and functions, and the `#[test]` functions outside of those. */
function listTestItems(text: string): TestSection[] {
  const sections: TestSection[] = [];
  let depth = 0;
  let openItem: { name: string; start: number; depth: number } | null = null;
  for (const { 0: token, 1: attributes = '', 2: name, index } of maskNonCode(text).matchAll(ITEM_OR_BRACE)) {
    if (name && !openItem && TEST_ATTRIBUTE.test(attributes)) openItem = { name, start: index, depth };
    if (token === '{') depth += 1;
    if (token === '}') depth -= 1;
    if (!name && openItem && depth === openItem.depth) {
      sections.push({ name: openItem.name, start: openItem.start, end: index + 1, isTopLevel: depth === 0 });
      openItem = null;
    }
  }
  return sections;
}

export const RUST_SOURCE_FORMAT = defineSectionFormat(listTestItems);
