import fs from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { z } from 'zod';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import type { Redactor } from '../../common/redaction.ts';
import type { Seed } from '../../domain/mission/offer.ts';
import type { SnapshotFile } from '../../domain/mission/snapshot-file.ts';
import {
  ensureDirectory,
  readJsonRecord,
  removeTree,
  tryFileOperation,
  tryLstat,
  writeJsonRecord,
} from '../../filesystem/file-operations.ts';
import { type ExtendedRepository, listTreeChanges, withCheckout, writeTree } from '../../git/checkout.ts';
import { findRepository, type Repository, readPointerFile, splitPaths } from '../../git/git-runner.ts';
import { commitResult } from '../../git/mission-branch.ts';
import { getRepositoryOrThrow, resolveRevision } from '../../git/repository.ts';
import { type SeedConflict, writeSeed } from '../../git/seed.ts';
import { withWorktreeCheckout } from '../../git/worktree-checkout.ts';
import type { WorkEnvironment } from '../../sandbox/launch-request.ts';
import {
  buildWorktreeEnvironment,
  type EnvironmentRequest,
  getPrivateDirectory,
} from '../environment/environment-request.ts';
import {
  type EnvironmentServices,
  isProvidedFile,
  populateWorktree,
  worktreeContentsSchema,
} from '../environment/populate-worktree.ts';
import type { SetupFailure } from '../environment/run-setup.ts';
import { findHiddenProtectedChanges, listProtectedFiles, protectedFilesSchema } from '../snapshot/protected-files.ts';
import { type CollectOptions, resolveCheckedPaths, type TrackedPaths, takeSnapshot } from '../snapshot/snapshot.ts';
import { buildCandidates } from './change-candidates.ts';
import { findUndeliveredFiles, type SavedFiles, saveFiles } from './undelivered-files.ts';

/** The content of `ready.json`. It is written last, so a worktree without it was left incomplete by a crash. */
const worktreeRecordSchema = worktreeContentsSchema.extend({
  repository: z.object({ root: z.string(), gitDir: z.string(), commonDir: z.string() }),
  dir: z.string(),
  /** Absent in format 1. */
  protectedFiles: protectedFilesSchema.optional(),
  /** Present if it was seeded. `tree` is what it then held. */
  seeded: z
    .object({ tree: z.string(), conflict: z.object({ paths: z.array(z.string()), patch: z.string() }).nullable() })
    .optional(),
});
type WorktreeRecord = z.infer<typeof worktreeRecordSchema>;
type Worktree = {
  key: string;
  workspace: string;
  directory: string;
  base: string;
  seed?: Seed;
};

export interface PreparedWorkingCopy {
  /** The host's path of the directory that corresponds to the workspace. */
  cwd: string;
  environment: WorkEnvironment;
  setupFailure: SetupFailure | null;
  seedConflict?: SeedConflict | null;
}

/** Manages the git worktrees in which missions fill. Calls for one `key` are serialized. */
export interface Worktrees {
  /** Creates the worktree unless it exists. */
  prepare(worktree: Worktree, trackedPaths: TrackedPaths, request: EnvironmentRequest): Promise<PreparedWorkingCopy>;
  /** Snapshots the changes since `base` and commits them. `commit` is null if the worktree was never prepared. */
  collect(
    worktree: Worktree,
    options: CollectOptions,
  ): Promise<{ files: SnapshotFile[]; diff: string; commit: string | null; branch: string | null }>;
  /** Call it after `collect`. Copies the edits that the commit does not hold, and returns null if there are none. */
  saveUndelivered(worktree: Worktree, commit: string, rebuiltRoot: string | null): Promise<SavedFiles | null>;
  /** Whether `commit` has exactly the files with which the worktree was seeded. */
  equalsSeed(worktree: Worktree, commit: string): Promise<boolean>;
  /** Removes the worktree, if it exists, and caches its dependencies. */
  remove(worktree: Worktree): Promise<void>;
}

/** Format 1 made linked worktrees. Git's entry is found from the repository's side: the doer may have rewritten `.git`. */
async function unregisterLinkedWorktree(repository: Repository, directory: string): Promise<void> {
  const entriesDirectory = join(repository.commonDir, 'worktrees');
  const dotGit = join(
    tryFileOperation(() => fs.realpathSync(dirname(directory))) ?? dirname(directory),
    basename(directory),
    '.git',
  );
  for (const name of tryFileOperation(() => fs.readdirSync(entriesDirectory)) ?? []) {
    const pointer = readPointerFile(join(entriesDirectory, name, 'gitdir'));
    if (pointer && resolve(entriesDirectory, name, pointer) === dotGit) await removeTree(join(entriesDirectory, name));
  }
}

/** The metadata that the service relies on is in `storeDirectory`, which the doer cannot access. */
export function openWorktrees(
  storeDirectory: string,
  redact: Redactor,
  extendRepository: (repository: Repository) => ExtendedRepository,
  services: EnvironmentServices,
): Worktrees {
  const runExclusively = createKeyedMutex();
  const getMetadataDirectory = (key: string) => join(storeDirectory, 'worktrees', key);
  const readWorktreeRecord = (key: string) =>
    readJsonRecord(join(getMetadataDirectory(key), 'ready.json'), worktreeRecordSchema);

  async function removeWorktree({ key, workspace, ...requested }: Worktree): Promise<void> {
    const metadataDirectory = getMetadataDirectory(key);
    const record = readWorktreeRecord(key);
    // An interrupted merge had its worktree in a different scratch directory.
    const directory = record ? record.dir : requested.directory;
    fs.rmSync(join(metadataDirectory, 'ready.json'), { force: true });
    if (record) await services.dependencyCache.saveToCache(record.repository.root, directory, metadataDirectory);
    const repository = record?.repository ?? findRepository(workspace);
    if (repository) await unregisterLinkedWorktree(repository, directory);
    // `metadataDirectory` is removed last: its existence tells the next start that the removal is incomplete.
    for (const path of [getPrivateDirectory(directory), directory, metadataDirectory]) await removeTree(path);
  }

  async function createWorktree(
    worktree: Worktree,
    { checked, protect = [] }: TrackedPaths,
    request: EnvironmentRequest,
  ): Promise<WorktreeRecord> {
    const { key, workspace, directory, base } = worktree;
    const repository = getRepositoryOrThrow(workspace);
    const metadataDirectory = getMetadataDirectory(key);
    if (tryLstat(metadataDirectory) || tryLstat(directory)) await removeWorktree(worktree);
    fs.mkdirSync(metadataDirectory, { recursive: true, mode: 0o700 });
    const { contents } = await populateWorktree(services, {
      repository: extendRepository(repository),
      workspace,
      commit: base,
      directory,
      metadataDirectory,
      request,
      checkedPaths: checked,
      willBuild: false,
    });
    const scope = { root: directory, workspace: join(directory, relative(repository.root, workspace)), globs: protect };
    const record = { ...contents, repository, dir: directory, protectedFiles: await listProtectedFiles(scope) };
    const seededRecord = { ...record, seeded: await seedWorktree(worktree, record, checked) };
    writeJsonRecord(join(metadataDirectory, 'ready.json'), seededRecord);
    return seededRecord;
  }

  /** The indexes stay at `base`, so the seed is uncommitted, and is booked with the doer's changes. */
  async function seedWorktree(
    { key, workspace, directory, base, seed }: Worktree,
    record: WorktreeRecord,
    checked: readonly string[],
  ) {
    if (!seed) return undefined;
    const repository = extendRepository(record.repository);
    const conflict = await withCheckout(repository, directory, (checkout) => writeSeed(checkout, base, seed));
    const prefix = relative(repository.root, workspace);
    const checkedPaths = resolveCheckedPaths(join(directory, prefix), checked).map((path) => join(prefix, path));
    const indexPath = join(getMetadataDirectory(key), 'index');
    const tree = await withWorktreeCheckout(repository, { directory, indexPath }, (checkout) =>
      writeTree(checkout, checkedPaths, (path) => isProvidedFile(record, directory, path)),
    );
    return { tree, conflict: conflict && { ...conflict, patch: redact(conflict.patch) } };
  }

  async function equalsSeed({ key, directory }: Worktree, commit: string): Promise<boolean> {
    const record = readWorktreeRecord(key);
    if (!record?.seeded) return false;
    const repository = extendRepository(record.repository);
    const tree = await withCheckout(repository, directory, ({ git }) => resolveRevision(git, `${commit}^{tree}`));
    return tree === record.seeded.tree;
  }

  async function collectChanges(
    { key, workspace, directory, base }: Worktree,
    record: WorktreeRecord,
    options: CollectOptions,
  ) {
    const repository = extendRepository(record.repository);
    const prefix = relative(repository.root, workspace);
    if (!tryLstat(directory)?.isDirectory()) {
      await removeTree(directory);
      fs.mkdirSync(directory, { recursive: true });
    }
    const checked = resolveCheckedPaths(join(directory, prefix), options.checked);
    const checkedRepositoryPaths = checked.map((path) => join(prefix, path));
    const isDependency = (path: string) => isProvidedFile(record, directory, path);
    const toWorkspacePath = (path: string) => relative(join(directory, prefix), join(directory, path));
    const scope = {
      root: directory,
      workspace: join(directory, prefix),
      globs: record.protectedFiles ? (options.protect ?? []) : [],
    };

    const indexPath = join(getMetadataDirectory(key), 'index');
    return withWorktreeCheckout(repository, { directory, indexPath }, async (checkout) => {
      let tree = await writeTree(checkout, checkedRepositoryPaths, isDependency);
      let changes = await listTreeChanges(checkout.git, base, tree);
      const reportedPaths = new Set(changes.map(({ path }) => toWorkspacePath(path)));
      const hiddenChanges = await findHiddenProtectedChanges(scope, record.protectedFiles ?? [], reportedPaths);
      // A protected file that the doer added is listed as changed, so a merge must deliver it too.
      const hiddenAdditions = hiddenChanges.flatMap(({ path, before }) => (before ? [] : join(prefix, path)));
      if (hiddenAdditions.length > 0) {
        tree = await writeTree(checkout, hiddenAdditions, isDependency);
        changes = await listTreeChanges(checkout.git, base, tree);
      }
      const candidates = new Map(hiddenChanges.map((candidate) => [candidate.path, candidate]));
      for (const candidate of await buildCandidates(checkout, base, changes, checkedRepositoryPaths)) {
        const path = toWorkspacePath(candidate.path);
        const isUnchanged = candidate.before === candidate.after;
        if (!isUnchanged || !candidates.has(path)) candidates.set(path, { ...candidate, path });
      }
      const { files, diff } = await takeSnapshot(workspace, [...candidates.values()], { ...options, checked }, redact);
      return {
        files,
        diff,
        ...(await commitResult(repository, checkout, { key, base, tree, message: options.commitMessage })),
      };
    });
  }

  async function saveUndelivered({ key, directory }: Worktree, commit: string, rebuiltRoot: string | null) {
    const record = readWorktreeRecord(key);
    if (!record) return null;
    const listing = await withCheckout(extendRepository(record.repository), directory, async ({ git }) => {
      await git(['read-tree', commit]);
      return git(['ls-files', '-z', '--others', '--directory']);
    });
    const files = await findUndeliveredFiles({
      checkoutRoot: record.repository.root,
      directory,
      untrackedPaths: splitPaths(listing).map((path) => path.replace(/\/$/, '')),
      submodules: record.submodules,
      readyAtMs: fs.statSync(join(getMetadataDirectory(key), 'ready.json')).ctimeMs,
      rebuiltRoot,
    });
    const paths = [...files.submodulePaths, ...files.ignoredPaths];
    if (paths.length === 0) return null;
    const savedDirectory = join(storeDirectory, 'saved', `${key}-undelivered`);
    await saveFiles(directory, paths, savedDirectory);
    return { ...files, directory: savedDirectory };
  }

  return {
    equalsSeed,
    saveUndelivered: (worktree, ...args) => runExclusively(worktree.key, () => saveUndelivered(worktree, ...args)),
    prepare: (worktree, trackedPaths, request) =>
      runExclusively(worktree.key, async () => {
        const existingRecord = tryLstat(worktree.directory)?.isDirectory() ? readWorktreeRecord(worktree.key) : null;
        const record = existingRecord ?? (await createWorktree(worktree, trackedPaths, request));
        const checkoutRoot = record.repository.root;
        return {
          cwd: ensureDirectory(worktree.directory, relative(checkoutRoot, worktree.workspace)),
          environment: buildWorktreeEnvironment({ ...record, ...worktree, checkoutRoot }, request),
          setupFailure: record.setupFailure,
          seedConflict: record.seeded?.conflict,
        };
      }),
    collect: (worktree, options) =>
      runExclusively(worktree.key, async () => {
        const record = readWorktreeRecord(worktree.key);
        return record ? collectChanges(worktree, record, options) : { files: [], diff: '', branch: null, commit: null };
      }),
    remove: (worktree) =>
      runExclusively(worktree.key, async () => {
        if (tryLstat(getMetadataDirectory(worktree.key))) await removeWorktree(worktree);
      }),
  };
}
