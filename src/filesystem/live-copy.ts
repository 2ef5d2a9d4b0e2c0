import { constants } from 'node:fs';
import { chmod, copyFile, lstat, mkdir, readdir, readlink, stat, symlink, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { hasErrorCode } from './file-operations.ts';

/** Makes a consistent copy of a SQLite database that other processes may be writing to. */
export async function copyDatabase(sourcePath: string, targetPath: string): Promise<void> {
  const database = new Database(sourcePath, { readonly: true });
  try {
    database.prepare('VACUUM INTO ?').run(targetPath);
  } finally {
    database.close();
  }
  await chmod(targetPath, 0o600);
}

type CopyTreeOptions = {
  /** Set only for trees that agents cannot write. Otherwise a symlink is copied as a symlink. */
  followLinks?: boolean;
  /** Set if the tree's `.db` files are this service's SQLite databases, to copy them consistently. */
  hasDatabases?: boolean;
  onUnreadable?(path: string): void;
};

/** Copies a tree that may be changing. Skips sockets, pipes, and paths that are missing or deleted during the copy. */
export async function copyTree(sourcePath: string, targetPath: string, options: CopyTreeOptions = {}): Promise<void> {
  if (options.hasDatabases && /\.db-(wal|shm|journal)$/.test(sourcePath)) return;
  try {
    const stats = await (options.followLinks ? stat : lstat)(sourcePath);
    if (stats.isDirectory()) {
      await mkdir(targetPath, { recursive: true, mode: stats.mode | 0o700 });
      for (const name of await readdir(sourcePath))
        await copyTree(join(sourcePath, name), join(targetPath, name), options);
    } else if (stats.isSymbolicLink()) await symlink(await readlink(sourcePath), targetPath);
    else if (options.hasDatabases && sourcePath.endsWith('.db')) await copyDatabase(sourcePath, targetPath);
    else if (stats.isFile()) {
      await copyFile(sourcePath, targetPath, constants.COPYFILE_FICLONE);
      await utimes(targetPath, stats.atime, stats.mtime);
    }
  } catch (error) {
    if (options.onUnreadable && hasErrorCode(error, ['EACCES'])) options.onUnreadable(sourcePath);
    else if (!hasErrorCode(error, ['ENOENT'])) throw error;
  }
}
