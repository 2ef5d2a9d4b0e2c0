import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildRegistration, buildVerdict, createJudge, findCompletion, verifyBlock } from '../../../examples/judge.mjs';
import { buildBriefContainsScript, startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
} from '../../helpers/service/xmesh.ts';
import { writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
let agent;
const [ann, bob] = ['ann', 'bob'].map(createJudge);
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
  agent = { token: xmesh.agentPasscode };
  for (const judge of [ann, bob]) await xmesh.post('/api/nodes', buildRegistration(judge));
});
afterAll(() => xmesh?.remove());

const buildObjectedOffer = (reason, offerFields = {}) =>
  buildScriptedOffer({ critic: buildVerdictScript('object', reason), ...offerFields });
const getCompletionBlock = async (key) => findCompletion((await xmesh.getMissionResource(key, 'blocks')).blocks);
const signVerdict = async (judge, key, verdictValue, reason = `${judge.name} says ${verdictValue}`) =>
  buildVerdict(judge, await getCompletionBlock(key), { verdict: verdictValue, reason });
const submitVerdict = async (judge, key, verdictValue, reason?) =>
  xmesh.postMissionAction(key, 'verdicts', await signVerdict(judge, key, verdictValue, reason));
const getImplicatedResource = async (key) => (await xmesh.getMissionResource(key, 'rca')).implicated;
const buildExpectedFinding = (resource, text) => ({
  resource,
  evidence: expect.arrayContaining([expect.stringContaining(text)]),
});

function overrideResources(files) {
  const resources = join(xmesh.stateDirectory, 'resources');
  writeFiles(resources, files);
  onTestFinished(() => {
    for (const path of Object.keys(files)) rmSync(join(resources, path), { force: true });
  });
}

test.for([
  ['an objection by a lens counts', 'approve', 'object', 'approve', { state: 'objected', approvals: 2, objections: 1 }],
  ['identical objections count once', 'object', 'object', 'object', { state: 'objected', objections: 1 }],
  [
    'one approval suffices when the others are unable',
    'unable',
    'approve',
    'unable',
    { state: 'approved', approvals: 1 },
  ],
  ['`unable` is not an approval', 'mumble', 'unable', 'unable', { state: 'unreadable', approvals: 0 }],
])('lenses: %s', async ([, critic, security, speed, review]) => {
  overrideResources({ 'lenses/security.md': 'Look for injection.', 'lenses/speed.md': 'Look for waste.' });
  const reviewerScript = `if [ $XMESH_ROLE = critic ]; then ${buildVerdictScript(critic)}; elif ${buildBriefContainsScript('Look for injection.')}; then ${buildVerdictScript(security)}; else ${buildVerdictScript(speed)}; fi`;
  const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: reviewerScript }));
  expect(mission.review).toMatchObject(review);
  expect(mission.review.verdicts.map(({ seat }) => seat).sort()).toEqual(['critic', 'lens:security', 'lens:speed']);
});

test("a replay's diff includes those of its earlier attempts", async () => {
  const first = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'echo one > one.txt' }));
  const second = await xmesh.replayUntilReviewed(first.key, buildScriptedOffer({ doer: 'echo two > two.txt' }));
  const third = await xmesh.replayUntilReviewed(second.key, buildScriptedOffer());
  expect(await xmesh.getMissionResource(third.key, 'diff')).toMatchObject({
    diff: expect.stringContaining('+ROLLBACK'),
    earlier: [
      { key: second.key, diff: expect.stringContaining('+two') },
      { key: first.key, diff: expect.stringContaining('+one') },
    ],
  });
  expect((await xmesh.getMissionResource(first.key, 'diff')).earlier).toEqual([]);
});

describe('judges', () => {
  test('two external judges that disagree are a split that implicates the rubric', async () => {
    const { key } = await xmesh.runMissionUntilReviewed();
    for (const [name, verdictValue] of [
      ['yea', 'approve'],
      ['nay', 'object'],
    ]) {
      const { passcode } = await xmesh.post('/api/credentials', { name, role: 'agent' });
      const env = {
        XMESH_URL: xmesh.url,
        XMESH_PASSCODE: passcode,
        JUDGE_KEY_FILE: join(xmesh.createWorkspace(), 'key'),
      };
      const runJudge = (...args) => promisify(execFile)(process.execPath, ['examples/judge.mjs', ...args], { env });
      await xmesh.post('/api/nodes', (await runJudge('register', name)).stdout);
      await runJudge(key, verdictValue, 'I read it.');
    }
    expect(await xmesh.settleMission(key)).toMatchObject({
      review: { approvals: 1, objections: 0 },
      settlement: { outcome: 'break', reason: 'cross-node judges split on the completion record (2 judges)' },
    });
    expect(await getImplicatedResource(key)).toEqual(buildExpectedFinding('rubric', 'judge:nay objects'));
  });

  test("an agent's credential cannot submit a verdict", async () => {
    const { key } = await xmesh.runMissionUntilReviewed();
    const { passcode: token } = await xmesh.post('/api/credentials', { name: 'no-judge', role: 'agent' });
    for (const caller of [agent, { token }])
      expect(
        await xmesh.postMissionActionExpectingError(key, 'verdicts', await signVerdict(ann, key, 'object'), caller),
      ).toBe('403 operator-only');
    expect((await xmesh.getMission(key)).review.objections).toBe(0);
  });

  test('two judges with the same name count separately', async () => {
    const { key } = await xmesh.runMissionUntilReviewed();
    const sameNameJudges = ['agent', 'agent'].map(createJudge);
    for (const judge of [...sameNameJudges, ...sameNameJudges])
      await xmesh.post('/api/nodes', buildRegistration(judge));
    for (const judge of sameNameJudges) await submitVerdict(judge, key, 'approve');
    expect((await xmesh.getMission(key)).review).toMatchObject({ approvals: 3, objections: 0 });
  });

  test('each node counts once', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'exit 1' }));
    const block = await signVerdict(ann, key, 'approve');
    await Promise.all([1, 2].map(() => xmesh.postMissionAction(key, 'verdicts', block)));
    expect((await submitVerdict(ann, key, 'object')).review).toMatchObject({
      state: 'approved',
      approvals: 1,
      objections: 0,
    });
    expect(await submitVerdict(bob, key, 'approve')).toMatchObject({
      review: { approvals: 2 },
      provisional: { outcome: 'matched' },
    });
  });

  test("refuses a verdict that is forged, unregistered, the doer's, malformed or about another mission", async () => {
    const [{ key }, other] = await Promise.all([xmesh.runMissionUntilReviewed(), xmesh.runMissionUntilReviewed()]);
    const unregisteredJudge = createJudge('stranger');
    const completion = await getCompletionBlock(key);
    const wrongRoomCompletion = { ...completion, metadata: { ...completion.metadata, room: 'default' } };
    const blocks = [
      await signVerdict({ ...unregisteredJudge, nodeId: ann.nodeId }, key, 'object'),
      await signVerdict(unregisteredJudge, key, 'object'),
      completion,
      await signVerdict(ann, other.key, 'object'),
      buildVerdict(ann, wrongRoomCompletion, { verdict: 'object', reason: 'x' }),
      await signVerdict(ann, key, 'perhaps'),
    ];
    const statuses = await Promise.all(
      blocks.map((block) => xmesh.postMissionActionExpectingError(key, 'verdicts', block)),
    );
    expect(statuses.map((status) => Number.parseInt(status, 10))).toEqual([403, 403, 403, 400, 400, 400]);
    expect((await xmesh.getMission(key)).review.verdicts).toHaveLength(1);
  });

  test('refuses to register a key or node id that is in use', async () => {
    const { doer } = await xmesh.runMissionUntilReviewed();
    const unregisteredJudge = createJudge('stranger');
    const { publicKey } = (await xmesh.get('/api/nodes')).nodes.find(({ nodeId }) => nodeId === doer.node);
    for (const duplicateFields of [{ publicKey }, { nodeId: doer.node }, { publicKey: ann.key.x }])
      expect(
        await xmesh.postExpectingError('/api/nodes', { ...buildRegistration(unregisteredJudge), ...duplicateFields }),
      ).toBe('409 duplicate');
  });

  test('refuses to register a malformed public key', async () => {
    const unregisteredJudge = createJudge('stranger');
    expect(
      await xmesh.postExpectingError('/api/nodes', { ...buildRegistration(unregisteredJudge), publicKey: 'abc' }),
    ).toBe('400 bad-key');
  });

  test('a late approval pays nothing', async () => {
    const unreviewed = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'exit 1' }));
    await xmesh.runEndOfDay();
    const approved = await submitVerdict(ann, unreviewed.key, 'approve');
    expect([approved.review.verdicts.at(-1).late, (await xmesh.settleMission(unreviewed.key)).authority]).toEqual([
      true,
      0,
    ]);
  });

  test('a late objection is a late break that stays paid until a ruling', async () => {
    const matched = await xmesh.settleMission((await xmesh.runMissionUntilReviewed()).key);
    await submitVerdict(ann, matched.key, 'object', 'It drops a table.');
    expect(await submitVerdict(bob, matched.key, 'object', 'It drops a table.')).toMatchObject({
      authority: 1,
      settlement: { paid: true },
    });
    expect(await xmesh.findQueuedBreak(matched.key)).toMatchObject({
      late: true,
      reason: '1 late objection(s) against a delivery',
    });
    expect(await xmesh.postRuling(matched.key, 'dismissed')).toMatchObject({ authority: 0, queued: false });
  });

  test('a verdict that races end of day is counted on the page or late, never neither', async () => {
    const missions = await Promise.all([1, 2, 3].map(() => xmesh.runMissionUntilReviewed()));
    const blocks = await Promise.all(missions.map(({ key }) => signVerdict(ann, key, 'object')));
    await xmesh.postMissionAction(missions[0].key, 'verdicts', blocks[0]);
    await Promise.all([xmesh.runEndOfDay(), xmesh.postMissionAction(missions[1].key, 'verdicts', blocks[1])]);
    await xmesh.postMissionAction(missions[2].key, 'verdicts', blocks[2]);
    for (const { key } of missions) {
      const { review, settlement, queued } = await xmesh.getMission(key);
      expect([settlement.outcome, queued]).toEqual([review.verdicts.at(-1).late ? 'matched' : 'break', true]);
    }
  });
});

describe('approval cards', () => {
  const buildNetworkOffer = (offerFields = {}) =>
    buildScriptedOffer({
      doer: `if [ "$XMESH_CAPABILITIES" = network ]; then ${PASSING_DOER_SCRIPT}; else ${buildMessageScript({ type: 'blocked', capability: 'network', reason: 'npm' })}; fi`,
      ...offerFields,
    });
  const findCard = async ({ key }) => (await xmesh.get('/api/approvals')).approvals.find((card) => card.key === key);
  const getCardPath = async (mission) => `/api/approvals/${(await findCard(mission)).id}`;

  test('exactly one of two concurrent grants replays the mission', async () => {
    const blocked = await xmesh.runMissionUntilReviewed(buildNetworkOffer(), agent);
    expect(await findCard(blocked)).toMatchObject({ capability: 'network' });
    const path = await getCardPath(blocked);
    const responses = await Promise.all([1, 2].map(() => xmesh.request('POST', path, { decision: 'granted' })));
    expect(responses.map(({ status }) => status).sort()).toEqual([200, 409]);
    const granted = await xmesh.waitForReview(responses.find(({ status }) => status === 200).body.replay);
    expect([granted.parent, granted.provisional.outcome, await findCard(blocked)]).toEqual([
      blocked.key,
      'matched',
      undefined,
    ]);
  });

  test('a grant applies to later replays until an agent changes the offer', async () => {
    const path = await getCardPath(await xmesh.runMissionUntilReviewed(buildNetworkOffer(), agent));
    const granted = await xmesh.waitForReview((await xmesh.post(path, { decision: 'granted' })).replay);
    const unchanged = await xmesh.replayUntilReviewed(granted.key, {}, agent);
    const changedByOperator = await xmesh.replayUntilReviewed(unchanged.key, { maxUsd: 2 });
    const changedByAgent = await xmesh.replayUntilReviewed(unchanged.key, { maxUsd: 2 }, agent);
    expect([unchanged, changedByOperator, changedByAgent].map(({ cause }) => cause)).toEqual([
      null,
      null,
      'capability',
    ]);
  });

  test('a denial closes the card without a replay', async () => {
    const blocked = await xmesh.runMissionUntilReviewed(buildNetworkOffer(), agent);
    expect(await xmesh.post(await getCardPath(blocked), { decision: 'denied' })).toEqual({ replay: null });
    expect([await findCard(blocked), (await xmesh.getMission(blocked.key)).replay]).toEqual([undefined, null]);
  });

  test('a standing grant applies only to its workspace, until it is revoked', async () => {
    const workspace = xmesh.createWorkspace();
    mkdirSync(join(workspace, 'sub'));
    await xmesh.post(await getCardPath(await xmesh.runMissionUntilReviewed(buildNetworkOffer({ workspace }))), {
      decision: 'granted',
      standing: true,
    });
    const sameWorkspace = await xmesh.runMissionUntilReviewed(buildNetworkOffer({ workspace }), agent);
    const changed = await xmesh.replayUntilReviewed(sameWorkspace.key, { maxUsd: 2 }, agent);
    const moved = await xmesh.replayUntilReviewed(sameWorkspace.key, { workspace: join(workspace, 'sub') }, agent);
    expect([sameWorkspace, changed, moved].map(({ cause }) => cause)).toEqual([null, null, 'capability']);

    const { grants } = await xmesh.get('/api/grants');
    expect(grants).toMatchObject([{ workspace, capability: 'network', by: 'operator' }]);
    for (const status of [200, 404])
      expect((await xmesh.request('DELETE', `/api/grants/${grants[0].id}`)).status).toBe(status);
    expect((await xmesh.runMissionUntilReviewed(buildNetworkOffer({ workspace }))).cause).toBe('capability');
  });

  test('refuses to grant access to a state directory', async () => {
    const blocked = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability: `directory:${xmesh.root}` }) }),
    );
    expect(await xmesh.postExpectingError(await getCardPath(blocked), { decision: 'granted' })).toBe('409 state-tree');
  });
});

describe('root-cause analysis', () => {
  test.concurrent.for([
    ['criteria', buildScriptedOffer({ criteria: 'CHECK: file plan.md' }), 'no substantive check'],
    ['criteria', buildScriptedOffer({ criteria: 'CHECK: run no-such-program' }), 'could not start'],
    ['artefact', buildScriptedOffer({ doer: 'touch plan.md' }), 'CHECK: contains plan.md'],
    ['artefact', buildObjectedOffer('The file(s) name no owner.'), 'no owner'],
    ['constitution', buildObjectedOffer('Against (f): the script is gone.'), 'cites (f)'],
    ['unclear', buildObjectedOffer('Against (f).', { doer: 'touch plan.md' }), 'constitution: critic cites (f)'],
    ['unclear', buildScriptedOffer({ doer: 'exit 3' }), 'root-cause (failed)'],
  ])('%s: case %#', async ([resource, offer, evidence], { expect }) => {
    expect(await getImplicatedResource((await xmesh.runMissionUntilReviewed(offer)).key)).toEqual(
      buildExpectedFinding(resource, evidence),
    );
  });

  test('rubric: an objection that an operator overruled', async () => {
    const { key } = await xmesh.settleMission(
      (await xmesh.runMissionUntilReviewed(buildObjectedOffer('Too terse.'))).key,
    );
    await xmesh.postRuling(key, 'validated');
    expect(await getImplicatedResource(key)).toEqual(buildExpectedFinding('rubric', 'overruled'));
  });

  test('every step of a mission is a signed block in one lineage', async () => {
    const { key } = await xmesh.settleMission(
      (await xmesh.runMissionUntilReviewed(buildObjectedOffer('Too terse.'))).key,
    );
    await xmesh.postRuling(key, 'validated');
    const { blocks } = await xmesh.getMissionResource(key, 'blocks');
    const { nodes } = await xmesh.get('/api/nodes');
    expect(blocks.map(({ categories }) => categories.intent.text).join()).toBe(
      'offer,accept,completion,verdict,ruling',
    );
    for (const [index, block] of blocks.entries()) {
      verifyBlock(block, nodes);
      if (index > 0) expect(block.metadata.lineage.parents).toContain(blocks[index - 1].metadata.key);
    }
  });

  test('a deep report reads the booked files and has no side effects', async () => {
    const answer = `echo x > plan.md; printf '{"type":"result","text":"It says %s"}\\n' "$(cat plan.md)"`;
    const doer = `if [ $XMESH_ROLE = analyst ]; then ${answer}; else ${PASSING_DOER_SCRIPT}; fi`;
    const { key, workspace } = await xmesh.settleMission(
      (await xmesh.runMissionUntilReviewed(buildObjectedOffer('Too terse.', { doer }))).key,
    );
    const groups = await xmesh.get('/api/eod/harness');
    const deep = await xmesh.waitForReview((await xmesh.postMissionAction(key, 'rca/deep', {}, agent)).key);
    expect(deep).toMatchObject({ trigger: 'agent', provisional: null, review: { state: 'unstaffed', verdicts: [] } });
    expect((await xmesh.getMissionResource(key, 'rca')).deep).toEqual({
      key: deep.key,
      status: 'delivered',
      answer: 'It says ROLLBACK',
    });
    expect(await xmesh.runEndOfDay()).toMatchObject({ matched: 0, breaks: 0, noCounterparty: 0, pending: 0 });
    expect([await xmesh.get('/api/eod/harness'), await xmesh.getAttentionKind(deep.key)]).toEqual([groups, undefined]);
    expect([(await xmesh.getMission(key)).queued, readFileSync(join(workspace, 'plan.md'), 'utf8')]).toEqual([
      true,
      'ROLLBACK\n',
    ]);
  });
});

const rubric = readFileSync('resources/rubric.md', 'utf8');

test('an equivalent or invalid override leaves the harness stamp unchanged', async () => {
  const { current: initialStamp } = await xmesh.get('/api/eod/harness');
  overrideResources({ 'rubric.md': `\uFEFF${rubric.replaceAll('\n', '\r\n')}`, 'constitution.md': '(a) Be good.\n' });
  expect((await xmesh.get('/api/eod/harness')).current).toBe(initialStamp);
  await xmesh.runMissionUntilReviewed();
  expect(xmesh.getLog().match(/constitution\.md is ignored/g)).toHaveLength(1);
});

test('the harness report has one group for each edit of the rubric', async () => {
  await xmesh.runMissionUntilReviewed();
  const { current: initialStamp, groups } = await xmesh.get('/api/eod/harness');
  overrideResources({ 'rubric.md': `${rubric}\nR99. Count the owners.\n` });
  const usage = { input: 1, output: 1, usd: 0.25 };
  const critic = `${buildBriefContainsScript('Count the owners.')} && ${buildMessageScript({ type: 'result', verdict: 'approve', text: 'Fine.', usage })}`;
  const buildPricedOffer = (work) =>
    buildScriptedOffer({ doer: `${work}; ${buildMessageScript({ type: 'result', text: 'Done.', usage })}`, critic });
  const [{ harness }] = await Promise.all(
    [PASSING_DOER_SCRIPT, ':'].map((work) => xmesh.runMissionUntilReviewed(buildPricedOffer(work))),
  );
  const report = await xmesh.get('/api/eod/harness');
  expect(report).toMatchObject({
    current: harness.stamp,
    groups: [groups[0], { bookings: 2, matched: 1, breaks: 1, approvals: 2, matchedRate: 0.5, usdPerMatched: 1 }],
  });
  expect(report.groups[1].matchedRateInterval.low).toBeCloseTo(0.0945, 3);
  expect(groups[0].usdPerMatched).toBeNull();
  expect(harness.stamp.split(' ').filter((part) => !initialStamp.includes(part))).toEqual([
    expect.stringMatching(/^r=/),
  ]);

  const usedStamps = [initialStamp, harness.stamp];
  for (const edit of ['One', 'Two', 'Three']) {
    overrideResources({ 'rubric.md': `${rubric}\nR99. ${edit} more thing.\n` });
    usedStamps.push((await xmesh.runMissionUntilReviewed()).harness.stamp);
  }
  const listStamps = async () => (await xmesh.get('/api/eod/harness')).groups.map(({ stamp }) => stamp);
  expect(await listStamps()).toEqual(usedStamps);
  overrideResources({ 'rubric.md': rubric });
  expect(await listStamps()).toEqual([...usedStamps.slice(1), initialStamp]);
});

describe('standing rooms', () => {
  const ROOM = { name: 'database', charter: 'Schema changes, migrations and query tuning for our Postgres database.' };
  const LESSON = 'The migration locks the orders table: build the index concurrently.';
  const buildMigrationIntent = (table) =>
    `Write a Postgres schema migration that adds an index to the ${table} table in the database`;
  const buildBriefPrintingOffer = (intent) =>
    buildScriptedOffer({ intent, doer: `printf '%s\\n' "$brief"; ${PASSING_DOER_SCRIPT}` });
  const listLessonMissions = async () => (await xmesh.get('/api/rooms')).rooms[0].lessons.map(({ mission }) => mission);

  beforeAll(() => xmesh.post('/api/rooms', ROOM));

  test('a duplicate room name is refused', async () => {
    expect(await xmesh.postExpectingError('/api/rooms', ROOM)).toBe('409 duplicate');
  });

  test('an upheld objection is in the brief of only similar missions, after a restart', async () => {
    const { key, room } = await xmesh.settleMission(
      (await xmesh.runMissionUntilReviewed(buildObjectedOffer(LESSON, { intent: buildMigrationIntent('orders') }))).key,
    );
    expect([room, await listLessonMissions()]).toEqual(['database', []]);
    await xmesh.postRuling(key, 'dismissed');
    await xmesh.restart();

    const similar = await xmesh.runMissionUntilReviewed(buildBriefPrintingOffer(buildMigrationIntent('invoices')));
    const unrelated = await xmesh.runMissionUntilReviewed(
      buildBriefPrintingOffer('Translate the welcome email into French'),
    );
    expect(await xmesh.getEvidenceText(similar.key)).toContain(`${LESSON} (from ${key})`);
    expect(await xmesh.getEvidenceText(unrelated.key)).not.toContain(LESSON);
    expect(unrelated).toMatchObject({ room: unrelated.key, roomsAsked: [{ room: 'database', admitted: false }] });
  });

  test('a match adds a lesson, which a late dismissal retracts', async () => {
    const doer = `${PASSING_DOER_SCRIPT}; ${buildMessageScript({ type: 'result', text: 'Added the index in its own migration.' })}`;
    const { key } = await xmesh.settleMission(
      (await xmesh.runMissionUntilReviewed(buildScriptedOffer({ intent: buildMigrationIntent('users'), doer }))).key,
    );
    expect(await listLessonMissions()).toContain(key);
    await xmesh.postRuling(key, 'dismissed');
    expect(await listLessonMissions()).not.toContain(key);
  });
});
