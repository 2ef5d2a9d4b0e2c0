import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ServiceError } from '../common/errors.ts';
import { doPathsOverlap } from '../common/paths/containment.ts';
import type { Redactor } from '../common/redaction.ts';
import { sha256 } from '../domain/events/hash-chain.ts';
import type { Seed } from '../domain/mission/offer.ts';
import type { SnapshotFile } from '../domain/mission/snapshot-file.ts';
import { removeTree } from '../filesystem/file-operations.ts';
import { applyChange } from '../git/apply-change.ts';
import { captureBase } from '../git/base-commit.ts';
import { type ExtendedRepository, withCheckout } from '../git/checkout.ts';
import type { Repository } from '../git/git-runner.ts';
import { getRepositoryOrThrow } from '../git/repository.ts';

import { assertCanCommitAsUser } from '../git/user-commit.ts';

import type { WorkEnvironment } from '../sandbox/launch-request.ts';
import type { DeliveredTree } from './delivered-tree.ts';
import { openDependencyCache } from './environment/dependency-cache.ts';
import { computeTrialFingerprint } from './environment/environment-fingerprint.ts';
import { buildInPlaceEnvironment, type EnvironmentRequest } from './environment/environment-request.ts';
import { canMountOverlay } from './environment/provide-paths.ts';
import { createSetupRunner } from './environment/run-setup.ts';
import { type FileTransactions, openFileTransactions } from './file-transaction.ts';
import type { BaselineStore } from './in-place/baselines.ts';
import { openDeliveredWorkspace, type WorkspaceChanges } from './in-place/delivered-workspace.ts';
import { openInPlaceWorkspaces } from './in-place/in-place.ts';
import type { UndoOptions, UndoResult } from './in-place/undo.ts';
import type { LandingSession } from './landing/landing-session.ts';
import { withLandingSession } from './landing/open-session.ts';
import type { CollectOptions, TrackedPaths } from './snapshot/snapshot.ts';
import { type DeliveredCommit, withDeliveredCommit } from './worktree/delivered-commit.ts';
import { type MergeOptions, mergeIntoCheckout, type RevertOptions, revertMerge } from './worktree/merge.ts';
import { type TrialTree, type WithTrialWorktree, withTrialWorktree } from './worktree/trial-worktree.ts';
import type { SavedFiles } from './worktree/undelivered-files.ts';
import { openWorktrees, type PreparedWorkingCopy } from './worktree/worktrees.ts';

/** Where a mission fills. `workspace` is a real path, and `directory` is that workspace or the top of a worktree. */
export type WorkingCopy = { key: string; workspace: string; directory: string } & (
  | { isolation: 'none' }
  | { isolation: 'worktree'; base: string; seed?: Seed }
);
type CollectedChanges = { files: SnapshotFile[]; diff: string; commit: string | null; branch: string | null };

type WorkingCopiesOptions = {
  storeDirectory: string;
  /** Holds trial worktrees. It is outside the state trees, and on the file system of `layersDirectory`. */
  scratchDirectory: string;
  /** Holds the results of set-ups. */
  layersDirectory: string;
  redact: Redactor;
  /** Other hosts may fill or merge the same missions. They share the repository, and not the state tree. */
  isClustered?: boolean;
};

/** Manages the directories in which missions fill, in place or in a worktree. */
export interface WorkingCopies {
  /** Returns the commit from which a worktree of `workspace` would start now. */
  captureBase(workspace: string, key: string): Promise<string>;
  /** Whether `seed` conflicts with the commit `onto`. */
  hasSeedConflict(workspace: string, onto: string, seed: Seed): Promise<boolean>;
  /** Whether `commit` has exactly the files with which its worktree was seeded. */
  equalsSeed(workingCopy: WorkingCopy, commit: string): Promise<boolean>;
  /** Call it before each dispatch. The first call takes the baseline or creates the worktree; later calls reuse it. */
  prepareWorkingCopy(
    workingCopy: WorkingCopy,
    trackedPaths: TrackedPaths,
    request: EnvironmentRequest,
  ): Promise<PreparedWorkingCopy>;
  /** The environment of a mission that fills in place, with its workspace at `mountPath`. */
  getInPlaceEnvironment(workingCopy: WorkingCopy, request: EnvironmentRequest, mountPath?: string): WorkEnvironment;
  withTrialWorktree: WithTrialWorktree;
  computeTrialFingerprint(tree: TrialTree, request: EnvironmentRequest): Promise<string>;
  withDeliveredCommit<Result>(
    delivery: DeliveredCommit,
    callback: (tree: DeliveredTree) => Promise<Result>,
  ): Promise<Result>;
  /** The tree of a mission that fills in place, at the path `workspace`. Null if the host has no overlay for it. */
  openDeliveredWorkspace(
    workingCopy: WorkingCopy,
    options: { workspace: string; request: EnvironmentRequest },
    changes: WorkspaceChanges,
  ): Promise<DeliveredTree | null>;
  /** A file in the state tree for the results of an in-place mission's checks on its base. */
  getCheckBaselinePath(workingCopy: WorkingCopy): string;
  /** The stored copies of in-place workspaces. */
  listBaselineStores(): BaselineStore[];
  /** Adds the directories that hold the objects of uncommitted files. */
  extendRepository(repository: Repository): ExtendedRepository;
  /** Saves and returns a worktree's edits that neither `commit` nor its build in `rebuiltRoot` holds. Null if none. */
  saveUndeliveredFiles(
    workingCopy: WorkingCopy,
    commit: string,
    rebuiltRoot: string | null,
  ): Promise<SavedFiles | null>;
  /** Returns the changes since the first `prepareWorkingCopy`. It can be repeated until `releaseWorkingCopy`. */
  collectChanges(workingCopy: WorkingCopy, options: CollectOptions): Promise<CollectedChanges>;
  /** Discards all state of a mission that did no work, so that its next dispatch starts from the current files. */
  discardWorkingCopy(workingCopy: WorkingCopy): Promise<void>;
  /** Call it when review ends. The mission's commit, or its undo data, is retained. */
  releaseWorkingCopy(workingCopy: WorkingCopy): Promise<void>;
  /** Reverts a mission that filled in place. Rejects with `not-in-place` for a worktree. */
  undoChanges(workingCopy: WorkingCopy, options: UndoOptions): Promise<UndoResult>;
  /** Applies a worktree mission's changes to the user's checkout, and returns the changed paths. */
  mergeChanges(options: MergeOptions): Promise<{ merged: string[] }>;
  /** Reverses `mergeChanges` with the same options, and first saves the files that it overwrites. */
  revertMerge(options: RevertOptions): Promise<UndoResult>;
  /** Rejects with `branch-missing`, or with `checkout-busy` during a rebase, merge or bisect of the branch. */
  withLandingSession<Result>(
    target: { root: string; branch: string },
    callback: (session: LandingSession) => Promise<Result>,
  ): Promise<Result>;
  /** Rejects with `no-git-identity`, or with `signing-failed` if signing would prompt or fails. */
  assertCanCommit(root: string): Promise<void>;
  /** Finishes or rolls back each interrupted merge, landing and undo. */
  recoverTransactions: FileTransactions['recover'];
}

export function createWorkingCopies({
  storeDirectory,
  scratchDirectory,
  layersDirectory,
  redact,
  isClustered = false,
}: WorkingCopiesOptions): WorkingCopies {
  const temporaryDirectory = join(storeDirectory, 'tmp');

  function extendRepository(repository: Repository): ExtendedRepository {
    const localDirectory = join(storeDirectory, 'objects', sha256(repository.commonDir).slice(0, 24));
    const sharedDirectory = join(repository.commonDir, 'xmesh', 'objects');
    return {
      ...repository,
      temporaryDirectory,
      privateObjectDirectories: isClustered ? [sharedDirectory, localDirectory] : [localDirectory, sharedDirectory],
    };
  }

  const transactions = openFileTransactions(join(storeDirectory, 'journal'));
  const inPlace = openInPlaceWorkspaces(storeDirectory, redact, transactions);
  const services = {
    dependencyCache: openDependencyCache(storeDirectory),
    resolveSetup: createSetupRunner({ layersDirectory, scratchDirectory }),
  };
  const worktrees = openWorktrees(storeDirectory, redact, extendRepository, services);
  const getInPlacePrivateDirectory = ({ key }: WorkingCopy) => join(layersDirectory, 'in-place', key);
  const getInPlaceEnvironment: WorkingCopies['getInPlaceEnvironment'] = (
    workingCopy,
    request,
    mountPath = workingCopy.directory,
  ) =>
    buildInPlaceEnvironment(
      { directory: workingCopy.directory, mountPath },
      getInPlacePrivateDirectory(workingCopy),
      request,
    );
  const openRepository = (workspace: string) => extendRepository(getRepositoryOrThrow(workspace));
  const withTrial: WithTrialWorktree = (tree, options, callback) =>
    withTrialWorktree(
      { ...services, scratchDirectory },
      openRepository(tree.workspace),
      { ...tree, ...options },
      callback,
    );
  const getCheckBaselinePath = ({ key }: WorkingCopy) => join(storeDirectory, 'check-baselines', `${key}.json`);
  const removeInPlaceFiles = (workingCopy: WorkingCopy) =>
    Promise.all(
      [getInPlacePrivateDirectory(workingCopy), getCheckBaselinePath(workingCopy)].filter(existsSync).map(removeTree),
    );
  return {
    getInPlaceEnvironment,
    getCheckBaselinePath,
    listBaselineStores: inPlace.listBaselineStores,
    extendRepository,
    withTrialWorktree: withTrial,
    computeTrialFingerprint: ({ workspace, commit }, request) =>
      computeTrialFingerprint(openRepository(workspace), commit, request),
    withDeliveredCommit: (delivery, callback) =>
      withDeliveredCommit(openRepository(delivery.workspace), withTrial, delivery, callback),

    async openDeliveredWorkspace(workingCopy, { workspace, request }, changes) {
      const { directory } = workingCopy;
      const hasOverlay =
        existsSync(directory) &&
        !doPathsOverlap(directory, scratchDirectory) &&
        (await canMountOverlay(request.commandOptions.sandbox, directory, scratchDirectory));
      return hasOverlay
        ? openDeliveredWorkspace(getInPlaceEnvironment(workingCopy, request, workspace), scratchDirectory, changes)
        : null;
    },

    saveUndeliveredFiles: async (workingCopy, ...args) =>
      workingCopy.isolation === 'worktree' ? worktrees.saveUndelivered(workingCopy, ...args) : null,

    captureBase: (workspace, key) =>
      transactions.runBetweenTransactions(async () => captureBase(openRepository(workspace), workspace, key)),

    async hasSeedConflict(workspace, onto, seed) {
      const repository = openRepository(workspace);
      const merge = await withCheckout(repository, repository.root, (checkout) => applyChange(checkout, onto, seed));
      return merge.conflictingPaths.length > 0;
    },

    equalsSeed: async (workingCopy, commit) =>
      workingCopy.isolation === 'worktree' && worktrees.equalsSeed(workingCopy, commit),

    async prepareWorkingCopy(workingCopy, trackedPaths, request) {
      if (workingCopy.isolation === 'worktree') return worktrees.prepare(workingCopy, trackedPaths, request);
      await inPlace.prepare(workingCopy, trackedPaths);
      return {
        cwd: workingCopy.directory,
        environment: getInPlaceEnvironment(workingCopy, request),
        setupFailure: null,
      };
    },

    async collectChanges(workingCopy, options) {
      if (workingCopy.isolation === 'worktree') return worktrees.collect(workingCopy, options);
      return { ...(await inPlace.collect(workingCopy, options)), commit: null, branch: null };
    },

    async discardWorkingCopy(workingCopy) {
      if (workingCopy.isolation === 'worktree') return worktrees.remove(workingCopy);
      inPlace.forget(workingCopy);
      await removeInPlaceFiles(workingCopy);
    },

    async releaseWorkingCopy(workingCopy) {
      if (workingCopy.isolation === 'worktree') return worktrees.remove(workingCopy);
      await inPlace.release(workingCopy);
      await removeInPlaceFiles(workingCopy);
    },

    async undoChanges(workingCopy, options) {
      if (workingCopy.isolation === 'none') return inPlace.undo(workingCopy, options);
      const message = `${workingCopy.key} filled in a worktree and is neither merged nor landed, so there is nothing to undo.`;
      throw new ServiceError('conflict', 'not-in-place', message, 'If you applied it with git, revert that with git.');
    },

    async mergeChanges(options) {
      const repository = openRepository(options.workspace);
      return { merged: (await mergeIntoCheckout({ repository, transactions }, options)).files };
    },

    async revertMerge(options) {
      const repository = openRepository(options.workspace);
      return revertMerge({ repository, transactions, backupsDirectory: join(storeDirectory, 'saved') }, options);
    },

    withLandingSession: async ({ root, branch }, callback) =>
      withLandingSession({ repository: openRepository(root), transactions, branch }, callback),

    async assertCanCommit(root) {
      const repository = openRepository(root);
      await withCheckout(repository, repository.root, assertCanCommitAsUser);
    },

    recoverTransactions: transactions.recover,
  };
}
