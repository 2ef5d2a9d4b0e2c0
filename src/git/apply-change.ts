import fs from 'node:fs';
import { join } from 'node:path';
import { isChangelogPath, removeChangelogEntries, uniteChangelogAdditions } from '../domain/landing/changelog-union.ts';
import { encodeBytes } from '../filesystem/path-encoding.ts';
import { type Checkout, type ConflictEntry, mergeTrees } from './checkout.ts';

/** Longer than any heading's underline, which could otherwise be taken for a marker. */
const MARKER_SIZE = 200;
const formatMarker = (character: string) => `[${character}]{${MARKER_SIZE}}[^\\n]*\\n`;
const CONFLICT_HUNK = new RegExp([...'<|=>'].map(formatMarker).join('([^]*?)'), 'g');
/** `git merge-file` exits with the number of conflicts, up to 127, and with 255 for a binary file. */
const MERGE_FILE_EXIT_CODES = [...Array(128).keys(), 255];

/** The change from the commit `base` to the tree-ish `commit`. A revert may also remove entries from a changelog. */
type Change = { base: string; commit: string; isRevert?: boolean };

function resolveHunk([ours = '', base = '', theirs = '']: string[], isRevert: boolean): string | null {
  if (base === '') return uniteChangelogAdditions(ours, theirs);
  return isRevert && theirs === '' ? removeChangelogEntries(ours, base) : null;
}

/** Returns the index entry of the merged changelog, or null if a conflict in it is more than added entries. */
async function mergeChangelog(
  { git }: Checkout,
  directory: string,
  stages: readonly ConflictEntry[],
  isRevert: boolean,
): Promise<string | null> {
  const [base, ours, theirs] = [1, 2, 3].map((stage) => stages.find((entry) => entry.stage === stage));
  if (!ours || ours.mode !== theirs?.mode || !ours.mode.startsWith('100')) return null;
  const files = await Promise.all(
    [ours, base, theirs].map(async (entry, index) => {
      const file = join(directory, `version-${index}`);
      fs.writeFileSync(file, encodeBytes(entry ? await git(['cat-file', 'blob', entry.hash]) : ''));
      return file;
    }),
  );
  const markedText = await git(['merge-file', '-p', '--diff3', `--marker-size=${MARKER_SIZE}`, ...files], {
    allowedExitCodes: MERGE_FILE_EXIT_CODES,
  });
  let isResolved = markedText !== '';
  const text = markedText.replace(CONFLICT_HUNK, (_hunk, ...sides: string[]) => {
    const resolution = resolveHunk(sides, isRevert);
    isResolved &&= resolution !== null;
    return resolution ?? '';
  });
  if (!isResolved) return null;
  const hash = await git(['hash-object', '-w', '--no-filters', '--stdin'], { input: text });
  return `${ours.mode} ${hash.trim()}\t${ours.path}\0`;
}

/**
 * Applies `change` to the tree-ish `onto`, and unites the entries that both added to a changelog. `tree` is unsaved, and
 * has conflict markers in `conflictingPaths`. The checkout's index is not modified.
 */
export async function applyChange(
  checkout: Checkout,
  onto: string,
  { base, commit, isRevert = false }: Change,
): Promise<{ tree: string; conflictingPaths: string[] }> {
  const { git, gitDirectory } = checkout;
  const { tree, conflictingPaths, conflictEntries } = await mergeTrees(git, base, [onto, commit]);
  if (!conflictingPaths.some(isChangelogPath)) return { tree, conflictingPaths };
  const directory = fs.mkdtempSync(join(gitDirectory, 'union-'));
  try {
    const indexEntries: string[] = [];
    const unresolvedPaths: string[] = [];
    for (const path of conflictingPaths) {
      const stages = conflictEntries.filter((entry) => entry.path === path);
      const indexEntry = isChangelogPath(path) && (await mergeChangelog(checkout, directory, stages, isRevert));
      if (indexEntry) indexEntries.push(indexEntry);
      else unresolvedPaths.push(path);
    }
    const variables = { GIT_INDEX_FILE: join(directory, 'index') };
    await git(['read-tree', tree], { variables });
    await git(['update-index', '-z', '--index-info'], { variables, input: indexEntries.join('') });
    return {
      tree: (await git(['write-tree', '--missing-ok'], { variables })).trim(),
      conflictingPaths: unresolvedPaths,
    };
  } finally {
    fs.rmSync(directory, { recursive: true, force: true });
  }
}
