import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { seedRoot } from '../../../bench/seed.ts';
import { backupRoot, moveRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { setUpDatabases } from '../../helpers/servers/databases.ts';
import { postgresSkipReason } from '../../helpers/servers/postgres.ts';
import {
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  startXmesh,
  waitUntil,
} from '../../helpers/service/xmesh.ts';

const databases = setUpDatabases();
const SEEDED_MISSION_COUNT = 100;

async function startSeededService() {
  const root = databases.createDirectory();
  await seedRoot(root, { missions: SEEDED_MISSION_COUNT, settled: 60 });
  const xmesh = await startXmesh({ XMESH_TEAM_ROOT: root });
  onTestFinished(() => xmesh.remove());
  return xmesh;
}

test('a backup of a running root starts at another path, with its open mission, its break and its undo', async () => {
  const xmesh = await startSeededService();
  const workspace = xmesh.createWorkspace();
  const shared = xmesh.createWorkspace();
  writeFileSync(join(workspace, 'plan.md'), 'the old plan');
  const broken = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace, critic: buildVerdictScript('object') }),
  );
  const { checkpoint } = await xmesh.runEndOfDay();
  const doer = `touch started; until [ -e go ]; do sleep 0.1; done; ${PASSING_DOER_SCRIPT}`;
  const own = await xmesh.createOffer(buildScriptedOffer({ doer }));
  const inPlace = await xmesh.createOffer(buildScriptedOffer({ doer, workspace: shared }));
  const listWorkspaces = (root) => [join(root, 'missions', own.key), shared];
  await waitUntil(() => listWorkspaces(xmesh.root).every((directory) => existsSync(join(directory, 'started'))));
  expect(await verifyRoot(xmesh.env, { checkpoint })).toMatchObject({ faults: [], missions: SEEDED_MISSION_COUNT + 3 });

  const { passcode } = xmesh;
  const { destination } = await backupRoot(xmesh.env, join(databases.createDirectory(), 'backup'));
  await xmesh.stop();
  rmSync(xmesh.root, { recursive: true });
  for (const directory of listWorkspaces(destination)) writeFileSync(join(directory, 'go'), '');
  await xmesh.start({ XMESH_TEAM_ROOT: destination });

  expect(xmesh.passcode).toBe(passcode);
  for (const { key } of [own, inPlace]) await xmesh.waitForReview(key);
  expect(await xmesh.runEndOfDay()).toMatchObject({ matched: 2, breaks: 0 });
  const { files } = await xmesh.get(`/api/commissions/${inPlace.key}/diff`);
  expect(files.map(({ path }) => path).sort()).toEqual(['go', 'plan.md', 'started']);
  await xmesh.post(`/api/lifecycle/${broken.key}`, { verdict: 'dismissed' });
  await xmesh.post(`/api/commissions/${broken.key}/undo`);
  expect(readFileSync(join(workspace, 'plan.md'), 'utf8')).toBe('the old plan');
  expect(existsSync(xmesh.root)).toBe(false);
  expect(await verifyRoot(xmesh.env, { checkpoint })).toMatchObject({ faults: [], missions: SEEDED_MISSION_COUNT + 3 });
}, 120_000);

test.skipIf(postgresSkipReason)(
  'a moved root continues on PostgreSQL, and cannot start on a second blotter',
  async () => {
    const xmesh = await startSeededService();
    const XMESH_DATABASE_URL = await databases.createEmptyDatabase();
    const move = () => moveRoot({ ...xmesh.env, XMESH_DATABASE_URL });
    const brokenMission = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ critic: buildVerdictScript('object') }),
    );
    const { checkpoint } = await xmesh.runEndOfDay();
    await expect(move()).rejects.toMatchObject({ code: 'root-in-use' });
    await xmesh.stop();

    await expect(xmesh.start({ XMESH_DATABASE_URL })).rejects.toThrow(/xmesh move/);
    expect(await move()).toMatchObject({ missions: SEEDED_MISSION_COUNT + 1 });
    await expect(xmesh.start({ XMESH_DATABASE_URL: undefined })).rejects.toThrow(/XMESH_DATABASE_URL is not set/);

    await xmesh.start({ XMESH_DATABASE_URL });
    await xmesh.post(`/api/lifecycle/${brokenMission.key}`, { verdict: 'validated' });
    await xmesh.runMissionUntilReviewed();
    expect(await xmesh.runEndOfDay()).toMatchObject({ matched: 1, breaks: 0 });
    expect(await verifyRoot(xmesh.env, { checkpoint })).toMatchObject({
      faults: [],
      missions: SEEDED_MISSION_COUNT + 2,
    });
  },
  120_000,
);
