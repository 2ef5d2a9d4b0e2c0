import type { ServiceError } from '../../common/errors.ts';
import { ApiError } from '../../contract/client.ts';

const USAGE_HINT = 'Add --help for the usage.';
const formatReplayHint = (key: string): string => `To try again: xmesh replay ${key}`;

/**
 * The CLI's hint for each error code whose service hint names a REST route or a JSON field.
 * `id` is the mission key, id or name that the CLI sent. Nothing here may match the text of a message or a hint.
 */
const HINTS_BY_CODE: Record<string, (id: string) => string> = {
  'bad-body': () => USAGE_HINT,
  'bad-query': () => USAGE_HINT,
  'unreadable-check': () =>
    'Correct the clause, or reword it without “CHECK:” if it is prose. A command follows run, as in --check "run npm test".',
  'no-such-mission': () => '`xmesh status` lists them.',
  'no-such-page': () => '`xmesh eod --list` lists them.',
  'no-such-card': () => '`xmesh approve` lists them.',
  'no-such-grant': () => '`xmesh grants` lists them.',
  'no-such-credential': () =>
    '`xmesh credentials` lists them. To replace a built-in passcode, delete its file and restart xmesh.',
  'not-settled': () => 'xmesh eod',
  'not-rulable': formatReplayHint,
  'not-reviewable': formatReplayHint,
  'already-booked': formatReplayHint,
  // A card's id is its mission's key with another prefix.
  'already-decided': (cardId) => formatReplayHint(cardId.replace(/^card-/, 'mission-')),
  'not-replayable': (key) => `\`xmesh status ${key}\` shows its parent. Run: xmesh rca <parent> --deep`,
  'no-break': (key) => `\`xmesh status ${key}\` shows its parent. Run: xmesh rca <parent>`,
  'not-deferred': (key) => `\`xmesh status ${key}\` says what else it waits for, if anything.`,
};

/** The request fields that are also CLI options. The service quotes a field name in backticks. */
const OPTION_FIELD = /`(workspace|isolation|after|revisions|protect|maxUsd|budgetUsd|role|status|limit|cursor|note)`/g;
const formatOptionName = (_match: string, field: string): string => `--${field.replace('Usd', '-usd')}`;

/** The error's message and hint, with subcommands and options in place of routes and request fields. */
export function formatCliError(error: ServiceError | ApiError): string {
  const { code, message, hint } = error instanceof ApiError ? error.error : error;
  const requestedId = (error instanceof ApiError && error.requestedId) || '<key>';
  // An error with no hint has no remedy: `not-reviewable`, for example, has one only for a settled mission.
  const cliHint = hint && (HINTS_BY_CODE[code]?.(requestedId) ?? hint);
  const text = cliHint ? `${message}\n${cliHint}` : message;
  // Other errors may quote a clause or a check's output, which must be printed unchanged.
  const isFieldError = code.startsWith('bad-') || code === 'check-path';
  return isFieldError ? text.replace(OPTION_FIELD, formatOptionName) : text;
}
