import fs from 'node:fs';
import { join } from 'node:path';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { lstatWithin, tryFileOperation } from '../../filesystem/file-operations.ts';
import { encodeBytes } from '../../filesystem/path-encoding.ts';
import type { Checkout } from '../../git/checkout.ts';
import { splitPaths } from '../../git/git-runner.ts';

const MAX_TEXT_BYTES = 64 * 1024 * 1024;
const TERMINATED_LINE = /([^\n]*?)(\r?\n)/gy;

/** Latin-1 maps every byte to itself. Null for anything but a regular text file. */
function readText(directory: string, path: string): string | null {
  const stats = lstatWithin(directory, path);
  if (!stats?.isFile() || stats.size > MAX_TEXT_BYTES) return null;
  const text = tryFileOperation(() => fs.readFileSync(encodeBytes(join(directory, path)), 'latin1'));
  return text?.includes('\0') ? null : text;
}

/** Gives each line of `newText` the ending that it has in `oldText`, and a new line the more frequent ending there. */
function copyLineEndings(oldText: string, newText: string): string {
  if (!oldText.includes('\n') || !(oldText.includes('\r') || newText.includes('\r'))) return newText;
  const oldLines = [...oldText.matchAll(TERMINATED_LINE)];
  const crlfCount = oldLines.filter(([, , ending]) => ending === '\r\n').length;
  const defaultEnding = 2 * crlfCount > oldLines.length ? '\r\n' : '\n';
  const endingsByLine = new Map<string, string[]>();
  for (const [, line = '', ending = ''] of oldLines.reverse()) {
    const endings = endingsByLine.get(line) ?? [];
    endings.push(ending);
    endingsByLine.set(line, endings);
  }
  return newText.replace(
    TERMINATED_LINE,
    (_, line: string) => line + (endingsByLine.get(line)?.pop() ?? defaultEnding),
  );
}

/**
 * Gives the files `paths` in `outputDirectory` the line endings of the user's working files, wherever git would still
 * store them as the blobs in the index. Where git does not normalize line endings, they are part of the mission's change.
 */
export async function keepLineEndings(
  { git, workTree }: Checkout,
  outputDirectory: string,
  paths: readonly string[],
): Promise<void> {
  const writeText = (path: string, text: string) =>
    fs.writeFileSync(encodeBytes(join(outputDirectory, path)), text, 'latin1');
  const yielder = createEventLoopYielder();
  const unconvertedTexts = new Map<string, string>();
  for (const path of paths) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const oldText = readText(workTree, path);
    const newText = oldText && readText(outputDirectory, path);
    if (!oldText || !newText) continue;
    const convertedText = copyLineEndings(oldText, newText);
    if (convertedText === newText) continue;
    unconvertedTexts.set(path, newText);
    writeText(path, convertedText);
  }
  if (unconvertedTexts.size === 0) return;
  const modifiedPaths = await git(['ls-files', '-z', '--modified'], { workTree: outputDirectory });
  for (const path of splitPaths(modifiedPaths)) {
    const unconvertedText = unconvertedTexts.get(path);
    if (unconvertedText) writeText(path, unconvertedText);
  }
}
