import { existsSync, writeFileSync } from 'node:fs';
import type { DatabaseLocation } from '../../blotter/database/connection.ts';
import { findChainHead, runInTransaction } from '../../blotter/maintenance/maintenance-transaction.ts';
import { ServiceError } from '../../common/errors.ts';

// A root has exactly one blotter. These checks prevent a missing or wrong XMESH_DATABASE_URL from creating another.

const getMarkerPath = (sqliteFile: string): string => `${sqliteFile}.moved`;
const MARKER_TEXT = "This root's blotter is in PostgreSQL. While this file is here, xmesh needs XMESH_DATABASE_URL.\n";

export const writeMovedMarker = (sqliteFile: string): void =>
  writeFileSync(getMarkerPath(sqliteFile), MARKER_TEXT, { mode: 0o600, flush: true });

/**
 * Throws unless `location` contains this root's blotter. `sqliteFile` is the root's SQLite path, which may not exist.
 */
export async function assertBoundDatabase(location: DatabaseLocation, sqliteFile: string): Promise<void> {
  const isMoved = existsSync(getMarkerPath(sqliteFile));
  if (location.provider === 'sqlite') {
    if (!isMoved) return;
    const message = "This root's blotter is in PostgreSQL, and XMESH_DATABASE_URL is not set.";
    throw new ServiceError(
      'conflict',
      'blotter-moved',
      message,
      'Set it. To go back to SQLite, run `xmesh backup` with it set, and start on the backup.',
    );
  }
  const head =
    existsSync(sqliteFile) &&
    (await runInTransaction({ provider: 'sqlite', file: sqliteFile }, 'read', (db) => findChainHead(db, 'sqlite')));
  if (!head) return;
  const postgresEvent = await runInTransaction(location, 'read', (db) => findChainHead(db, 'postgresql', head.seq));
  if (postgresEvent?.hash === head.hash) return;
  const message = `The database at XMESH_DATABASE_URL does not contain this root's blotter, of which ${sqliteFile} has ${head.seq} events.`;
  const hint = isMoved
    ? 'Set XMESH_DATABASE_URL to the database that the blotter was moved to.'
    : 'Run `xmesh move` first, or unset XMESH_DATABASE_URL.';
  throw new ServiceError('conflict', 'blotter-not-moved', message, hint);
}

/**
 * Binds the root to PostgreSQL if `location` is there. Call it at start-up, after locking the root and before opening
 * the blotter.
 */
export async function bindRootToDatabase(location: DatabaseLocation, sqliteFile: string): Promise<void> {
  await assertBoundDatabase(location, sqliteFile);
  if (location.provider === 'sqlite' || existsSync(getMarkerPath(sqliteFile))) return;
  // Throws if the database is unreachable, so a wrong URL does not write the marker file.
  await runInTransaction(location, 'read', (db) => findChainHead(db, 'postgresql'));
  writeMovedMarker(sqliteFile);
}

/** The SQLite file is stale after a move, so moving it again would fork the blotter. */
export function assertNotMoved(sqliteFile: string): void {
  if (!existsSync(getMarkerPath(sqliteFile))) return;
  const hint = 'To take it to another database, run `xmesh backup`, and move the backup.';
  throw new ServiceError('conflict', 'blotter-moved', "This root's blotter is already in PostgreSQL.", hint);
}
