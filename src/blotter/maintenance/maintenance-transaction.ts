import { getErrorLastLine, ServiceError } from '../../common/errors.ts';
import {
  acquireWriteLock,
  connectToDatabase,
  type DatabaseClient,
  type DatabaseLocation,
  type DatabaseProvider,
} from '../database/connection.ts';
import { hasTable } from '../read/select-rows.ts';
import { declareProjectionVersion } from './projection-version.ts';

// The duration of a maintenance transaction is proportional to the size of the blotter.
export const MAINTENANCE_TIMEOUT_MS = 24 * 3_600_000;

export const describeLocation = (location: DatabaseLocation): string =>
  location.provider === 'sqlite' ? location.file : 'XMESH_DATABASE_URL';

/** Runs `work` in one transaction on a new connection: a snapshot for 'read', or with the write lock for 'write'. */
export async function runInTransaction<Result>(
  location: DatabaseLocation,
  access: 'read' | 'write',
  work: (db: DatabaseClient) => Promise<Result>,
): Promise<Result> {
  try {
    const client = await connectToDatabase(location, access);
    const initializeAndRun = async (db: DatabaseClient) => {
      if (location.provider === 'postgresql') await initializePostgresTransaction(db, access);
      return work(db);
    };
    return await client
      .$transaction(initializeAndRun, { timeout: MAINTENANCE_TIMEOUT_MS })
      .finally(() => client.$disconnect());
  } catch (error) {
    if (error instanceof ServiceError) throw error;
    const cause = getErrorLastLine(error);
    const message = `Cannot ${access} the blotter at ${describeLocation(location)}: ${cause}`;
    const hint = 'Check that the database is running and has free disk space. If it is damaged, restore a backup.';
    throw new ServiceError('unavailable', 'blotter-unavailable', message, hint, { cause: error });
  }
}

async function initializePostgresTransaction(db: DatabaseClient, access: 'read' | 'write'): Promise<void> {
  if (access === 'read') await db.$executeRaw`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY`;
  else await acquireWriteLock(db, 'postgresql');
  await declareProjectionVersion(db, 'postgresql');
  await disableIdleTimeout(db, 'postgresql');
}

/** Disables the idle timeout that `acquireWriteLock` sets, for work that computes between its statements. */
export async function disableIdleTimeout(db: DatabaseClient, provider: DatabaseProvider): Promise<void> {
  if (provider === 'postgresql') await db.$executeRaw`SET LOCAL idle_in_transaction_session_timeout = 0`;
}

/** Returns the seq and hash of event `seq`, by default the newest. Returns undefined if it or its table is missing. */
export async function findChainHead(db: DatabaseClient, provider: DatabaseProvider, seq?: number) {
  if (!(await hasTable(db, provider, 'Event'))) return undefined;
  const select = { seq: true, hash: true };
  return (await db.event.findFirst({ where: { seq }, select, orderBy: { seq: 'desc' } })) ?? undefined;
}
