import { existsSync } from 'node:fs';
import type { DatabaseClient, DatabaseLocation } from '../../blotter/database/connection.ts';
import {
  describeLocation,
  findChainHead,
  runInTransaction,
} from '../../blotter/maintenance/maintenance-transaction.ts';
import { assertSupportedVersion } from '../../blotter/maintenance/upgrade.ts';
import { ServiceError } from '../../common/errors.ts';
import { packageFiles } from '../../config/package-files.ts';
import { locateRoot, type RootPaths } from '../../config/root-paths.ts';
import { readSettings } from '../../config/settings.ts';
import { assertBoundDatabase } from './database-binding.ts';

/** A team root's paths and the location of its blotter. */
export interface ResolvedRoot extends RootPaths {
  location: DatabaseLocation;
}

/** Resolves the root from `env` without creating or modifying any file. */
export function resolveRoot(env: NodeJS.ProcessEnv): ResolvedRoot {
  const root = locateRoot(env);
  const url = readSettings({ XMESH_DATABASE_URL: env.XMESH_DATABASE_URL }).databaseUrl;
  const location: DatabaseLocation = url
    ? { provider: 'postgresql', url }
    : { provider: 'sqlite', file: root.files.blotter };
  return { ...root, location };
}

/**
 * Runs `work` on one snapshot of the root's blotter, which may be of an older version: check `hasCurrentProjections`
 * before relying on its projections. Refuses a blotter that is missing or of a newer version.
 */
export async function readBlotterSnapshot<Result>(
  { location, files }: ResolvedRoot,
  work: (db: DatabaseClient, eventCount: number) => Promise<Result>,
) {
  await assertBoundDatabase(location, files.blotter);
  const hint = 'Check XMESH_TEAM_ROOT and XMESH_DATABASE_URL.';
  const missingBlotterError = new ServiceError(
    'missing',
    'no-blotter',
    `There is no blotter at ${describeLocation(location)}.`,
    hint,
  );
  if (location.provider === 'sqlite' && !existsSync(location.file)) throw missingBlotterError;
  return runInTransaction(location, 'read', async (db) => {
    const head = await findChainHead(db, location.provider);
    if (!head) throw missingBlotterError;
    await assertSupportedVersion(db, location.provider, packageFiles.migrations);
    return work(db, head.seq);
  });
}
