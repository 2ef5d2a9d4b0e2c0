import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createMergeTarget, EDIT_EVERY_FILE_SCRIPT } from '../../helpers/interrupted-merge.ts';
import { buildWaitForFileScript, startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, PASSING_DOER_SCRIPT, waitUntil } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

const FILE_COUNT = 1000;

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
});
afterAll(() => xmesh?.remove());

function createRepository(workspace = xmesh.createWorkspace()) {
  writeFiles(workspace, { 'a.txt': 'one\n' });
  runShellScript(workspace, INIT_REPOSITORY_SCRIPT);
  return workspace;
}

test.each([
  ['SIGKILL', 'staging'],
  ['SIGKILL', 'renaming'],
  ['SIGINT', 'renaming'],
])(
  'after %s while a merge is %s, the next start leaves it finished and recorded, or rolled back',
  async (signal, phase) => {
    const workspace = xmesh.createWorkspace();
    const target = createMergeTarget(workspace, FILE_COUNT);
    const { key } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace, doer: EDIT_EVERY_FILE_SCRIPT }),
    );
    const phaseStarted = target.waitForPhase(phase);
    // The request fails if the signal precedes its response.
    const pendingMerge = xmesh.postMissionAction(key, 'merge').catch(() => 'interrupted');
    await phaseStarted;
    await xmesh.stop(signal);
    await pendingMerge;
    expect(target.countVersions().damaged).toBe(0);

    await xmesh.start();
    const mergedCount = (await xmesh.getMission(key)).mergedAt ? FILE_COUNT : 0;
    expect(target.countVersions()).toEqual({
      old: FILE_COUNT - mergedCount,
      merged: mergedCount,
      damaged: 0,
      staged: 0,
    });
    expect(phase === 'staging' || mergedCount === FILE_COUNT).toBe(true);
  },
);

test('a mission in place waits while a merge runs its checks, and does not book the merged file', async () => {
  const workspace = createRepository();
  const gateFile = 'gate';
  const criteria = `CHECK: run test ! -e ${gateFile} || sleep 2`;
  const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, criteria }));
  writeFileSync(join(workspace, gateFile), '');
  const pendingMerge = xmesh.postMissionAction(key, 'merge');
  await waitUntil(() => runShellScript(xmesh.root, 'ls missions/.scratch').includes('trial-'));
  const doer = `${buildWaitForFileScript('plan.md')}; echo two > a.txt`;
  const inPlaceMission = await xmesh.createOffer(buildScriptedOffer({ workspace, isolation: 'none', doer }));
  await pendingMerge;
  expect((await xmesh.waitForReview(inPlaceMission.key)).changed).toEqual(['a.txt']);
});

test('an offer is rejected in a repository that has a branch named xmesh', async () => {
  const workspace = createRepository();
  runShellScript(workspace, 'git branch xmesh');
  expect(await xmesh.postExpectingError('/api/commissions', buildScriptedOffer({ workspace }))).toBe(
    '400 branch-name-conflict',
  );
});

async function offerWithFailingBooking(workspace, faultScript) {
  const gateFile = join(xmesh.createWorkspace(), 'release');
  const { key } = await xmesh.createOffer(
    buildScriptedOffer({ workspace, doer: `${buildWaitForFileScript(gateFile)}; ${PASSING_DOER_SCRIPT}` }),
  );
  await waitUntil(async () => (await xmesh.getMission(key)).doer);
  runShellScript(workspace, `${faultScript}; touch ${gateFile}`);
  return waitUntil(async () => {
    const mission = await xmesh.getMission(key);
    return mission.status === 'deferred' && mission;
  });
}

test('a failed booking reports its reason, and is retried across a restart until it succeeds', async () => {
  const workspace = createRepository();
  const { key, waitingFor } = await offerWithFailingBooking(workspace, 'git branch xmesh');
  expect(waitingFor).toMatch(/another attempt to book its files.*refs\/heads\/xmesh/);
  await xmesh.restart('SIGKILL');
  runShellScript(workspace, 'git branch -d xmesh');
  expect(await xmesh.waitForReview(key)).toMatchObject({ changed: ['plan.md'], provisional: { outcome: 'matched' } });
});

// Only root can mount a file system.
test.skipIf(process.getuid() !== 0)("a booking is retried until the repository's disk has free space", async () => {
  const workspace = xmesh.createWorkspace();
  runShellScript(workspace, `mount -t tmpfs -o size=1m tmpfs ${workspace}`);
  onTestFinished(() => {
    runShellScript('/', `umount --lazy ${workspace}`);
  });
  const { key } = await offerWithFailingBooking(createRepository(workspace), 'cat /dev/zero > filler || :');
  runShellScript(workspace, 'rm filler');
  expect((await xmesh.waitForReview(key)).branch).toBe(`xmesh/${key}`);
});

test('abandoning a mission whose booking fails keeps its worktree, and reports the path', async () => {
  const { key } = await offerWithFailingBooking(createRepository(), 'git branch xmesh');
  await waitUntil(async () => (await xmesh.request('POST', `/api/commissions/${key}/abandon`, {})).status === 200);
  await xmesh.restart();
  const [, worktree] = /are kept in (\S+),/.exec((await xmesh.getMission(key)).reason);
  expect(runShellScript(worktree, 'cat plan.md')).toBe('ROLLBACK\n');
});
