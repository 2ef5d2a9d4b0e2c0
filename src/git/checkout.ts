import fs from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { createEventLoopYielder } from '../common/concurrency/event-loop-yielder.ts';
import { listParentPaths, lstatWithin, removeTree, tryFileOperation, tryLstat } from '../filesystem/file-operations.ts';
import { encodeBytes } from '../filesystem/path-encoding.ts';
import { getObjectDirectory, getPrivateLfsStorage, initializeGitDirectory } from './git-directory.ts';
import { createGitRunner, type GitRunner, joinPaths, type Repository, splitPaths } from './git-runner.ts';
import { type GitConfigEntry, type GitSettings, readGitSettings, selectStorageSettings } from './git-settings.ts';
import { copyLfsObjects, getRepositoryLfsStorage, prepareLfsSmudge } from './lfs.ts';
import { findMissingObjects, listObjects } from './objects.ts';

export const GITLINK_MODE = '160000';
const MAX_NESTING_DEPTH = 8;
const SYNCED_WRITE_SETTINGS = ['core.compression=1', 'core.fsync=loose-object,pack', 'core.fsyncMethod=batch'];

const CHECKOUT_SETTINGS: GitConfigEntry[] = [
  ['core.compression', '0'],
  ['core.fsync', 'none'],
  // These override `.lfsconfig`. They exist to limit downloads, but also apply to local objects.
  ['lfs.fetchinclude', ''],
  ['lfs.fetchexclude', ''],
];
const CHECKOUT_VARIABLES = {
  // The user's merge drivers are left out too: one such as `ours` would silently drop a mission's change.
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  // The LFS filter would download a missing object, so it is enabled only by `smudgeLfsFiles`.
  GIT_LFS_SKIP_SMUDGE: '1',
};

type CheckoutSource = Repository & {
  privateObjectDirectories: readonly string[];
  /** Holds the throwaway git directories of `withCheckout`. */
  temporaryDirectory: string;
};

/** A repository together with the object directories in which xmesh keeps what must not enter that repository. */
export type ExtendedRepository = Omit<CheckoutSource, 'privateObjectDirectories'> & {
  /** New objects are saved to the first. The others are only read. */
  privateObjectDirectories: readonly [string, ...string[]];
};

/** A git runner for one work tree, with a private index and object directory. */
export type Checkout = {
  repository: Repository;
  settings: GitSettings;
  workTree: string;
  git: GitRunner;
  indexPath: string;
  gitDirectory: string;
  objectDirectory: string;
  /** The first is private, like `objectDirectory`. */
  lfsStorages: readonly [string, ...string[]];
};

/**
 * Commands that read or write files run filters and merge drivers, which a doer can plant in the repository's config.
 * So they run in a throwaway git directory that reads the repository's objects, but not its config, index or refs.
 * The objects that they write are deleted with it, unless `copyObjects` saves them.
 */
export async function withCheckout<Result>(
  repository: CheckoutSource,
  workTree: string,
  callback: (checkout: Checkout) => Promise<Result>,
): Promise<Result> {
  fs.mkdirSync(repository.temporaryDirectory, { recursive: true, mode: 0o700 });
  const gitDirectory = await mkdtemp(join(repository.temporaryDirectory, 'git-'));
  try {
    const settings = await readGitSettings(repository);
    const config = [...selectStorageSettings(settings), ...CHECKOUT_SETTINGS];
    // Git then reads a skipped file that a doer has created, even if the user has since disabled the sparse checkout.
    if (workTree !== repository.root) config.push(['core.sparsecheckout', 'true']);
    const alternates = repository.privateObjectDirectories.filter(fs.existsSync);
    initializeGitDirectory({ repository, settings }, gitDirectory, {
      head: 'ref: refs/heads/none',
      config,
      alternates,
    });
    for (const name of fs.readdirSync(repository.gitDir).filter((name) => name.startsWith('sharedindex.'))) {
      fs.symlinkSync(join(repository.gitDir, name), join(gitDirectory, name));
    }
    const objectDirectory = join(gitDirectory, 'objects');
    return await callback({
      repository,
      settings,
      workTree,
      git: createGitRunner(workTree, gitDirectory, CHECKOUT_VARIABLES),
      indexPath: join(gitDirectory, 'index'),
      gitDirectory,
      objectDirectory,
      lfsStorages: [
        getPrivateLfsStorage(objectDirectory),
        getRepositoryLfsStorage(repository, settings),
        ...alternates.map(getPrivateLfsStorage),
      ],
    });
  } finally {
    await removeTree(gitDirectory);
  }
}

/** Calls `callback` with the user's checkout and a private copy of its index. */
export const withUserCheckout = <Result>(
  repository: CheckoutSource,
  callback: (checkout: Checkout) => Promise<Result>,
): Promise<Result> =>
  withCheckout(repository, repository.root, (checkout) => {
    copyIndex(join(repository.gitDir, 'index'), checkout.indexPath);
    return callback(checkout);
  });

/**
 * Copies to `objectDirectory` the objects that it lacks of `commit`, except those of its ancestor `boundary`. The LFS
 * objects of their pointers go to the LFS storage that belongs to `objectDirectory`.
 */
export async function copyObjects(
  checkout: Checkout,
  { commit, boundary }: { commit: string; boundary: string | null },
  objectDirectory: string,
): Promise<void> {
  const { repository, settings, workTree, git, gitDirectory } = checkout;
  fs.mkdirSync(objectDirectory, { recursive: true });
  const destination = createGitRunner(
    workTree,
    gitDirectory,
    { GIT_OBJECT_DIRECTORY: objectDirectory },
    SYNCED_WRITE_SETTINGS,
  );
  const revisionRange = [commit, ...(boundary ? [`^${boundary}`] : [])];
  const lfsStorage =
    objectDirectory === getObjectDirectory(repository)
      ? getRepositoryLfsStorage(repository, settings)
      : getPrivateLfsStorage(objectDirectory);
  await copyLfsObjects(checkout, revisionRange, lfsStorage);
  const requiredObjects = (await listObjects(git, revisionRange)).match(/\w+/g) ?? [];
  const missingObjects = [...(await findMissingObjects(destination, requiredObjects))];
  if (missingObjects.length === 0) return;
  const packPrefix = join(gitDirectory, 'transfer');
  const packHash = await git(['pack-objects', '-q', '--window=0', packPrefix], {
    input: `${missingObjects.join('\n')}\n`,
  });
  await destination(['unpack-objects', '-q'], { input: fs.createReadStream(`${packPrefix}-${packHash.trim()}.pack`) });
}

/**
 * Git uses the index file's mtime to decide which entries to read again, so the copy's mtime is never later than the
 * original's.
 */
export function copyIndex(from: string, to: string): void {
  const stats = tryLstat(from);
  if (!stats?.isFile()) return;
  fs.copyFileSync(from, to);
  const seconds = Math.floor(stats.mtimeMs / 1000);
  fs.utimesSync(to, seconds, seconds);
}

export async function updateIndex(git: GitRunner, flags: readonly string[], paths: readonly string[]): Promise<void> {
  if (paths.length > 0) await git(['update-index', ...flags, '-z', '--stdin'], { input: joinPaths(paths) });
}

async function runCheckoutIndex(
  { git, workTree }: Checkout,
  directory: string,
  paths: readonly string[],
  variables: Record<string, string> = {},
): Promise<void> {
  if (paths.length === 0) return;
  const destinationFlag = directory === workTree ? '--index' : `--prefix=${directory}/`;
  await git(['checkout-index', destinationFlag, '-z', '--stdin'], { input: joinPaths(paths), variables });
}

/** Replaces each LFS pointer in `directory` by its content, if the object is local. */
async function smudgeLfsFiles(checkout: Checkout, directory: string, paths?: ReadonlySet<string>): Promise<void> {
  const lfsPaths = await prepareLfsSmudge(checkout, directory, paths);
  await runCheckoutIndex(checkout, directory, lfsPaths, { GIT_LFS_SKIP_SMUDGE: '0' });
}

/** Writes the index's version of `paths` to `directory`, where they must not exist. */
export async function checkOutFiles(
  checkout: Checkout,
  paths: readonly string[],
  directory = checkout.workTree,
): Promise<void> {
  if (paths.length === 0) return;
  await runCheckoutIndex(checkout, directory, paths);
  await smudgeLfsFiles(checkout, directory, new Set(paths));
}

/** Loads `tree` into the index, and writes the files that match the sparse-checkout patterns to the work tree. */
export async function checkOutTree(checkout: Checkout, tree: string): Promise<void> {
  await checkout.git(['read-tree', '--reset', '-u', tree]);
  await smudgeLfsFiles(checkout, checkout.workTree);
}

/** Loads `tree` into the index, writes its files `paths` to a directory in the throwaway one, and returns that. */
export async function exportFiles(checkout: Checkout, tree: string, paths: readonly string[]): Promise<string> {
  const outputDirectory = await mkdtemp(join(checkout.gitDirectory, 'export-'));
  if (paths.length > 0) await checkout.git(['read-tree', tree]);
  await checkOutFiles(checkout, paths, outputDirectory);
  return outputDirectory;
}

/** Lists the files of a nested repository, which git reports only as `name/`. */
async function listNestedRepositoryFiles(checkout: Checkout, prefix: string, depth: number): Promise<string[]> {
  if (depth > MAX_NESTING_DEPTH) return [];
  const git = createGitRunner(join(checkout.workTree, prefix), checkout.gitDirectory, {
    GIT_INDEX_FILE: join(checkout.gitDirectory, 'no-index'),
  });
  const paths = splitPaths(await git(['ls-files', '-z', '--others', '--exclude-standard'])).map(
    (path) => prefix + path,
  );
  return expandNestedRepositories(checkout, paths, depth + 1);
}

async function expandNestedRepositories(checkout: Checkout, paths: readonly string[], depth = 0): Promise<string[]> {
  let files = paths.filter((path) => !path.endsWith('/'));
  for (const nestedPath of paths.filter((path) => path.endsWith('/')))
    files = files.concat(await listNestedRepositoryFiles(checkout, nestedPath, depth));
  return files;
}

/**
 * Updates the index from the work tree, including `forcedPaths` even if ignored, and returns the tree's hash. `git add`
 * is unsuitable: it runs git inside nested repositories with their config, and fails on an unreadable file.
 */
export async function writeTree(
  checkout: Checkout,
  forcedPaths: readonly string[] = [],
  isExcluded = (_path: string) => false,
): Promise<string> {
  const { workTree, git } = checkout;
  const yielder = createEventLoopYielder();
  const listings = await Promise.all([
    git(['ls-files', '-z', '--modified']),
    git(['ls-files', '-z', '--others', '--exclude-standard']),
  ]);
  const [modifiedPaths = [], untrackedPaths = []] = listings.map(splitPaths);
  // An absent file that git does not list as modified is untracked, or outside the sparse checkout.
  const deletablePaths = new Set(modifiedPaths);
  const deletedPaths: string[] = [];
  const presentPaths: string[] = [];
  for (const path of new Set([
    ...modifiedPaths,
    ...(await expandNestedRepositories(checkout, untrackedPaths)),
    ...forcedPaths,
  ])) {
    if (isExcluded(path)) continue;
    if (yielder.shouldYield()) await yielder.yieldControl();
    const stats = lstatWithin(workTree, path);
    if (stats?.isSymbolicLink() || (stats?.isFile() && isReadable(join(workTree, path)))) presentPaths.push(path);
    else if (deletablePaths.has(path) && !stats?.isFile() && !isSubmoduleOrHidden(workTree, path))
      deletedPaths.push(path);
  }
  await updateIndex(git, ['--force-remove'], deletedPaths);
  await updateIndex(git, ['--add', '--replace', '--remove'], presentPaths);
  // A partial clone lacks the blobs outside its sparse checkout.
  return (await git(['write-tree', '--missing-ok'])).trim();
}

const isReadable = (path: string): boolean =>
  tryFileOperation(() => fs.accessSync(encodeBytes(path), fs.constants.R_OK)) !== null;

const isSubmoduleOrHidden = (workTree: string, path: string): boolean =>
  lstatWithin(workTree, `${path}/.git`) !== null ||
  listParentPaths(path).some(
    (parent) => tryLstat(join(workTree, parent))?.isDirectory() && !isReadable(join(workTree, parent)),
  );

export async function commitTree(
  git: GitRunner,
  tree: string,
  parent: string | null,
  message: string,
): Promise<string> {
  return (await git(['commit-tree', '--no-gpg-sign', ...(parent ? ['-p', parent] : []), '-m', message, tree])).trim();
}

/** `status` is git's letter for how the path changed, such as A, D or M. */
export type TreeChange = {
  path: string;
  status: string;
  oldMode: string;
  oldHash: string;
  newMode: string;
  newHash: string;
};

export async function listTreeChanges(git: GitRunner, from: string, to: string): Promise<TreeChange[]> {
  const output = await git(['diff-tree', '-r', '-z', '--no-renames', from, to]);
  return [...output.matchAll(/:(\d+) (\d+) (\w+) (\w+) ([A-Z])\0([^\0]+)\0/g)].map(
    ([, oldMode = '', newMode = '', oldHash = '', newHash = '', status = '', path = '']) => ({
      path,
      status,
      oldMode,
      oldHash,
      newMode,
      newHash,
    }),
  );
}

/** One version of a conflicting file. `stage` is 1 for the base, and 2 and 3 for the sides. */
export type ConflictEntry = { path: string; mode: string; hash: string; stage: number };

/** Merges two trees as children of `base`, so that nothing else in their histories takes part. */
export async function mergeTrees(git: GitRunner, base: string, sides: readonly [string, string]) {
  const commits = await Promise.all(
    sides.map((side, index) => commitTree(git, `${side}^{tree}`, base, `Side ${index}`)),
  );
  const args = ['merge-tree', '--write-tree', '-z', '--no-messages', ...commits];
  const [tree = '', ...records] = splitPaths(await git(args, { allowedExitCodes: [1] }));
  if (tree === '') throw new Error(`git merge-tree wrote no tree for ${sides.join(' and ')}`);
  const conflictEntries = records.map((record): ConflictEntry => {
    const [, mode = '', hash = '', stage, path = ''] = /^(\d+) (\w+) (\d)\t(.*)/s.exec(record) ?? [];
    return { path, mode, hash, stage: Number(stage) };
  });
  return { tree, conflictingPaths: [...new Set(conflictEntries.map(({ path }) => path))], conflictEntries };
}
