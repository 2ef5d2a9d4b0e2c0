import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { getLatestDueDate } from '../../../src/domain/settlement/due-date.ts';
import { createDailyScheduleSpec } from '../../../src/temporal/client/end-of-day-schedule.ts';
import { SCRIPTED_API_KEYS } from '../../helpers/agents/agent-home.ts';
import { findFilesContaining } from '../../helpers/files.ts';
import { createUniqueSleep } from '../../helpers/processes.ts';
import { listEvents, listLedgerEntries, withTemporalClient } from '../../helpers/service/queries.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  startXmesh,
  waitUntil,
} from '../../helpers/service/xmesh.ts';

// The minds are scripted `command` minds.

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

async function withXmesh(settings, callback) {
  const xmesh = await startXmesh(settings);
  await callback(xmesh).finally(xmesh.remove);
}

describe.concurrent('faults of doers, critics and the clock', { timeout: 180_000 }, () => {
  let xmesh;
  beforeAll(async () => {
    xmesh = await startXmesh({ XMESH_MIND_SLOTS: '8' });
  });
  afterAll(() => xmesh?.remove());

  test('exactly one scheduled page is written for each date, also when its time passed while the service was stopped', () =>
    withXmesh({ XMESH_EOD_TZ: 'Etc/GMT+12', XMESH_EOD_AT: new Date().toISOString().slice(11, 16) }, async (service) => {
      const listPages = async () => (await service.get('/api/eod')).pages;
      const { key } = await service.runMissionUntilReviewed();
      const dueMs = Math.ceil((Date.now() + 8000) / MINUTE_MS) * MINUTE_MS;
      const formatDueTime = (hours) => new Date(dueMs + hours * 60 * MINUTE_MS).toISOString();
      await service.restart('SIGTERM', { XMESH_EOD_AT: formatDueTime(-12).slice(11, 16) });
      const [page] = await waitUntil(async () => (await listPages()).length > 0 && listPages(), 'the page', 120_000);
      expect(page).toMatchObject({ date: formatDueTime(-12).slice(0, 10), matched: 1 });
      expect(Date.parse(page.at)).toBeGreaterThanOrEqual(dueMs);
      expect((await service.getMission(key)).settlement).toMatchObject({ page: page.id, paid: true });

      await withTemporalClient(service, async ({ client, names }) => {
        const startOptions = { workflowId: 'the-second-firing', taskQueue: names.queue };
        expect(await client.workflow.execute('endOfDay', startOptions)).toBeNull();
      });
      expect(await listPages()).toHaveLength(1);

      // In a time zone 24 hours ahead, the same instant is the next date's scheduled time, which has no page yet.
      await service.restart('SIGTERM', { XMESH_EOD_TZ: 'Etc/GMT-12' });
      await waitUntil(async () => (await listPages()).length > 1);
      expect((await listPages()).map(({ date }) => date)).toEqual(
        [12, -12].map((hours) => formatDueTime(hours).slice(0, 10)),
      );
    }));

  test('a doer that prints nothing for longer than the heartbeat timeout delivers in one dispatch', async () => {
    const { key } = await xmesh.createOffer(buildScriptedOffer({ doer: `sleep 33; ${PASSING_DOER_SCRIPT}` }));
    await xmesh.waitForReview(key);
    expect((await xmesh.waitForReview(key)).status).toBe('delivered');
    expect(await listLedgerEntries(xmesh, key, 'doer')).toMatchObject([{ failed: false }]);
  });

  describe('with short stall and deadline timeouts', () => {
    let service;
    beforeAll(async () => {
      service = await startXmesh({ XMESH_STALL_MS: '2000', XMESH_MISSION_DEADLINE_MS: '6000' });
    });
    afterAll(() => service?.remove());

    const FAILED_WITH_UNKNOWN_COST = [{ failed: true, cost_usd: null, tokens_in: null }];

    test('invariant 10: a doer that prints nothing for XMESH_STALL_MS is killed with an unknown cost', async () => {
      const { command, listPids } = createUniqueSleep();
      const mission = await service.runMissionUntilReviewed(buildScriptedOffer({ doer: command }));
      expect(mission).toMatchObject({ status: 'root-cause', cause: 'stalled', cost: { usd: null, input: null } });
      expect(listPids()).toEqual([]);
      expect(await listLedgerEntries(service, mission.key)).toMatchObject(FAILED_WITH_UNKNOWN_COST);
    });

    test('invariant 10: a doer that exceeds XMESH_MISSION_DEADLINE_MS is killed with an unknown cost', async () => {
      const mission = await service.runMissionUntilReviewed(
        buildScriptedOffer({ doer: 'while echo working; do sleep 0.1; done' }),
      );
      expect(mission).toMatchObject({ status: 'root-cause', cause: 'deadline' });
      expect(await listLedgerEntries(service, mission.key)).toMatchObject(FAILED_WITH_UNKNOWN_COST);
    });
  });

  test.for([
    ['2027-03-14', 2, '2027-03-14T07:30:00.000Z'],
    ['2027-11-07', 1, '2027-11-07T05:30:00.000Z'],
  ])('one end of day is scheduled on %s, a daylight-saving transition', ([date, hour, expectedFirstFiring]) =>
    withTemporalClient(xmesh, async ({ client, names }) => {
      const scheduledTime = { hour, minute: 30, timeZone: 'America/New_York' };
      const action = { type: 'startWorkflow', workflowType: 'endOfDay', taskQueue: names.queue };
      await client.schedule.create({
        scheduleId: date,
        spec: createDailyScheduleSpec(scheduledTime),
        action,
        state: { paused: true },
      });
      const getDayAtOffset = (offset) => new Date(Date.parse(date) + offset * DAY_MS);
      const { startTime } = await client.workflowService.listScheduleMatchingTimes({
        namespace: 'default',
        scheduleId: date,
        startTime: { seconds: getDayAtOffset(-1).getTime() / 1000 },
        endTime: { seconds: getDayAtOffset(2).getTime() / 1000 },
      });
      const firings = startTime.map(({ seconds }) => Number(seconds) * 1000);
      // A page's natural key is its date, so only a date's first firing writes one.
      const dates = [...new Set(firings.map((atMs) => getLatestDueDate(atMs, scheduledTime)))];
      expect(dates).toEqual([-1, 0, 1].map((offset) => getDayAtOffset(offset).toISOString().slice(0, 10)));
      expect(new Date(firings.find((atMs) => getLatestDueDate(atMs, scheduledTime) === date)).toISOString()).toBe(
        expectedFirstFiring,
      );
    }),
  );

  test("invariant 7: abandoning a mission kills its doer's background, detached and signal-ignoring descendants", async () => {
    const { command, listPids } = createUniqueSleep();
    const doer = `${command} & (setsid ${command} &); (trap '' INT TERM HUP; env -i ${command}) & wait`;
    const { key } = await xmesh.createOffer(buildScriptedOffer({ doer }));
    await waitUntil(() => listPids().length === 3);
    await xmesh.post(`/api/commissions/${key}/abandon`);
    expect((await xmesh.waitForReview(key)).status).toBe('withdrawn');
    expect(listPids()).toEqual([]);
  });

  test('a 200 KB prompt arrives complete on standard input, followed by EOF', async () => {
    const intent = Array.from({ length: 20_000 }, (_, index) => `line ${index}`.padEnd(9, '.')).join('\n');
    const { workspace, status } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ intent, doer: 'printf %s "$brief" > brief.txt' }),
    );
    expect(status).toBe('delivered');
    expect(readFileSync(join(workspace, 'brief.txt'), 'utf8').includes(intent)).toBe(true);
  });

  test('a doer that changes nothing is a break with 0/1 checks passing', async () => {
    expect(
      await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: 'echo done', criteria: 'CHECK: contains a.txt X' }),
      ),
    ).toMatchObject({
      changed: [],
      provisional: { outcome: 'break', reason: 'delivered with 0/1 checks passing' },
    });
  });

  test('a review with no verdict is unreadable and earns no authority', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'echo I cannot approve this' }));
    await xmesh.runEndOfDay();
    expect(await xmesh.getMission(key)).toMatchObject({
      review: { state: 'unreadable' },
      settlement: { outcome: 'no-counterparty', paid: false },
      authority: 0,
    });
  });

  /** Runs a mission in a new repository, and returns it with the brief that its critic received. */
  async function captureCriticBrief(offerRequest) {
    const workspace = xmesh.createWorkspace();
    writeFileSync(join(workspace, 'test.sh'), 'exit 1\n');
    const commitScript = 'git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start';
    execFileSync('sh', ['-c', commitScript], { cwd: workspace, env: xmesh.home.env });
    const briefFile = join(xmesh.createWorkspace(), 'brief');
    const critic = `printf %s "$brief" > ${briefFile}; ${buildVerdictScript('approve')}`;
    const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ ...offerRequest, critic, workspace }));
    return { mission, brief: readFileSync(briefFile, 'utf8') };
  }

  test("an untracked file is in `changed` and in the critic's diff", async () => {
    const { mission, brief } = await captureCriticBrief({ doer: 'echo $((6 * 7))-untracked > new.txt' });
    expect(mission.changed).toEqual(['new.txt']);
    expect(brief).toContain('\n+42-untracked');
  });

  test("the critic's brief flags a modified file only if it counts as a test", async () => {
    const criteria = 'CHECK: run sh test.sh';
    const [testEdit, unrelatedEdit] = await Promise.all(
      ['test.sh', 'notes.txt'].map((file) => captureCriticBrief({ doer: `echo exit 0 > ${file}`, criteria })),
    );
    expect(testEdit.mission.checks).toMatchObject([{ passed: true }]);
    expect(testEdit.brief).toContain('Changed test files: "test.sh"');
    expect(unrelatedEdit.brief).not.toMatch(/Changed test files: |look like tests/);
  });

  test('9 MB of output is truncated in the evidence and kept out of the workflow history', async () => {
    const doer = `yes ${'x'.repeat(200)} | head -n 30000; head -c 3000000 /dev/zero | tr '\\0' y; ${PASSING_DOER_SCRIPT}`;
    const { key, status } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
    expect([status, (await listEvents(xmesh, key, 'booking')).length]).toEqual(['delivered', 1]);
    const evidence = JSON.stringify(await xmesh.get(`/api/commissions/${key}/evidence`));
    expect(evidence.length).toBeLessThan(2_000_000);
    expect(evidence).toMatch(/\[[^\]"]*(cut|left out|omitted)[^\]"]*\]/);
    const { historySize } = await withTemporalClient(xmesh, ({ getWorkflowHandle }) =>
      getWorkflowHandle(key).describe(),
    );
    expect(historySize).toBeLessThan(50_000);
  });

  test('a provider key that an agent prints is in no evidence, log, database or history', async () => {
    const printKeyScript = 'echo "the key is $ANTHROPIC_API_KEY"';
    const [{ key }, failed] = await Promise.all([
      xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: `env; env > env.txt; ${PASSING_DOER_SCRIPT}`, critic: printKeyScript }),
      ),
      xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: `${printKeyScript} >&2; exit 127` })),
    ]);
    const evidence = JSON.stringify(await xmesh.get(`/api/commissions/${key}/evidence`));
    expect([evidence, failed.reason]).toEqual(
      ['ANTHROPIC_API_KEY=', 'the key is'].map((text) => expect.stringContaining(text)),
    );
    expect(evidence + failed.reason + xmesh.getLog()).not.toContain(SCRIPTED_API_KEYS.anthropic);
    expect(findFilesContaining(xmesh.stateDirectory, key).length).toBeGreaterThan(1);
    for (const directoryName of ['xmesh', 'sym'])
      expect(findFilesContaining(join(xmesh.root, directoryName), SCRIPTED_API_KEYS.anthropic)).toEqual([]);
  });

  test('a ledger entry is committed before its agent spawns, and completed when it exits', async () => {
    const result = buildMessageScript({ type: 'result', usage: { input: 7, output: 3, usd: 0.25 } });
    const fetchLedgerScript = `curl -s -H "x-mesh-token: $(echo ${btoa(xmesh.agentPasscode)} | base64 -d)" "${xmesh.url}/api/dispatches?task=$XMESH_MISSION" > seen.json`;
    const doer = `${fetchLedgerScript}; ${buildMessageScript({ type: 'session', id: 's-1' })}; ${result}`;
    const { key, workspace } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
    const engine = `${hostname()}:${xmesh.process.pid}`;
    const commonFields = {
      adapter: 'command',
      at: expect.any(String),
      engine,
      failed: false,
      model: null,
      refused: false,
      round: 1,
      task: key,
    };
    const unknownUsageFields = { cost_usd: null, session: null, tokens_in: null, tokens_out: null };
    expect(JSON.parse(readFileSync(join(workspace, 'seen.json'))).dispatches).toEqual([
      { ...commonFields, ...unknownUsageFields, role: 'doer' },
    ]);
    expect(await listLedgerEntries(xmesh, key)).toEqual([
      { ...commonFields, role: 'doer', cost_usd: 0.25, session: 's-1', tokens_in: 7, tokens_out: 3 },
      { ...commonFields, ...unknownUsageFields, role: 'critic' },
    ]);
  });

  test('a doer has three attempts, each resuming its session', async () => {
    const doer = `echo "[$XMESH_RESUME]" >> tries; ${buildMessageScript({ type: 'session', id: 's-2' })}; exit 1`;
    const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
    expect(mission).toMatchObject({ status: 'root-cause', cause: 'failed', changed: ['tries'] });
    expect(readFileSync(join(mission.workspace, 'tries'), 'utf8')).toBe('[]\n[s-2]\n[s-2]\n');
    expect((await listLedgerEntries(xmesh, mission.key)).map(({ failed }) => failed)).toEqual([true, true, true]);
  });

  test('invariant 10: one attempt of unknown cost makes the sum unknown', async () => {
    const doer = `[ -n "$XMESH_RESUME" ] || exit 1; ${buildMessageScript({ type: 'result', usage: { usd: 1 } })}`;
    const { key, status, cost } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
    expect([status, cost.usd]).toEqual(['delivered', null]);
    expect((await listLedgerEntries(xmesh, key, 'doer')).map(({ cost_usd }) => cost_usd)).toEqual([null, 1]);
  });
});
