import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { syncPaths } from '../../filesystem/durability.ts';
import { listParentPaths, removeTree } from '../../filesystem/file-operations.ts';
import { encodeBytes, formatBytes } from '../../filesystem/path-encoding.ts';
import { isSameState, readFileState, readVersionAt, writeVersion } from '../file-state.ts';
import type { FileChange } from '../file-transaction.ts';

async function copyAndVerify(
  workspace: string,
  backupDirectory: string,
  changes: readonly FileChange[],
): Promise<void> {
  const yielder = createEventLoopYielder();
  const pathsToSync = [backupDirectory, dirname(backupDirectory), dirname(dirname(backupDirectory))];
  for (const { path, oldState } of changes) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const version = await readVersionAt(workspace, path);
    const target = join(backupDirectory, path);
    fs.mkdirSync(encodeBytes(dirname(target)), { recursive: true, mode: 0o700 });
    if (version) await writeVersion(target, version);
    if (!isSameState(await readFileState(backupDirectory, path), oldState)) {
      throw new Error(`the copy of ${formatBytes(path)} does not have the hash of the file`);
    }
    pathsToSync.push(...listParentPaths(path).map((parent) => join(backupDirectory, parent)));
    if (version?.node.kind === 'file') pathsToSync.push(target);
  }
  await syncPaths(pathsToSync);
}

/**
 * Copies every file that `changes` would overwrite or delete to a new directory in `backupsDirectory`, at its relative
 * path: the user's own edits during a fill are booked as the doer's. Returns that directory, or null for no file.
 */
export async function backUpBeforeUndo(
  { key, workspace, backupsDirectory }: { key: string; workspace: string; backupsDirectory: string },
  changes: readonly FileChange[],
): Promise<string | null> {
  const destructiveChanges = changes.filter(({ oldState }) => oldState !== null);
  if (destructiveChanges.length === 0) return null;
  let backupDirectory: string | undefined;
  try {
    fs.mkdirSync(backupsDirectory, { recursive: true, mode: 0o700 });
    backupDirectory = fs.mkdtempSync(join(backupsDirectory, `${key}-`));
    await copyAndVerify(workspace, backupDirectory, destructiveChanges);
    return backupDirectory;
  } catch (error) {
    if (backupDirectory) await removeTree(backupDirectory);
    const message = `Nothing was undone, because the current files could not be saved first: ${getErrorMessage(error)}`;
    throw new ServiceError(
      'conflict',
      'write-failed',
      message,
      `Check the free space in ${backupsDirectory}, and run it again.`,
      { cause: error },
    );
  }
}
