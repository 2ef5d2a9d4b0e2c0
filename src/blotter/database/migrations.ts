import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { acquireWriteLock, type DatabaseClient, type DatabaseProvider } from './connection.ts';

// A statement ends with ";" at the end of a line, so a trigger's body must be on one line.
const splitStatements = (script: string): string[] =>
  script
    .replace(/^--.*$/gm, '')
    .split(/;\s*$/m)
    .filter((statement) => statement.trim());

/** Applies pending migrations and records them in `_prisma_migrations`, as Prisma does. `db` must be a transaction. */
export async function applyMigrations(
  db: DatabaseClient,
  provider: DatabaseProvider,
  prismaDirectory: string,
): Promise<void> {
  await acquireWriteLock(db, provider);
  const timestampType = provider === 'sqlite' ? 'DATETIME' : 'TIMESTAMPTZ';
  await db.$executeRawUnsafe(`CREATE TABLE IF NOT EXISTS "_prisma_migrations" (
    "id" VARCHAR(36) PRIMARY KEY, "checksum" VARCHAR(64) NOT NULL, "finished_at" ${timestampType},
    "migration_name" VARCHAR(255) NOT NULL, "logs" TEXT, "rolled_back_at" ${timestampType},
    "started_at" ${timestampType} NOT NULL DEFAULT CURRENT_TIMESTAMP, "applied_steps_count" INTEGER NOT NULL DEFAULT 0)`);
  for (const name of await listPendingMigrations(db, provider, prismaDirectory)) {
    const script = readFileSync(join(prismaDirectory, 'migrations', provider, name, 'migration.sql'), 'utf8');
    for (const statement of splitStatements(script)) await db.$executeRawUnsafe(statement);
    await db.$executeRaw`INSERT INTO "_prisma_migrations" ("id", "checksum", "finished_at", "migration_name", "applied_steps_count")
      VALUES (${randomUUID()}, ${sha256(script)}, CURRENT_TIMESTAMP, ${name}, 1)`;
  }
}

/** Throws if the database has a migration that `prismaDirectory` lacks, which means a newer xmesh applied it. */
export async function listPendingMigrations(
  db: DatabaseClient,
  provider: DatabaseProvider,
  prismaDirectory: string,
): Promise<string[]> {
  const rows = await db.$queryRaw<{ name: string }[]>`SELECT "migration_name" AS "name" FROM "_prisma_migrations"`;
  const appliedNames = rows.map(({ name }) => name);
  const knownNames = readdirSync(join(prismaDirectory, 'migrations', provider))
    .filter((name) => /^\d+_/.test(name))
    .sort();

  const unknownMigration = appliedNames.find((name) => !knownNames.includes(name));
  if (unknownMigration) {
    const message = `The database has migration ${unknownMigration}, which is unknown to this xmesh version.`;
    throw new ServiceError('conflict', 'newer-blotter', message, 'Upgrade xmesh, or use a separate database.');
  }
  return knownNames.filter((name) => !appliedNames.includes(name));
}
