import fs from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { ServiceError } from '../../common/errors.ts';
import { formatPathList } from '../../common/paths/path-list.ts';
import { syncPaths, writeSyncedRecord } from '../../filesystem/durability.ts';
import {
  ensureDirectory,
  listBlockingPaths,
  readJsonRecord,
  tryLstat,
  writeJsonRecord,
} from '../../filesystem/file-operations.ts';
import { formatBytes } from '../../filesystem/path-encoding.ts';
import { fileStateSchema, getFileState, isSameState, readFileState } from '../file-state.ts';
import type { FileChange, FileTransactions, RecordEvent } from '../file-transaction.ts';
import { fileNodeSchema } from '../snapshot/directory-scan.ts';
import type { ChangeCandidate, FileVersion } from '../snapshot/snapshot.ts';
import { backUpBeforeUndo } from './undo-backup.ts';
import { getUndoPaths } from './undo-paths.ts';

const undoStepSchema = z.object({
  path: z.string(),
  before: fileNodeSchema.nullable(),
  after: fileStateSchema,
  /** Other programs also write ignored files, so one that cannot be restored does not block an undo. */
  ignored: z.boolean().optional(),
});
type UndoStep = z.infer<typeof undoStepSchema>;
export type UndoableChange = ChangeCandidate & Pick<UndoStep, 'ignored'> & { rawHash: string | null };
const directoryChangesSchema = z.object({
  made: z.array(z.string()),
  lost: z.array(z.object({ path: z.string(), mode: z.number() })),
});
export type DirectoryChanges = z.infer<typeof directoryChangesSchema>;
const undoRecordSchema = z.object({ steps: z.array(undoStepSchema), folders: directoryChangesSchema });

export type UndoOptions = { by: string; recordEvent: RecordEvent };
/** `savedTo` holds the files as they were just before the undo. */
export type UndoResult = { restored: string[]; savedTo: string | null };

export function createChangedSinceError(key: string, paths: readonly string[]): ServiceError {
  const message = `Nothing was undone: ${formatBytes(formatPathList(paths))} changed again after ${key}.`;
  return new ServiceError(
    'conflict',
    'changed-since',
    message,
    'Undo the later missions first, or revert those edits.',
  );
}

/** A copy saved in format 1 has no hash, so only its size can be verified. */
function isIntactCopy({ node, source }: FileVersion, actualHash: string | null | undefined): boolean {
  if (node.kind === 'link') return true;
  if (source === null) return false;
  return node.hash ? node.hash === actualHash : tryLstat(source)?.size === node.size;
}

/** Stores the files that each in-place mission overwrote or deleted. They are not redacted. */
export function openUndoStore(storeDirectory: string, transactions: FileTransactions) {
  const getRecordPath = (key: string) => getUndoPaths(storeDirectory, key).record;
  const getCopiesDirectory = (key: string) => getUndoPaths(storeDirectory, key).copies;
  const yielder = createEventLoopYielder();

  function getSavedVersion(key: string, node: UndoStep['before']): FileVersion | null {
    return (
      node && { node, source: node.kind === 'file' && node.copy ? join(getCopiesDirectory(key), node.copy) : null }
    );
  }

  /** The changes that remain to be applied. A file that is already in its original state is skipped. */
  async function planChanges(directory: string, key: string, steps: readonly UndoStep[]): Promise<FileChange[]> {
    const changes: FileChange[] = [];
    const conflicts: string[] = [];
    const unsavedPaths: string[] = [];
    for (const { path, before, after, ignored } of steps) {
      if (yielder.shouldYield()) await yielder.yieldControl();
      const currentState = await readFileState(directory, path);
      const saved = getSavedVersion(key, before);
      const originalState = await getFileState(saved);
      const isCopyCorrupt = saved !== null && !isIntactCopy(saved, originalState?.hash);
      const isUnchangedSinceMission = isSameState(currentState, after);
      const change = { path, oldState: currentState, newVersion: saved };
      if (!isCopyCorrupt && isSameState(currentState, originalState)) continue;
      if (ignored) {
        const isPathFree = currentState !== null || listBlockingPaths(directory, path).length === 0;
        if (isUnchangedSinceMission && isPathFree && !isCopyCorrupt) changes.push(change);
      } else if (isCopyCorrupt) unsavedPaths.push(path);
      else if (isUnchangedSinceMission) changes.push(change);
      else conflicts.push(path);
    }
    const replacedPaths = new Set(changes.filter(({ oldState }) => oldState).map(({ path }) => path));
    const blockingPaths = changes.flatMap(({ path, oldState }) => (oldState ? [] : listBlockingPaths(directory, path)));
    conflicts.push(...new Set(blockingPaths.filter((path) => !replacedPaths.has(path))));
    if (conflicts.length > 0) throw createChangedSinceError(key, conflicts);
    if (unsavedPaths.length > 0) {
      const message = `Nothing was undone: there is no intact saved copy of ${formatBytes(formatPathList(unsavedPaths))}.`;
      const hint = 'The file could not be read when the mission began, or its copy is damaged. Restore it manually.';
      throw new ServiceError('conflict', 'not-saved', message, hint);
    }
    return changes;
  }

  return {
    async recordChanges(
      key: string,
      changed: readonly UndoableChange[],
      directoryChanges: DirectoryChanges,
    ): Promise<void> {
      const steps = changed.map(
        ({ path, before, after, rawHash, ignored }): UndoStep => ({
          path,
          ignored,
          before: before?.node ?? null,
          after: after && { mode: after.node.mode, hash: rawHash },
        }),
      );
      const sources = changed.flatMap(({ before }) => before?.source ?? []);
      // With no saved copy, losing the record in a power failure loses none of the user's data, so it is not synced.
      if (sources.length === 0) return writeJsonRecord(getRecordPath(key), { steps, folders: directoryChanges });
      fs.mkdirSync(getCopiesDirectory(key), { recursive: true, mode: 0o700 });
      for (const source of sources) {
        if (yielder.shouldYield()) await yielder.yieldControl();
        // The hard link preserves the copy when its baseline store is garbage-collected.
        const saved = join(getCopiesDirectory(key), basename(source));
        if (!fs.existsSync(saved) && fs.existsSync(source)) fs.linkSync(source, saved);
      }
      await syncPaths([getCopiesDirectory(key)]);
      await writeSyncedRecord(getRecordPath(key), { steps, folders: directoryChanges });
    },

    deleteRecord(key: string): void {
      fs.rmSync(getRecordPath(key), { force: true });
      fs.rmSync(getCopiesDirectory(key), { force: true, recursive: true });
    },

    async revertChanges(directory: string, key: string, { by, recordEvent }: UndoOptions): Promise<UndoResult> {
      if (fs.existsSync(getUndoPaths(storeDirectory, key).expiryMarker)) {
        const message = `Nothing was undone: the undo data of ${key} has expired, after XMESH_RETENTION_DAYS.`;
        throw new ServiceError(
          'conflict',
          'undo-expired',
          message,
          `The blotter still has its changes: xmesh diff ${key}`,
        );
      }
      const record = readJsonRecord(getRecordPath(key), undoRecordSchema);
      if (!record) {
        const hint = 'Only a booked mission that filled in place on this host can be undone.';
        throw new ServiceError('conflict', 'nothing-saved', `No undo data is saved for ${key}.`, hint);
      }
      ensureDirectory(directory);
      const changes = await planChanges(directory, key, record.steps);
      const savedTo = await backUpBeforeUndo(
        { key, workspace: directory, backupsDirectory: join(storeDirectory, 'saved') },
        changes,
      );
      const restored = changes.map(({ path }) => formatBytes(path)).sort();
      const transaction = {
        root: directory,
        event: { kind: 'undo' as const, key, by, files: restored },
        changes,
        removedDirectories: record.folders.made.toReversed(),
        createdDirectories: record.folders.lost,
      };
      await transactions.apply(transaction, recordEvent);
      return { restored, savedTo };
    },
  };
}
