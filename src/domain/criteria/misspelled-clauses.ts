import { formatSuggestion, type KindMatch, matchKind, matchLabel, type SpellingMatch } from './check-spelling.ts';
import { getFirstWordIndex } from './clauses.ts';
import { type CriteriaProblem, createWarning, quoteExcerpt } from './criteria-problem.ts';

// Detects text that was probably meant as a clause, but that `iterateClauses` treats as prose.

type ClauseLabel = {
  spelling: SpellingMatch;
  isUppercase: boolean;
  isLeading: boolean;
  separator: 'colon' | 'other' | 'space';
};

// Bounds the work for each label, so that a line with many labels is scanned in linear time.
const LOOKAHEAD_LENGTH = 300;
const LABEL_CANDIDATE = /(?<![\p{L}\p{N}/.-]|[\p{L}\p{N}]_)\p{L}[\p{L}\p{Cf}]{2,5}(?!\p{L})/gu;
// Closing markup, an optional number as in `CHECK #2`, then punctuation or whitespace.
const SEPARATOR =
  /^[`*_\]]{0,3}(?:\s?#?\d{1,3}[`*_]{0,3})?(?:\s{0,8}(?<mark>[:：;]|(?:[=-]>|[=,.>)→|]|\p{Pd}{1,2})(?=\s)|=)[`*_]{0,3}\s*|\s+|$)/u;
const PATH =
  /^["'`“‘]?(?:[\w.~-]*\/[\w./-]*|[\p{L}\p{N}_.-]*\.[a-z]\w{0,9}|Makefile|Dockerfile|README|LICENSE)["'`”’]?(?=[\s;]|$)/u;
const COMMAND =
  /^`?(?:(?:true|false|make)`?;?$|(?:npm|npx|pnpm|yarn|bun|deno|node|tsc|vitest|jest|eslint|pytest|python3?|ruff|mypy|cargo|mvn|gradle|dotnet|bash|sh|grep|git)(?![\w.-])|(?:go|make) (?:test|build|vet|lint|check)\b|\.\/\w|[\w-]+ --?[a-z])/;
const UNSUPPORTED_KIND = /^(?:exists?|regexp?|match(?:es)?|includes?|has|equals|exec|cmd|command|shell)\s+(?=\S)/i;

const REWORD = 'If it is prose, reword it.';
const LABEL_FIX = 'A clause starts with “CHECK:” and one of file, contains, not-contains, contains-at-least or run.';

/** Whether the operands resemble a command, or a path and its needle, rather than a sentence. */
function hasClauseOperands({ kind, operands }: KindMatch): boolean {
  if (kind === 'run') return COMMAND.test(operands);
  const path = PATH.exec(operands)?.[0];
  if (kind === 'file') return path !== undefined && /^(?:;|$)/.test(operands.slice(path.length));
  return path !== undefined || /^\S+\s+(?:\d+\s+)?["“].*["”]$/.test(operands);
}

function classifySeparator(mark: string | undefined): ClauseLabel['separator'] {
  if (mark === undefined) return 'space';
  return /[:：;]/.test(mark) ? 'colon' : 'other';
}

function getSeverity(label: ClauseLabel, match: KindMatch): CriteriaProblem['severity'] | null {
  const { isUppercase, isLeading, separator } = label;
  const hasOperands = hasClauseOperands(match);
  const isKindEnglish = match.spelling === 'similar' || (match.spelling === 'exact' && !match.kind.includes('-'));
  const isUnmistakable = hasOperands || !isKindEnglish;
  if (isUppercase) {
    if (isUnmistakable || (separator !== 'space' && match.spelling === 'exact')) return 'error';
    return isLeading || separator !== 'space' ? 'warning' : null;
  }
  if (match.operands === '') return null;
  if (!isLeading) return separator === 'colon' && isUnmistakable ? 'warning' : null;
  const isLabelMisspelled = label.spelling === 'misspelled';
  if (separator === 'colon') return isUnmistakable || isLabelMisspelled ? 'error' : 'warning';
  if (match.spelling === 'exact' && (isLabelMisspelled || !isKindEnglish)) return 'error';
  return hasOperands || (!isKindEnglish && match.kind.includes('contains')) ? 'warning' : null;
}

function findProblemAfterLabel(label: ClauseLabel, text: string): CriteriaProblem | null {
  const cause = 'is not a clause, so it is not graded';
  const match = matchKind(text);
  if (match) {
    const severity = getSeverity(label, match);
    return severity && { severity, cause, fix: `Did you mean ${quoteExcerpt(formatSuggestion(match))}? ${REWORD}` };
  }
  if (label.separator !== 'colon' || !(label.isLeading || label.isUppercase)) return null;
  if (COMMAND.test(text)) return createWarning(cause, `Did you mean ${quoteExcerpt(`CHECK: run ${text}`)}?`);
  const unsupportedKind = UNSUPPORTED_KIND.exec(text)?.[0];
  const namesPath = unsupportedKind !== undefined && PATH.test(text.slice(unsupportedKind.length));
  return namesPath || (label.isUppercase && /\p{L}/u.test(text)) ? createWarning(cause, LABEL_FIX) : null;
}

/**
 * Finds a misspelled label or kind in `text`, which is prose or, with `isClauseBody`, the body of a valid clause.
 * In a body, only a label after `;` or in capitals with a colon counts: `make check` is part of the command.
 */
export function findMisspelledClause(text: string, isClauseBody: boolean): CriteriaProblem | null {
  const firstWordIndex = isClauseBody ? -1 : getFirstWordIndex(text);
  let firstWarning: CriteriaProblem | null = null;
  for (const { 0: word, index } of text.matchAll(LABEL_CANDIDATE)) {
    const spelling = matchLabel(word);
    if (!spelling) continue;
    const following = text.slice(index + word.length, index + LOOKAHEAD_LENGTH);
    const separatorMatch = SEPARATOR.exec(following);
    if (!separatorMatch) continue;
    const mark = separatorMatch.groups?.mark;
    const separator = classifySeparator(mark);
    const isUppercase = word === word.toUpperCase();
    const isLeading = isClauseBody ? /;\s*$/.test(text.slice(Math.max(0, index - 8), index)) : index <= firstWordIndex;
    if (isClauseBody && !isLeading && !(isUppercase && separator === 'colon')) continue;
    const label = { spelling, isUppercase, isLeading, separator } as const;
    const problem = findProblemAfterLabel(label, following.slice(separatorMatch[0].length).trimEnd());
    if (problem?.severity === 'error') return problem;
    firstWarning ??= problem;
  }
  return firstWarning;
}

/** Whether `line` is only a label, such as `Checks:`, which introduces a list. */
export function isLabelHeading(line: string): boolean {
  const word = /^(\p{L}{3,6})[\s`*_:：]*$/u.exec(line.slice(getFirstWordIndex(line)))?.[1];
  return word !== undefined && matchLabel(word) !== null;
}

/** Finds a clause with no label. `isInClauseList` is true below a label heading or another clause. */
export function findUnlabeledClause(line: string, isInClauseList: boolean): CriteriaProblem | null {
  const firstWordIndex = getFirstWordIndex(line);
  const text = line.slice(firstWordIndex, firstWordIndex + LOOKAHEAD_LENGTH);
  const match = /^(?:file|run|(?:not-)?contains)[\s-]/.test(text) ? matchKind(text) : null;
  if (match?.spelling !== 'exact' || match.operands === '') return null;
  if (!match.kind.includes('-') && !(isInClauseList && hasClauseOperands(match))) return null;
  const fix = `Did you mean ${quoteExcerpt(formatSuggestion(match))}?`;
  return createWarning('has no “CHECK:” label, so it is not graded', fix);
}
