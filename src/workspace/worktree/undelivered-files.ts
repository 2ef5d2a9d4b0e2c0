import { mkdirSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import {
  cloneFile,
  ignoreInaccessible,
  listDirectory,
  listParentPaths,
  lstatWithin,
  readFileWithHash,
  readLinkTarget,
  removeTree,
  tryFileOperation,
  tryLstat,
} from '../../filesystem/file-operations.ts';
import { encodeBytes } from '../../filesystem/path-encoding.ts';
import { findRepositoryAtRoot, joinPaths, splitPaths } from '../../git/git-runner.ts';
import { queryIndex } from '../../git/index-query.ts';
import { classifyPath } from '../environment/provided-paths.ts';

/** Any test run writes these, so they are no part of a doer's work. */
const TOOL_OUTPUT =
  /^(\.git|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.tox|\.cache|\.vite(-temp)?|\.turbo|\.gradle|\.nyc_output|\.eslintcache|\.DS_Store|coverage|htmlcov|target|_build)$|\.(log|pyc|o|class|tsbuildinfo|coverage)$/;
/** Inside another ignored directory, these are as likely to name source files. */
const AMBIGUOUS_NAME = /^(coverage|target)$/;
/** More changed files than this in one dependency directory are an installation, which the set-up repeats. */
const MAX_DEPENDENCY_EDITS = 20;

interface UndeliveredSearch {
  checkoutRoot: string;
  directory: string;
  /** The worktree's paths that its commit does not hold, with each directory listed without its contents. */
  untrackedPaths: readonly string[];
  submodules: readonly string[];
  /** The change time of a file that was written once the worktree was ready. */
  readyAtMs: number;
  /** The root of a tree in which the commit was built and passed its checks. */
  rebuiltRoot: string | null;
}

/** Paths are relative to the repository's root. `submodulePaths` includes deleted files. */
type UndeliveredFiles = { ignoredPaths: string[]; submodulePaths: string[] };
/** `directory` has a copy of each that exists. */
export type SavedFiles = UndeliveredFiles & { directory: string };

const isToolOutput = (path: string): boolean => TOOL_OUTPUT.test(basename(path));
const readHash = async (tree: string, path: string) => (await readFileWithHash(join(tree, path)))?.hash;

/** The files at or under `root` that the doer wrote, and that differ from the checkout's. Stops after `maxCount`. */
async function listEditedFiles(
  { checkoutRoot, directory, readyAtMs }: UndeliveredSearch,
  root: string,
  isSkipped: (path: string) => boolean,
  maxCount = Infinity,
) {
  const yielder = createEventLoopYielder();
  const editedPaths: string[] = [];
  const paths = lstatWithin(directory, root) ? [root] : [];
  for (const path of paths) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const stats = isSkipped(path) ? null : tryLstat(join(directory, path));
    if (stats?.isDirectory()) {
      for (const name of tryFileOperation(() => listDirectory(join(directory, path))) ?? [])
        paths.push(`${path}/${name}`);
    } else if (stats && stats.ctimeMs > readyAtMs && (stats.isFile() || stats.isSymbolicLink())) {
      const isUnchanged = stats.isFile() && (await readHash(checkoutRoot, path)) === (await readHash(directory, path));
      if (!isUnchanged && editedPaths.push(path) > maxCount) break;
    }
  }
  return editedPaths;
}

/** The files that the doer wrote or deleted in a submodule, except those that the submodule ignores. */
async function listSubmoduleEdits(search: UndeliveredSearch, submodule: string): Promise<string[]> {
  const { checkoutRoot, directory, readyAtMs } = search;
  const repository = findRepositoryAtRoot(join(checkoutRoot, submodule));
  if (!repository) return listEditedFiles(search, submodule, isToolOutput);
  const toPathSet = (listing: string) => new Set(splitPaths(listing).map((path) => join(submodule, path)));
  const trackedPaths = toPathSet(await queryIndex(repository, ['ls-files', '-z']));
  const trackedDirectories = new Set([...trackedPaths].flatMap(listParentPaths));
  const isSkipped = (path: string) => isToolOutput(path) && !trackedPaths.has(path) && !trackedDirectories.has(path);
  const editedPaths = await listEditedFiles(search, submodule, isSkipped);
  const input = joinPaths(editedPaths.map((path) => `.${path.slice(submodule.length)}`));
  const ignoredPaths = toPathSet(
    await queryIndex(repository, ['check-ignore', '--no-index', '-z', '--stdin'], { input, allowedExitCodes: [1] }),
  );
  const wasCopied = (path: string) => (tryLstat(join(checkoutRoot, path))?.ctimeMs ?? Infinity) < readyAtMs;
  return [
    ...editedPaths.filter((path) => trackedPaths.has(path) || !ignoredPaths.has(path)),
    ...[...trackedPaths].filter((path) => !lstatWithin(directory, path) && wasCopied(path)),
  ];
}

/** Whether the build wrote `path`. A file equal to the checkout's may have been copied from there instead. */
async function isRebuilt({ checkoutRoot, rebuiltRoot }: UndeliveredSearch, path: string): Promise<boolean> {
  const stats = rebuiltRoot && lstatWithin(rebuiltRoot, path);
  if (!rebuiltRoot || !stats) return false;
  return !stats.isFile() || (await readHash(rebuiltRoot, path)) !== (await readHash(checkoutRoot, path));
}

/** Finds the doer's edits that git does not record: those to ignored files, and those inside submodules. */
export async function findUndeliveredFiles(search: UndeliveredSearch): Promise<UndeliveredFiles> {
  const { directory, untrackedPaths, submodules } = search;
  const ignoredPaths: string[] = [];
  for (const path of untrackedPaths.filter((untracked) => !submodules.some((root) => isPathWithin(root, untracked)))) {
    const kind = classifyPath(directory, path);
    const maxCount = kind === 'dependency' ? MAX_DEPENDENCY_EDITS : Infinity;
    const isSkipped = (entry: string) =>
      isToolOutput(entry) && (entry === path || !AMBIGUOUS_NAME.test(basename(entry)));
    const editedPaths = await listEditedFiles(search, path, isSkipped, maxCount);
    if (editedPaths.length > maxCount) continue;
    for (const editedPath of editedPaths)
      if (kind !== 'output' || !(await isRebuilt(search, editedPath))) ignoredPaths.push(editedPath);
  }
  const submoduleEdits = await Promise.all(submodules.map((submodule) => listSubmoduleEdits(search, submodule)));
  return { ignoredPaths, submodulePaths: submoduleEdits.flat() };
}

/** Replaces `targetDirectory` with copies of those of `paths` that exist in the worktree at `directory`. */
export async function saveFiles(directory: string, paths: readonly string[], targetDirectory: string): Promise<void> {
  await removeTree(targetDirectory);
  mkdirSync(targetDirectory, { recursive: true, mode: 0o700 });
  for (const path of paths) {
    const stats = lstatWithin(directory, path);
    if (!stats) continue;
    const [source, target] = [join(directory, path), join(targetDirectory, path)];
    mkdirSync(encodeBytes(dirname(target)), { recursive: true });
    if (stats.isSymbolicLink()) symlinkSync(encodeBytes(readLinkTarget(source)), encodeBytes(target));
    else await cloneFile(source, target, stats.size).catch(ignoreInaccessible);
  }
}
