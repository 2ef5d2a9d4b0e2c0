/** Returns the source of a regular expression that matches `text` literally. */
export const escapeRegExp = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

const FILE_NAME_CHARACTER = '[\\p{L}\\p{N}_@+~-]';

/** Rewrites each path under `workspace` in `text` to the same path under `directory`. Sibling paths are unchanged. */
export function rewriteWorkspacePaths(text: string, workspace: string, directory: string): string {
  if (directory === workspace) return text;
  const workspacePattern = `(?<![\\p{L}\\p{N}_./-])${escapeRegExp(workspace)}(?!\\.?${FILE_NAME_CHARACTER})`;
  return text.replace(new RegExp(workspacePattern, 'gu'), () => directory);
}
