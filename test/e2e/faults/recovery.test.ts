import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { getStateFilePaths } from '../../../src/config/root-paths.ts';
import { touchFile, waitForFile } from '../../helpers/files.ts';
import {
  createUniqueSleep,
  isProcessRunning,
  terminateProcessTree,
  waitForChildProcess,
  waitForTemporalProcess,
} from '../../helpers/processes.ts';
import { getBuildDirectory } from '../../helpers/service/build-directory.ts';
import { buildWaitForFileScript } from '../../helpers/service/contract-checked-xmesh.ts';
import { findLogEntries, listEvents, listLedgerEntries, withTemporalClient } from '../../helpers/service/queries.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  spawnXmesh,
  startXmesh,
  waitUntil,
} from '../../helpers/service/xmesh.ts';

// The minds are scripted `command` minds.

const OBJECTED_OFFER = buildScriptedOffer({ critic: buildVerdictScript('object') });

/** Starts three missions that block in the fill, the grading and the review respectively. */
async function startBlockedMissions(xmesh) {
  const markerDirectory = xmesh.createWorkspace();
  // A check can signal through no file. It blocks on the delivery until its process is ended.
  const checkSleep = createUniqueSleep();
  const seenCheckPids = new Set();
  const waitForNewCheck = async () =>
    seenCheckPids.add(await waitUntil(() => checkSleep.listPids().find((pid) => !seenCheckPids.has(pid))));
  const buildBlockingScript = (name) =>
    `touch ${markerDirectory}/${name}; ${buildWaitForFileScript(`${markerDirectory}/release`)}`;
  const offerRequests = [
    buildScriptedOffer({ doer: `${buildBlockingScript('filling')}; ${PASSING_DOER_SCRIPT}` }),
    buildScriptedOffer({ criteria: `CHECK: run test ! -e plan.md || ${checkSleep.command} || :` }),
    buildScriptedOffer({ critic: `${buildBlockingScript('reviewing')}; ${buildVerdictScript('approve')}` }),
  ];
  const keys = (await Promise.all(offerRequests.map((offerRequest) => xmesh.createOffer(offerRequest)))).map(
    ({ key }) => key,
  );
  const markerFiles = [join(markerDirectory, 'filling'), join(markerDirectory, 'reviewing')];
  const waitUntilRunning = () => Promise.all([...markerFiles.map(waitForFile), waitForNewCheck()]);
  await waitUntilRunning();
  for (const markerFile of markerFiles) rmSync(markerFile);
  return {
    waitUntilRunning,
    /** Unblocks the missions, expects each to book once and match, and returns their [doer, critic] dispatch counts. */
    async unblockAndCountDispatches() {
      touchFile(join(markerDirectory, 'release'));
      process.kill(await waitUntil(() => checkSleep.listPids()[0]));
      const dispatchCounts = [];
      for (const key of keys) {
        expect((await xmesh.waitForReview(key)).provisional).toMatchObject({ outcome: 'matched' });
        for (const kind of ['booking', 'verdict']) expect(await listEvents(xmesh, key, kind)).toHaveLength(1);
        dispatchCounts.push([
          (await listLedgerEntries(xmesh, key, 'doer')).length,
          (await listLedgerEntries(xmesh, key, 'critic')).length,
        ]);
      }
      return dispatchCounts;
    },
  };
}

/** [doer, critic] dispatch counts of the three blocked missions: only an interrupted dispatch runs again. */
const DISPATCH_COUNTS_AFTER_RESTART = [
  [2, 1],
  [1, 1],
  [1, 2],
];

function useSharedService() {
  const shared = {};
  beforeAll(async () => {
    shared.xmesh = await startXmesh();
  });
  afterAll(() => shared.xmesh?.remove());
  return shared;
}

describe.concurrent('recovery', { timeout: 150_000 }, () => {
  describe('from SIGKILL', { concurrent: false }, () => {
    const shared = useSharedService();

    test('invariants 1 and 7: a restart kills the orphaned agents and Temporal server, and resumes each fill, grading and review', async ({
      annotate,
    }) => {
      const { xmesh } = shared;
      const firstAttempt = createUniqueSleep();
      const lockFile = join(xmesh.createWorkspace(), 'seen');
      const doer = `if [ -z "$XMESH_RESUME" ]; then ${buildMessageScript({ type: 'session', id: 's-9' })}; exec flock ${lockFile} ${firstAttempt.command}; fi; flock -n ${lockFile} echo "ROLLBACK $XMESH_RESUME" > plan.md`;
      const { key } = await xmesh.createOffer(buildScriptedOffer({ doer }));
      await waitUntil(
        async () => firstAttempt.listPids().length === 1 && (await listLedgerEntries(xmesh, key))[0].session,
      );
      expect((await xmesh.get('/api/dispatches')).dispatches).toContainEqual((await listLedgerEntries(xmesh, key))[0]);
      const blockedMissions = await startBlockedMissions(xmesh);
      const temporalProcess = await waitForTemporalProcess(xmesh);
      // The watchdog kills the Temporal server when the service dies. Suspending it first leaves the server orphaned.
      const { pid: watchdogPid } = await waitForChildProcess(xmesh, 'xmesh-watchdog');
      process.kill(watchdogPid, 'SIGSTOP');
      await xmesh.stop('SIGKILL');
      process.kill(watchdogPid, 'SIGKILL');
      expect(isProcessRunning(temporalProcess.pid)).toBe(true);

      await xmesh.start();
      const startedAtMs = performance.now();
      await blockedMissions.waitUntilRunning();
      await annotate(`work was running again ${Math.round(performance.now() - startedAtMs)} ms after the API came up`);
      expect([isProcessRunning(temporalProcess.pid), firstAttempt.listPids()]).toEqual([false, []]);
      expect(await blockedMissions.unblockAndCountDispatches()).toEqual(DISPATCH_COUNTS_AFTER_RESTART);

      // The retry acquired the file lock that the first doer held, so the first doer had exited.
      const { workspace, cost } = await xmesh.waitForReview(key);
      expect([readFileSync(join(workspace, 'plan.md'), 'utf8'), cost.usd]).toEqual(['ROLLBACK s-9\n', null]);
      expect(await listEvents(xmesh, key, 'booking')).toHaveLength(1);
      const [interruptedEntry, retryEntry] = await listLedgerEntries(xmesh, key, 'doer');
      expect([interruptedEntry, retryEntry]).toMatchObject([{ failed: true, cost_usd: null }, { failed: false }]);
      expect(interruptedEntry.engine).not.toBe(retryEntry.engine);
    });

    test('invariant 1: killing Temporal interrupts no dispatch', async () => {
      const blockedMissions = await startBlockedMissions(shared.xmesh);
      process.kill((await waitForTemporalProcess(shared.xmesh)).pid, 'SIGKILL');
      expect(await blockedMissions.unblockAndCountDispatches()).toEqual([
        [1, 1],
        [1, 1],
        [1, 1],
      ]);
    });

    test('invariant 9: killing the service and Temporal loses no acknowledged offer, ruling, replay or withdrawal', async ({
      annotate,
    }) => {
      const { xmesh } = shared;
      const [ruledMission, replayedMission] = await Promise.all([
        xmesh.runMissionUntilReviewed(OBJECTED_OFFER),
        xmesh.runMissionUntilReviewed(OBJECTED_OFFER),
      ]);
      const page = await xmesh.runEndOfDay();
      const blockedMissions = await startBlockedMissions(xmesh);
      const temporalProcess = await waitForTemporalProcess(xmesh);
      const runningMission = await xmesh.createOffer(buildScriptedOffer({ doer: 'sleep 300' }));
      const [offer, replay] = await Promise.all([
        xmesh.createOffer(buildScriptedOffer()),
        xmesh.post(`/api/commissions/${replayedMission.key}/replay`),
        xmesh.post(`/api/lifecycle/${ruledMission.key}`, { verdict: 'validated' }),
        xmesh.post(`/api/commissions/${runningMission.key}/abandon`),
      ]);
      process.kill(temporalProcess.pid, 'SIGKILL');
      await xmesh.restart('SIGKILL');
      const startedAtMs = performance.now();
      await blockedMissions.waitUntilRunning();
      await annotate(`work was running again ${Math.round(performance.now() - startedAtMs)} ms after the API came up`);
      expect(await blockedMissions.unblockAndCountDispatches()).toEqual(DISPATCH_COUNTS_AFTER_RESTART);
      expect(
        await Promise.all([offer, replay, ruledMission, runningMission].map(({ key }) => xmesh.waitForReview(key))),
      ).toMatchObject([
        { status: 'delivered' },
        { status: 'delivered', parent: replayedMission.key },
        { ruling: { verdict: 'validated' }, authority: 1 },
        { status: 'withdrawn' },
      ]);
      expect(await xmesh.get(`/api/eod/${page.id}`)).toEqual(page);
    });

    test("a mission's workflow completes when the mission is settled", async () => {
      const { xmesh } = shared;
      const { key } = await xmesh.runMissionUntilReviewed();
      await withTemporalClient(xmesh, async ({ client, getWorkflowHandle }) => {
        expect((await getWorkflowHandle(key).describe()).status.name).toBe('RUNNING');
        await xmesh.runEndOfDay();
        const query = "WorkflowType = 'mission' AND ExecutionStatus = 'Running'";
        await waitUntil(async () => (await client.workflow.count(query)).count === 0);
        expect(await getWorkflowHandle(key).result()).toEqual({ outcome: 'matched', reason: null, ruling: null });
      });
    });
  });

  describe('from a graceful shutdown', { concurrent: false }, () => {
    const shared = useSharedService();

    test('an attempt interrupted by shutdown is neither delivered nor counted as a retry, even if the workflow code changes', async () => {
      const { xmesh } = shared;
      const workspace = xmesh.createWorkspace();
      const exitZeroOnSignalScript = `trap 'exit 0' INT TERM; touch started; sleep 300 & wait`;
      const doer = `echo >> tries; case $(wc -l < tries) in 1) ${exitZeroOnSignalScript};; 4) ${PASSING_DOER_SCRIPT};; *) exit 1;; esac`;
      const [{ key }, unsettledBreak] = await Promise.all([
        xmesh.createOffer(buildScriptedOffer({ doer, workspace })),
        xmesh.runMissionUntilReviewed(OBJECTED_OFFER),
      ]);
      await waitForFile(join(workspace, 'started'));
      const blockedMissions = await startBlockedMissions(xmesh);
      const temporalProcess = await waitForTemporalProcess(xmesh);
      expect(await xmesh.stop()).toBe(0);
      expect(isProcessRunning(temporalProcess.pid)).toBe(false);

      await startUpgradedBuild(xmesh);
      expect(await blockedMissions.unblockAndCountDispatches()).toEqual(DISPATCH_COUNTS_AFTER_RESTART);
      expect((await xmesh.waitForReview(key)).provisional).toMatchObject({ outcome: 'matched' });
      expect(await listEvents(xmesh, key, 'booking')).toHaveLength(1);
      await xmesh.runEndOfDay();
      expect((await xmesh.post(`/api/lifecycle/${unsettledBreak.key}`, { verdict: 'validated' })).authority).toBe(1);
      const history = await withTemporalClient(xmesh, ({ getWorkflowHandle }) => getWorkflowHandle(key).fetchHistory());
      expect(history.events.some((event) => event.timerStartedEventAttributes?.startToFireTimeout.nanos === 7e6)).toBe(
        true,
      );
    });

    test('SIGTERM to the whole process tree is a clean shutdown that fails no doer, check or critic', async () => {
      const { xmesh } = shared;
      const blockedMissions = await startBlockedMissions(xmesh);
      terminateProcessTree(xmesh.process.pid);
      expect(await xmesh.process.exited).toBe(0);
      expect(existsSync(getStateFilePaths(xmesh.stateDirectory).url)).toBe(false);
      await xmesh.start();
      expect(await blockedMissions.unblockAndCountDispatches()).toEqual(DISPATCH_COUNTS_AFTER_RESTART);
    });

    test("after Temporal's data is deleted, open missions and breaks are restored from the blotter", async () => {
      const { xmesh } = shared;
      const { key } = await xmesh.runMissionUntilReviewed(OBJECTED_OFFER);
      await xmesh.runEndOfDay();
      const blockedMissions = await startBlockedMissions(xmesh);
      await xmesh.stop();
      rmSync(getStateFilePaths(xmesh.stateDirectory).temporal, { recursive: true });
      await xmesh.start();
      expect(await blockedMissions.unblockAndCountDispatches()).toEqual(DISPATCH_COUNTS_AFTER_RESTART);
      expect((await xmesh.get('/api/eod/breaks')).breaks).toMatchObject([{ key }]);
      expect((await xmesh.post(`/api/lifecycle/${key}`, { verdict: 'dismissed' })).queued).toBe(false);
    });

    test('a locked database returns 503 and loses no acknowledged write', async () => {
      const { xmesh } = shared;
      const lockingConnection = new Database(getStateFilePaths(xmesh.stateDirectory).blotter);
      await expectRecoveryFromWriteFailure(
        xmesh,
        () => lockingConnection.exec('BEGIN IMMEDIATE'),
        () => lockingConnection.close(),
      );
    });
  });

  test('a full disk returns 503 and loses no acknowledged write', async ({ skip }) => {
    const mountPoint = mkdtempSync(join(tmpdir(), 'xmesh-disk-'));
    const isMounted = spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=48m', 'tmpfs', mountPoint]).status === 0;
    let xmesh;
    try {
      skip(!isMounted && !(process.env.CI === 'true' && process.getuid() === 0), 'this user may not mount a tmpfs');
      expect(isMounted).toBe(true);
      const workspaceRoot = mkdtempSync(`${mountPoint}-work`);
      xmesh = await startXmesh({
        XMESH_TEAM_ROOT: mountPoint,
        XMESH_WORKSPACE: workspaceRoot,
        XMESH_MIND_PATHS: workspaceRoot,
      });
      const fillerFile = join(mountPoint, 'ballast');
      const fillDisk = () => expect(() => writeFileSync(fillerFile, Buffer.alloc(64 * 1024 * 1024))).toThrow('ENOSPC');
      await expectRecoveryFromWriteFailure(xmesh, fillDisk, () => rmSync(fillerFile));
    } finally {
      await xmesh?.remove();
      if (isMounted) execFileSync('umount', ['--lazy', mountPoint]);
      for (const directory of [mountPoint, xmesh?.env.XMESH_WORKSPACE ?? mountPoint])
        rmSync(directory, { recursive: true, force: true });
    }
  });
});

/** Lets a doer finish between `blockWrites` and `unblockWrites`, and expects 503 responses followed by recovery. */
async function expectRecoveryFromWriteFailure(xmesh, blockWrites, unblockWrites) {
  const markerDirectory = xmesh.createWorkspace();
  const doer = `touch ${markerDirectory}/started; ${buildWaitForFileScript(`${markerDirectory}/release`)}; ${PASSING_DOER_SCRIPT}; touch ${markerDirectory}/done`;
  const { key } = await xmesh.createOffer(buildScriptedOffer({ doer, workspace: xmesh.createWorkspace() }));
  await waitForFile(join(markerDirectory, 'started'));
  const initialMissionCount = (await xmesh.get('/api/commissions')).commissions.length;
  const offerRequest = buildScriptedOffer({ workspace: xmesh.createWorkspace() });
  const postOffer = () =>
    xmesh.request('POST', '/api/commissions', offerRequest, { headers: { 'idempotency-key': 'once' } });

  blockWrites();
  expect(await postOffer()).toMatchObject({
    status: 503,
    body: { error: { code: 'blotter-unavailable', hint: expect.any(String) } },
  });
  touchFile(join(markerDirectory, 'release'));
  await waitForFile(join(markerDirectory, 'done'));
  expect((await xmesh.request('GET', '/api/health')).status).toBe(503);
  expect((await xmesh.getMission(key)).status).toBe('filling');
  expect(findLogEntries(xmesh, 'the blotter refuses writes').length).toBeGreaterThan(0);

  unblockWrites();
  await waitUntil(async () => (await xmesh.request('GET', '/api/health')).status === 200);
  for (const missionKey of [key, (await postOffer()).body.key])
    expect((await xmesh.waitForReview(missionKey)).provisional).toMatchObject({ outcome: 'matched' });
  expect(await listLedgerEntries(xmesh, key, 'doer')).toMatchObject([{ failed: false }]);
  expect((await xmesh.get('/api/commissions')).commissions).toHaveLength(initialMissionCount + 1);
}

/** Starts a copy of the build whose mission workflow begins with a 7 ms timer that no recorded history contains. */
async function startUpgradedBuild(xmesh) {
  const buildDirectory = await getBuildDirectory();
  const upgradeDirectory = mkdtempSync(join(buildDirectory, 'upgrade-'));
  for (const file of readdirSync(buildDirectory).filter((name) => name.endsWith('.js')))
    cpSync(join(buildDirectory, file), join(upgradeDirectory, file));
  const timer =
    'await __webpack_require__(Object.keys(__webpack_modules__).find((id) => id.endsWith("workflow/lib/index.js"))).sleep(7);';
  const code = readFileSync(join(upgradeDirectory, 'workflows.js'), 'utf8');
  writeFileSync(join(upgradeDirectory, 'workflows.js'), code.replace(/async function mission\(.*\{/, `$& ${timer}`));
  xmesh.process = await spawnXmesh([], xmesh.env, {
    wrapper: ['sh', '-c', `exec "$1" ${upgradeDirectory}/xmesh.js`, 'sh'],
  });
  [, xmesh.url] = await xmesh.process.waitForOutput(/listening on (\S+)/);
}
