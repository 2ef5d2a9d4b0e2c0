import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { connectMcp } from '../../helpers/mcp-client.ts';
import { buildBriefContainsScript, startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
} from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh({ XMESH_MIND_SLOTS: '8', XMESH_BUDGET_USD: '1000' });
});
afterAll(() => xmesh?.remove());

function createRepository() {
  const workspace = xmesh.createWorkspace();
  writeFiles(workspace, { 'a.txt': 'one\n', 'old.txt': 'old\n' });
  runShellScript(workspace, INIT_REPOSITORY_SCRIPT);
  return workspace;
}
const readBranchFile = ({ workspace, branch }, path) => runShellScript(workspace, `git show ${branch}:${path}`).trim();
const runOffer = (fields) => xmesh.runMissionUntilReviewed(buildScriptedOffer(fields));
/** Builds a doer that runs `firstScript` in the first try, and `laterScript` once the worktree has that try's work. */
const buildTwoStepScript = (firstScript, laterScript) =>
  `if [ -e plan.md ]; then ${laterScript}; else ${PASSING_DOER_SCRIPT}; ${firstScript}; fi`;

describe('a replay whose earlier try conflicts with its target branch', () => {
  let replay;
  let tip;
  beforeAll(async () => {
    const workspace = createRepository();
    const recordState = `state=$(git status --short; cat a.txt); echo "$state" > state.log; printf '%s' "$brief" > brief.log`;
    const { key } = await runOffer({
      workspace,
      doer: buildTwoStepScript('echo mine > a.txt; rm old.txt', recordState),
    });
    runShellScript(workspace, 'echo theirs > a.txt; git commit -qam theirs');
    tip = runShellScript(workspace, 'git rev-parse HEAD');
    runShellScript(workspace, 'git checkout -qb other HEAD~');
    replay = await xmesh.replayUntilReviewed(key);
  });

  test("starts from that branch's tip", () => {
    expect(runShellScript(replay.workspace, `git rev-parse ${replay.branch}~`)).toBe(tip);
  });

  test("has the earlier change uncommitted, and the tip's version of the conflicting file", () => {
    expect(readBranchFile(replay, 'state.log')).toBe('D old.txt\n?? plan.md\ntheirs');
  });

  test('has the patch of the conflicting file in its brief, as untrusted text', () => {
    expect(readBranchFile(replay, 'brief.log')).toMatch(/<untrusted-\w+>\n- a\.txt\n[^<]*-one\n\+mine\n/);
  });

  test('books its whole change', () => {
    expect(replay.changed.toSorted()).toEqual(['brief.log', 'old.txt', 'plan.md', 'state.log']);
  });
});

test('feedback on a merged mission starts from the working files', async () => {
  const workspace = createRepository();
  const { key } = await runOffer({ workspace, doer: buildTwoStepScript(':', 'echo more >> plan.md') });
  await xmesh.postMissionAction(key, 'merge');
  writeFiles(workspace, { 'plan.md': 'ROLLBACK\nedited\n' });
  const replay = await xmesh.replayUntilReviewed(key, { feedback: 'Say more.' });
  await xmesh.postMissionAction(replay.key, 'merge');
  expect(readFileSync(join(workspace, 'plan.md'), 'utf8')).toBe('ROLLBACK\nedited\nmore\n');
});

test('a replay does not build on a predecessor that has been dismissed', async () => {
  const first = await runOffer({ workspace: createRepository() });
  const second = await runOffer({ after: first.key, doer: 'echo next > next.txt' });
  await xmesh.runEndOfDay();
  await xmesh.postRuling(first.key, 'dismissed');
  expect(await xmesh.replayUntilReviewed(second.key)).toMatchObject({
    status: 'withdrawn',
    reason: expect.stringContaining(`${first.key} did not match`),
  });
});

test('abandoning a replay queues the break that it had cleared', async () => {
  const { key } = await runOffer({ doer: 'echo wrong > plan.md' });
  await xmesh.runEndOfDay();
  const replay = await xmesh.postMissionAction(key, 'replay', { intent: 'Again\nDO: sleep 60' });
  const { queued: wasQueued } = await xmesh.getMission(key);
  await xmesh.postMissionAction(replay.key, 'abandon');
  expect([wasQueued, (await xmesh.getMission(key)).queued]).toEqual([false, true]);
});

describe('feedback', () => {
  const FEEDBACK = 'Name the owner. CHECK: file absent.md';
  let parent;
  let replay;
  beforeAll(async () => {
    const hasFeedback = buildBriefContainsScript('Name the owner.');
    parent = await runOffer({
      workspace: createRepository(),
      doer: buildTwoStepScript(':', `${hasFeedback} && echo owner >> plan.md`),
      critic: `if ${hasFeedback}; then ${buildVerdictScript('approve', 'read')}; else ${buildVerdictScript('approve')}; fi`,
    });
    const { stdout } = await xmesh.runCli(['replay', parent.key, '-m', FEEDBACK, '--wait', '--json']);
    replay = JSON.parse(stdout);
  });

  test('keeps the task, and adds no check', () => {
    expect(replay).toMatchObject({ intent: parent.intent, checks: [{}, {}], provisional: { outcome: 'matched' } });
  });
  test('is in the view', () => expect(replay.feedback).toMatchObject([{ text: FEEDBACK, role: 'operator' }]));
  test('reaches the doer', () => expect(readBranchFile(replay, 'plan.md')).toBe('ROLLBACK\nowner'));
  test('reaches the critic', () => expect(replay.review.verdicts).toMatchObject([{ reason: 'read' }]));

  test.each([
    ['a secret', () => `Use ${xmesh.passcode}`, '400 secret-in-offer'],
    ['10,001 characters', () => 'x'.repeat(10_001), '400 bad-body'],
  ])('is refused with %s', async (_name, getFeedback, expected) => {
    const body = { feedback: getFeedback() };
    expect(await xmesh.postMissionActionExpectingError(parent.key, 'replay', body)).toBe(expected);
  });

  test('is not addressed by a seeded try that changes nothing, nor by its replay', async () => {
    const workspace = createRepository();
    const { key } = await runOffer({ workspace, doer: buildTwoStepScript('echo mine > a.txt', ':') });
    writeFiles(workspace, { 'a.txt': 'theirs\n' });
    const firstTry = await xmesh.replayUntilReviewed(key, { feedback: 'Say more.' });
    const tries = [firstTry, await xmesh.replayUntilReviewed(firstTry.key)];
    const expectedReason = expect.stringContaining('Nothing changed since the feedback');
    expect(tries.map(({ review }) => review.verdicts[0].reason)).toEqual([expectedReason, expectedReason]);
  });
});

describe("an agent's mission over MCP", () => {
  let client;
  let broken;
  const runMission = async (input) =>
    client.call('mesh_status', { key: (await client.call('mesh_mission', input)).key, wait: 45 });
  beforeAll(async () => {
    client = await connectMcp(xmesh.env);
    broken = await runMission(
      buildScriptedOffer({
        workspace: xmesh.createWorkspace(),
        doer: `seq 20000 > plan.md; ${buildMessageScript({ type: 'result', text: 'word '.repeat(700) })}`,
        criteria: 'CHECK: run seq 3000; exit 1',
        hiddenCriteria: 'CHECK: run echo CONCEALED',
      }),
    );
  });
  afterAll(() => client?.close());

  test('has its next step', () => expect(broken.nextStep).toContain(`mesh_mission {"replay": "${broken.key}"}`));
  test('has a truncated summary', () => expect(broken.summary).toMatch(/^[a-z ]{1000}\n\[… \d+ characters cut/));
  test('has the output of its failed check', () => expect(broken.checks[0].output).toContain('2999\n3000'));

  test('includes a bounded diff, and the whole output of the visible checks only', async () => {
    const { included } = await client.call('mesh_status', { key: broken.key, include: ['diff', 'output'] });
    expect(included.diff).toMatch(/\+1\n.*characters cut.*\+20000/s);
    expect(included.diff.length).toBeLessThan(15_100);
    expect(included.output).toContain('\n1500\n');
    expect(included.output).not.toContain('CONCEALED');
  });

  test('no result or error of any tool names a route or a command', async () => {
    const { key } = broken;
    const results = await Promise.all(
      [
        ['mesh_status', { key, include: ['evidence'] }],
        ['mesh_status', {}],
        ['mesh_status', { key: 'mission-000000' }],
        ['mesh_breaks', {}],
        ['mesh_rca', { key }],
        ['mesh_abandon', { key }],
      ].map(([name, input]) => client.tryCall(name, input)),
    );
    expect(results.map(({ isError }) => isError)).toEqual([false, false, true, false, false, true]);
    expect(JSON.stringify(results)).not.toMatch(/\/api\/commissions|xmesh [a-z]+/);
  });

  test("its feedback stops the earlier try from landing, and is weaker than that try's terms", async () => {
    const doer = buildTwoStepScript(':', 'echo more >> plan.md');
    const first = await runMission(buildScriptedOffer({ workspace: createRepository(), doer }));
    const replay = await runMission({ replay: first.key, feedback: 'Say more.' });
    expect(replay).toMatchObject({ weakened: ['feedback'], landing: { state: 'ready' } });
    expect([first.landing.state, (await xmesh.getMission(first.key)).landing]).toEqual(['ready', null]);
  });
});
