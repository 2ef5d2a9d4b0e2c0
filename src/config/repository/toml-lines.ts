import { parse } from 'smol-toml';

/** Each completes a document that was cut inside a multi-line value. */
const CLOSERS = ['', ']', '}', '"""', "'''", '"""]', "''']", ']]', '}]', ']}'];

function parsePrefix(prefix: string): unknown {
  for (const closer of CLOSERS) {
    try {
      return parse(`${prefix}\n${closer}`, { integersAsBigInt: true });
    } catch {
      // The prefix needs another closer.
    }
  }
  return undefined;
}

/** An index into a value that is not an array selects that value, since a single string may stand for a list. */
export const selectValue = (document: unknown, path: readonly PropertyKey[]): unknown =>
  path.reduce(
    (value, key) => (typeof key === 'number' && !Array.isArray(value) ? value : Object(value)[key]),
    document,
  );

/**
 * The number of the line on which the value at `path` starts in the valid TOML `text`. The parser reports no
 * positions, so this is a binary search for the shortest prefix that defines the value.
 */
export function findLineNumber(text: string, path: readonly PropertyKey[]): number {
  const lines = text.split('\n');
  let low = 1;
  let high = lines.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (selectValue(parsePrefix(lines.slice(0, middle).join('\n')), path) === undefined) low = middle + 1;
    else high = middle;
  }
  return low;
}
