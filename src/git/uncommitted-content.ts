import type { GitRunner } from './git-runner.ts';

/** A shorter line, such as `}` or `return;`, identifies nothing. */
const MIN_DISTINCTIVE_LENGTH = 8;
/** More shared lines than this are a copy, wherever else they occur. */
const MAX_COINCIDENTAL_LINES = 200;

/** Past this much added text, only whole lines are compared. */
const MAX_INDEXED_LENGTH = 1_000_000;

/** Returns a test of whether a text occurs within one of `lines`. An index of their substrings rules most texts out. */
function createOccurrenceTest(lines: ReadonlySet<string>): (text: string) => boolean {
  const indexedText = [...lines].join('\n').slice(0, MAX_INDEXED_LENGTH);
  const substrings = new Set<string>();
  const getSubstring = (text: string, index: number) => text.slice(index, index + MIN_DISTINCTIVE_LENGTH);
  for (let index = 0; index < indexedText.length; index++) substrings.add(getSubstring(indexedText, index));
  return (text) => {
    if (lines.has(text)) return true;
    for (let index = 0; index + MIN_DISTINCTIVE_LENGTH <= text.length; index++) {
      if (!substrings.has(getSubstring(text, index))) return false;
    }
    return indexedText.includes(text);
  };
}

async function forEachAddedLine(
  git: GitRunner,
  from: string,
  to: string,
  visit: (line: string) => void,
): Promise<void> {
  const patchFlags = ['--text', '--unified=0', '--output-indicator-new=>'];
  await git(['diff-tree', '-r', '--no-renames', '--diff-filter=d', ...patchFlags, from, to], {
    onLine(diffLine) {
      const line = diffLine.slice(1).trim();
      if (diffLine.startsWith('>') && line.length >= MIN_DISTINCTIVE_LENGTH) visit(line);
    },
  });
}

/**
 * Whether `candidate` adds to `head` a line that occurs only in the user's uncommitted files, as after the doer has
 * copied one of them. All three are tree-ish, and `snapshot` is `head` with the uncommitted files.
 */
export async function containsUncommittedLines(
  git: GitRunner,
  { head, snapshot, candidate }: { head: string; snapshot: string; candidate: string },
): Promise<boolean> {
  const addedLines = new Set<string>();
  await forEachAddedLine(git, head, candidate, (line) => addedLines.add(line));
  if (addedLines.size === 0) return false;
  const isAdded = createOccurrenceTest(addedLines);
  const sharedLines = new Set<string>();
  await forEachAddedLine(git, head, snapshot, (line) => {
    if (sharedLines.size <= MAX_COINCIDENTAL_LINES && isAdded(line)) sharedLines.add(line);
  });
  if (sharedLines.size === 0) return false;
  if (sharedLines.size > MAX_COINCIDENTAL_LINES) return true;
  await git(['grep', '-h', '-I', '--no-color', '--no-line-number', '--no-column', '--fixed-strings', '-f', '-', head], {
    input: `${[...sharedLines].join('\n')}\n`,
    allowedExitCodes: [1],
    onLine(committedLine) {
      for (const line of sharedLines) if (committedLine.includes(line)) sharedLines.delete(line);
    },
  });
  return sharedLines.size > 0;
}
