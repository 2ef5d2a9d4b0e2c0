/** Replaces a leading `~` path segment with `homeDirectory`. `~user` and `~$draft.docx` are returned unchanged. */
export const expandHome = (path: string, homeDirectory: string): string =>
  path.replace(/^\s*~(?:\/|\s*$)/, (prefix) =>
    prefix.endsWith('/') ? `${homeDirectory.replace(/\/+$/, '')}/` : homeDirectory,
  );
