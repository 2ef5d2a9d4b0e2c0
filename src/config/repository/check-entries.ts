import { ServiceError } from '../../common/errors.ts';
import { matchKind } from '../../domain/criteria/check-spelling.ts';
import { formatClause, parseChecks } from '../../domain/criteria/criteria.ts';
import { assertUnambiguousCriteria } from '../../domain/criteria/criteria-lint.ts';
import { rejectValue } from './value-error.ts';

const LABEL = /^check\s?:\s*/i;
/** A sentence, a misspelled label, or a kind of check that does not exist. */
const UNLIKELY_COMMAND = /^(?:\p{Lu}\p{Ll}+\s|\p{L}+:(?:\s|$)|(?:exists?|matches|regexp?|includes)\s)/u;
const COMMAND_FIX = 'If it is a command, start it with "run ".';

const isClause = (line: string): boolean => LABEL.test(line) || matchKind(line)?.spelling === 'exact';

function toClause(line: string): string {
  if (isClause(line)) return `CHECK: ${line.replace(LABEL, '')}`;
  const match = matchKind(line);
  // `bun` resembles `run` as an English word does, and is a command.
  if (match && (match.spelling === 'misspelled' || match.kind !== 'run')) {
    rejectValue(`is ambiguous. Did you mean "${match.kind} ${match.operands}"? ${COMMAND_FIX}`);
  }
  if (UNLIKELY_COMMAND.test(line)) {
    rejectValue(`starts with none of run, file, contains, not-contains and contains-at-least. ${COMMAND_FIX}`);
  }
  return `CHECK: run ${line}`;
}

/** Converts one entry of `checks` to canonical clauses, with paths relative to `root`. */
export function parseCheckEntry(entry: string, root: string): string[] {
  const lines = entry.split('\n').flatMap((line) => line.trim() || []);
  if (lines.length > 1 && !lines.every(isClause)) {
    rejectValue('has several lines, which may be one script or several checks. Give one check in each entry.');
  }
  const clauses = lines.map(toClause);
  try {
    const { checks } = parseChecks(clauses, root);
    assertUnambiguousCriteria(clauses);
    return checks.map((check) => formatClause(check, root));
  } catch (error) {
    if (!(error instanceof ServiceError)) throw error;
    return rejectValue(`is not a valid check. ${error.message}`);
  }
}
