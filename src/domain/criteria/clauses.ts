/** One clause in a text. `body` is the text after the label, and `typed` is the text that an error quotes. */
export type Clause = {
  typed: string;
  body: string;
  /** The index of the label in its line. */
  index: number;
  /** The prose between the clause's closing markup and the next clause or the end of the line. */
  trailingText: string;
};

export const LINE_BREAK = /[\n\r\u0085\u2028\u2029]/;
// Everything before a line's first word: list markers, task boxes, block quote marks and emoji.
const LINE_PREFIX = /^(?:\[x\]|[a-z][.)]\s|\P{L}){0,200}/iu;
// The label, with any markup that opens just before it. HEALTHCHECK: and PRE_CHECK: are other words.
const LABEL =
  /(?:(?<![^\s;,:|>[])(?<opener>[`*_"'“‘(]{1,6})|(?<![\p{L}\p{N}_]))(?<word>check)(?<closer>[`*_]{0,3})[^\S\t]?[:：]/giu;
const KIND_FOLLOWS = /^[\s`*_]*(?:file|contains|not-contains|contains-at-least|run)[`*_]*(?:[\s;]|$)/i;
const CLOSERS: Record<string, string> = { '“': '”', '‘': '’', '(': ')' };

export const getClosingDelimiter = (opener: string): string =>
  [...opener].reduce((closer, mark) => (CLOSERS[mark] ?? mark) + closer, '');

export const getFirstWordIndex = (line: string): number => LINE_PREFIX.exec(line)?.[0].length ?? 0;

function* iterateLabels(line: string): Generator<RegExpExecArray> {
  const firstWordIndex = getFirstWordIndex(line);
  let isInClause = false;
  for (const label of line.matchAll(LABEL)) {
    const end = label.index + label[0].length;
    const followsClause: boolean = isInClause && /;\s*$/.test(line.slice(Math.max(0, label.index - 8), label.index));
    const isLeading = label.index <= firstWordIndex || followsClause;
    if (label.groups?.word !== 'CHECK' && !(isLeading && KIND_FOLLOWS.test(line.slice(end, end + 80)))) continue;
    isInClause = true;
    yield label;
  }
}

/** Removes markup that wraps only the label, or markup that wraps the whole clause and any prose after it. */
function stripMarkup(
  rest: string,
  { opener = '', closer: labelCloser = '' }: Record<string, string | undefined>,
): string {
  if (opener === '' || labelCloser !== '') return rest;
  const closer = getClosingDelimiter(opener);
  if (rest.startsWith(closer)) return rest.slice(closer.length);
  const firstCloserIndex = rest.indexOf(closer);
  // A code span ends at its first backtick, unless that one opens an argument.
  const end =
    closer.startsWith('`') && /\S/.test(rest.charAt(firstCloserIndex - 1))
      ? firstCloserIndex
      : rest.lastIndexOf(closer);
  return end < 0 ? rest : rest.slice(0, end);
}

const getTableCellText = (rest: string): string => (rest.split(/(?<!\\)\|/, 1)[0] ?? '').replaceAll('\\|', '|');

function stripTrailingSeparator(body: string): string {
  // `find -exec … \;` needs its semicolon.
  const isEscaped = body.endsWith('\\;') && /^run\s/i.test(body);
  return body.endsWith(';') && !isEscaped ? body.slice(0, -1).trimEnd() : body;
}

/** Finds the clauses among prose, in time linear in the text. */
export function* iterateClauses(text: string): Generator<Clause> {
  for (const line of text.split(LINE_BREAK)) {
    if (!/check/i.test(line)) continue;
    const isTableRow = line.trimStart().startsWith('|') && line.trimEnd().endsWith('|');
    const labels = [...iterateLabels(line)];
    for (const [labelIndex, label] of labels.entries()) {
      const end = labels[labelIndex + 1]?.index ?? line.length;
      const rest = line.slice(label.index + label[0].length, end);
      const body = stripMarkup(isTableRow ? getTableCellText(rest) : rest, label.groups ?? {});
      // The offset is approximate in a table cell with escaped pipes, which are shorter in `body`.
      const trailingText = rest.endsWith(body) ? '' : rest.slice(body.length);
      const typed = line.slice(label.index, end).trim();
      yield { typed, body: stripTrailingSeparator(body.trim()), index: label.index, trailingText };
    }
  }
}
