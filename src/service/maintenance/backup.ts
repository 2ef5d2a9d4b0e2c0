import { execFile } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { copyBlotter } from '../../blotter/maintenance/copy.ts';
import { runInTransaction } from '../../blotter/maintenance/maintenance-transaction.ts';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { isPathWithin } from '../../common/paths/containment.ts';
import { packageFiles } from '../../config/package-files.ts';
import { resolveUserPath } from '../../config/root-paths.ts';
import { removeTree } from '../../filesystem/file-operations.ts';
import { copyDatabase, copyTree } from '../../filesystem/live-copy.ts';
import { resolveFutureRealPath } from '../../filesystem/real-paths.ts';
import { listStateTreesAndBackups, registerHiddenBackups } from '../../sandbox/access-policy.ts';
import { type ResolvedRoot, readBlotterSnapshot, resolveRoot } from './root-snapshot.ts';

type BackupResult = { destination: string; events: number; notes: string[] };

const listDirectory = async (directory: string): Promise<string[]> => (existsSync(directory) ? readdir(directory) : []);

/** Backs up a running or stopped root into a sibling of the destination, and renames it once it is complete. */
export async function backupRoot(env: NodeJS.ProcessEnv, destinationPath: string): Promise<BackupResult> {
  const root = resolveRoot(env);
  const destination = resolveFutureRealPath(resolveUserPath(destinationPath, env));
  await assertValidDestination(env, root, destination);
  // Throws if the blotter is missing or of a newer version, before any directory is created.
  await readBlotterSnapshot(root, async () => undefined);
  let partialDirectory: string | undefined;
  try {
    await mkdir(dirname(destination), { recursive: true, mode: 0o700 });
    partialDirectory = await mkdtemp(`${destination}.partial-`);
    const { state, participants } = resolveRoot({ XMESH_TEAM_ROOT: destination });
    const otherRootPaths = listStateTreesAndBackups([
      resolveFutureRealPath(root.state),
      resolveFutureRealPath(root.participants),
    ]);
    registerHiddenBackups(root.state, [partialDirectory, state, participants]);
    const backupCopy = resolveRoot({ XMESH_TEAM_ROOT: partialDirectory });
    const backup = await copyRoot(root, backupCopy);
    // A restored backup must hide the original root and earlier backups from its own agents.
    registerHiddenBackups(backupCopy.state, otherRootPaths);
    // One file system sync is faster than an fsync per file: a root may have 100,000 small files.
    await promisify(execFile)('/bin/sync', ['-f', partialDirectory]);
    await rename(partialDirectory, destination);
    return { destination, ...backup };
  } catch (error) {
    if (partialDirectory) await removeTree(partialDirectory);
    if (error instanceof ServiceError) throw error;
    const hint = 'Specify a new directory whose parent is writable and has free space.';
    throw new ServiceError('unavailable', 'backup-failed', `No backup was made: ${getErrorMessage(error)}`, hint, {
      cause: error,
    });
  }
}

async function assertValidDestination(env: NodeJS.ProcessEnv, root: ResolvedRoot, destination: string): Promise<void> {
  const createDestinationError = (problem: string) =>
    new ServiceError(
      'invalid',
      'bad-destination',
      `${destination} ${problem}.`,
      'Specify a new directory outside the root.',
    );
  const trees = [root.state, root.participants, root.missions];
  if (env.XMESH_TEAM_ROOT?.trim()) trees.push(dirname(root.state));
  if (trees.some((tree) => isPathWithin(resolveFutureRealPath(tree), destination)))
    throw createDestinationError('is inside the team root');
  if (existsSync(destination) && !statSync(destination).isDirectory())
    throw createDestinationError('is not a directory');
  if ((await listDirectory(destination)).length > 0) throw createDestinationError('is not empty');
}

/** Copies the blotter first: a key is written before it signs, so the copy has the key of every copied event. */
async function copyRoot(root: ResolvedRoot, backupCopy: ResolvedRoot): Promise<Omit<BackupResult, 'destination'>> {
  for (const tree of [backupCopy.state, backupCopy.participants, backupCopy.missions])
    await mkdir(tree, { mode: 0o700 });
  const notes = [
    'It holds the passcodes and private keys, so keep it private. Workspaces outside the root are not in it.',
  ];
  if (root.location.provider === 'sqlite') await copyDatabase(root.location.file, backupCopy.files.blotter);
  else {
    await readBlotterSnapshot(root, (sourceDb) =>
      runInTransaction(backupCopy.location, 'write', (targetDb) =>
        copyBlotter(sourceDb, targetDb, backupCopy.location, packageFiles.migrations),
      ),
    );
    await chmod(backupCopy.files.blotter, 0o600);
    notes.push("The whole PostgreSQL blotter is in it, as SQLite: `xmesh move` puts it back. Workers' roots are not.");
  }
  for (const file of ['passcode', 'agentPasscode', 'team', 'resources', 'commandOutput'] as const) {
    await copyTree(root.files[file], backupCopy.files[file], { followLinks: true });
  }
  // Only `xmesh/` is copied, because other programs also keep stores in the participants directory.
  await copyTree(join(root.participants, 'xmesh'), join(backupCopy.participants, 'xmesh'), {
    followLinks: true,
    hasDatabases: true,
  });
  const unreadable = await copyWorkspaceData(root, backupCopy);
  if (unreadable.count > 0)
    notes.push(`${unreadable.count} unreadable path(s) are left out, such as ${unreadable.last}.`);

  return readBlotterSnapshot(backupCopy, async (db, events) => {
    const activeCount = await db.mission.count({ where: { active: true } });
    if (activeCount > 0)
      notes.push(
        `${activeCount} mission(s) were open. They go on when xmesh starts on it, so stop the original first.`,
      );
    return { events, notes };
  });
}

/**
 * Copies undo data, baselines, snapshots of uncommitted files, and mission-owned workspaces. Worktrees are recreated on
 * restore.
 */
async function copyWorkspaceData(root: ResolvedRoot, backupCopy: ResolvedRoot) {
  const sourceDirectory = join(root.state, 'workspaces');
  const targetDirectory = join(backupCopy.state, 'workspaces');
  await copyTree(join(sourceDirectory, 'baselines'), join(targetDirectory, 'baselines'));
  const baselineStoreNames = new Set(
    (await listDirectory(join(targetDirectory, 'baselines'))).map((name) => name.replace(/\..*/, '')),
  );
  for (const subdirectory of [
    ...[...baselineStoreNames].map((storeName) => join('shelves', storeName)),
    'undo',
    'saved',
    'objects',
  ]) {
    await copyTree(join(sourceDirectory, subdirectory), join(targetDirectory, subdirectory));
  }
  const unreadable = { count: 0, last: '' };
  const onUnreadable = (path: string) => {
    unreadable.count += 1;
    unreadable.last = path;
  };
  for (const name of await listDirectory(root.missions)) {
    if (!name.startsWith('.'))
      await copyTree(join(root.missions, name), join(backupCopy.missions, name), { onUnreadable });
  }
  return unreadable;
}
