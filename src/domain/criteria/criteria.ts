import { posix } from 'node:path';
import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { checkProofShape } from '../proof/proof.ts';
import { formatSuggestion, matchKind } from './check-spelling.ts';
import { type Clause, getClosingDelimiter, iterateClauses } from './clauses.ts';
import { quoteExcerpt } from './criteria-problem.ts';
import { findNeedleProblem } from './operand-problems.ts';

const checkBaseSchema = z.object({
  /** It comes from `hiddenCriteria`. In a booking, the entry is then anonymous. */
  isHidden: z.literal(true).optional(),
});

export const checkSchema = z.discriminatedUnion('kind', [
  checkBaseSchema.extend({ kind: z.literal('file'), path: z.string() }),
  checkBaseSchema.extend({ kind: z.enum(['contains', 'not-contains']), path: z.string(), needle: z.string() }),
  checkBaseSchema.extend({
    kind: z.literal('contains-at-least'),
    path: z.string(),
    count: z.number(),
    needle: z.string(),
  }),
  checkBaseSchema.extend({ kind: z.literal('run'), command: z.string() }),
]);
export type Check = z.infer<typeof checkSchema>;

export const outputLogSchema = z.object({ hash: z.string(), byteCount: z.int(), isTruncated: z.boolean() });

export const gradedCheckSchema = checkSchema.and(
  z.object({
    substantive: z.boolean(),
    passed: z.boolean().nullable(),
    reason: z.string().nullable(),
    /** The output of a `run` check, truncated and redacted. */
    output: z.string().optional(),
    couldNotStart: z.boolean().optional(),
    /** The whole output of a `run` check, which is stored in the state tree under its hash. */
    outputLog: outputLogSchema.optional(),
    /** Set if the check failed because of its environment, and not because of the delivery. Names the cause. */
    environmentProblem: z.string().optional(),
    ...checkProofShape,
  }),
);
export type GradedCheck = z.infer<typeof gradedCheckSchema>;

const MAX_CHECKS = 200;
const MAX_CLAUSE_LENGTH = 16_384;
const QUOTES = ['"', "'", '`', '“', '‘'];

const CHECK_KINDS_HELP =
  'The five kinds are: CHECK: file <path>; CHECK: contains <path> <needle>; CHECK: not-contains <path> <needle>; ' +
  'CHECK: contains-at-least <path> <N> <needle>; CHECK: run <command>';

export const CHECK_GRAMMAR = `Criteria are prose plus clauses of exactly five kinds, one to a line:
CHECK: file <path> (the file exists; not substantive)
CHECK: contains <path> <needle> (the file holds the needle)
CHECK: not-contains <path> <needle> (the file exists and does not hold it; not substantive)
CHECK: contains-at-least <path> <N> <needle> (it holds N or more, not overlapping)
CHECK: run <command> (the command exits 0 in the workspace, sandboxed, with no network)
A path is relative to the workspace or absolute under it, and quoted if it has spaces. A needle is literal, \
case-sensitive text: the rest of the clause, less one pair of enclosing quotes. A document whose status line reads \
in progress, draft, scaffold or pending fails every substantive check against it. A delivery with no substantive \
check is a break.`;

/** `file` and `not-contains` are not substantive, because an empty file passes both. */
export const isSubstantive = (check: Check): boolean => check.kind !== 'file' && check.kind !== 'not-contains';

export const toUngradedCheck = (check: Check): GradedCheck => ({
  ...check,
  substantive: isSubstantive(check),
  passed: null,
  reason: null,
});

/** Splits off the first word, or the first quoted string. */
function splitFirstArgument(text: string): [argument: string, rest: string] {
  const quote = text.charAt(0);
  const closerIndex = QUOTES.includes(quote) ? text.indexOf(getClosingDelimiter(quote), 1) : -1;
  if (closerIndex > 0 && !/\S/.test(text.charAt(closerIndex + 1)))
    return [text.slice(1, closerIndex), text.slice(closerIndex + 1).trimStart()];
  const spaceIndex = text.search(/\s/);
  return spaceIndex < 0 ? [text, ''] : [text.slice(0, spaceIndex), text.slice(spaceIndex).trimStart()];
}

function stripQuotes(text: string, quotes: readonly string[]): string {
  const quote = text.charAt(0);
  const isEnclosed = quotes.includes(quote) && text.indexOf(getClosingDelimiter(quote), 1) === text.length - 1;
  return isEnclosed ? text.slice(1, -1) : text;
}

/** Returns the check with its path as typed, or a string that describes the syntax error. */
export function parseClauseBody(body: string): Check | string {
  if (body.length > MAX_CLAUSE_LENGTH) return `it is longer than ${MAX_CLAUSE_LENGTH} characters`;
  if (body.includes('\0')) return 'it contains a NUL character';
  const [word, operands] = splitFirstArgument(stripQuotes(body, ['`']));
  const kind = word.toLowerCase().replace(/^[*_]{1,3}|[*_]{1,3}$/g, '');
  if (kind === 'run') {
    const command = stripQuotes(operands, ['`']).trim();
    return command === '' ? 'it has no command' : { kind, command };
  }
  if (kind !== 'file' && kind !== 'contains' && kind !== 'not-contains' && kind !== 'contains-at-least') {
    return 'it names no kind of check';
  }
  const [path, rest] = splitFirstArgument(operands);
  if (path === '') return 'it has no path';
  if (kind === 'file') return rest === '' ? { kind, path } : 'text follows its path (quote a path that has spaces)';
  const [digits, typedNeedle] = kind === 'contains-at-least' ? splitFirstArgument(rest) : ['1', rest];
  const count = /^\d{1,15}$/.test(digits) ? Number(digits) : 0;
  if (count < 1) return 'N must be a whole number, 1 or more';
  const needle = stripQuotes(typedNeedle, QUOTES);
  if (needle === '') return 'its needle is empty';
  return kind === 'contains-at-least' ? { kind, path, count, needle } : { kind, path, needle };
}

/** The needle of a clause that `parseClauseBody` accepts, with any enclosing quotes. */
export function getTypedNeedle(body: string): string {
  const [kind, operands] = splitFirstArgument(stripQuotes(body, ['`']));
  const [, afterPath] = splitFirstArgument(operands);
  return /at-least/i.test(kind) ? splitFirstArgument(afterPath)[1] : afterPath;
}

const toRelativePath = (directory: string, path: string): string => path.slice(directory.length).replace(/^\//, '');

function resolveCheckPath(typed: string, workspace: string, aliases: readonly string[]): string {
  const createPathError = (problem: string) =>
    new ServiceError(
      'invalid',
      'check-path',
      `The check path ${truncateMiddle(typed, 400)} ${problem}.`,
      `Name a file under ${workspace}, by a path relative to it or an absolute one.`,
    );
  if (typed === '~' || typed.startsWith('~/')) throw createPathError('starts with ~, which only a shell expands');
  const path = posix.resolve(workspace, typed);
  const root = [workspace, ...aliases].map((root) => posix.resolve('/', root)).find((root) => isPathWithin(root, path));
  if (root === undefined) throw createPathError('is outside the workspace');
  if (root === path) throw createPathError('is the workspace itself, not a file in it');
  return posix.resolve(workspace, toRelativePath(root, path));
}

function parseClauseOrThrow({ typed, body }: Clause): Check {
  const check = parseClauseBody(body);
  if (typeof check !== 'string') return check;
  const match = matchKind(body);
  const suggestion =
    match && match.spelling !== 'exact' ? ` Did you mean ${quoteExcerpt(formatSuggestion(match))}?` : '';
  throw new ServiceError(
    'invalid',
    'unreadable-check',
    `Cannot read the clause “${truncateMiddle(typed, 400)}”: ${check}.${suggestion} ${CHECK_KINDS_HELP}`,
    'Correct the clause, or reword it without “CHECK:” if it is prose.',
  );
}

/** Equal for two checks that test the same thing, in any order of their fields. */
export const getCheckIdentity = (check: Check): string =>
  JSON.stringify('needle' in check ? { ...check, needle: check.needle.normalize() } : check, Object.keys(check).sort());

/** `aliases` are other paths of `workspace`, such as the one typed before symlinks were resolved. */
export function parseChecks(
  texts: readonly string[],
  workspace: string,
  aliases: readonly string[] = [],
): { checks: Check[]; namesAbsolutePath: boolean } {
  const checks = new Map<string, Check>();
  let namesAbsolutePath = false;
  for (const clause of iterateClauses(texts.join('\n'))) {
    const check = parseClauseOrThrow(clause);
    if (check.kind !== 'run') {
      namesAbsolutePath ||= check.path.startsWith('/');
      check.path = resolveCheckPath(check.path, workspace, aliases);
    }
    const identity = getCheckIdentity(check);
    if (!checks.has(identity)) checks.set(identity, check);
    if (checks.size > MAX_CHECKS) {
      const hint = 'Put them in a script, and name it in one run check.';
      throw new ServiceError(
        'invalid',
        'too-many-checks',
        `An offer may have at most ${MAX_CHECKS} distinct checks.`,
        hint,
      );
    }
  }
  return { checks: [...checks.values()], namesAbsolutePath };
}

/** The absolute paths in the clauses of `texts`. Clauses that do not parse are skipped. */
export function listAbsoluteCheckPaths(texts: readonly string[]): string[] {
  const paths = new Set<string>();
  for (const { body } of iterateClauses(texts.join('\n'))) {
    const check = parseClauseBody(body);
    if (typeof check === 'string' || check.kind === 'run') continue;
    if (check.path.startsWith('/')) paths.add(posix.resolve('/', check.path));
  }
  return [...paths];
}

/** Quotes `value` only if `parseOperand` needs that to return it. A final `;` would be parsed as a separator. */
function quoteOperand(value: string, parseOperand: (spelling: string) => string, requiresQuotes = false): string {
  const isBare = !requiresQuotes && value === value.trim() && !value.endsWith(';');
  const spellings = [...(isBare ? [value] : []), ...QUOTES.map((quote) => quote + value + getClosingDelimiter(quote))];
  return spellings.find((spelling) => parseOperand(spelling) === value) ?? value;
}

function formatClauseBody(check: Check, workspace: string): string {
  if (check.kind === 'run') return `run ${quoteOperand(check.command, (text) => stripQuotes(text, ['`']))}`;
  const relative = toRelativePath(workspace, check.path);
  const path = quoteOperand(
    /^[~"'`“‘]/.test(relative) ? `./${relative}` : relative,
    (text) => splitFirstArgument(text)[0],
  );
  if (check.kind === 'file') return `file ${path}`;
  const count = check.kind === 'contains-at-least' ? ` ${check.count}` : '';
  const requiresQuotes =
    findNeedleProblem(check.needle, check.needle, check.kind === 'not-contains')?.severity === 'error';
  return `${check.kind} ${path}${count} ${quoteOperand(check.needle, (text) => stripQuotes(text, QUOTES), requiresQuotes)}`;
}

/** The canonical clause, with a relative path. Parsing it returns the same check. */
export function formatClause(check: Check, workspace: string): string {
  const body = formatClauseBody(check, workspace);
  return `CHECK: ${body}${body.endsWith(';') ? ' ;' : ''}`;
}
