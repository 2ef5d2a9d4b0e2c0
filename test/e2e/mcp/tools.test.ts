import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHECK_GRAMMAR } from '../../../src/domain/criteria/criteria.ts';
import { formatMission, formatRootCause } from '../../../src/mcp/result-format.ts';
import { createAgentHome } from '../../helpers/agents/agent-home.ts';
import { startScriptedModel } from '../../helpers/agents/scripted-model.ts';
import { connectMcp } from '../../helpers/mcp-client.ts';
import { buildScriptedOffer, buildVerdictScript, startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

const SETUP_TIMEOUT_MS = 240_000;
const cleanups = [];
let xmesh;
let workspaceRoot;
let sharedClient;

async function openClient(env, options = {}) {
  const client = await connectMcp(env, options);
  cleanups.push(client.close);
  return client;
}
const waitUntilFinished = (client, key) =>
  waitUntil(
    async () => {
      const mission = await client.call('mesh_status', { key, wait: 30 });
      return mission.bookedAt && mission.review.state !== 'pending' && mission;
    },
    `${key} to finish`,
    120_000,
  );

beforeAll(async () => {
  const agentHome = createAgentHome('http://127.0.0.1:9', []);
  cleanups.push(agentHome.remove);
  workspaceRoot = agentHome.home;
  xmesh = await startXmesh({ XMESH_WORKSPACE: workspaceRoot, XMESH_BUDGET_USD: '1000', XMESH_MIND_SLOTS: '8' });
  cleanups.push(xmesh.remove);
  sharedClient = await openClient(xmesh.env);
});
afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup();
});

describe.concurrent('xmesh-mcp', () => {
  describe('with a mission that fills for 90 s', () => {
    const progressValues = [];
    let key;
    let waitResult;
    let repeatedOffer;
    let overview;
    let abandonedMission;
    beforeAll(async () => {
      // On the shared service, a long fill would block the mission whose workspace is all of XMESH_WORKSPACE.
      const service = await startXmesh();
      cleanups.push(service.remove);
      const client = await openClient(service.env);
      const offer = buildScriptedOffer({ doer: 'sleep 90', workspace: service.createWorkspace() });
      ({ key } = await client.call('mesh_mission', offer));
      const options = { timeout: 50_000, onprogress: ({ progress }) => progressValues.push(progress) };
      waitResult = await client.tryCall('mesh_status', { key, wait: 120 }, options);
      repeatedOffer = await client.call('mesh_mission', offer);
      overview = await client.call('mesh_status');
      abandonedMission = await client.call('mesh_abandon', { key });
    }, SETUP_TIMEOUT_MS);

    test("a wait of 120 s returns before the client's timeout", () =>
      expect(waitResult.content.status).toBe('filling'));
    test('the result says not to repeat the offer', () => expect(waitResult.text).toContain('Do not offer it again'));

    test('the wait reports increasing progress', () => {
      expect(progressValues.length).toBeGreaterThan(2);
      expect(progressValues).toEqual([...new Set(progressValues)].sort((left, right) => left - right));
    });

    test('a repeated offer creates no second mission', () => {
      expect(repeatedOffer.key).toBe(key);
      expect(overview.commissions).toMatchObject([{ key, intent: 'Scripted work' }]);
    });

    test('mesh_abandon withdraws it', () => expect(abandonedMission.status).toBe('withdrawn'));
  });

  describe('with the pinned agent CLIs', () => {
    const runsByDoer = {};
    let resultWhileStopped;
    let missionAfterRestart;
    beforeAll(async () => {
      const model = await startScriptedModel(({ isReviewer, turn }) => {
        if (turn > 0) return { text: 'Done.' };
        if (isReviewer) return { structured: { verdict: 'approve', reason: 'A plan.' } };
        return { shell: "printf '# Plan\\n\\nROLLBACK: restore.\\n' > plan.md" };
      });
      cleanups.push(model.close);
      const buildMindSettings = (doer, critic) => ({ XMESH_MISSION_MIND: doer, XMESH_MISSION_MIND_B: critic });
      const service = await startXmesh(buildMindSettings('claude', 'codex'), { modelUrl: model.url });
      cleanups.push(service.remove);
      const roots = [];
      const client = await openClient({ XMESH_TEAM_ROOT: service.root, HOME: service.env.HOME }, { roots });

      async function getTotalAuthority() {
        const { nodes } = await service.get('/api/authority');
        return nodes.reduce((sum, node) => sum + node.authority, 0);
      }

      async function runAndSettleMission() {
        roots[0] = service.createWorkspace();
        const planPath = join(roots[0], 'plan.md');
        const intent = `write the migration plan to ${planPath}; CHECK: file ${planPath}; CHECK: contains ${planPath} ROLLBACK`;
        const { key } = await client.call('mesh_mission', { intent });
        const mission = await waitUntilFinished(client, key);
        const reviewRequests = model.requests.splice(0).filter(({ isReviewer }) => isReviewer);
        const authorityBefore = await getTotalAuthority();
        const pages = [await service.runEndOfDay(), await service.runEndOfDay()];
        return { mission, planPath, reviewRequests, pages, authorityBefore, authorityAfter: await getTotalAuthority() };
      }

      runsByDoer.claude = await runAndSettleMission();
      await service.stop();
      resultWhileStopped = await client.tryCall('mesh_status');
      const pendingStatus = client.call('mesh_status', { key: runsByDoer.claude.mission.key, wait: 45 });
      await service.start(buildMindSettings('codex', 'claude'));
      missionAfterRestart = await pendingStatus;
      runsByDoer.codex = await runAndSettleMission();
    }, SETUP_TIMEOUT_MS);

    describe.each([
      ['claude', 'openai', 1],
      ['codex', 'anthropic', 2],
    ])('the mission that %s fills', (doer, reviewerVendor, expectedAuthority) => {
      test('is delivered and approved', () => {
        const { mission, planPath } = runsByDoer[doer];
        expect(mission).toMatchObject({
          status: 'delivered',
          doer: { mind: doer },
          checks: [{ passed: true }, { passed: true }],
          review: { state: 'approved' },
        });
        expect(readFileSync(planPath, 'utf8')).toContain('ROLLBACK');
      });

      test(`is reviewed only by ${reviewerVendor}`, () => {
        expect([...new Set(runsByDoer[doer].reviewRequests.map(({ vendor }) => vendor))]).toEqual([reviewerVendor]);
      });

      test('is paid one unit by the first end of day only', () => {
        expect(runsByDoer[doer]).toMatchObject({
          authorityBefore: expectedAuthority - 1,
          pages: [{ matched: 1, breaks: 0 }, { matched: 0 }],
          authorityAfter: expectedAuthority,
        });
      });
    });

    test('a call returns an error while the service is stopped', () => {
      expect(resultWhileStopped).toMatchObject({
        isError: true,
        text: expect.stringContaining('Ask the user to start it'),
      });
    });

    test('a wait finds the restarted service on its new port', () => {
      expect(missionAfterRestart.settlement).toMatchObject({ outcome: 'matched', paid: true });
    });
  });

  describe('on a root where no service has run', () => {
    let client;
    beforeAll(async () => {
      client = await openClient({ HOME: xmesh.createWorkspace() });
    });

    test('lists five tools', () => {
      const expectedNames = ['mesh_mission', 'mesh_status', 'mesh_breaks', 'mesh_rca', 'mesh_abandon'];
      expect(client.tools.map(({ name }) => name)).toEqual(expectedNames);
    });

    test('each tool has object schemas', () => {
      for (const tool of client.tools) {
        expect([tool.inputSchema.type, tool.outputSchema.type]).toEqual(['object', 'object']);
      }
    });

    test('mesh_mission describes the grammar', () => expect(client.tools[0].description).toContain(CHECK_GRAMMAR));
    test('mesh_mission requires no field', () => expect(client.tools[0].inputSchema.required).toBeUndefined());

    test('mesh_mission lists the values of isolation', () => {
      expect(JSON.stringify(client.tools[0].inputSchema.properties.isolation)).toContain('worktree');
    });

    test('a call returns an error', async () => {
      const expectedText = expect.stringContaining('xmesh is not running');
      expect(await client.tryCall('mesh_breaks')).toMatchObject({ isError: true, text: expectedText });
    });
  });

  test("invariant 8: has the agent role even with the operator's passcode", async () => {
    const client = await openClient({ HOME: workspaceRoot, XMESH_URL: xmesh.url, XMESH_PASSCODE: xmesh.passcode });
    const offered = await client.call('mesh_mission', buildScriptedOffer({ workspace: xmesh.createWorkspace() }));
    expect(offered).toMatchObject({ trigger: 'agent', label: 'test-agent' });
  });

  describe("with an operator's matched mission", () => {
    let mission;
    let unmatchedMission;
    beforeAll(async () => {
      mission = {
        ...(await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace: xmesh.createWorkspace() }))),
        isolation: 'worktree',
        branch: 'xmesh/b',
      };
      unmatchedMission = { ...mission, provisional: { outcome: 'no-counterparty', reason: 'review silent' } };
    });

    test('invariant 8: cannot replay it', async () => {
      expect((await sharedClient.tryCall('mesh_mission', { replay: mission.key })).isError).toBe(true);
    });

    test('the text says that it is ready', () => expect(formatMission(mission)).toMatch(/it is ready to land\.$/));

    test('the text reports the missing approval if it has no counterparty', () => {
      expect(formatMission(unmatchedMission)).toMatch(/no reviewer has approved it\.$/);
    });

    test('the text suggests no landing if it is withdrawn', () => {
      expect(formatMission({ ...unmatchedMission, status: 'withdrawn' })).not.toContain('to land');
    });

    test.each([
      ['filling', true],
      ['root-cause', false],
    ])('the text for a deep report with status %s suggests waiting: %s', (status, expected) => {
      const implicated = { resource: 'unclear', evidence: [] };
      const text = formatRootCause({ fill: mission, implicated, deep: { key: 'k', status, answer: null } });
      expect(text.includes('wait for it')).toBe(expected);
    });
  });

  describe('with a provisional break', () => {
    let key;
    let statusResult;
    let queue;
    let report;
    let deepReport;
    let repeatedReport;
    let replay;
    let repeatedReplay;
    beforeAll(async () => {
      const offer = buildScriptedOffer({
        critic: buildVerdictScript('object', 'It breaks (f).'),
        workspace: xmesh.createWorkspace(),
        maxUsd: 3,
      });
      ({ key } = await sharedClient.call('mesh_mission', offer));
      await waitUntilFinished(sharedClient, key);
      statusResult = await sharedClient.tryCall('mesh_status', { key });
      queue = await sharedClient.call('mesh_breaks');
      report = await sharedClient.call('mesh_rca', { key });
      const { deep } = await sharedClient.call('mesh_rca', { key, deep: true });
      deepReport = await waitUntilFinished(sharedClient, deep.key);
      if (deepReport.status === 'delivered') repeatedReport = await sharedClient.call('mesh_rca', { key, deep: true });

      const replayInput = { replay: key, intent: 'Again\nDO: sleep 60', maxUsd: null, criteria: null };
      replay = await sharedClient.call('mesh_mission', replayInput);
      repeatedReplay = await sharedClient.call('mesh_mission', replayInput);
      await sharedClient.call('mesh_abandon', { key: replay.key });
    }, SETUP_TIMEOUT_MS);

    test('mesh_status quotes the objection', () => {
      expect(statusResult.text).toContain('Objection by critic: "It breaks (f)."');
    });

    test('mesh_breaks lists it', () => expect(queue.attention).toContainEqual(expect.objectContaining({ key })));
    test('mesh_rca names the implicated resource', () => expect(report.implicated.resource).toBe('constitution'));

    test('mesh_rca reuses a delivered deep report', ({ skip }) => {
      skip(deepReport.status !== 'delivered', 'the deep report was not delivered');
      expect(repeatedReport.deep.key).toBe(deepReport.key);
    });

    test('a replay inherits each field that is null', () => {
      expect(replay).toMatchObject({ parent: key, maxUsd: 3, checks: [{ kind: 'file' }, { kind: 'contains' }] });
    });

    test('a repeated replay returns the same mission', () => expect(repeatedReplay.key).toBe(replay.key));
  });

  describe('an offer with no workspace', () => {
    const roots = [];
    let cwd;
    let firstRoot;
    let missionWithRoots;
    let missionWithoutRoots;
    let disallowedResult;
    let missionWithAbsolutePath;
    beforeAll(async () => {
      cwd = xmesh.createWorkspace();
      firstRoot = xmesh.createWorkspace();
      roots.push(firstRoot, cwd);
      const client = await openClient(xmesh.env, { roots, cwd });
      missionWithRoots = await client.call('mesh_mission', buildScriptedOffer());
      roots.length = 0;
      missionWithoutRoots = await client.call('mesh_mission', buildScriptedOffer());
      roots.push(xmesh.home.bin);
      disallowedResult = await client.tryCall('mesh_mission', buildScriptedOffer());
      missionWithAbsolutePath = await client.call('mesh_mission', { intent: `CHECK: file ${workspaceRoot}/notes.md` });
    });

    test("uses the client's first root", () => expect(missionWithRoots.workspace).toBe(firstRoot));
    test('uses the working directory if there is no root', () => expect(missionWithoutRoots.workspace).toBe(cwd));

    test('is rejected if the project is outside XMESH_WORKSPACE', () => {
      expect(disallowedResult.isError).toBe(true);
      expect(disallowedResult.text).toMatch(/outside XMESH_WORKSPACE[\s\S]*pass `workspace`/);
    });

    test('uses XMESH_WORKSPACE if its check paths are there', () => {
      const warnings = [expect.stringContaining('No substantive check')];
      expect(missionWithAbsolutePath).toMatchObject({ workspace: workspaceRoot, warnings });
    });
  });

  test.each([
    ['mesh_status', { wait: 'long' }, 'a number of seconds'],
    ['mesh_mission', {}, 'Give `intent`'],
    ['mesh_mission', { intent: 'x', critera: 'y' }, 'critera'],
    ['mesh_mission', { intent: 'CHECK: exists a', after: null, workspace: '.' }, 'not an absolute path'],
    ['mesh_status', { key: 'mission-000000', wait: 30 }, 'mission-000000'],
    ['mesh_status', { key: '..' }, 'is not a valid key'],
    ['mesh_abandon', {}, 'key'],
  ])('%s rejects %j with an error result that names the cause', async (name, input, expectedText) => {
    const { isError, text } = await sharedClient.tryCall(name, input);
    expect(isError).toBe(true);
    expect(text).toContain(expectedText);
  });
});
