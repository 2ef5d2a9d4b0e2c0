import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { connectToDatabase, type DatabaseLocation } from './connection.ts';

const RENEW_INTERVAL_MS = 1000;
// PostgreSQL needs a short time to detect that a killed holder's connection has closed.
const RETRY_OPTIONS = { retries: 7, minTimeout: 250, factor: 1 };

class LockHeldError extends Error {}

export interface AdvisoryLock {
  release(): Promise<void>;
  /** Resolves if another session has acquired the lock while this one was disconnected or idle. */
  lost: Promise<void>;
}

/**
 * Acquires the PostgreSQL advisory lock `lockName`. Returns null if another session holds it. Unlike a team root's
 * file lock, it also excludes a process that runs on a copy of that root. The server releases the lock of a session
 * that is idle for `idleTimeoutMs`.
 */
export async function acquireAdvisoryLock(
  location: DatabaseLocation,
  lockName: string,
  idleTimeoutMs: number,
): Promise<AdvisoryLock | null> {
  const client = await connectToDatabase(location, 'write');
  const releaseController = new AbortController();
  const { signal } = releaseController;

  function releaseLock(): Promise<void> {
    releaseController.abort();
    return client.$disconnect();
  }

  async function lockOrThrow(): Promise<void> {
    const [row] = await client.$queryRaw<{ held: boolean }[]>`
      SELECT set_config('idle_session_timeout', ${String(idleTimeoutMs)}, false),
        pg_try_advisory_lock(hashtext(${`xmesh ${lockName} `} || current_schema())) AS "held"`;
    if (!row?.held) throw new LockHeldError(`Another session holds the advisory lock "${lockName}".`);
  }

  async function tryAcquire(): Promise<boolean> {
    try {
      await pRetry(lockOrThrow, {
        ...RETRY_OPTIONS,
        signal,
        shouldRetry: ({ error }) => error instanceof LockHeldError,
      });
      return true;
    } catch (error) {
      if (error instanceof LockHeldError) return false;
      throw error;
    }
  }

  /**
   * Reacquires the lock periodically, since it ends with its connection. For up to `idleTimeoutMs` after an outage,
   * the holder may be this process's own broken connection.
   */
  async function renewUntilLost(onLost: () => void): Promise<void> {
    let deniedSinceMs: number | null = null;
    while (!signal.aborted) {
      // A connection error or a release is no evidence that another session holds the lock.
      const isDenied = await tryAcquire().then(
        (isAcquired) => !isAcquired,
        () => false,
      );
      if (isDenied) deniedSinceMs ??= performance.now();
      else deniedSinceMs = null;
      if (deniedSinceMs !== null && performance.now() - deniedSinceMs > idleTimeoutMs) return onLost();
      await sleep(RENEW_INTERVAL_MS, undefined, { ref: false });
    }
  }

  let isHeld = false;
  try {
    isHeld = await tryAcquire();
  } finally {
    if (!isHeld) await releaseLock();
  }
  if (!isHeld) return null;
  const lost = new Promise<void>((resolve, reject) => {
    renewUntilLost(resolve).catch(reject);
  });
  return { release: releaseLock, lost };
}
