import { ServiceError } from '../common/errors.ts';
import { ApiError } from '../contract/client.ts';
import { isServiceUnavailable } from '../contract/connection.ts';
import { isMissionFinished } from '../contract/mission-status.ts';
import type { MissionView } from '../contract/mission-view.ts';
import { formatCliError } from './output/errors.ts';
import { printDiagnostic } from './output/terminal.ts';

export const EXIT_CODES = {
  ok: 0,
  finding: 1,
  badInput: 2,
  unavailable: 3,
  refused: 4,
  noCounterparty: 5,
  stillOpen: 6,
  internalError: 70,
} as const;

const EXIT_CODES_BY_OUTCOME = {
  matched: EXIT_CODES.ok,
  break: EXIT_CODES.finding,
  'no-counterparty': EXIT_CODES.noCounterparty,
};

export const EXIT_CODES_HELP = `
Exit codes:
  0   done; with --wait, it matches
  1   a finding: a break, a failed check, a damaged blotter, a FAIL from doctor
  2   bad input, or no such mission
  3   the service is not running, or cannot start
  4   refused: the passcode, the role, or the mission's state
  5   with --wait: no counterparty (root cause, withdrawn or unreviewed)
  6   with --wait: still open when --timeout ended
  70  an internal error in xmesh`;

export function getMissionExitCode(mission: MissionView): number {
  if (!isMissionFinished(mission)) return EXIT_CODES.stillOpen;
  const { ruling, settlement, provisional, status, queued } = mission;
  if (queued) return EXIT_CODES.finding;
  if (ruling) return ruling.verdict === 'validated' ? EXIT_CODES.ok : EXIT_CODES.finding;
  // A deep report is never settled, so it succeeds when it is delivered.
  const defaultOutcome = status === 'delivered' ? 'matched' : 'no-counterparty';
  return EXIT_CODES_BY_OUTCOME[(settlement ?? provisional)?.outcome ?? defaultOutcome];
}

/** Prints `error`, and returns the exit code for it. Only an internal error prints a stack trace. */
export function reportFailure(error: unknown): number {
  if (!(error instanceof ApiError || error instanceof ServiceError)) {
    printDiagnostic(`xmesh: ${error instanceof Error ? error.stack : error}`);
    return EXIT_CODES.internalError;
  }
  printDiagnostic(`xmesh: ${formatCliError(error)}`);
  if (isServiceUnavailable(error) || error.status === 503) return EXIT_CODES.unavailable;
  if ([401, 403, 409].includes(error.status)) return EXIT_CODES.refused;
  return error.status >= 500 ? EXIT_CODES.internalError : EXIT_CODES.badInput;
}
