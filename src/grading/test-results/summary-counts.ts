/** Sums the counts of `labels` in a summary such as `1 failed, 4 passed` or `1 failed | 4 passed (5)`. */
export function sumCounts(summary: string, labels: readonly string[]): number {
  let total = 0;
  for (const [, count, label = ''] of summary.matchAll(/\b(\d+) ([a-z]+)/g)) {
    if (labels.includes(label)) total += Number(count);
  }
  return total;
}
