import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { PROJECTION_VERSION } from '../../../src/blotter/maintenance/projection-version.ts';
import { PROJECTION_TABLES } from '../../../src/blotter/maintenance/rebuild.ts';
import { foldHistory, scanHistories } from '../../../src/blotter/read/mission-histories.ts';
import { toListingRows, toMissionRow } from '../../../src/blotter/write/projections.ts';
import { computeCounters, computeProvisionalLine } from '../../../src/domain/events/projection.ts';
import { rebuildRoot } from '../../../src/service/maintenance/maintenance.ts';
import { extractFixture } from '../../e2e/upgrade/fixtures.ts';

/** One entry for each PROJECTION_VERSION. Add entries; an existing one changes only if the fixture is written again. */
const FINGERPRINTS = {
  2: '9cdbc205e81d95a0',
  3: '07d2204e0efe0588',
};

/** Hashes the rebuilt tables, and the rows of every mission after each of its events. */
async function computeFingerprint(db) {
  const hash = createHash('sha256');
  const addValue = (value) =>
    hash.update(JSON.stringify(value, (_key, field) => (typeof field === 'bigint' ? Number(field) : field)));
  for (const table of PROJECTION_TABLES) addValue(await db.$queryRawUnsafe(`SELECT * FROM "${table}" ORDER BY 1, 2`));
  const addMission = (mission) =>
    addValue([
      toMissionRow(mission),
      toListingRows(mission),
      computeProvisionalLine(mission),
      computeCounters(mission),
    ]);
  for await (const batch of scanHistories(db)) for (const history of batch) foldHistory(history, addMission);
  return hash.digest('hex').slice(0, 16);
}

test('the projections of a fixed blotter change only with PROJECTION_VERSION', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-fingerprint-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  extractFixture(1, 'stopped', directory);
  await rebuildRoot({ XMESH_TEAM_ROOT: join(directory, 'team') });
  const location = { provider: 'sqlite', file: join(directory, 'team/xmesh/blotter.db') };
  const failureMessage =
    'The projections changed: increment PROJECTION_VERSION, and add the received value to FINGERPRINTS';
  expect(await runInTransaction(location, 'read', computeFingerprint), failureMessage).toBe(
    FINGERPRINTS[PROJECTION_VERSION],
  );
});
