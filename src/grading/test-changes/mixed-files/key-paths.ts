export type Table = Record<string, unknown>;
export type KeyPath = readonly string[];

const isTable = (value: unknown): value is Table =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Returns null if `text` is not a JSON object. */
export function parseJsonTable(text: string): Table | null {
  try {
    const value: unknown = JSON.parse(text.replace(/^\uFEFF/, ''));
    return isTable(value) ? value : null;
  } catch {
    return null;
  }
}

export const selectKey = (document: unknown, path: KeyPath): unknown =>
  path.reduce((value, key) => (isTable(value) && Object.hasOwn(value, key) ? value[key] : undefined), document);

/** A copy of `document` with `value` at `path`. Undefined removes the key, and each table that this leaves empty. */
export function replaceKey(document: unknown, [key, ...rest]: KeyPath, value: unknown): unknown {
  if (key === undefined) return value;
  const child = replaceKey(selectKey(document, [key]), rest, value);
  const table = { ...(isTable(document) ? document : {}), [key]: child };
  if (child === undefined) delete table[key];
  return Object.keys(table).length > 0 ? table : undefined;
}
