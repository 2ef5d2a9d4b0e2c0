const UNITS: [pattern: RegExp, durationMs: number][] = [
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|wks?|weeks?)$/, 7 * 86_400_000],
];
const TERM = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)[\s,]*/gy;

/** Parses a duration such as `12h`, `2 days` or `1h 30m` to milliseconds. Returns null for any other text. */
export function parseDurationMs(text: string): number | null {
  const termsText = text
    .trim()
    .toLowerCase()
    .replace(/\sago$/, '');
  let totalMs = 0;
  let parsedLength = 0;
  for (const [term, amount, unit = ''] of termsText.matchAll(TERM)) {
    const unitMs = UNITS.find(([pattern]) => pattern.test(unit))?.[1];
    if (!unitMs) return null;
    totalMs += Number(amount) * unitMs;
    parsedLength += term.length;
  }
  return parsedLength > 0 && parsedLength === termsText.length ? totalMs : null;
}
