import { open } from 'node:fs/promises';
import { dirname, join, relative, resolve } from 'node:path';
import { isPathWithin } from '../common/paths/containment.ts';
import { listAncestorDirectories } from '../common/paths/hierarchy.ts';
import {
  ignoreInaccessible,
  isSafeRelativePath,
  listFilesAt,
  tryFileOperation,
  tryLstat,
} from '../filesystem/file-operations.ts';
import { resolveFutureRealPath, tryRealPath } from '../filesystem/real-paths.ts';
import { findRepository } from '../git/git-runner.ts';

type InstructionFileName = 'CLAUDE.md' | 'AGENTS.md';

const MAX_FILE_BYTES = 32 * 1024;
const MAX_TOTAL_BYTES = 64 * 1024;
const MAX_FILE_COUNT = 200;
const MAX_IMPORT_DEPTH = 5;
const CODE = /^ {0,3}(```|~~~)[\s\S]*?^ {0,3}\1|`[^`\n]*`/gm;
const IMPORT = /(?<=^|\s)@((?:\\ |[^\s#])+)/g;

/** The paths that `text` imports with `@path` outside code. Punctuation after a path may belong to the sentence. */
const listImports = (text: string): string[] =>
  [...text.replace(CODE, '').matchAll(IMPORT)].flatMap(([, path = '']) =>
    [path, path.replace(/[.,;:!?)]{1,3}$/, '')].map((candidate) => candidate.replaceAll('\\ ', ' ')),
  );

const listRuleFiles = (directory: string): string[] =>
  (tryFileOperation(() => listFilesAt(directory, '.claude/rules')) ?? []).filter((path) => path.endsWith('.md')).sort();

/** Returns null for an inaccessible or binary file. */
async function readTruncated(path: string, name: string, maxBytes: number): Promise<string | null> {
  const file = await open(path).catch(ignoreInaccessible);
  if (!file) return null;
  const { buffer, bytesRead } = await file.read(Buffer.alloc(maxBytes + 1)).finally(() => file.close());
  if (buffer.subarray(0, bytesRead).includes(0)) return null;
  const text = new TextDecoder().decode(buffer.subarray(0, Math.min(bytesRead, maxBytes)), { stream: true });
  const truncationMarker = bytesRead > maxBytes ? `\n[… cut here; the rest is in ${name} …]` : '';
  return text.replaceAll('\r\n', '\n').trim() + truncationMarker;
}

/**
 * Reads the instruction files and their imports, from the repository's root down to `workspace`. A directory with no
 * `preferredName` file contributes the other vendor's. A file is skipped if it is outside the repository, or if
 * `isDenied` is true for its path.
 */
export async function readInstructions(
  workspace: string,
  preferredName: InstructionFileName,
  isDenied: (path: string) => boolean = () => false,
): Promise<string | null> {
  const cwd = resolveFutureRealPath(workspace);
  const root = findRepository(cwd)?.root ?? cwd;
  const sections = new Map<string, { name: string; text: string }>();
  let remainingBytes = MAX_TOTAL_BYTES;

  /** Returns whether the file at `path` has text. */
  async function addFile(path: string, depth = 0): Promise<boolean> {
    const realPath = tryRealPath(path);
    if (!realPath || !isSafeRelativePath(relative(root, realPath)) || !tryLstat(realPath)?.isFile()) return false;
    if (sections.has(realPath)) return true;
    if (sections.size >= MAX_FILE_COUNT || isDenied(path) || isDenied(realPath)) return false;
    const name = relative(cwd, path);
    const text = await readTruncated(realPath, name, Math.min(MAX_FILE_BYTES, remainingBytes));
    if (!text) return false;
    sections.set(realPath, { name, text });
    remainingBytes = Math.max(0, remainingBytes - Buffer.byteLength(text));
    if (depth < MAX_IMPORT_DEPTH)
      for (const importedPath of listImports(text)) await addFile(resolve(dirname(realPath), importedPath), depth + 1);
    return true;
  }

  const addVendorFiles = {
    'AGENTS.md': async (directory: string) =>
      (await addFile(join(directory, 'AGENTS.override.md'))) || addFile(join(directory, 'AGENTS.md')),
    async 'CLAUDE.md'(directory: string) {
      const hasMainFile = await addFile(join(directory, 'CLAUDE.md'));
      const hasNestedFile = await addFile(join(directory, '.claude/CLAUDE.md'));
      for (const name of [...listRuleFiles(directory), 'CLAUDE.local.md']) await addFile(join(directory, name));
      return hasMainFile || hasNestedFile;
    },
  };
  const fallbackName = preferredName === 'CLAUDE.md' ? 'AGENTS.md' : 'CLAUDE.md';
  for (const directory of [cwd, ...listAncestorDirectories(cwd)].filter((path) => isPathWithin(root, path)).reverse()) {
    if (!(await addVendorFiles[preferredName](directory))) await addVendorFiles[fallbackName](directory);
  }
  const formatted = [...sections.values()].map(({ name, text }) =>
    sections.size === 1 && !name.startsWith('../') ? text : `From ${name}:\n\n${text}`,
  );
  return formatted.join('\n\n') || null;
}
