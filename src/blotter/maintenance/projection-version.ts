import { ServiceError } from '../../common/errors.ts';
import type { DatabaseClient, DatabaseProvider } from '../database/connection.ts';
import { hasTable } from '../read/select-rows.ts';

/**
 * Increment this when the same events would produce different projection rows: a change to the fold, to the `Mission`
 * type, or to how a row is derived. projection-fingerprint.test.ts detects such a change.
 */
export const PROJECTION_VERSION = 3;

/** Format 1 stored no version. */
const IMPLICIT_VERSION = 1;

/** Returns false if the stored projections are of an older version. Throws if they are of a newer one. */
export async function hasCurrentProjections(db: DatabaseClient, provider: DatabaseProvider): Promise<boolean> {
  const row = (await hasTable(db, provider, 'ProjectionVersion')) ? await db.projectionVersion.findFirst() : null;
  const storedVersion = row?.version ?? IMPLICIT_VERSION;
  if (storedVersion <= PROJECTION_VERSION) return storedVersion === PROJECTION_VERSION;
  const message = `The blotter has projection version ${storedVersion}; this xmesh supports up to ${PROJECTION_VERSION}.`;
  throw new ServiceError(
    'conflict',
    'newer-blotter',
    message,
    'Upgrade xmesh, or restore a backup from before the upgrade.',
  );
}

export async function storeProjectionVersion(db: DatabaseClient): Promise<void> {
  await db.projectionVersion.deleteMany();
  await db.projectionVersion.create({ data: { version: PROJECTION_VERSION } });
}

/**
 * On PostgreSQL, a trigger rejects the events and lease renewals of a transaction that has not declared the stored
 * version. That stops a worker that was already running when the blotter was upgraded. SQLite has one process only.
 */
export async function declareProjectionVersion(db: DatabaseClient, provider: DatabaseProvider): Promise<void> {
  if (provider === 'sqlite') return;
  await db.$executeRawUnsafe(`SET LOCAL xmesh.projection_version = ${PROJECTION_VERSION}`);
}
