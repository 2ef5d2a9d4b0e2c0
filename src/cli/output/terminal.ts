import { styleText } from 'node:util';

// All CLI output goes through this module, so that text from an agent or a user cannot inject terminal escape sequences.

const UNPRINTABLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const COLUMN_GAP = 2;
const MIN_LAST_COLUMN_WIDTH = 24;

/** Replaces each control character with its JSON escape, which is visible and leaves a JSON value unchanged. */
export const escapeControlCharacters = (text: string): string =>
  text.replace(UNPRINTABLE, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`);

export function printLines(...lines: string[]): void {
  if (lines.length > 0) process.stdout.write(`${escapeControlCharacters(lines.join('\n'))}\n`);
}

/** Prints progress, warnings and errors to standard error, so that piped output excludes them. */
export function printDiagnostic(...lines: string[]): void {
  if (lines.length > 0) process.stderr.write(`${escapeControlCharacters(lines.join('\n'))}\n`);
}

export function printHeading(text: string): void {
  const { stdout } = process;
  const escapedText = escapeControlCharacters(text);
  const hasColors = stdout.isTTY && stdout.hasColors();
  stdout.write(`${hasColors ? styleText('bold', escapedText) : escapedText}\n`);
}

/** Prints `lines` under `title`, or nothing if `lines` is empty. */
export function printSection(title: string, lines: string[]): void {
  if (lines.length === 0) return;
  printLines('');
  printHeading(title);
  printLines(...lines.map((line) => formatHangingIndent('  ', line)));
}

export const printJson = (value: unknown): void => printLines(JSON.stringify(value, null, 2));

/** Indents continuation lines to the width of `prefix`, so that they cannot be mistaken for the CLI's own output. */
export const formatHangingIndent = (prefix: string, text: string): string =>
  prefix + text.trimEnd().replace(/\r?\n/g, `\n${' '.repeat(prefix.length)}`);

export const collapseWhitespace = (text: string): string => text.replace(/\s+/g, ' ').trim();

export function truncateText(text: string, width: number): string {
  return text.length > width ? `${text.slice(0, width - 1).replace(/[\ud800-\udbff]$/, '')}…` : text;
}

/** Formats `rows` as aligned lines. On a terminal, the last column is truncated to the terminal's width. */
export function formatTable(rows: (string | number | null)[][]): string[] {
  const cells = rows.map((row) => row.map((cell) => escapeControlCharacters(collapseWhitespace(String(cell ?? '-')))));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  return cells.map((row) => {
    const leadingCells = row.slice(0, -1).map((cell, column) => cell.padEnd((widths[column] ?? 0) + COLUMN_GAP));
    const remainingWidth =
      (process.stdout.columns || Number.POSITIVE_INFINITY) - leadingCells.join('').length - COLUMN_GAP;
    return [...leadingCells, truncateText(row.at(-1) ?? '', Math.max(remainingWidth, MIN_LAST_COLUMN_WIDTH))]
      .join('')
      .trimEnd();
  });
}

export type CommandSuggestion = [command: string, description: string];

/** Prints the commands that the user may run next, each with its description. */
export const printSuggestions = (...suggestions: CommandSuggestion[]): void =>
  printSection('Next', formatTable(suggestions.map(([command, description]) => [command, `# ${description}`])));

export const quoteShellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

export const formatUsd = (usd: number | null): string =>
  usd === null ? 'unknown' : `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;

export function formatAge(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / (24 * 60))}d ago`;
}
