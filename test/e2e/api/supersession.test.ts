import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, waitUntil } from '../../helpers/service/xmesh.ts';

let xmesh, agent;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
  const credential = await xmesh.post('/api/credentials', { name: 'replayer', role: 'agent', budgetUsd: 10_000 });
  agent = { token: credential.passcode };
});
afterAll(() => xmesh?.remove());

const CHECK = 'CHECK: contains plan.md ROLLBACK';
const TERMS = {
  intent: buildScriptedOffer({ doer: 'test -e ready && echo ROLLBACK > plan.md; echo hi > hi.md' }).intent,
  criteria: `Name the owner.\n${CHECK}`,
  protect: ['tests/**'],
};
const SAY_HI = { intent: 'Say hi\nDO: echo hi > hi.md', criteria: 'CHECK: contains hi.md hi' };

/** An agent's mission that fails its check. A replay on the same terms passes it. */
async function createProvisionalBreak() {
  const workspace = xmesh.createWorkspace();
  const { key } = await xmesh.runMissionUntilReviewed({ ...TERMS, workspace }, agent);
  writeFileSync(join(workspace, 'ready'), '');
  return key;
}
async function createBreak() {
  return (await xmesh.settleMission(await createProvisionalBreak())).key;
}
const replayAsAgent = async (key, changes) => (await xmesh.replayUntilReviewed(key, changes, agent)).key;
const isQueuedAfterEndOfDay = async (key) => (await xmesh.settleMission(key)).queued;

test.for([
  ['a trivial task', () => SAY_HI],
  ['a sentence added to the intent', () => ({ intent: `${TERMS.intent}\nOr just say hi.` })],
  ['no prose criteria', () => ({ criteria: CHECK })],
  ['a shorter needle', () => ({ criteria: TERMS.criteria.replace('ROLLBACK', 'R') })],
  ['a command before the check', () => ({ criteria: `CHECK: run echo ROLLBACK > plan.md\n${TERMS.criteria}` })],
  ['no protections', () => ({ protect: [] })],
  ['another workspace', () => ({ workspace: xmesh.createWorkspace() })],
])("keeps a break queued after an agent's replay with %s", async ([, getChanges]) => {
  const key = await createBreak();
  await replayAsAgent(key, getChanges());
  expect(await isQueuedAfterEndOfDay(key)).toBe(true);
});

test.for([
  ['the same terms', {}],
  ['an added check and glob', { criteria: `${TERMS.criteria}\nCHECK: run true`, protect: ['a', 'tests/**'] }],
  ['a stricter check', { criteria: 'Name the  owner.\nCHECK: contains-at-least plan.md 2 ROLLBACK' }],
])("supersedes a break after an agent's replay with %s", async ([, changes]) => {
  const key = await createBreak();
  await replayAsAgent(key, changes);
  expect(await isQueuedAfterEndOfDay(key)).toBe(false);
});

test('queues a break that settles on the same page as its weakened replay', async () => {
  const key = await createProvisionalBreak();
  await replayAsAgent(key, SAY_HI);
  expect(await isQueuedAfterEndOfDay(key)).toBe(true);
});

test('keeps a provisional break in the attention list after a weakened replay', async () => {
  const key = await createProvisionalBreak();
  await replayAsAgent(key, SAY_HI);
  expect(await xmesh.getAttentionKind(key)).toBe('provisional-break');
});

test('keeps a root cause in the attention list until a replay is no weaker', async () => {
  const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'exit 1' }), agent);
  await replayAsAgent(key, SAY_HI);
  const afterWeakened = await xmesh.getAttentionKind(key);
  await replayAsAgent(key, {});
  expect([afterWeakened, await xmesh.getAttentionKind(key)]).toEqual(['root-cause', undefined]);
});

test('names the weakened terms in a warning', async () => {
  const { warnings } = await xmesh.postMissionAction(await createProvisionalBreak(), 'replay', SAY_HI, agent);
  expect(warnings).toEqual([expect.stringContaining('(intent, criteria, checks)')]);
});

test.for([
  ['an agent', () => agent],
  ['an operator', () => ({})],
])('keeps a break queued when %s replays its weakened replay unchanged', async ([, getCaller]) => {
  const key = await createBreak();
  await xmesh.replayUntilReviewed(await replayAsAgent(key, SAY_HI), {}, getCaller());
  expect(await isQueuedAfterEndOfDay(key)).toBe(true);
});

test('keeps a break queued after a revision of its weakened replay', async () => {
  const key = await createBreak();
  const intent = 'Say hi\nDO: test -e tried && echo ROLLBACK > plan.md; touch tried';
  const replayKey = await replayAsAgent(key, { intent, revisions: 1 });
  await xmesh.waitForReview(await waitUntil(async () => (await xmesh.getMission(replayKey)).replay));
  expect(await isQueuedAfterEndOfDay(key)).toBe(true);
});

test('supersedes a break when a later replay restores its terms', async () => {
  const key = await createBreak();
  await replayAsAgent(await replayAsAgent(key, SAY_HI), TERMS);
  expect(await isQueuedAfterEndOfDay(key)).toBe(false);
});

test('keeps a break queued when the replays leave its workspace and return', async () => {
  const key = await createBreak();
  const { workspace } = await xmesh.getMission(key);
  await replayAsAgent(await replayAsAgent(key, { workspace: xmesh.createWorkspace() }), { workspace });
  expect(await isQueuedAfterEndOfDay(key)).toBe(true);
});

test("supersedes a break when an operator changes the terms of the agent's equal replay", async () => {
  const { key } = await xmesh.settleMission(
    (await xmesh.runMissionUntilReviewed({ ...TERMS, workspace: xmesh.createWorkspace() }, agent)).key,
  );
  await xmesh.replayUntilReviewed(await replayAsAgent(key, {}), SAY_HI);
  expect(await isQueuedAfterEndOfDay(key)).toBe(false);
});

test.for([
  ['a weakened replay', 'withdrawn', SAY_HI],
  ['an equal replay', 'delivered', {}],
])('after a break with %s, a chained mission is %s', async ([, expectedStatus, changes]) => {
  const key = await createProvisionalBreak();
  await replayAsAgent(key, changes);
  expect((await xmesh.runMissionUntilReviewed(buildScriptedOffer({ after: key }))).status).toBe(expectedStatus);
});

test('passes verify with weakened replays before and after end of day', async () => {
  await replayAsAgent(await replayAsAgent(await createBreak(), SAY_HI), TERMS);
  const before = await xmesh.runCli(['verify']);
  await xmesh.runEndOfDay();
  expect([before, await xmesh.runCli(['verify'])]).toMatchObject([{ code: 0 }, { code: 0 }]);
});
