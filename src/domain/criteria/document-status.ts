const DOCUMENT_EXTENSION = /\.(?:md|markdown|mdown|mkd|mdx|qmd|rmd|txt|text|rst|adoc|asciidoc|org)$/i;
const BARE_NAME = /(?:^|\/)[^./]+$/;
const BUILD_FILE = /(?:^|\/)(?:(?:gnu)?make|just|docker|container|rake|gem|proc|jenkins|vagrant)file$/i;

export const hasDocumentExtension = (path: string): boolean => DOCUMENT_EXTENSION.test(path);

/** Only a document has a status line. In source code and data, `status: pending` is content. */
export const isDocument = (path: string, firstBytes: string): boolean =>
  hasDocumentExtension(path) || (BARE_NAME.test(path) && !BUILD_FILE.test(path) && !firstBytes.startsWith('#!'));

const MAX_LINE_PREFIX_BYTES = 400;
// Markup, emoji and punctuation, but no strike-through: `~~draft~~ final` is finished.
const DECORATION = String.raw`(?::[a-z_]+:(?=\s)|<\/?[a-z]{1,6}>|[^\p{L}\p{N}~|]){0,24}`;
const LINE_PREFIX = String.raw`^[^\p{L}|\x60"']{0,40}(?:<[a-z]{1,6}>){0,2}`;
const UNFINISHED = String.raw`((?:work[\s_-]+)?in[\s_‑–-]*progress|draft|scaffold|pending)(?![\p{L}\p{N}])`;
const LABELED_STATUS = new RegExp(
  String.raw`${LINE_PREFIX}status(?:[\s*_]|<\/[a-z]+>)*[:：=–—-]${DECORATION}${UNFINISHED}`,
  'iu',
);
const TABLE_ROW = new RegExp(String.raw`^[\s>]*\|?[\s*_]*status[\s*_:]*\|${DECORATION}${UNFINISHED}[^|]*\|?\s*$`, 'iu');
const HEADING = new RegExp(String.raw`${LINE_PREFIX}status[\s*_:#=]*$`, 'iu');
// Under a heading, `Draft the notice next week.` is a sentence and `Pending review` a status.
const HEADING_VALUE = new RegExp(String.raw`^${DECORATION}${UNFINISHED}(?:[\s*_]*(?:$|[^\p{L}\s*_])|\s+\S+\s*$)`, 'iu');
const FENCE = /^[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?!.*`)|~{3,})(.*)/;
const INDENTED_CODE = /^(?: {4}|\t)\s*[a-z]/;
// A prefilter that selects the few lines to decode.
const CANDIDATE =
  /status(?:[^a-z\r\n]{0,80}(?:[\r\n]|draft|scaffold|pending|in[^a-z]{0,9}progress|work)|[^a-z\r\n]{0,9}[<:][a-z_/]+[>:])/gi;

const isLineBreak = (byte: number | undefined): boolean => byte === 10 || byte === 13;

/** Parses lines in order, and returns a line's unfinished status. Lines may be skipped unless `expectsHeadingValue`. */
function createStatusLineParser(path: string) {
  // In these formats a row of tildes is a heading underline or plain text, never a code fence.
  const hasTildeFences = !/\.(?:rst|adoc|asciidoc)$/i.test(path);
  let fence: string | null = null;
  let isUnderHeading = false;
  return {
    expectsHeadingValue: () => isUnderHeading,
    parseLine(line: string): string | undefined {
      const [, mark, info = ''] = FENCE.exec(line) ?? [];
      if (fence !== null) {
        if (mark?.startsWith(fence) && info.trim() === '') fence = null;
        return undefined;
      }
      if (mark !== undefined && (hasTildeFences || mark.startsWith('`'))) {
        fence = mark;
        isUnderHeading = false;
        return undefined;
      }
      if (!/[\p{L}\p{N}]/u.test(line)) return undefined;
      const value = isUnderHeading && !line.startsWith('#') ? HEADING_VALUE.exec(line) : null;
      isUnderHeading = HEADING.test(line);
      if (value) return value[1];
      if (INDENTED_CODE.test(line)) return undefined;
      return (LABELED_STATUS.exec(line) ?? TABLE_ROW.exec(line))?.[1];
    },
  };
}

/** Returns a function that finds the next candidate offset at or after `fromOffset`. Search results are cached. */
function createCandidateFinder(chunk: Buffer, latin1Text: string): (fromOffset: number) => number {
  const searches = [
    (fromOffset: number) => chunk.indexOf('```', fromOffset),
    (fromOffset: number) => chunk.indexOf('~~~', fromOffset),
    (fromOffset: number) => {
      CANDIDATE.lastIndex = fromOffset;
      return CANDIDATE.exec(latin1Text)?.index ?? -1;
    },
  ].map((search) => ({ search, offset: -1 }));
  return (fromOffset) => {
    for (const cursor of searches) {
      if (cursor.offset >= fromOffset) continue;
      const offset = cursor.search(fromOffset);
      cursor.offset = offset < 0 ? chunk.length : offset;
    }
    return Math.min(...searches.map(({ offset }) => offset));
  };
}

export type StatusScanner = (chunk: Buffer) => string | null;

/**
 * Scans a UTF-8 document for an unfinished status line, one chunk at a time. A chunk ends at a line break, unless the
 * line is longer than a chunk. The returned function gives the status in lower case, or null.
 */
export function createStatusScanner(path: string): StatusScanner {
  const parser = createStatusLineParser(path);
  const lineBreak = /[\r\n]/g;
  let isInLongLine = false;
  return (chunk) => {
    // Latin-1 maps each byte to one character, so string offsets equal byte offsets and nothing is decoded.
    const latin1Text = chunk.toString('latin1');
    const findLineEnd = (fromOffset: number) => {
      lineBreak.lastIndex = fromOffset;
      return lineBreak.exec(latin1Text)?.index ?? latin1Text.length;
    };
    const findNextCandidate = createCandidateFinder(chunk, latin1Text);
    let nextLineOffset = isInLongLine ? findLineEnd(0) + 1 : 0;
    isInLongLine = !isLineBreak(chunk.at(-1));
    while (nextLineOffset < chunk.length) {
      let start = parser.expectsHeadingValue() ? nextLineOffset : findNextCandidate(nextLineOffset);
      if (start === chunk.length) break;
      const end = findLineEnd(start);
      while (start > nextLineOffset && !isLineBreak(chunk[start - 1])) start--;
      const status =
        end > start
          ? parser.parseLine(chunk.toString('utf8', start, Math.min(end, start + MAX_LINE_PREFIX_BYTES)))
          : null;
      if (status) return status.toLowerCase().replace(/.*progress/, 'in progress');
      nextLineOffset = end + 1;
    }
    return null;
  };
}
