import { escapeRegExp } from '../../common/text/regexp.ts';
import { findCommandProblem } from '../../domain/criteria/operand-problems.ts';
import { formatHost, parseHostPattern } from '../../domain/mission/host-pattern.ts';
import { MAX_REVISIONS } from '../../domain/mission/offer.ts';
import { rejectValue } from './value-error.ts';

const MAX_TIMEOUT_HOURS = 6;
const DURATION_TERM = /(\d+(?:\.\d+)?)\s*(?:(ms)|(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:(?:ou)?rs?)?)\s*/gy;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

const isNumber = (value: unknown): value is number | bigint => typeof value === 'number' || typeof value === 'bigint';
const toScalarText = (value: unknown): string =>
  typeof value === 'string' || isNumber(value) ? String(value).trim().toLowerCase() : '';

/** Returns an empty string for a disabled command. */
export function parseCommand(value: unknown): string {
  const command = Array.isArray(value) && value.length === 1 ? value[0] : value;
  if (command === false) return '';
  if (Array.isArray(command)) {
    rejectValue('may be the words of one command or several commands. Give one string, as in "a && b".');
  }
  if (typeof command !== 'string') rejectValue('must be a command in quotes, or false for none.');
  if (/^\s*false\s*$/i.test(command)) rejectValue('is a command that always fails. For none, remove the quotes.');
  // The lint is for one line: a script may continue a line, or start a here-document.
  const problem = command.includes('\n') ? null : findCommandProblem(command.trim(), '');
  if (problem?.severity === 'error') rejectValue(`${problem.cause}. ${problem.fix}`);
  return command.includes('\0') ? rejectValue('has a NUL character.') : command.trim();
}

/** A number with no unit is in seconds. */
export function parseTimeoutMs(value: unknown): number {
  const text = toScalarText(value).replace(/^[\d.]+$/, '$&s');
  const terms = [...text.matchAll(DURATION_TERM)];
  if (terms.length === 0 || terms.map(([term]) => term).join('') !== text) {
    rejectValue('must be a duration such as "90s" or "10m", or a number of seconds.');
  }
  const totalMs = terms.reduce((sum, [, count, ...units]) => sum + Number(count) * (UNIT_MS[units.join('')] ?? 0), 0);
  if (totalMs >= 1000 && totalMs <= MAX_TIMEOUT_HOURS * 3_600_000) return Math.round(totalMs);
  return rejectValue(`must be from 1s to ${MAX_TIMEOUT_HOURS}h. A number with no unit is in seconds.`);
}

export function parseRevisionCount(value: unknown): number {
  const text = toScalarText(value);
  if (/^\d+$/.test(text) && Number(text) <= MAX_REVISIONS) return Number(text);
  return rejectValue(`must be a whole number from 0 to ${MAX_REVISIONS}.`);
}

/** Returns `host`, `host:port` or `*.domain` in lower case, or null. Of a URL, it keeps only the host and the port. */
export function toHostPattern(text: string): string | null {
  const [, scheme, authority = ''] = /^([a-z][a-z\d+]*:\/\/)?(?:[^/?#]*@)?([^/?#]*)/i.exec(text) ?? [];
  const pattern = parseHostPattern(authority);
  // Without a scheme, `git@host` and `https/host` are not URLs.
  if (!pattern || (!scheme && /@|^https?\//i.test(text))) return null;
  return `${pattern.isWildcard ? '*.' : ''}${formatHost(pattern)}`;
}

export function parseHost(entry: string): string {
  if (/[\s,;|]/.test(entry)) rejectValue('may be one host or several. Give a list, as in ["a", "b"].');
  if (entry.startsWith('.')) rejectValue(`may be a host or its subdomains. Write "${entry.slice(1)}" or "*${entry}".`);
  if (/^[\d.]+\/\d+$/.test(entry)) rejectValue('is an address range, which is not supported. Name each host.');
  return toHostPattern(entry) ?? rejectValue('must be a host, host:port, *.domain or a URL.');
}

/** Returns the value of the variable `name` as text. `source` is the text of the file. */
export function parseVariable(name: string, value: unknown, source: string): string {
  if (!/^[A-Za-z_]\w*$/.test(name) || name === '__proto__') {
    rejectValue('has an invalid name. Use letters, digits and underscores, and no digit first.');
  }
  if (/^(?:XMESH_|HOME$|TMPDIR$)/.test(name)) rejectValue('is reserved: xmesh sets HOME, TMPDIR and XMESH_*.');
  if (typeof value === 'boolean') return String(value);
  if (isNumber(value)) {
    const assignment = new RegExp(`\\b${name}["']?\\s*=\\s*${escapeRegExp(String(value))}(?![\\w.])`);
    return assignment.test(source)
      ? String(value)
      : rejectValue('is not the text as written. Put the value in quotes.');
  }
  if (typeof value !== 'string') rejectValue('must be a string, a number or a boolean. Put the value in quotes.');
  if (new RegExp(`\\$\\{?${name}\\b`).test(value)) rejectValue(`refers to $${name}, but values are literal.`);
  return value.includes('\0') ? rejectValue('has a NUL character.') : value;
}
