import fs from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, waitUntil } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
});
afterAll(() => xmesh?.remove());

function createRepository(files = {}) {
  const workspace = xmesh.createWorkspace();
  writeFiles(workspace, {
    'shared.txt': 'start\n',
    'History.md': 'unreleased\n==========\n\n  * First entry\n',
    ...files,
  });
  runShellScript(
    workspace,
    `${INIT_REPOSITORY_SCRIPT}; git config user.name Operator; git config user.email operator@localhost`,
  );
  return workspace;
}

/** Runs a mission that writes the file `name`, and then runs `script`. Returns its key. */
async function runMission(workspace, name, { script = ':', criteria = '', ...fields } = {}, options = undefined) {
  const doer = `echo done >${name}; ${script}`;
  const offer = buildScriptedOffer({
    workspace,
    intent: `Add ${name}`,
    doer,
    criteria: `CHECK: contains ${name} done\n${criteria}`,
    ...fields,
  });
  const { key, provisional } = await xmesh.runMissionUntilReviewed(offer, options);
  expect(provisional.outcome).toBe('matched');
  return key;
}

async function runLand(...args) {
  const { code, stdout, stderr } = await xmesh.runCli(['land', '--json', ...args]);
  const missions = stdout ? JSON.parse(stdout).missions : [];
  return { code, stderr, missions, states: missions.map(({ landing }) => landing?.state) };
}

const listSubjects = (workspace) =>
  runShellScript(workspace, 'git log --reverse --format=%s').trim().split('\n').slice(1);
const waitForLandingState = (key, state) =>
  waitUntil(async () => (await xmesh.getMission(key)).landing?.state === state);

test("a batch lands in order as the user's commits, with changelog entries united and uncommitted edits kept", async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a', { script: "echo '  * Entry a' >>History.md" });
  await runMission(workspace, 'b', { script: "echo '  * Entry b' >>History.md" });
  await runMission(workspace, 'c', { after: first });
  fs.appendFileSync(join(workspace, 'shared.txt'), 'uncommitted\n');
  const { code, missions } = await runLand('--all', '-C', workspace);
  expect([code, listSubjects(workspace)]).toEqual([0, ['Add a', 'Add b', 'Add c']]);
  expect(runShellScript(workspace, 'git log -3 --reverse --format="%H %an"; git status -s')).toBe(
    `${missions.map(({ landing }) => `${landing.commit} Operator\n`).join('')} M shared.txt\n`,
  );
  expect(fs.readFileSync(join(workspace, 'History.md'), 'utf8')).toMatch(/Entry a\n.*Entry b\n/);
  expect([(await runLand(first)).code, listSubjects(workspace).length]).toEqual([0, 3]);
});

test('a mission that breaks another is left out, is replayed twice, and then needs attention', async () => {
  const workspace = createRepository();
  const keys = [
    await runMission(workspace, 'a', { criteria: 'CHECK: run test ! -e b' }),
    await runMission(workspace, 'b', { script: 'date +%N >>b' }),
    await runMission(workspace, 'c'),
  ];
  const { code, states, missions } = await runLand(...keys);
  expect([code, states]).toEqual([1, ['landed', 'checks-failed', 'landed']]);
  expect(missions[1].landing.reason).toContain(`test ! -e b: the command exited 1 (a check of ${keys[0]})`);
  const firstReplay = missions[1].replay;
  await waitForLandingState(firstReplay, 'checks-failed');
  const [{ replay: secondReplay }] = (await xmesh.get(`/api/landings?keys=${firstReplay}`)).missions;
  await waitForLandingState(secondReplay, 'checks-failed');
  expect(JSON.stringify(await xmesh.get('/api/eod/breaks').then(({ attention }) => attention))).toContain(secondReplay);
  expect(listSubjects(workspace)).toEqual(['Add a', 'Add c']);
});

test('a conflict is replayed on the new tip, and lands before its successor', async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a', { script: 'echo a >>shared.txt' });
  const second = await runMission(workspace, 'b', { script: 'echo b >>shared.txt' });
  const successor = await runMission(workspace, 'c', { after: second });
  expect((await runLand(first, second, successor)).states.slice(0, 2)).toEqual(['landed', 'conflict']);
  await waitForLandingState(successor, 'landed');
  expect(listSubjects(workspace)).toEqual(['Add a', 'Add b', 'Add c']);
  expect(fs.readFileSync(join(workspace, 'shared.txt'), 'utf8')).toBe('start\na\nb\n');
});

test('an inherited check that already fails on the branch blames no mission', async () => {
  const workspace = createRepository();
  const [first, second] = [await runMission(workspace, 'a'), await runMission(workspace, 'b')];
  await runLand(first);
  runShellScript(workspace, 'git rm -q a; git commit -qm "Remove a"');
  expect((await runLand(second)).states).toEqual(['landed']);
});

test('merge refuses a mission that breaks one merged since its base', async () => {
  const workspace = createRepository();
  const [first, second] = [
    await runMission(workspace, 'a', { criteria: 'CHECK: run test ! -e b' }),
    await runMission(workspace, 'b'),
  ];
  await xmesh.postMissionAction(first, 'merge');
  await expect(xmesh.postMissionAction(second, 'merge')).rejects.toThrow(`a check of ${first}`);
});

test('a branch that moves while the checks run is tested again', async () => {
  const workspace = createRepository();
  const key = await runMission(workspace, 'a', {
    criteria: 'CHECK: run test ! -e slow || sleep 1\nCHECK: run test ! -e breaking',
  });
  runShellScript(workspace, 'touch slow; git add slow; git commit -qm slow');
  await xmesh.post('/api/landings', { keys: [key] });
  await waitUntil(async () =>
    (await xmesh.get(`/api/landings?keys=${key}`)).missions[0].progress?.startsWith('testing'),
  );
  runShellScript(workspace, 'git mv slow breaking; git commit -qm breaking');
  await waitForLandingState(key, 'checks-failed');
  expect(listSubjects(workspace)).toEqual(['slow', 'breaking']);
});

test('a mission that depends on uncommitted files waits until they are committed', async () => {
  const workspace = createRepository();
  writeFiles(workspace, { 'draft.txt': 'uncommitted\n' });
  const key = await runMission(workspace, 'a', { script: 'echo more >>draft.txt' });
  expect((await runLand(key)).missions[0].landing).toEqual({
    state: 'needs-commit',
    commit: null,
    reason: expect.stringContaining('draft.txt'),
  });
  runShellScript(workspace, 'git add -A; git commit -qm draft');
  expect((await runLand('--all', '-C', workspace)).states).toEqual(['landed']);
});

test('a request that names a mission which cannot land queues nothing', async () => {
  const workspace = createRepository();
  const matched = await runMission(workspace, 'a');
  const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer: 'touch other' }));
  const { code, stderr } = await runLand(matched, key);
  expect([code, (await xmesh.getMission(matched)).landing.state]).toEqual([4, 'ready']);
  expect(stderr).toContain('neither matched nor validated');
});

test('an agent cannot land', async () => {
  expect((await xmesh.request('POST', '/api/landings', { all: true }, { token: xmesh.agentPasscode })).status).toBe(
    403,
  );
});

test("with land.auto, end of day lands a person's ordinary change, and leaves the rest", async () => {
  const workspace = createRepository({ 'xmesh.toml': 'checks = ["file shared.txt"]\n[land]\nauto = true\n' });
  const keys = [
    await runMission(workspace, 'by-agent', {}, { token: xmesh.agentPasscode }),
    await runMission(workspace, '.npmrc'),
    await runMission(workspace, 'ordinary'),
  ];
  await xmesh.runCli(['trust'], { cwd: workspace });
  await xmesh.runEndOfDay();
  await waitForLandingState(keys[2], 'landed');
  expect(
    (await xmesh.get(`/api/landings?keys=${keys.slice(0, 2)}`)).missions.map(({ landing }) => landing),
  ).toMatchObject([
    { state: 'ready', reason: expect.stringContaining('land.agents') },
    { state: 'ready', reason: expect.stringContaining('.npmrc') },
  ]);
});

test('a landed mission cannot be merged, and undo reverts it with one commit', async () => {
  const workspace = createRepository();
  const key = await runMission(workspace, 'a');
  runShellScript(workspace, 'echo mine >> shared.txt');
  await xmesh.runCli(['land', key]);
  expect(await xmesh.postMissionActionExpectingError(key, 'merge')).toBe('409 already-landed');
  expect((await xmesh.postMissionAction(key, 'undo')).restored).toEqual(['a']);
  expect(await xmesh.postMissionActionExpectingError(key, 'undo')).toBe('409 not-in-place');
  expect(runShellScript(workspace, 'git log --format=%s; git status --short; ls')).toBe(
    'Revert "Add a"\nAdd a\nstart\n M shared.txt\nHistory.md\nshared.txt\n',
  );
});

const runReplay = async (key, feedback = undefined) =>
  (await xmesh.waitForReview((await xmesh.post(`/api/commissions/${key}/replay`, { feedback })).key)).key;

test('a mission whose checks pass only with uncommitted files needs a commit, and is not replayed', async () => {
  const workspace = createRepository();
  writeFiles(workspace, { 'helper.sh': 'exit 0\n' });
  const key = await runMission(workspace, 'a', { criteria: 'CHECK: run sh helper.sh' });
  expect((await runLand(key)).missions).toMatchObject([
    { replay: null, landing: { state: 'needs-commit', reason: expect.stringContaining('helper.sh') } },
  ]);
});

test('a mission whose predecessor is merged needs that to be committed', async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a');
  const second = await runMission(workspace, 'b', { after: first });
  await xmesh.postMissionAction(first, 'merge');
  expect((await runLand(second)).states).toEqual(['needs-commit']);
  runShellScript(workspace, 'git add -A; git commit -qm a');
  expect((await runLand(second)).states).toEqual(['landed']);
});

test('a mission waits for the try that it started from, though an earlier try has landed', async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a', { script: 'echo try >>tries' });
  await runLand(first);
  const replay = await runReplay(first, 'Add a line.');
  const successor = await runMission(workspace, 'b', { after: first });
  expect((await runLand(successor)).stderr).toContain(`builds on ${replay}`);
});

test('of two replays of one mission, --all lands only the newer', async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a', { script: 'date +%N >>tries' });
  const [older, newer] = [await runReplay(first, 'One way.'), await runReplay(first, 'Another way.')];
  const { code, missions } = await runLand('--all', '-C', workspace);
  expect([code, missions.map(({ key }) => key)]).toEqual([0, [newer]]);
  expect((await xmesh.getMission(older)).landing).toMatchObject({ reason: expect.stringContaining(newer) });
});

test('undo reverts every try of a branch that the user merged', async () => {
  const workspace = createRepository();
  const replay = await runReplay(await runMission(workspace, 'a', { script: 'echo try >>tries' }), 'Add a line.');
  runShellScript(workspace, `git merge -q xmesh/${replay}`);
  expect((await runLand(replay)).states).toEqual(['landed']);
  expect((await xmesh.postMissionAction(replay, 'undo')).restored).toEqual(['a', 'tries']);
});

test('after prune and git gc, a landed mission can be followed, undone, merged and replayed', async () => {
  const workspace = createRepository();
  const key = await runMission(workspace, 'a');
  await runLand(key);
  await xmesh.runCli(['prune']);
  runShellScript(workspace, 'git reflog expire --expire=now --all; git gc -q --prune=now');
  await runMission(workspace, 'b', { after: key, criteria: 'CHECK: file a' });
  await xmesh.postMissionAction(key, 'undo');
  expect((await xmesh.postMissionAction(key, 'merge')).merged).toEqual(['a']);
  expect((await xmesh.postMissionAction(key, 'undo')).restored).toEqual(['a']);
  expect((await xmesh.getMission(await runReplay(key))).provisional.outcome).toBe('matched');
});

test("no mission is blamed when a successor changes what its predecessor's check tests", async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a');
  await runMission(workspace, 'b', { after: first, script: 'rm a' });
  await runMission(workspace, 'c');
  expect((await runLand('--all', '-C', workspace)).states).toEqual(['landed', 'landed', 'landed']);
});

test('a mission whose predecessor was undone leaves the queue', async () => {
  const workspace = createRepository();
  const first = await runMission(workspace, 'a');
  await runMission(workspace, 'b', { after: first });
  await runLand(first);
  await xmesh.postMissionAction(first, 'undo');
  expect((await runLand('--all', '-C', workspace)).missions).toMatchObject([
    { landing: { state: 'ready', reason: expect.stringContaining('its landing was undone') } },
  ]);
});

test.each(['git reset -q --hard HEAD~', 'git revert --no-edit HEAD'])(
  'after `%s`, undo lets a landed mission be merged again',
  async (script) => {
    const workspace = createRepository();
    const key = await runMission(workspace, 'a');
    await runLand(key);
    runShellScript(workspace, script);
    expect((await xmesh.postMissionAction(key, 'undo')).restored).toEqual([]);
    expect((await xmesh.postMissionAction(key, 'merge')).merged).toEqual(['a']);
  },
);
