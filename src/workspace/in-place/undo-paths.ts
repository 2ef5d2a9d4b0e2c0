import { join } from 'node:path';

export const getUndoDirectory = (storeDirectory: string): string => join(storeDirectory, 'undo');

/** The files of one mission's undo data. `expiryMarker` replaces the other two when clean-up removes them. */
export function getUndoPaths(storeDirectory: string, key: string) {
  const copies = join(getUndoDirectory(storeDirectory), key);
  return { copies, record: `${copies}.json`, expiryMarker: `${copies}.expired` };
}
