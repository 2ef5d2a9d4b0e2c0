/** Replaces the middle of `text` with a truncation marker if it is longer than `maxLength`. */
export function truncateMiddle(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const halfLength = Math.floor(maxLength / 2);
  // Truncation must not split a surrogate pair.
  const head = text.slice(0, halfLength).replace(/[\ud800-\udbff]$/, '');
  const tail = text.slice(-halfLength).replace(/^[\udc00-\udfff]/, '');
  return `${head}\n[… ${text.length - head.length - tail.length} characters cut …]\n${tail}`;
}

const MAX_FIRST_LINE_LENGTH = 200;

export const truncateToFirstLine = (text: string): string =>
  (text.split('\n', 1)[0] ?? '').slice(0, MAX_FIRST_LINE_LENGTH).toWellFormed();
