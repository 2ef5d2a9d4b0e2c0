import type { Prisma, PrismaClient } from '../generated/sqlite/client.ts';

export type DatabaseProvider = 'sqlite' | 'postgresql';
export type DatabaseLocation = { provider: 'sqlite'; file: string } | { provider: 'postgresql'; url: string };
/** A connection or a transaction. Both providers' clients are generated from the same models, and have this type. */
export type DatabaseClient = Prisma.TransactionClient;

// SQLite's busy wait blocks the main thread, so it must be short.
const SQLITE_BUSY_TIMEOUT_MS = 300;
const POSTGRES_CONNECT_TIMEOUT_MS = 5_000;
const POSTGRES_QUERY_TIMEOUT_MS = 30_000;
const TRANSACTION_TIMEOUT_MS = 10 * 60_000;
// Limits how long a host that disconnects inside a transaction can hold the write lock.
const POSTGRES_IDLE_IN_TRANSACTION = '4s';

export async function connectToDatabase(location: DatabaseLocation, access: 'read' | 'write'): Promise<PrismaClient> {
  const transactionOptions = { maxWait: POSTGRES_CONNECT_TIMEOUT_MS, timeout: TRANSACTION_TIMEOUT_MS };
  if (location.provider === 'postgresql') {
    const [{ PrismaClient }, { createPostgresAdapter }] = await Promise.all([
      import('../generated/postgresql/client.ts'),
      import('./postgres-adapter.ts'),
    ]);
    const adapter = await createPostgresAdapter(location.url, access, {
      max: access === 'write' ? 1 : 4,
      connectionTimeoutMillis: POSTGRES_CONNECT_TIMEOUT_MS,
      query_timeout: POSTGRES_QUERY_TIMEOUT_MS,
      keepAlive: true,
    });
    return new PrismaClient({ adapter, transactionOptions }) as unknown as PrismaClient;
  }
  const [{ PrismaClient }, { PrismaBetterSqlite3 }] = await Promise.all([
    import('../generated/sqlite/client.ts'),
    import('@prisma/adapter-better-sqlite3'),
  ]);
  const adapter = new PrismaBetterSqlite3({
    url: location.file,
    readonly: access === 'read',
    timeout: SQLITE_BUSY_TIMEOUT_MS,
  });
  const client = new PrismaClient({ adapter, transactionOptions });
  if (access === 'write') {
    // Without `recursive_triggers`, INSERT OR REPLACE would delete a row without firing the DELETE trigger.
    for (const pragma of [
      'journal_mode=WAL',
      'synchronous=FULL',
      'recursive_triggers=ON',
      'journal_size_limit=67108864',
    ]) {
      await client.$queryRawUnsafe(`PRAGMA ${pragma}`);
    }
  }
  return client;
}

/** Makes this transaction the only writer. On PostgreSQL, this is what makes the commit order equal the `seq` order. */
export async function acquireWriteLock(db: DatabaseClient, provider: DatabaseProvider): Promise<void> {
  if (provider === 'sqlite') return;
  await db.$executeRaw`SELECT set_config('idle_in_transaction_session_timeout', ${POSTGRES_IDLE_IN_TRANSACTION}, true),
    pg_advisory_xact_lock(hashtext('xmesh ' || current_schema()))`;
}
