import { createHash } from 'node:crypto';
import fs, { type Stats } from 'node:fs';
import { chmod, copyFile, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { z } from 'zod';
import { ServiceError } from '../common/errors.ts';
import { sha256 } from '../domain/events/hash-chain.ts';
import { decodeBytes, encodeBytes } from './path-encoding.ts';

/** Up to this size, dispatching to the thread pool costs more than the synchronous call. */
const SMALL_FILE_BYTES = 256 * 1024;
const NOT_FOUND_CODES = ['ENOENT', 'ENOTDIR', 'ELOOP'];
const ACCESS_DENIED_CODES = ['EACCES', 'EPERM', 'ENAMETOOLONG'];

export const hasErrorCode = (error: unknown, codes: readonly string[]): boolean =>
  error instanceof Error && 'code' in error && codes.includes(String(error.code));

/** Returns null for the error of a missing or inaccessible file. Rethrows any other, such as ENOSPC. */
export function ignoreInaccessible(error: unknown): null {
  if (hasErrorCode(error, NOT_FOUND_CODES) || hasErrorCode(error, ACCESS_DENIED_CODES)) return null;
  throw error;
}

export function tryFileOperation<Result>(operation: () => Result): Result | null {
  try {
    return operation();
  } catch (error) {
    return ignoreInaccessible(error);
  }
}

export const tryLstat = (path: string): Stats | null =>
  tryFileOperation(() => fs.lstatSync(encodeBytes(path), { throwIfNoEntry: false })) ?? null;

export function listDirectory(path: string): string[] {
  const names = fs.readdirSync(encodeBytes(path));
  // Reading the names as bytes is slower, and only a name that is not UTF-8 needs it.
  if (!names.some((name) => name.includes('\ufffd'))) return names;
  return fs.readdirSync(encodeBytes(path), 'buffer').map(decodeBytes);
}

export const readLinkTarget = (path: string): string => decodeBytes(fs.readlinkSync(encodeBytes(path), 'buffer'));

/** Whether a relative path stays under its directory, and out of `.git`. */
export const isSafeRelativePath = (path: string): boolean => !/^\/|^\.?$|(^|\/)(\.\.|\.git)(\/|$)/.test(path);

/** The directories above a relative path, outermost first. */
export const listParentPaths = (path: string): string[] =>
  [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index));

/** The lstat of the relative `path`, or null if it is missing or one of its parents is a symbolic link. */
export const lstatWithin = (directory: string, path: string): Stats | null =>
  listParentPaths(path).every((parent) => tryLstat(join(directory, parent))?.isDirectory())
    ? tryLstat(join(directory, path))
    : null;

/** The files and links at or under a relative path. */
export function listFilesAt(directory: string, path: string): string[] {
  const stats = tryLstat(join(directory, path));
  if (!stats?.isDirectory()) return stats ? [path] : [];
  return listDirectory(join(directory, path)).flatMap((name) => listFilesAt(directory, `${path}/${name}`));
}

/** The files and links that must be removed before a file can be created at `path`. */
export function listBlockingPaths(directory: string, path: string): string[] {
  const parent = listParentPaths(path).find((ancestor) => !tryLstat(join(directory, ancestor))?.isDirectory());
  return listFilesAt(directory, parent ?? path);
}

/**
 * Creates `path` under `directory` if it is missing. Throws if a component is not a directory: a doer may write in its
 * working directory, so a symbolic link there would give it access to another one.
 */
export function ensureDirectory(directory: string, path = ''): string {
  for (const componentPath of ['', ...listParentPaths(path), path].map((part) => join(directory, part))) {
    const stats = tryLstat(componentPath);
    if (!stats) fs.mkdirSync(componentPath, { recursive: true });
    else if (!stats.isDirectory()) {
      throw new ServiceError(
        'conflict',
        'not-a-directory',
        `${componentPath} is no longer a directory.`,
        'Restore the directory.',
      );
    }
  }
  return join(directory, path);
}

/** Copies a file, as a reflink where the file system supports it. */
export async function cloneFile(from: string, to: string, bytes: number): Promise<void> {
  const source = encodeBytes(from);
  const target = encodeBytes(to);
  if (bytes <= SMALL_FILE_BYTES) fs.copyFileSync(source, target, fs.constants.COPYFILE_FICLONE);
  else await copyFile(source, target, fs.constants.COPYFILE_FICLONE);
}

/** The hash of a regular file, with its content if that is within `maxBytes`. Null if it cannot be read. */
export async function readFileWithHash(path: string, maxBytes = SMALL_FILE_BYTES) {
  const fd = tryFileOperation(() =>
    fs.openSync(encodeBytes(path), fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK),
  );
  if (fd === null) return null;
  const stats = fs.fstatSync(fd);
  if (stats.isFile() && stats.size > maxBytes) {
    const hash = createHash('sha256');
    for await (const chunk of fs.createReadStream(path, { fd, highWaterMark: 1 << 20 })) hash.update(chunk);
    return { hash: hash.digest('hex'), content: null };
  }
  try {
    const content = stats.isFile() ? fs.readFileSync(fd) : null;
    return content && { hash: sha256(content), content };
  } finally {
    fs.closeSync(fd);
  }
}

/** Writes `record` as JSON atomically: a killed process leaves the old or the new file, never a partial one. */
export function writeJsonRecord(path: string, record: unknown, { flush = false } = {}): void {
  fs.mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  fs.writeFileSync(`${path}.part`, JSON.stringify(record), { flush });
  fs.renameSync(`${path}.part`, path);
}

export const readJsonRecord = <Result>(path: string, schema: z.ZodType<Result>): Result | null =>
  fs.existsSync(path) ? schema.parse(JSON.parse(fs.readFileSync(path, 'utf8'))) : null;

async function makeWritable(directory: string): Promise<void> {
  await chmod(encodeBytes(directory), 0o700);
  for (const path of listDirectory(directory).map((name) => join(directory, name))) {
    // The failed removal may still be deleting other subdirectories.
    if (tryLstat(path)?.isDirectory()) await makeWritable(path).catch(ignoreInaccessible);
  }
}

/** Removes a tree, read-only directories too, and follows no link. */
export async function removeTree(path: string): Promise<void> {
  const removeRecursively = () => rm(encodeBytes(path), { recursive: true, force: true });
  await removeRecursively().catch(async (error: unknown) => {
    if (!hasErrorCode(error, ACCESS_DENIED_CODES) || !tryLstat(path)?.isDirectory()) throw error;
    await makeWritable(path).catch(ignoreInaccessible);
    await removeRecursively();
  });
}
