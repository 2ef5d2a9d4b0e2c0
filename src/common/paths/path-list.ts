const MAX_LISTED_PATHS = 20;

/** Lists the first paths for a message, and counts the rest. */
export function formatPathList(paths: readonly string[]): string {
  const unlistedCount = paths.length - MAX_LISTED_PATHS;
  return paths.slice(0, MAX_LISTED_PATHS).join(', ') + (unlistedCount > 0 ? ` and ${unlistedCount} more` : '');
}
