/** Whether at most `maxEditCount` insertions, deletions, substitutions or transpositions turn `left` into `right`. */
export function isWithinEditDistance(left: string, right: string, maxEditCount: number): boolean {
  if (left === right) return true;
  if (maxEditCount === 0 || Math.abs(left.length - right.length) > maxEditCount) return false;
  let index = 0;
  while (left[index] === right[index]) index += 1;
  const matchesAfter = (leftSkip: number, rightSkip: number) =>
    isWithinEditDistance(left.slice(index + leftSkip), right.slice(index + rightSkip), maxEditCount - 1);
  const isTransposed = left[index] === right[index + 1] && left[index + 1] === right[index];
  return matchesAfter(1, 1) || matchesAfter(1, 0) || matchesAfter(0, 1) || (isTransposed && matchesAfter(2, 2));
}
