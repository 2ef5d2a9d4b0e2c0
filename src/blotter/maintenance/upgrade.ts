import { setTimeout as sleep } from 'node:timers/promises';
import { ServiceError } from '../../common/errors.ts';
import type { DatabaseClient, DatabaseProvider } from '../database/connection.ts';
import { applyMigrations, listPendingMigrations } from '../database/migrations.ts';
import { disableIdleTimeout, findChainHead } from './maintenance-transaction.ts';
import { hasCurrentProjections } from './projection-version.ts';
import { rebuildProjections } from './rebuild.ts';

const LOCK_POLL_MS = 100;
// PostgreSQL needs a short time to release the lock of a coordinator that was killed.
const COORDINATOR_EXIT_TIMEOUT_MS = 2000;

/** Acquires a PostgreSQL advisory lock until the transaction ends. Returns false after `timeoutMs`. */
async function pollAdvisoryLock(db: DatabaseClient, lockName: string, timeoutMs: number): Promise<boolean> {
  for (const deadlineMs = performance.now() + timeoutMs; ; await sleep(LOCK_POLL_MS)) {
    const [row] = await db.$queryRaw<{ acquired: boolean }[]>`
      SELECT pg_try_advisory_xact_lock(hashtext(${`xmesh ${lockName} `} || current_schema())) AS "acquired"`;
    if (row?.acquired) return true;
    if (performance.now() >= deadlineMs) return false;
  }
}

/**
 * Waits until no other host is opening the blotter. It polls, because another host's rebuild can take longer than the
 * query timeout that limits a wait for the write lock.
 */
export async function acquireStartupLock(db: DatabaseClient, provider: DatabaseProvider): Promise<void> {
  if (provider === 'postgresql') await pollAdvisoryLock(db, 'startup', Infinity);
}

/** An upgrade would reject every later write of a running coordinator, which holds the advisory lock "desk". */
async function assertCoordinatorStopped(db: DatabaseClient, provider: DatabaseProvider): Promise<void> {
  if (provider === 'sqlite' || (await pollAdvisoryLock(db, 'desk', COORDINATOR_EXIT_TIMEOUT_MS))) return;
  const message = 'The blotter cannot be upgraded while a coordinator of an older xmesh version is running on it.';
  const hint = 'Stop the workers and the coordinator, upgrade them all, and start the coordinator first.';
  throw new ServiceError('conflict', 'older-desk-running', message, hint);
}

/** Throws if a newer xmesh has migrated the database or built its projections. */
export async function assertSupportedVersion(
  db: DatabaseClient,
  provider: DatabaseProvider,
  prismaDirectory: string,
): Promise<void> {
  await listPendingMigrations(db, provider, prismaDirectory);
  await hasCurrentProjections(db, provider);
}

/**
 * Applies pending migrations and rebuilds projections of an older version. `db` is a transaction, so an interrupted
 * upgrade changes nothing. Returns the number of rebuilt missions, or null if the projections were current.
 */
export async function upgradeBlotter(
  db: DatabaseClient,
  provider: DatabaseProvider,
  prismaDirectory: string,
): Promise<number | null> {
  await applyMigrations(db, provider, prismaDirectory);
  if (await hasCurrentProjections(db, provider)) return null;
  await disableIdleTimeout(db, provider);
  if (await findChainHead(db, provider)) await assertCoordinatorStopped(db, provider);
  return rebuildProjections(db);
}
