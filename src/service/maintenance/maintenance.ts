import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { DatabaseClient } from '../../blotter/database/connection.ts';
import { type AuditResult, auditBlotter, parseCheckpoint } from '../../blotter/maintenance/audit/audit.ts';
import { copyBlotter } from '../../blotter/maintenance/copy.ts';
import { runInTransaction } from '../../blotter/maintenance/maintenance-transaction.ts';
import { rebuildProjections } from '../../blotter/maintenance/rebuild.ts';
import { upgradeBlotter } from '../../blotter/maintenance/upgrade.ts';
import { ServiceError } from '../../common/errors.ts';
import { packageFiles } from '../../config/package-files.ts';
import { lockTeamRoot } from '../../config/team-root.ts';
import type { Block } from '../../domain/events/block-schema.ts';
import { buildSigningPayload } from '../../mesh/blocks/hashing.ts';
import { openIdentity } from '../../mesh/blocks/identity.ts';
import { parseBlockRecord } from '../../mesh/blocks/record.ts';
import { assertNotMoved, writeMovedMarker } from './database-binding.ts';
import { type ResolvedRoot, readBlotterSnapshot, resolveRoot } from './root-snapshot.ts';

export { backupRoot } from './backup.ts';

/** Loads the audit inputs that do not come from the blotter. */
function loadAuditOptions({ participants }: ResolvedRoot) {
  const identityDirectory = join(participants, 'xmesh', 'seat-operator');
  if (!existsSync(join(identityDirectory, 'identity.json'))) {
    const message = `The deployment's key is not in ${identityDirectory}, so the blotter's owner cannot be verified.`;
    throw new ServiceError(
      'missing',
      'no-deployment-key',
      message,
      "Run this on the coordinator's root, or on a backup of it.",
    );
  }
  return {
    deployment: openIdentity(identityDirectory, 'operator'),
    getSigningPayload: (block: Block) => buildSigningPayload(parseBlockRecord(block)),
  };
}

/** Runs `work` while holding the root's lock, so that xmesh cannot be running or start. */
async function runWithRootLock<Result>(
  env: NodeJS.ProcessEnv,
  root: ResolvedRoot,
  work: () => Promise<Result>,
): Promise<Result> {
  // Check first: `lockTeamRoot` would create a missing root, and would write a passcode to a worker's root.
  await readBlotterSnapshot(root, async () => loadAuditOptions(root));
  const { release } = lockTeamRoot(env, 'desk', 'Stop it first.');
  return work().finally(release);
}

/** Checks a running or stopped root's blotter, and changes nothing. */
export async function verifyRoot(env: NodeJS.ProcessEnv, options: { checkpoint?: string } = {}): Promise<AuditResult> {
  const root = resolveRoot(env);
  const checkpoint = options.checkpoint === undefined ? undefined : parseCheckpoint(options.checkpoint);
  return readBlotterSnapshot(root, (db) =>
    auditBlotter(db, root.location.provider, { ...loadAuditOptions(root), checkpoint }),
  );
}

/** Rebuilds a stopped root's projections from its events. A blotter of an older version is upgraded. */
export async function rebuildRoot(env: NodeJS.ProcessEnv): Promise<{ missions: number }> {
  const root = resolveRoot(env);
  const rebuildInDatabase = async (db: DatabaseClient) =>
    (await upgradeBlotter(db, root.location.provider, packageFiles.migrations)) ?? rebuildProjections(db);
  return {
    missions: await runWithRootLock(env, root, () => runInTransaction(root.location, 'write', rebuildInDatabase)),
  };
}

/** Copies a stopped root's SQLite blotter to the empty database at XMESH_DATABASE_URL. Only a copy that verifies is kept. */
export async function moveRoot(env: NodeJS.ProcessEnv): Promise<{ events: number; missions: number }> {
  const { location: target, ...root } = resolveRoot(env);
  if (target.provider !== 'postgresql') {
    const hint = 'Set it to an empty PostgreSQL database.';
    throw new ServiceError(
      'invalid',
      'bad-setting',
      'XMESH_DATABASE_URL is not set; it must specify the target database.',
      hint,
    );
  }
  assertNotMoved(root.files.blotter);
  const source: ResolvedRoot = { ...root, location: { provider: 'sqlite', file: root.files.blotter } };
  return runWithRootLock(env, source, async () => {
    const counts = await runInTransaction(target, 'write', async (targetDb) => {
      await readBlotterSnapshot(source, (sourceDb) => copyBlotter(sourceDb, targetDb, target, packageFiles.migrations));
      const { intact, events, missions, faults } = await auditBlotter(
        targetDb,
        target.provider,
        loadAuditOptions(source),
      );
      if (intact) return { events, missions };
      const message = `Nothing was moved, since the blotter does not verify: ${faults[0]}`;
      throw new ServiceError('conflict', 'damaged-blotter', message, 'Run `xmesh verify` without XMESH_DATABASE_URL.');
    });
    writeMovedMarker(root.files.blotter);
    return counts;
  });
}
