import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { createEventLoopYielder } from '../common/concurrency/event-loop-yielder.ts';
import { createKeyedMutex } from '../common/concurrency/keyed-mutex.ts';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import { formatPathList } from '../common/paths/path-list.ts';
import { syncPaths, writeSyncedRecord } from '../filesystem/durability.ts';
import {
  hasErrorCode,
  listBlockingPaths,
  listDirectory,
  listParentPaths,
  lstatWithin,
  readJsonRecord,
  removeTree,
  tryFileOperation,
  tryLstat,
} from '../filesystem/file-operations.ts';
import { encodeBytes, formatBytes } from '../filesystem/path-encoding.ts';
import {
  advanceIndex,
  type BranchUpdate,
  branchUpdateSchema,
  lockIndex,
  moveBranch,
  readUpdateState,
  removeStaleLocks,
  unlockIndex,
} from '../git/branch-update.ts';
import { type FileState, fileStateSchema, isSameState, readFileState, writeVersion } from './file-state.ts';
import type { FileVersion } from './snapshot/snapshot.ts';

// Changes the user's files so that each is replaced atomically. The new versions are first staged beside their targets
// and synced. A synced journal then commits the transaction, and each file is replaced by one rename. After a crash, an
// uncommitted journal is rolled back and a committed one is finished. A transaction that also moves a branch holds the
// index lock throughout, and counts as committed only once the branch has moved.

const checkoutEventSchema = z.object({
  kind: z.enum(['merge', 'undo', 'land']),
  key: z.string(),
  by: z.string(),
  files: z.array(z.string()),
});
/** What the blotter records of a finished transaction. */
export type CheckoutEvent = z.infer<typeof checkoutEventSchema>;
/** It may be called again with the same `id` after a crash. */
export type RecordEvent = (event: CheckoutEvent, id: string) => Promise<void>;

const journalSchema = z.object({
  id: z.string(),
  root: z.string(),
  event: checkoutEventSchema,
  isCommitted: z.boolean(),
  steps: z.array(
    z.object({
      path: z.string(),
      oldState: fileStateSchema,
      newState: fileStateSchema,
      stagedPath: z.string().nullable(),
    }),
  ),
  /** Removed, if empty, between the deletions and the renames. */
  removedDirectories: z.array(z.string()),
  createdDirectories: z.array(z.object({ path: z.string(), mode: z.number() })),
  branchUpdate: branchUpdateSchema.optional(),
});
type TransactionJournal = z.infer<typeof journalSchema>;

/** `path` must still be in `oldState`. A `newVersion` of null deletes it. */
export type FileChange = { path: string; oldState: FileState; newVersion: FileVersion | null };
type FileTransaction = Pick<TransactionJournal, 'root' | 'event' | 'removedDirectories' | 'createdDirectories'> & {
  changes: readonly FileChange[];
};
/** `canProceed` is called with the index locked, just before the branch moves. */
type BranchTransaction = FileTransaction & { branchUpdate: BranchUpdate; canProceed: () => Promise<boolean> };
type RecoveredTransaction = Pick<TransactionJournal, 'event' | 'isCommitted'> & { skippedPaths: string[] };
type RecoveryResult = RecoveredTransaction | { error: unknown };

/** Crash-safe changes to the user's files. Transactions run one at a time. */
export interface FileTransactions {
  /** Applies the changes, and calls `recordEvent` once all are on disk. */
  apply(transaction: FileTransaction, recordEvent: RecordEvent): Promise<void>;
  /** Also fast-forwards a branch and its index. Returns false, with nothing changed, if it or a file has changed. */
  applyWithBranch(transaction: BranchTransaction, recordEvent: RecordEvent): Promise<boolean>;
  /** Finishes or rolls back each interrupted transaction. A journal that fails again is kept for the next call. */
  recover(recordEvent: RecordEvent): Promise<RecoveryResult[]>;
  /** Runs `read` while no transaction has files staged or partly applied. */
  runBetweenTransactions<Result>(read: () => Promise<Result>): Promise<Result>;
}

export const findExistingParent = (root: string, path: string): string =>
  listParentPaths(path).findLast((parent) => lstatWithin(root, parent)?.isDirectory()) ?? '';

const listDirectoriesToSync = ({ root, steps }: TransactionJournal): string[] =>
  [...new Set(['', ...steps.flatMap(({ path }) => listParentPaths(path))])]
    .filter((path) => lstatWithin(root, path)?.isDirectory())
    .map((path) => join(root, path));

async function stageChanges(journal: TransactionJournal, changes: readonly FileChange[]): Promise<void> {
  const yielder = createEventLoopYielder();
  const stagedFiles: string[] = [];
  for (const [index, step] of journal.steps.entries()) {
    const version = changes[index]?.newVersion;
    if (!version || !step.stagedPath) continue;
    if (yielder.shouldYield()) await yielder.yieldControl();
    await writeVersion(join(journal.root, step.stagedPath), version);
    step.newState = await readFileState(journal.root, step.stagedPath);
    if (version.node.kind === 'file') stagedFiles.push(join(journal.root, step.stagedPath));
  }
  await syncPaths([...stagedFiles, ...listDirectoriesToSync(journal)]);
}

function removeStagedFiles({ root, steps }: TransactionJournal): void {
  for (const { stagedPath } of steps) {
    if (stagedPath && lstatWithin(root, stagedPath)) fs.unlinkSync(encodeBytes(join(root, stagedPath)));
  }
}

function adjustDirectories({ root, removedDirectories, createdDirectories }: TransactionJournal): void {
  for (const path of removedDirectories.filter((path) => lstatWithin(root, path)?.isDirectory())) {
    try {
      fs.rmdirSync(encodeBytes(join(root, path)));
    } catch (error) {
      if (!hasErrorCode(error, ['ENOTEMPTY', 'EEXIST', 'EBUSY', 'EACCES'])) throw error;
    }
  }
  for (const { path, mode } of createdDirectories) {
    const canCreate = !tryLstat(join(root, path)) && lstatWithin(root, dirname(path))?.isDirectory();
    if (canCreate) fs.mkdirSync(encodeBytes(join(root, path)), { mode: (mode & 0o7777) | 0o700 });
  }
}

/** Returns whether the path is now in its new state. One that someone has edited since is left as it is. */
async function applyStep(
  root: string,
  { path, oldState, newState, stagedPath }: TransactionJournal['steps'][number],
): Promise<boolean> {
  const target = join(root, path);
  const currentState = await readFileState(root, path);
  if (isSameState(currentState, newState)) return true;
  if (!isSameState(currentState, oldState)) return false;
  if (stagedPath === null) {
    fs.unlinkSync(encodeBytes(target));
    return true;
  }
  if (!lstatWithin(root, stagedPath) || (!currentState && listBlockingPaths(root, path).length > 0)) return false;
  fs.mkdirSync(encodeBytes(dirname(target)), { recursive: true });
  // With no obstacle, a directory here holds only empty directories.
  if (tryLstat(target)?.isDirectory()) await removeTree(target);
  fs.renameSync(encodeBytes(join(root, stagedPath)), encodeBytes(target));
  return true;
}

/** Returns the paths that were left because someone had edited them. It can be repeated. */
async function applyJournal(journal: TransactionJournal): Promise<string[]> {
  const yielder = createEventLoopYielder();
  const skippedPaths: string[] = [];
  async function applySteps(steps: TransactionJournal['steps']): Promise<void> {
    for (const step of steps) {
      if (yielder.shouldYield()) await yielder.yieldControl();
      if (!(await applyStep(journal.root, step))) skippedPaths.push(step.path);
    }
  }
  await applySteps(journal.steps.filter(({ stagedPath }) => stagedPath === null));
  adjustDirectories(journal);
  await applySteps(journal.steps.filter(({ stagedPath }) => stagedPath !== null));
  removeStagedFiles(journal);
  await syncPaths(listDirectoriesToSync(journal));
  return skippedPaths;
}

/** A file that was edited after the branch moved is left as it is, and is then an uncommitted edit. */
async function finishBranchUpdate(journal: TransactionJournal, update: BranchUpdate): Promise<RecoveredTransaction> {
  const state = journal.isCommitted ? await readUpdateState(update) : 'not-moved';
  let skippedPaths: string[] = [];
  try {
    if (state === 'moved') {
      await lockIndex(update);
      skippedPaths = await applyJournal(journal);
      await advanceIndex(update);
    } else removeStagedFiles(journal);
  } finally {
    unlockIndex(update);
  }
  return { event: journal.event, isCommitted: state !== 'not-moved', skippedPaths };
}

async function finishFileChanges(journal: TransactionJournal): Promise<RecoveredTransaction> {
  const { event, isCommitted } = journal;
  if (!isCommitted) removeStagedFiles(journal);
  return { event, isCommitted, skippedPaths: isCommitted ? await applyJournal(journal) : [] };
}

function createJournal({
  changes,
  ...transaction
}: FileTransaction & Pick<TransactionJournal, 'branchUpdate'>): TransactionJournal {
  const id = randomUUID();
  const steps = changes.map(({ path, oldState, newVersion }, index) => {
    const stagedPath =
      newVersion && join(findExistingParent(transaction.root, path), `.xmesh-${id.slice(0, 8)}-${index}`);
    return { path, oldState, newState: null, stagedPath };
  });
  return { ...transaction, id, steps, isCommitted: false };
}

async function listEditedPaths({ root, steps }: TransactionJournal): Promise<string[]> {
  const editedPaths = [];
  for (const { path, oldState } of steps) {
    if (!isSameState(await readFileState(root, path), oldState)) editedPaths.push(path);
  }
  return editedPaths;
}

export function openFileTransactions(journalDirectory: string): FileTransactions {
  const runExclusively = createKeyedMutex();
  const activeReads = new Set<Promise<unknown>>();
  const runWithWriteLock = <Result>(write: () => Promise<Result>) =>
    runExclusively(journalDirectory, () => Promise.allSettled(activeReads).then(write));
  const getJournalPath = (id: string) => join(journalDirectory, `${id}.json`);

  async function finishJournal(journal: TransactionJournal, recordEvent: RecordEvent): Promise<RecoveredTransaction> {
    const { branchUpdate } = journal;
    const result = await (branchUpdate ? finishBranchUpdate(journal, branchUpdate) : finishFileChanges(journal));
    if (result.isCommitted && (branchUpdate || result.skippedPaths.length === 0))
      await recordEvent(journal.event, journal.id);
    fs.rmSync(getJournalPath(journal.id), { force: true });
    await syncPaths([journalDirectory]);
    return result;
  }

  async function commitJournal(journal: TransactionJournal, changes: readonly FileChange[]): Promise<string[]> {
    await writeSyncedRecord(getJournalPath(journal.id), journal);
    await stageChanges(journal, changes);
    const editedPaths = await listEditedPaths(journal);
    if (editedPaths.length === 0)
      await writeSyncedRecord(getJournalPath(journal.id), { ...journal, isCommitted: true });
    return editedPaths;
  }

  async function runBranchTransaction(
    { canProceed, ...transaction }: BranchTransaction,
    recordEvent: RecordEvent,
  ): Promise<boolean> {
    const journal = createJournal(transaction);
    try {
      await writeSyncedRecord(getJournalPath(journal.id), journal);
      await lockIndex(transaction.branchUpdate);
      await stageChanges(journal, transaction.changes);
      if ((await canProceed()) && (await listEditedPaths(journal)).length === 0) {
        await writeSyncedRecord(getJournalPath(journal.id), { ...journal, isCommitted: true });
        journal.isCommitted = await moveBranch(transaction.branchUpdate);
      }
    } catch (error) {
      await finishJournal(journal, recordEvent);
      throw error;
    }
    return (await finishJournal(journal, recordEvent)).isCommitted;
  }

  async function runTransaction(transaction: FileTransaction, recordEvent: RecordEvent): Promise<void> {
    const { root, event, changes } = transaction;
    const journal = createJournal(transaction);
    const operation = `The ${event.kind} of ${event.key}`;
    const retryHint = `Run it again: xmesh ${event.kind} ${event.key}`;

    const editedPaths = await commitJournal(journal, changes).catch(async (error: unknown) => {
      await finishJournal(journal, recordEvent);
      const message = `${operation} changed nothing, because it could not write in ${root}: ${getErrorMessage(error)}`;
      throw new ServiceError('conflict', 'write-failed', message, retryHint, { cause: error });
    });
    const isCommitted = editedPaths.length === 0;
    const { skippedPaths } = await finishJournal({ ...journal, isCommitted }, recordEvent).catch((error: unknown) => {
      const message = `${operation} is unfinished, and every file is in its old or its new version: ${getErrorMessage(error)}`;
      throw new ServiceError('conflict', 'write-unfinished', message, `${retryHint}. The next start finishes it too.`, {
        cause: error,
      });
    });
    if (isCommitted && skippedPaths.length === 0) return;
    const result = isCommitted ? 'changed all other files' : 'changed nothing';
    const message = `${operation} ${result}: ${formatBytes(formatPathList([...editedPaths, ...skippedPaths]))} changed while it ran.`;
    throw new ServiceError('conflict', 'changed-since', message, retryHint);
  }

  return {
    apply: (transaction, recordEvent) => runWithWriteLock(() => runTransaction(transaction, recordEvent)),

    applyWithBranch: (transaction, recordEvent) =>
      runWithWriteLock(() => runBranchTransaction(transaction, recordEvent)),

    recover: (recordEvent) =>
      runWithWriteLock(async () => {
        const results: RecoveryResult[] = [];
        for (const name of tryFileOperation(() => listDirectory(journalDirectory)) ?? []) {
          try {
            const journal = name.endsWith('.json') && readJsonRecord(join(journalDirectory, name), journalSchema);
            if (!journal) continue;
            if (journal.branchUpdate)
              await removeStaleLocks(journal.branchUpdate, fs.statSync(getJournalPath(journal.id)).mtimeMs);
            results.push(await finishJournal(journal, recordEvent));
          } catch (error) {
            results.push({ error });
          }
        }
        return results;
      }),

    async runBetweenTransactions<Result>(read: () => Promise<Result>): Promise<Result> {
      const { reading } = await runExclusively(journalDirectory, async () => {
        const readPromise = read();
        activeReads.add(readPromise);
        return { reading: readPromise };
      });
      return reading.finally(() => activeReads.delete(reading));
    },
  };
}
