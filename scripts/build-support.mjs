// Locking and step caching for set-up and the build. It runs before dependencies are installed, so it imports none.
import { createHash } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const projectRoot = resolve(import.meta.dirname, '..');
export const buildCacheDirectory = join(projectRoot, '.cache', 'build');

const MAX_LOCK_AGE_MS = 20 * 60_000;

export const readOptionalFile = (file) => (existsSync(file) ? readFileSync(file, 'utf8') : undefined);

export function isProcessAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return error.code === 'EPERM';
  }
}

function isStaleLock(lockPath) {
  try {
    return (
      !isProcessAlive(Number(readFileSync(lockPath, 'utf8'))) ||
      Date.now() - statSync(lockPath).mtimeMs > MAX_LOCK_AGE_MS
    );
  } catch {
    // Its holder has just released the lock.
    return false;
  }
}

/** Runs `work` while no other process of this checkout runs work of that name. */
export async function withLock(name, work) {
  mkdirSync(buildCacheDirectory, { recursive: true });
  const lockPath = join(buildCacheDirectory, `${name}.lock`);
  const temporaryLockPath = `${lockPath}.${process.pid}`;
  for (;;) {
    try {
      writeFileSync(temporaryLockPath, String(process.pid));
      linkSync(temporaryLockPath, lockPath);
      break;
    } catch (error) {
      if (error.code !== 'EEXIST') throw error;
    } finally {
      rmSync(temporaryLockPath, { force: true });
    }
    if (isStaleLock(lockPath)) rmSync(lockPath, { force: true });
    await sleep(50);
  }
  try {
    return await work();
  } finally {
    rmSync(lockPath, { force: true });
  }
}

function listFiles(path) {
  const stat = statSync(join(projectRoot, path), { throwIfNoEntry: false });
  if (!stat?.isDirectory()) return stat ? [path] : [];
  return readdirSync(join(projectRoot, path))
    .sort()
    .flatMap((name) => listFiles(join(path, name)));
}

/** Calls `make` with an empty `output` directory, unless it was built from the same inputs. Returns the hash of the inputs. */
export async function runCachedStep({ name, inputs, output, make }) {
  const hash = createHash('sha256');
  for (const file of [...inputs, 'package-lock.json'].flatMap(listFiles)) {
    hash.update(`${file}\0`).update(readFileSync(join(projectRoot, file)));
  }
  const digest = hash.digest('hex');
  const digestPath = join(buildCacheDirectory, `${name}.stamp`);
  if (existsSync(output) && readOptionalFile(digestPath) === digest) return digest;

  rmSync(digestPath, { force: true });
  rmSync(output, { recursive: true, force: true });
  mkdirSync(output, { recursive: true });
  await make(output);
  writeFileSync(digestPath, digest);
  return digest;
}
