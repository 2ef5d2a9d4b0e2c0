import { lstatSync, type Stats } from 'node:fs';
import { join, relative } from 'node:path';
import { z } from 'zod';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import {
  hasErrorCode,
  ignoreInaccessible,
  listDirectory,
  readLinkTarget,
  tryFileOperation,
  tryLstat,
} from '../../filesystem/file-operations.ts';
import { encodeBytes } from '../../filesystem/path-encoding.ts';
import { findRepository, findRepositoryAtRoot, type Repository } from '../../git/git-runner.ts';
import { isDirectoryIgnored, listIgnoredPaths } from '../../git/ignored-paths.ts';

export const statSignatureSchema = z.object({
  mode: z.number(),
  size: z.number(),
  ino: z.number(),
  mtimeMs: z.number(),
  ctimeMs: z.number(),
});
type StatSignature = z.infer<typeof statSignatureSchema>;

export const fileNodeSchema = z.discriminatedUnion('kind', [
  statSignatureSchema.extend({
    kind: z.literal('file'),
    copy: z.string().nullable(),
    /** SHA-256 of the content when it was saved. Absent if it was not saved, and in format 1. */
    hash: z.string().optional(),
  }),
  statSignatureSchema.extend({ kind: z.literal('link'), target: z.string() }),
]);
export type FileNode = z.infer<typeof fileNodeSchema>;

/** A scan reuses the same object for an unchanged subtree, so comparing two scans costs only their difference. */
export type DirectoryNode = StatSignature & { kind: 'folder'; children: ReadonlyMap<string, TreeNode> };
export type TreeNode = FileNode | DirectoryNode | { kind: 'ignored' };

/** Saves a file's content. Returns the copy's name, or null for none, and the content's hash. */
export type SaveFile = (path: string, bytes: number) => Promise<{ copy: string | null; hash?: string }>;
type IgnoredPathsLoader = () => Promise<ReadonlySet<string>>;

const IGNORED_NODE: TreeNode = { kind: 'ignored' };
const loadNoIgnoredPaths: IgnoredPathsLoader = async () => new Set();
const UNRELIABLE_CTIME = -1;
const NO_THROW_IF_MISSING = { throwIfNoEntry: false } as const;

/**
 * File timestamps advance in ticks, so another write in the current tick could leave them unchanged. A signature from
 * the current tick therefore gets a `ctimeMs` that matches no file.
 */
export function getStatSignature({ mode, size, ino, mtimeMs, ctimeMs }: Stats): StatSignature {
  const tickMs = ctimeMs % 1000 === 0 ? 2000 : 20;
  return { mode, size, ino, mtimeMs, ctimeMs: Date.now() - ctimeMs > tickMs ? ctimeMs : UNRELIABLE_CTIME };
}

export const matchesStat = (signature: StatSignature, stats: Stats): boolean =>
  signature.ctimeMs === stats.ctimeMs &&
  signature.mtimeMs === stats.mtimeMs &&
  signature.size === stats.size &&
  signature.ino === stats.ino &&
  signature.mode === stats.mode;

/** Null for a pipe, a socket or a device, which have no content to book. */
export async function createFileNode(path: string, stats: Stats | null, saveFile?: SaveFile): Promise<FileNode | null> {
  if (stats?.isFile()) {
    const signature = getStatSignature(stats);
    const savedCopy = saveFile ? await saveFile(path, stats.size) : { copy: null };
    return { kind: 'file', ...signature, ...savedCopy };
  }
  const target = stats?.isSymbolicLink() ? tryFileOperation(() => readLinkTarget(path)) : null;
  return stats && target !== null ? { kind: 'link', ...getStatSignature(stats), target } : null;
}

/** Returns a lazy, memoized loader of the ignored paths. If git cannot read the repository, nothing is ignored. */
function createIgnoredPathsLoader(repository: Repository | null, directory: string): IgnoredPathsLoader {
  if (!repository) return loadNoIgnoredPaths;
  const prefix = relative(repository.root, directory);
  const queryGit = async () =>
    (await isDirectoryIgnored(repository, prefix)) ? [] : listIgnoredPaths(repository, prefix);
  let cachedPaths: Promise<ReadonlySet<string>> | undefined;
  return () => {
    cachedPaths ??= queryGit().then(
      (paths) => new Set(paths.map((path) => join(repository.root, path))),
      loadNoIgnoredPaths,
    );
    return cachedPaths;
  };
}

/**
 * Scans `directory` incrementally from `previousScan`, with one lstat per file. With `saveFile` it takes a baseline:
 * changed files are saved, and the ignore rules are evaluated for every name. Without it, they are evaluated only for
 * new names, so that an edit to .gitignore makes none of the user's files appear added or deleted.
 */
export async function scanDirectory(
  directory: string,
  previousScan: DirectoryNode | null,
  saveFile?: SaveFile,
): Promise<DirectoryNode | null> {
  const yielder = createEventLoopYielder();

  async function scanSubtree(
    path: string,
    stats: Stats,
    previousNode: DirectoryNode | null,
    loadParentIgnoredPaths: IgnoredPathsLoader,
  ): Promise<DirectoryNode | null> {
    const hasSameEntries = previousNode !== null && matchesStat(previousNode, stats);
    const signature = getStatSignature(stats);
    const names = hasSameEntries ? [...previousNode.children.keys()] : tryFileOperation(() => listDirectory(path));
    if (!names) return previousNode;
    const nestedRepository = path !== directory && names.includes('.git') ? findRepositoryAtRoot(path) : null;
    const loadIgnoredPaths = nestedRepository
      ? createIgnoredPathsLoader(nestedRepository, path)
      : loadParentIgnoredPaths;
    let ignoredPaths: ReadonlySet<string> | undefined;
    const changes = new Map<string, TreeNode | null>();
    for (const [index, name] of names.entries()) {
      if (index % 128 === 0 && yielder.shouldYield()) await yielder.yieldControl();
      const childPath = `${path}/${name}`;
      const previousChild = previousNode?.children.get(name);
      const needsIgnoreCheck = saveFile !== undefined || previousChild === undefined;
      if (needsIgnoreCheck) ignoredPaths ??= await loadIgnoredPaths();
      if (name === '.git' || (needsIgnoreCheck ? ignoredPaths?.has(childPath) : previousChild?.kind === 'ignored')) {
        if (previousChild?.kind !== 'ignored') changes.set(name, IGNORED_NODE);
        continue;
      }
      const childStats = readChildStats(childPath);
      if (childStats === 'forbidden' || (childStats && isUnchangedFile(previousChild, childStats))) continue;
      const previousSubtree = previousChild?.kind === 'folder' ? previousChild : null;
      const node = childStats?.isDirectory()
        ? await scanSubtree(childPath, childStats, previousSubtree, loadIgnoredPaths)
        : await createFileNode(childPath, childStats, saveFile);
      if (node !== previousChild) changes.set(name, node);
    }
    if (hasSameEntries && changes.size === 0) return previousNode;
    const children = new Map<string, TreeNode>();
    for (const name of names) {
      const node = changes.has(name) ? changes.get(name) : previousNode?.children.get(name);
      if (node) children.set(name, node);
    }
    return { kind: 'folder', ...signature, children };
  }

  const stats = tryLstat(directory);
  return stats?.isDirectory()
    ? scanSubtree(directory, stats, previousScan, createIgnoredPathsLoader(findRepository(directory), directory))
    : null;
}

const isUnchangedFile = (previousChild: TreeNode | undefined, stats: Stats): boolean =>
  (previousChild?.kind === 'file' || previousChild?.kind === 'link') && matchesStat(previousChild, stats);

/** Distinguishes EACCES from a missing file, so that an inaccessible file is not reported as deleted. */
function readChildStats(path: string): Stats | null | 'forbidden' {
  try {
    return lstatSync(encodeBytes(path), NO_THROW_IF_MISSING) ?? null;
  } catch (error) {
    return hasErrorCode(error, ['EACCES']) ? 'forbidden' : ignoreInaccessible(error);
  }
}

type ScanDifference = { path: string; before: TreeNode | undefined; after: TreeNode | undefined };

/** Yields every path whose entry differs between two scans, parents first. */
export function* diffScans(
  before: TreeNode | null | undefined,
  after: TreeNode | null | undefined,
  prefix = '',
): Generator<ScanDifference> {
  const [childrenBefore, childrenAfter] = [before, after].map((node) =>
    node?.kind === 'folder' ? node.children : undefined,
  );
  const names = [...(childrenBefore?.keys() ?? [])].filter(
    (name) => childrenBefore?.get(name) !== childrenAfter?.get(name),
  );
  for (const name of childrenAfter?.keys() ?? []) if (!childrenBefore?.has(name)) names.push(name);
  for (const name of names) {
    const difference = { path: prefix + name, before: childrenBefore?.get(name), after: childrenAfter?.get(name) };
    yield difference;
    yield* diffScans(difference.before, difference.after, `${difference.path}/`);
  }
}
