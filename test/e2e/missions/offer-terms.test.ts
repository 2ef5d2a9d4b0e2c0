import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import Database from 'better-sqlite3';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { routes } from '../../../src/contract/routes.ts';
import { connectMcp } from '../../helpers/mcp-client.ts';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildMessageScript, buildScriptedOffer, buildVerdictScript, waitUntil } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

const CANARY = 'canary-7f3e91';

const webhookBodies = [];
const webhookServer = createServer(async (request, response) => {
  webhookBodies.push(await readText(request));
  response.end();
});

let xmesh, owner, otherAgent;
beforeAll(async () => {
  await once(webhookServer.listen(0, '127.0.0.1'), 'listening');
  xmesh = await startContractCheckedXmesh({ XMESH_NOTIFY_URL: `http://127.0.0.1:${webhookServer.address().port}/` });
  const createAgent = async (name) => ({
    token: (await xmesh.post('/api/credentials', { name, role: 'agent', budgetUsd: 10_000 })).passcode,
  });
  [owner, otherAgent] = [await createAgent('owner'), await createAgent('other')];
});
afterAll(async () => {
  await xmesh?.remove();
  webhookServer.close().closeAllConnections();
});

function createRepository() {
  const workspace = xmesh.createWorkspace();
  writeFiles(workspace, { 'unmentioned.txt': 'one\n' });
  runShellScript(workspace, INIT_REPOSITORY_SCRIPT);
  return workspace;
}

const getMissionAs = (key, caller) => xmesh.get(`/api/commissions/${key}`, caller);
const runCliForJson = async (...args) => JSON.parse((await xmesh.runCli([...args, '--json'])).stdout);

describe('a mission that fails a hidden check, its revision and its deep report', () => {
  let dumpDirectory, firstTry, revision, analystKey;

  const readDumps = (prefix) =>
    readdirSync(dumpDirectory)
      .filter((name) => name.startsWith(prefix))
      .map((name) => readFileSync(join(dumpDirectory, name), 'latin1'));

  beforeAll(async () => {
    dumpDirectory = join(xmesh.home.root, 'dumps');
    mkdirSync(dumpDirectory);
    const workspace = createRepository();
    await xmesh.post('/api/rooms', { name: 'plans', charter: 'Scripted work on a rollback plan' });
    // Saves the mind's brief and file list, and its environment with every file that it can read in the team root.
    const buildDumpScript = (role) =>
      `{ echo "$brief"; ls -R; } > $(mktemp ${dumpDirectory}/brief-${role}.XXXXXX); ` +
      `{ env; grep -rsa '' . ${xmesh.root} ${workspace} "$TMPDIR"; } > $(mktemp ${dumpDirectory}/files-${role}.XXXXXX)`;
    firstTry = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({
        workspace,
        revisions: 1,
        doer: `${buildDumpScript('doer')}; echo ROLLBACK > plan.md; rm slow || touch slow; echo done`,
        critic: `${buildDumpScript('critic')}; ${buildVerdictScript('approve')}`,
        hiddenCriteria: [
          `CHECK: not-contains unmentioned.txt ${CANARY}`,
          // The first try's run lasts long enough to be recorded as an activity.
          `CHECK: run echo ${CANARY} | tee ${CANARY}.txt | tr a-z A-Z; [ ! -e slow ] || sleep 1.1; exit 1`,
        ],
      }),
      owner,
    );
    revision = await xmesh.waitForReview(await waitUntil(async () => (await xmesh.getMission(firstTry.key)).replay));
    await xmesh.runEndOfDay();
    await xmesh.postRuling(revision.key, 'dismissed', 'It fails.');
    analystKey = (await xmesh.postMissionAction(revision.key, 'rca/deep')).key;
    await xmesh.waitForReview(analystKey);
  }, 60_000);

  const containsCanary = (content) => String(content).toLowerCase().includes(CANARY);

  test('is a break, although its visible checks pass and its critic approves', () => {
    expect(firstTry).toMatchObject({
      review: { approvals: 1 },
      provisional: { outcome: 'break', reason: 'delivered with 3/4 checks passing' },
    });
  });

  test('shows the text and the output to an operator and to its owner', async () => {
    for (const caller of [undefined, owner]) {
      expect((await getMissionAs(revision.key, caller)).hiddenChecks).toMatchObject([
        { kind: 'not-contains', needle: CANARY, passed: true },
        { kind: 'run', passed: false, output: expect.stringContaining(CANARY.toUpperCase()) },
      ]);
    }
    expect((await xmesh.runCli(['status', revision.key])).stdout).toContain(CANARY.toUpperCase());
  });

  test('gives no doer, critic or analyst the canary in its brief, environment or files', () => {
    // Two doers, two critics and the analyst.
    expect(readDumps('files-').filter((dump) => dump.includes('PATH='))).toHaveLength(5);
    expect(readDumps('').filter(containsCanary)).toEqual([]);
  });

  test('tells the doers that hidden checks exist, and the second that one failed', () => {
    const briefs = readDumps('brief-doer').filter((brief) => brief.includes('Hidden checks are graded too'));
    expect(briefs.map((brief) => brief.includes('[hidden] failed')).sort()).toEqual([false, true]);
  });

  test('gives the critic no file that only a hidden check names', () => {
    const briefs = readDumps('brief-critic');
    expect(briefs.map((brief) => [brief.includes('plan.md'), brief.includes('unmentioned')])).toEqual([
      [true, false],
      [true, false],
    ]);
  });

  test('gives another credential the canary in no GET response', async () => {
    const { settlement } = await xmesh.getMission(revision.key);
    const paths = Object.values(routes)
      .filter(({ method }) => method === 'GET')
      .flatMap(({ path }) => [firstTry.key, revision.key, analystKey].map((key) => path.replace(':key', key)))
      .map((path) => path.replace(':id', settlement.page));
    const missionPath = `/api/commissions/${firstTry.key}`;
    const queryPaths = [`${missionPath}?wait=1`, `${missionPath}/output?check=4`, `${missionPath}/file?path=plan.md`];
    const leakingPaths = [];
    for (const path of new Set([...paths, ...queryPaths])) {
      const { body } = await xmesh.request('GET', path, undefined, otherAgent);
      if (containsCanary(JSON.stringify(body))) leakingPaths.push(path);
    }
    expect(leakingPaths).toEqual([]);
  });

  test('does not find the mission by a search for the canary', async () => {
    expect((await xmesh.get('/api/commissions?q=canary', otherAgent)).commissions).toEqual([]);
  });

  test('sends the canary to neither the stream, the webhook, the log nor `logs -f`', async () => {
    const headers = { 'x-mesh-token': otherAgent.token, 'last-event-id': '0' };
    let streamText = '';
    for await (const chunk of (await fetch(`${xmesh.url}/api/stream`, { headers })).body) {
      streamText += Buffer.from(chunk);
      if (streamText.includes('"kind":"deep-report"')) break;
    }
    await waitUntil(() => webhookBodies.length > 0);
    const { stdout: followedText } = await xmesh.runCli(['logs', '-f', firstTry.key]);
    const texts = [streamText, webhookBodies.join(), xmesh.getLog(), followedText];
    expect(texts.map((text) => text !== '' && !containsCanary(text))).toEqual([true, true, true, true]);
  });

  test("stores the canary only in the blotter's blobs, and not in Temporal's data, a room or a log file", () => {
    const blotterPath = join(xmesh.stateDirectory, 'blotter.db');
    const leakingPaths = readdirSync(xmesh.home.root, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .filter((path) => !path.startsWith(blotterPath) && existsSync(path))
      .filter((path) => containsCanary(readFileSync(path, 'latin1')));
    expect(leakingPaths.map((path) => basename(path))).toEqual([]);

    const database = new Database(blotterPath, { readonly: true });
    onTestFinished(() => database.close());
    const tables = database.prepare("SELECT name FROM sqlite_master WHERE type = 'table'").all();
    const hasCanary = ({ name }) =>
      database
        .prepare(`SELECT * FROM "${name}"`)
        .all()
        .flatMap(Object.values)
        .some((value) => containsCanary(value instanceof Uint8Array ? Buffer.from(value) : value));
    expect(tables.filter(hasCanary).map(({ name }) => name)).toEqual(['Blob']);
  });

  test('quotes the failed check to the operator who merges it', async () => {
    const { body } = await xmesh.request('POST', `/api/commissions/${revision.key}/merge`, { unreviewed: true });
    expect(body.error).toMatchObject({ code: 'checks-fail', message: expect.stringContaining(CANARY) });
  });

  test('passes `xmesh verify` in a backup, which needs the blobs', async () => {
    const backupDirectory = join(xmesh.home.root, 'backup');
    expect(await xmesh.runCli(['backup', backupDirectory])).toMatchObject({ code: 0 });
    expect(await xmesh.runCli(['verify'], { XMESH_TEAM_ROOT: backupDirectory })).toMatchObject({ code: 0 });
  });
});

describe('hiddenCriteria', () => {
  const HIDDEN_CHECK = 'CHECK: contains plan.md ROLL';
  let mission;
  beforeAll(async () => {
    const offer = buildScriptedOffer({ criteria: 'CHECK: file plan.md', hiddenCriteria: HIDDEN_CHECK });
    mission = await xmesh.runMissionUntilReviewed(offer, owner);
  });

  test('can supply the only substantive check of a match', () => {
    expect(mission.provisional.outcome).toBe('matched');
  });

  test('leaves nothing that its command writes in a workspace that was filled in place', async () => {
    const workspace = xmesh.createWorkspace();
    const { changed, hiddenChecks } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace, hiddenCriteria: `CHECK: run touch ${CANARY}.txt` }),
    );
    expect(hiddenChecks).toMatchObject([{ passed: true }]);
    expect([changed, readdirSync(workspace)]).toEqual([['plan.md'], ['plan.md']]);
  });

  test.for([
    ['an unknown kind', { hiddenCriteria: 'CHECK: matches plan.md x' }, '400 unreadable-check'],
    ['a misspelled label', { hiddenCriteria: 'CHEK: run true\nCHECK: run false' }, '400 unreadable-check'],
    ['a path outside the workspace', { hiddenCriteria: 'CHECK: file ../x' }, '400 check-path'],
    ['only prose', { hiddenCriteria: 'It must be fast.' }, '400 no-checks'],
    ['the name of the response field', { hiddenChecks: [HIDDEN_CHECK] }, '400 bad-body'],
  ])('is refused with %s', async ([, fields, expectedError]) => {
    expect(await xmesh.postExpectingError('/api/commissions', buildScriptedOffer(fields))).toBe(expectedError);
  });

  test.for([
    ['inherits it', {}, []],
    ['repeats it', { hiddenCriteria: [HIDDEN_CHECK] }, []],
    ['drops it', { hiddenCriteria: [] }, ['checks']],
    ['changes it', { hiddenCriteria: 'CHECK: contains plan.md R' }, ['checks']],
    ['adds a command before it', { criteria: 'CHECK: file plan.md\nCHECK: run true' }, ['checks']],
  ])("sets `weakened` of an agent's replay that %s", async ([, changes, expectedTerms]) => {
    expect((await xmesh.postMissionAction(mission.key, 'replay', changes, owner)).weakened).toEqual(expectedTerms);
  });

  test("keeps its owner in an operator's replay in another workspace", async () => {
    const workspace = xmesh.createWorkspace();
    const { key } = await xmesh.replayUntilReviewed(mission.key, { workspace });
    expect((await getMissionAs(key, owner)).hiddenChecks).toMatchObject([
      { path: join(workspace, 'plan.md'), passed: true },
    ]);
  });

  test("is not shown to the mission's agent once an operator's replay has replaced it", async () => {
    const { key } = await runCliForJson('replay', mission.key, '--hidden-check', 'contains plan.md BACK');
    expect((await xmesh.getMission(key)).hiddenChecks).toMatchObject([{ needle: 'BACK' }]);
    expect(await getMissionAs(key, owner)).not.toHaveProperty('hiddenChecks');
  });

  test('is an MCP argument, and a repeat reuses the open mission only if it is equal', async () => {
    const mcp = await connectMcp(xmesh.env, { cwd: xmesh.createWorkspace() });
    onTestFinished(mcp.close);
    const offerWith = async (hiddenCriteria) =>
      (await mcp.call('mesh_mission', buildScriptedOffer({ doer: 'sleep 60', hiddenCriteria }))).key;
    const keys = [await offerWith(HIDDEN_CHECK), await offerWith(HIDDEN_CHECK), await offerWith(undefined)];
    for (const key of new Set(keys)) await mcp.call('mesh_abandon', { key });
    expect(keys.map((key) => key === keys[0])).toEqual([true, true, false]);
    expect((await mcp.call('mesh_status', { key: keys[0] })).hiddenChecks).toMatchObject([{ needle: 'ROLL' }]);
  });
});

describe('allow', () => {
  test('is refused to an agent in an offer, a preview and a replay', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer(), owner);
    for (const path of ['/api/commissions', '/api/commissions/preview', `/api/commissions/${key}/replay`]) {
      const offer = buildScriptedOffer({ allow: ['no-change'] });
      expect(await xmesh.postExpectingError(path, offer, owner)).toBe('403 operator-only');
    }
  });

  test('refuses an unknown rule', async () => {
    const offer = buildScriptedOffer({ allow: 'no-change,everything' });
    expect(await xmesh.postExpectingError('/api/commissions', offer)).toBe('400 bad-body');
  });

  test('is added by `replay --allow` in any letter case, and inherited by a revision and the next replay', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'echo $RANDOM$$ >> plan.md' }));
    const replay = await runCliForJson('replay', key, '--allow', 'Test-Changes, NO-CHANGE', '--revisions', '1');
    const revision = await xmesh.waitForReview(
      await waitUntil(async () => (await xmesh.getMission(replay.key)).replay),
    );
    const nextReplay = await xmesh.postMissionAction(revision.key, 'replay', { maxUsd: 3 });
    for (const { allow } of [replay, revision, nextReplay]) expect(allow).toEqual(['no-change', 'test-changes']);
  });
});

describe('a doer that reports a conflict', () => {
  const REASON = 'the check expects the opposite';

  test.for([
    ['its last line', `echo 'CONFLICT: ${REASON}'`],
    ['a protocol line', buildMessageScript({ type: 'conflict', reason: REASON })],
  ])('in %s books a root cause that keeps its changes and implicates the criteria', async ([, reportScript]) => {
    const { key } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace: createRepository(), revisions: 1, doer: `echo x > plan.md; ${reportScript}` }),
    );
    expect(await xmesh.getMissionResource(key, 'rca')).toMatchObject({
      fill: { status: 'root-cause', cause: 'conflict', changed: ['plan.md'], branch: `xmesh/${key}`, replay: null },
      implicated: { resource: 'criteria', evidence: [expect.stringContaining(REASON)] },
    });
  });
});
