import { ServiceError } from '../../common/errors.ts';
import { REDACTION_MARKER } from '../../common/redaction.ts';
import { formatSuggestion, matchKind } from './check-spelling.ts';
import { type Clause, iterateClauses, LINE_BREAK } from './clauses.ts';
import { getTypedNeedle, parseClauseBody } from './criteria.ts';
import { type CriteriaProblem, createError, createWarning, quoteExcerpt } from './criteria-problem.ts';
import { findMisspelledClause, findUnlabeledClause, isLabelHeading } from './misspelled-clauses.ts';
import { findCommandProblem, findNeedleProblem, findPathProblem } from './operand-problems.ts';

// Linting is separate from parsing, so that a stored offer always parses to the checks that it was stored with.

type LineProblem = CriteriaProblem & { line: string };

const MAX_WARNING_COUNT = 10;
const QUOTED_TEXT = /"[^"]*"|'[^']*'|`[^`]*`|“[^“”]*”/g;

const splitLines = (texts: readonly string[]): string[] => texts.join('\n').replaceAll('\r\n', '\n').split(LINE_BREAK);

function listClauseProblems({ body }: Clause, nextLine: string): (CriteriaProblem | null)[] {
  const check = parseClauseBody(body);
  // `parseChecks` reports a clause that does not parse.
  if (typeof check === 'string') return [];
  const problems = [findMisspelledClause(body.replace(QUOTED_TEXT, '""'), true)];
  if (body.includes(REDACTION_MARKER)) {
    problems.push(createWarning(`is graded against the literal text ${REDACTION_MARKER}`, 'Write the original value.'));
  }
  if (check.kind === 'run') return [...problems, findCommandProblem(check.command, nextLine)];
  const match = matchKind(body);
  if (match && match.kind !== check.kind) {
    const fix = `Did you mean ${quoteExcerpt(formatSuggestion(match))}? For a file of that name, write ./${check.path}.`;
    problems.push(createError(`is read as ${check.kind} with the path ${quoteExcerpt(check.path)}`, fix));
  }
  problems.push(findPathProblem(check.path));
  if (check.kind === 'file') return problems;
  if (check.kind === 'contains' && /^at[ -]least \d+ /i.test(getTypedNeedle(body))) {
    const cause = `searches for the literal text ${quoteExcerpt(check.needle)}`;
    problems.push(createWarning(cause, 'To count, write “CHECK: contains-at-least <path> <N> <needle>”.'));
  }
  return [...problems, findNeedleProblem(getTypedNeedle(body), check.needle, check.kind === 'not-contains')];
}

/** Yields at most one problem for each line, an error in preference to a warning, in time linear in the text. */
function* iterateProblems(texts: readonly string[]): Generator<LineProblem> {
  const lines = splitLines(texts);
  let isInClauseList = false;
  for (const [lineIndex, line] of lines.entries()) {
    if (line.trim() === '') continue;
    const clauses = [...iterateClauses(line)];
    const nextLine = lines[lineIndex + 1] ?? '';
    const continuation = nextLine.includes('CHECK:') ? '' : nextLine;
    const unlabeled: CriteriaProblem | null = clauses.length === 0 ? findUnlabeledClause(line, isInClauseList) : null;
    const problems = [
      findMisspelledClause(line.slice(0, clauses[0]?.index), false),
      unlabeled,
      ...clauses.flatMap((clause) => [
        ...listClauseProblems(clause, clause === clauses.at(-1) ? continuation : ''),
        findMisspelledClause(clause.trailingText, false),
      ]),
    ];
    isInClauseList = clauses.length > 0 || unlabeled !== null || isLabelHeading(line);
    const problem = problems.find((candidate) => candidate?.severity === 'error') ?? problems.find(Boolean);
    if (problem) yield { ...problem, line: line.trim() };
  }
}

const formatProblem = ({ line, cause, fix }: LineProblem): string => `${quoteExcerpt(line)} ${cause}. ${fix}`;

/**
 * Throws for the first line of `texts` that would be dropped or misread. A line that is also in `inheritedTexts`, the
 * stored text of a replayed mission, is exempt: `listCriteriaWarnings` reports it instead.
 */
export function assertUnambiguousCriteria(texts: readonly string[], inheritedTexts: readonly string[] = []): void {
  const inheritedLines = new Set(splitLines(inheritedTexts).map((line) => line.trim()));
  for (const problem of iterateProblems(texts)) {
    if (problem.severity === 'warning' || inheritedLines.has(problem.line)) continue;
    throw new ServiceError('invalid', 'unreadable-check', formatProblem(problem));
  }
}

/** One message for each distinct line of `texts` that may not be graded as its author expects. */
export function listCriteriaWarnings(texts: readonly string[]): string[] {
  const warnings = new Set<string>();
  for (const problem of iterateProblems(texts)) {
    warnings.add(formatProblem(problem));
    if (warnings.size > MAX_WARNING_COUNT) {
      return [
        ...[...warnings].slice(0, MAX_WARNING_COUNT),
        `Only the first ${MAX_WARNING_COUNT} lines with a warning are listed.`,
      ];
    }
  }
  return [...warnings];
}
