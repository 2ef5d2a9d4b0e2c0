import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { buildAuditedMindSettings, createAuditLog } from '../../helpers/agents/audit-log.ts';
import { clusterSkipReason, startCluster, TEMPORAL_PORT } from '../../helpers/cluster/cluster.ts';
import { findProcessesByEnvironment, terminateProcessTree } from '../../helpers/processes.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  waitUntil,
} from '../../helpers/service/xmesh.ts';

if (clusterSkipReason) console.warn(`Skipping the tests of workers: ${clusterSkipReason}`);

describe.skipIf(clusterSkipReason)('a coordinator and three workers, with scripted minds', { timeout: 120_000 }, () => {
  let directory, workspaceRoot, readAuditLog, cluster, coordinator, api, workerA, workerB, criticWorker;

  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), 'xmesh-cluster-'));
    workspaceRoot = join(directory, 'work');
    for (const name of ['shared', 'local/project']) mkdirSync(join(workspaceRoot, name), { recursive: true });
    readAuditLog = createAuditLog(directory);
    cluster = await startCluster({ ...buildAuditedMindSettings(directory), XMESH_LEASE_MS: '6000' });
    coordinator = await cluster.createCoordinator();
    ({ api } = coordinator);
    await coordinator.start();
    const doerSettings = { XMESH_MISSION_CRITIC: '0', XMESH_MIND_SLOTS: '3', XMESH_WORKSPACE: workspaceRoot };
    const emptyLocalMountWrapper = [
      'unshare',
      '--mount',
      'sh',
      '-c',
      'mount -t tmpfs none "$0" && exec "$@"',
      join(workspaceRoot, 'local'),
    ];
    workerA = await cluster.createWorker(coordinator, doerSettings);
    workerB = await cluster.createWorker(coordinator, doerSettings, emptyLocalMountWrapper);
    criticWorker = await cluster.createWorker(coordinator, {
      XMESH_MISSION_MIND: undefined,
      XMESH_MISSION_COMMAND: undefined,
    });
    await Promise.all([workerA, workerB, criticWorker].map((worker) => worker.join()));
  }, 240_000);

  // A test that stops a worker must not leave the next test with fewer hosts.
  beforeEach(async () => {
    const stoppedWorkers = [workerA, workerB].filter((worker) => !worker.process.isRunning());
    await Promise.all(stoppedWorkers.map((worker) => worker.join()));
  });

  afterAll(async () => {
    try {
      // Verifying here covers the events that the workers signed in every test, whatever their order.
      if (coordinator?.process) expect(await coordinator.runCli(['verify'])).toMatchObject({ code: 0 });
    } finally {
      await cluster?.remove();
      rmSync(directory, { recursive: true, force: true });
    }
  });

  const listEvents = async (key, kind) => (await api.listEvents(key)).filter((event) => event.kind === kind);
  const listDispatchPids = async (key) =>
    (await listEvents(key, 'dispatch-opened')).map(({ engine }) => Number(engine.split(':')[1]));
  const runMission = async (offerRequest) => api.waitForReview((await api.createOffer(offerRequest)).key);
  const MATCHED = { provisional: { outcome: 'matched' } };

  let gateCount = 0;
  /** Returns a shell script that blocks until `open` is called. */
  function createGate() {
    gateCount += 1;
    const file = join(directory, `gate-${gateCount}`);
    return { waitScript: `until [ -e ${file} ]; do sleep 0.1; done`, open: () => writeFileSync(file, '') };
  }

  /** Starts a mission whose doer blocks until `open` is called, and returns it with the worker that runs it. */
  async function startBlockedMission({ setupScript = ':', ...offerFields } = {}) {
    const { waitScript, open } = createGate();
    const { key } = await api.createOffer(
      buildScriptedOffer({ doer: `${setupScript}; ${waitScript}; ${PASSING_DOER_SCRIPT}`, ...offerFields }),
    );
    await waitUntil(() => readAuditLog()('started', key));
    const [pid] = await listDispatchPids(key);
    const [assignedWorker, otherWorker] = workerA.process.pid === pid ? [workerA, workerB] : [workerB, workerA];
    return { key, open, assignedWorker, otherWorker };
  }

  test('a review runs on another host than its fill, from the artefacts and evidence on the blotter', async () => {
    const reviewScript = `grep -q ROLLBACK plan.md && echo "$brief" | grep -q step-42 && ${buildVerdictScript('approve')}`;
    const mission = await runMission(
      buildScriptedOffer({ doer: `echo step-$((6 * 7)); ${PASSING_DOER_SCRIPT}; echo done`, critic: reviewScript }),
    );
    expect(mission).toMatchObject(MATCHED);
    const [fillPid, reviewPid] = await listDispatchPids(mission.key);
    expect([workerA.process.pid, workerB.process.pid]).toContain(fillPid);
    expect(reviewPid).toBe(criticWorker.process.pid);
  });

  test('a worker grades a hidden check from its blob on the blotter', async () => {
    const mission = await runMission(buildScriptedOffer({ hiddenCriteria: 'CHECK: run cat plan.md; exit 1' }));
    expect(mission.hiddenChecks).toMatchObject([{ passed: false, output: expect.stringContaining('ROLLBACK') }]);
  });

  test("invariant 8: no passcode or coordinator key is in a worker's files or in the database", async () => {
    const readRootFiles = ({ env }) =>
      readdirSync(env.XMESH_TEAM_ROOT, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'latin1'));
    const listPrivateKeys = (member) =>
      readRootFiles(member).flatMap((text) => /"d":\s*"([\w-]{43})"/.exec(text)?.[1] ?? []);
    expect(listPrivateKeys(coordinator)).not.toEqual([]);
    const secrets = [
      coordinator.readSecret('passcode'),
      coordinator.readSecret('agent-passcode'),
      ...listPrivateKeys(coordinator),
    ];
    const workerFileContents = [workerA, workerB, criticWorker].flatMap(readRootFiles).join();
    const storedEvents = await cluster.postgres.psql(coordinator.env.XMESH_DATABASE_URL, 'SELECT "body" FROM "Event"');
    expect(secrets.filter((secret) => (workerFileContents + storedEvents).includes(secret))).toEqual([]);
  });

  test("invariant 8: an agent's environment has neither the database URL nor the Temporal settings", async () => {
    // The doer prints counts, because the values themselves would be redacted.
    const buildCountScript = (pattern) =>
      `$(cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -c '${pattern}')`;
    const doer = `echo "url ${buildCountScript('postgre[s]ql:')}, temporal ${buildCountScript('^TEMPORAL_')}, $((${buildCountScript('^AUDIT_DIRECTORY=')} > 0))"`;
    expect((await runMission(buildScriptedOffer({ doer }))).summary).toBe('url 0, temporal 0, 1');
  });

  test('missions that share a workspace are serialized across hosts', async () => {
    const workspace = join(workspaceRoot, 'shared');
    const firstMission = await startBlockedMission({ workspace });
    const secondMission = await api.createOffer(buildScriptedOffer({ workspace, doer: 'echo second >> plan.md' }));
    expect(secondMission).toMatchObject({ status: 'offered', waitingFor: expect.stringContaining(firstMission.key) });
    expect(await runMission(buildScriptedOffer())).toMatchObject({
      ...MATCHED,
      doer: { host: firstMission.otherWorker.name },
    });
    expect(readAuditLog()('started', secondMission.key)).toBe(0);
    firstMission.open();
    expect(await api.waitForReview(secondMission.key)).toMatchObject(MATCHED);
  });

  test('the budget is enforced across hosts', async () => {
    const { waitScript, open } = createGate();
    const offerRequest = buildScriptedOffer({
      doer: `${waitScript}; ${buildMessageScript({ type: 'usage', usage: { usd: 0.9 } })}; ${PASSING_DOER_SCRIPT}`,
    });
    const agentHeaders = { 'x-mesh-token': coordinator.readSecret('agent-passcode') };
    const offers = await Promise.all(Array.from({ length: 6 }, () => api.createOffer(offerRequest, agentHeaders)));
    const deferredOffers = offers.filter(({ status }) => status === 'deferred');
    expect(deferredOffers).toHaveLength(1);
    open();
    const filledMissions = await Promise.all(
      offers.filter((offer) => offer !== deferredOffers[0]).map(({ key }) => api.waitForReview(key)),
    );
    expect(new Set(filledMissions.map(({ doer }) => doer.host))).toEqual(new Set([workerA.name, workerB.name]));
    // Five doers reported $0.90 each, and five critics that reported no usage are charged $0.10 each.
    expect((await api.get('/api/budget')).pairs).toMatchObject([{ spentUsd: 5 }]);
    expect((await api.getMission(deferredOffers[0].key)).status).toBe('deferred');
    await api.post(`/api/commissions/${deferredOffers[0].key}/abandon`);
  });

  test('invariant 7: a partitioned worker stops its agent before another host retries', async () => {
    const { key, open, assignedWorker, otherWorker } = await startBlockedMission({ setupScript: "trap '' INT TERM" });
    await assignedWorker.partition();
    await waitUntil(() => readAuditLog()('started', key) === 2);
    expect(readAuditLog()('two-doers', key)).toBe(0);
    expect(assignedWorker.getLog()).toContain('the lease ran out');
    open();
    expect(await api.waitForReview(key)).toMatchObject({ ...MATCHED, doer: { host: otherWorker.name } });
    await assignedWorker.reconnect();
    await waitUntil(assignedWorker.isOpen);
    expect(await listEvents(key, 'booking')).toHaveLength(1);
  });

  test('the stale sweep closes the entry of a worker that was killed, and another host retries', async () => {
    const { key, open, assignedWorker, otherWorker } = await startBlockedMission();
    await assignedWorker.stop('SIGKILL');
    await waitUntil(() => findProcessesByEnvironment(`XMESH_MISSION=${key}`).length === 0);
    open();
    expect(await api.waitForReview(key)).toMatchObject({
      ...MATCHED,
      doer: { host: otherWorker.name },
      cost: { usd: null },
    });
    const [sweptDispatch] = await listEvents(key, 'dispatch-closed');
    expect(sweptDispatch).toMatchObject({ result: 'interrupted', reason: "its host's lease ran out" });
    await assignedWorker.join();
  });

  test('invariant 7: a suspended worker and its agent are killed before another host retries', async () => {
    const { key, open, assignedWorker, otherWorker } = await startBlockedMission();
    assignedWorker.stop('SIGSTOP');
    await waitUntil(() => readAuditLog()('started', key) === 2);
    expect(readAuditLog()('two-doers', key)).toBe(0);
    expect(assignedWorker.getLog()).toContain('frozen past its lease');
    open();
    expect(await api.waitForReview(key)).toMatchObject({ ...MATCHED, doer: { host: otherWorker.name } });
    await assignedWorker.join();
  });

  test('SIGTERM to a worker and its agent at once is recorded as an interruption', async () => {
    const { key, open, assignedWorker, otherWorker } = await startBlockedMission({ setupScript: "trap 'exit 0' TERM" });
    terminateProcessTree(assignedWorker.process.pid);
    expect(await assignedWorker.process.exited).toBe(0);
    open();
    expect(await api.waitForReview(key)).toMatchObject({ ...MATCHED, doer: { host: otherWorker.name } });
    expect((await listEvents(key, 'dispatch-closed'))[0].result).toBe('interrupted');
    await assignedWorker.join();
  });

  test('an operator can abandon a fill whose worker was killed before booking it', async () => {
    const { key, open, assignedWorker } = await startBlockedMission({
      criteria: 'CHECK: run test ! -e plan.md || sleep 300',
    });
    const postAbandon = () => api.sendRequest('POST', `/api/commissions/${key}/abandon`, {});
    open();
    await waitUntil(async () => (await listEvents(key, 'completion')).length > 0);
    expect((await postAbandon()).status).toBe(409);
    await assignedWorker.stop('SIGKILL');
    await waitUntil(async () => (await api.getMission(key)).waitingFor === 'the host that filled it');
    expect((await postAbandon()).status).toBe(200);
    await assignedWorker.join();
    expect(await listEvents(key, 'booking')).toMatchObject([{ status: 'root-cause', cause: 'failed' }]);
  });

  test('missions go to other workers while one cannot reach Temporal', async () => {
    await workerB.blockPort(TEMPORAL_PORT);
    const missions = await Promise.all(
      [1, 2, 3, 4].map(() => runMission(buildScriptedOffer({ doer: `sleep 0.5; ${PASSING_DOER_SCRIPT}` }))),
    );
    for (const mission of missions) expect(mission).toMatchObject({ ...MATCHED, doer: { host: workerA.name } });
    await workerB.reconnect();
    await waitUntil(workerB.isOpen);
  });

  test('two teams on one Temporal cluster are isolated from each other', async () => {
    const otherTeam = await cluster.createCoordinator({ XMESH_MIND_SLOTS: '1' });
    await otherTeam.start();
    const [ownMission, otherTeamMission] = await Promise.all([
      runMission(buildScriptedOffer()),
      otherTeam.api.createOffer(buildScriptedOffer()),
    ]);
    expect(await otherTeam.api.waitForReview(otherTeamMission.key)).toMatchObject(MATCHED);
    expect(await otherTeam.api.post('/api/eod')).toMatchObject({ matched: 1, breaks: 0 });
    expect(
      (await otherTeam.api.get('/api/dispatches')).dispatches.map(({ task, engine }) => [task, engine.split(':')[1]]),
    ).toEqual(Array(2).fill([otherTeamMission.key, String(otherTeam.process.pid)]));
    expect((await api.sendRequest('GET', `/api/commissions/${otherTeamMission.key}`)).status).toBe(404);
    expect(await api.getMission(ownMission.key)).toMatchObject({ ...MATCHED, settlement: null });
    await otherTeam.stop();
  });

  describe('startup fails, and registers no host, for', () => {
    async function expectStartupError(member, expectedMessage) {
      await expect(member.start()).rejects.toThrow(expectedMessage);
      expect((await api.get('/api/desk')).hosts).toHaveLength(4);
    }

    test('a second coordinator on the same database', async () => {
      const secondCoordinator = await cluster.createCoordinator({
        XMESH_DATABASE_URL: coordinator.env.XMESH_DATABASE_URL,
      });
      await expectStartupError(secondCoordinator, 'already running on this database');
    });

    test("a copy of the running coordinator's root", async () => {
      const coordinatorCopy = await cluster.createCoordinator({
        XMESH_DATABASE_URL: coordinator.env.XMESH_DATABASE_URL,
      });
      cpSync(coordinator.env.XMESH_TEAM_ROOT, coordinatorCopy.env.XMESH_TEAM_ROOT, { recursive: true });
      await expectStartupError(coordinatorCopy, 'already running on this database');
    });

    test("a copy of a running worker's root", async () => {
      const workerCopy = await cluster.createWorker(coordinator);
      cpSync(join(criticWorker.env.XMESH_TEAM_ROOT, 'sym'), join(workerCopy.env.XMESH_TEAM_ROOT, 'sym'), {
        recursive: true,
      });
      await expectStartupError(workerCopy, 'a copy of this root');
    });

    test('a worker in another Temporal namespace', async () => {
      const misconfiguredWorker = await cluster.createWorker(coordinator, { TEMPORAL_NAMESPACE: 'default' });
      await expectStartupError(misconfiguredWorker, 'not in the Temporal namespace default');
    });
  });

  test('SIGTERM drains a worker: its running doer finishes, and it starts no other', async () => {
    const workspace = join(workspaceRoot, 'local/project');
    const { key, open, assignedWorker } = await startBlockedMission({ workspace });
    expect(assignedWorker).toBe(workerA);
    const exited = workerA.stop();
    await waitUntil(async () => !(await workerA.isOpen()));
    expect(await runMission(buildScriptedOffer())).toMatchObject({ doer: { host: workerB.name } });
    open();
    expect(await exited).toBe(0);
    expect(await api.waitForReview(key)).toMatchObject(MATCHED);
    expect(readAuditLog()('started', key)).toBe(1);
  });

  test('a mission reports waitingFor until a host has both its workspace and its mind', async () => {
    const workspace = join(workspaceRoot, 'local/project');
    await workerA.stop();
    const { key } = await api.createOffer(buildScriptedOffer({ workspace }));
    const waitingFor = await waitUntil(async () => (await api.getMission(key)).waitingFor);
    expect(waitingFor).toBe(`a host that has the command mind and the workspace ${workspace}`);
    expect(await listEvents(key, 'dispatch-opened')).toEqual([]);
    const workspaceOnWorkerB = `/proc/${workerB.process.pid}/root${workspace}`;
    mkdirSync(workspaceOnWorkerB);
    onTestFinished(() => rmSync(workspaceOnWorkerB, { recursive: true }));
    expect(await api.waitForReview(key)).toMatchObject({ ...MATCHED, doer: { host: workerB.name } });
    expect(existsSync(join(workspaceOnWorkerB, 'plan.md'))).toBe(true);
  });
});
