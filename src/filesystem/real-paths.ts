import { realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

export function tryRealPath(path: string): string | null {
  try {
    return realpathSync.native(path);
  } catch {
    // A path that is missing, inaccessible or a link cycle has no real path.
    return null;
  }
}

/** The real path that `path` has, or would have once created: links in its existing ancestors are resolved. */
export function resolveFutureRealPath(path: string): string {
  const realPath = tryRealPath(path);
  if (realPath !== null) return realPath;
  return dirname(path) === path ? path : join(resolveFutureRealPath(dirname(path)), basename(path));
}
