import { ServiceError } from '../../common/errors.ts';
import type { DatabaseClient, DatabaseLocation } from '../database/connection.ts';
import { insertRows, type ModelName, type ModelRow } from '../database/insert-rows.ts';
import { applyMigrations } from '../database/migrations.ts';
import { scanBlobs, scanTable } from '../database/table-scan.ts';
import { describeLocation, disableIdleTimeout, findChainHead } from './maintenance-transaction.ts';
import { hasCurrentProjections, storeProjectionVersion } from './projection-version.ts';
import { PROJECTION_TABLES, rebuildProjections } from './rebuild.ts';

// `Blob` is copied separately, in batches bounded by bytes. `Lease` is omitted: it describes the source's hosts.
const PRIMARY_KEYS = {
  Event: ['seq'],
  Step: ['id'],
  PageLine: ['seq'],
  Mission: ['seq'],
  Word: ['seq', 'word'],
  Provisional: ['seq'],
  Listing: ['list', 'seq'],
  Tally: ['name'],
  Cursor: ['name'],
  Answer: ['id'],
} satisfies { [Model in ModelName]?: (keyof ModelRow<Model>)[] };

async function copyTable(
  sourceDb: DatabaseClient,
  targetDb: DatabaseClient,
  table: keyof typeof PRIMARY_KEYS,
): Promise<void> {
  for await (const rows of scanTable<Record<string, unknown>>(sourceDb, { table, key: PRIMARY_KEYS[table] })) {
    await insertRows(targetDb, table, rows as ModelRow<typeof table>[]);
  }
}

/**
 * Streams a blotter into an empty database of the other provider. `targetDb` is a transaction on `target`. Projections
 * of an older version are rebuilt in the copy.
 */
export async function copyBlotter(
  sourceDb: DatabaseClient,
  targetDb: DatabaseClient,
  target: DatabaseLocation,
  prismaDirectory: string,
): Promise<void> {
  await applyMigrations(targetDb, target.provider, prismaDirectory);
  await disableIdleTimeout(targetDb, target.provider);
  if (await findChainHead(targetDb, target.provider)) {
    const message = `The database at ${describeLocation(target)} already contains a blotter.`;
    const hint = "Specify an empty database. If this one contains this root's blotter, start xmesh with it.";
    throw new ServiceError('conflict', 'not-empty', message, hint);
  }
  const shouldCopyProjections = await hasCurrentProjections(
    sourceDb,
    target.provider === 'sqlite' ? 'postgresql' : 'sqlite',
  );
  for (const table of Object.keys(PRIMARY_KEYS) as (keyof typeof PRIMARY_KEYS)[]) {
    if (PROJECTION_TABLES.includes(table) && !shouldCopyProjections) continue;
    await copyTable(sourceDb, targetDb, table);
  }
  for await (const blobs of scanBlobs(sourceDb)) await insertRows(targetDb, 'Blob', blobs);
  // Without table statistics, PostgreSQL would use a sequential scan for each batch of missions.
  if (target.provider === 'postgresql')
    await targetDb.$executeRawUnsafe(`ANALYZE "Blob", "${Object.keys(PRIMARY_KEYS).join('", "')}"`);
  await (shouldCopyProjections ? storeProjectionVersion(targetDb) : rebuildProjections(targetDb));
}
