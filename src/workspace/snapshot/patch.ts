import { isUtf8 } from 'node:buffer';
import { structuredPatch } from 'diff';
import { decodeBytes, formatBytes } from '../../filesystem/path-encoding.ts';

const CONTEXT_LINES = 3;
/** Compressed data has 9% control bytes, and executables have more. */
const MAX_CONTROL_BYTE_RATIO = 0.03;
// The search for the shortest diff is quadratic in its length, so beyond these limits the changed range is replaced as
// a whole.
const SEARCH_LIMITS = { maxEditLength: 2000, timeout: 150 };

export const GIT_MODES = { file: '100644', executable: '100755', symlink: '120000' };

/** One side of a file's diff. Its content is null if it is confidential, too large or cannot be read. */
export type DiffSide = { gitMode: string; content: Buffer | null };

/** Quotes a name that has special characters, so that it cannot forge a line of the diff. */
const quoteName = (name: string): string => (JSON.stringify(name) === `"${name}"` ? name : JSON.stringify(name));
const formatRange = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
const splitKeepingNewlines = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

function formatReplacementHunk(before: string, after: string, maxLines: number): string {
  const oldLines = splitKeepingNewlines(before);
  const newLines = splitKeepingNewlines(after);
  const minLineCount = Math.min(oldLines.length, newLines.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLineCount && oldLines[prefixLength] === newLines[prefixLength]) prefixLength++;
  const maxSuffixLength = minLineCount - prefixLength;
  while (suffixLength < maxSuffixLength && oldLines.at(-1 - suffixLength) === newLines.at(-1 - suffixLength)) {
    suffixLength++;
  }
  const start = Math.max(0, prefixLength - CONTEXT_LINES);
  const omittedSuffixLength = Math.max(0, suffixLength - CONTEXT_LINES);
  const formatLines = (sign: string, lines: string[], from: number, to: number) =>
    lines
      .slice(from, Math.min(to, from + maxLines))
      .map((line) => (line.endsWith('\n') ? sign + line : `${sign}${line}\n\\ No newline at end of file\n`))
      .join('');
  const oldRange = formatRange(start + 1, oldLines.length - omittedSuffixLength - start);
  const newRange = formatRange(start + 1, newLines.length - omittedSuffixLength - start);
  return [
    `@@ -${oldRange} +${newRange} @@\n`,
    formatLines(' ', oldLines, start, prefixLength),
    formatLines('-', oldLines, prefixLength, oldLines.length - suffixLength),
    formatLines('+', newLines, prefixLength, newLines.length - suffixLength),
    formatLines(' ', oldLines, oldLines.length - suffixLength, oldLines.length - omittedSuffixLength),
  ].join('');
}

function formatHunks(before: string, after: string, maxLines: number): string {
  const patch =
    before && after && structuredPatch('', '', before, after, '', '', { context: CONTEXT_LINES, ...SEARCH_LIMITS });
  if (!patch) return formatReplacementHunk(before, after, maxLines);
  return patch.hunks
    .map(
      (hunk) =>
        `@@ -${formatRange(hunk.oldStart, hunk.oldLines)} +${formatRange(hunk.newStart, hunk.newLines)} @@\n${hunk.lines.join('\n')}\n`,
    )
    .join('');
}

function formatModeLines(before: DiffSide | null, after: DiffSide | null): string {
  if (!before) return `new file mode ${after?.gitMode}\n`;
  if (!after) return `deleted file mode ${before.gitMode}\n`;
  return before.gitMode === after.gitMode ? '' : `old mode ${before.gitMode}\nnew mode ${after.gitMode}\n`;
}

/** A few NUL bytes or another encoding must not make source code unreadable to a reviewer. */
function isMostlyText(content: Buffer): boolean {
  if (!content.includes(0) && isUtf8(content)) return true;
  const controlByteCount = content.reduce((count, byte) => count + Number(byte < 9 || (byte > 13 && byte < 27)), 0);
  return controlByteCount <= Math.max(4, content.length * MAX_CONTROL_BYTE_RATIO);
}

const formatContent = (content: Buffer): string => formatBytes(decodeBytes(content)).replaceAll('\0', '\\x00');

/**
 * One file's change in git's unified form. NUL and bytes that are not UTF-8 are written as `\xNN`.
 * A run of more than `maxLines` lines may be incomplete, for a caller that truncates the patch before that.
 */
export function formatPatch(
  path: string,
  before: DiffSide | null,
  after: DiffSide | null,
  { maxLines = Number.POSITIVE_INFINITY, forceText = false } = {},
): string {
  const oldName = quoteName(`a/${path}`);
  const newName = quoteName(`b/${path}`);
  const from = before ? oldName : '/dev/null';
  const to = after ? newName : '/dev/null';
  const header = `diff --git ${oldName} ${newName}\n${formatModeLines(before, after)}`;
  const [oldContent, newContent] = [before, after].map((side) => (side ? side.content : Buffer.alloc(0)));
  if (!oldContent || !newContent)
    return `${header}Files ${from} and ${to} differ (confidential, too large, or unreadable)\n`;
  if (oldContent.equals(newContent)) return header;
  if (!forceText && ![oldContent, newContent].every(isMostlyText))
    return `${header}Binary files ${from} and ${to} differ\n`;
  return `${header}--- ${from}\n+++ ${to}\n${formatHunks(formatContent(oldContent), formatContent(newContent), maxLines)}`;
}
