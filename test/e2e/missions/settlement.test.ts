import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  buildBriefContainsScript,
  buildWaitForFileScript,
  startContractCheckedXmesh,
} from '../../helpers/service/contract-checked-xmesh.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  waitUntil,
} from '../../helpers/service/xmesh.ts';

// Every request in this file is sent with plain `curl -d`.

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh({ XMESH_MIND_SLOTS: '8' }, { curl: true });
});
afterAll(() => xmesh?.remove());

/** Restarts the service with `settings` until the current test ends. */
async function restartForTest(settings) {
  await xmesh.runEndOfDay();
  await xmesh.restart('SIGTERM', settings);
  onTestFinished(async () => {
    for (const name of Object.keys(settings)) delete xmesh.env[name];
    await xmesh.restart();
  });
}

const OBJECTED_OFFER = buildScriptedOffer({ critic: buildVerdictScript('object', 'The plan names no owner.') });
const FILE_CHECKS_ONLY_REASON = 'delivered on file-existence checks only — no substantive check ran';

describe('one end-of-day page', () => {
  const CASES = [
    ['good work', buildScriptedOffer(), 'approved', 'matched', null],
    [
      'a doer that fails',
      buildScriptedOffer({ doer: 'exit 3' }),
      'unstaffed',
      'no-counterparty',
      'booked root-cause (failed)',
    ],
    [
      'a failed check',
      buildScriptedOffer({ doer: 'touch plan.md' }),
      'approved',
      'break',
      'delivered with 1/2 checks passing',
    ],
    [
      'no changes and an objection',
      buildScriptedOffer({
        doer: 'echo done',
        critic: buildVerdictScript('object'),
        criteria: 'CHECK: contains a.txt X',
      }),
      'objected',
      'break',
      'delivered with 0/1 checks passing',
    ],
    [
      'a scaffold',
      buildScriptedOffer({ doer: `printf 'Status: draft\\nROLLBACK\\n' > plan.md` }),
      'approved',
      'break',
      'delivered with 1/2 checks passing',
    ],
    [
      'file checks only',
      buildScriptedOffer({ criteria: 'CHECK: file plan.md' }),
      'approved',
      'break',
      FILE_CHECKS_ONLY_REASON,
    ],
    ['no checks', buildScriptedOffer({ criteria: 'Make it good.' }), 'approved', 'break', FILE_CHECKS_ONLY_REASON],
    ['an objection', OBJECTED_OFFER, 'objected', 'break', '1 critic objection(s) against a delivery'],
    ...[
      ['unreadable', 'echo I cannot approve this'],
      ['unavailable', 'exit 1'],
      ['unable', buildVerdictScript('unable')],
    ].map(([state, critic]) => [
      `invariant 3: a review that is ${state}`,
      buildScriptedOffer({ critic }),
      state,
      'no-counterparty',
      `review ${state}`,
    ]),
  ];
  let unsettledMissions;
  let pages;
  let nonEmptyPage;
  let initialAuthority;
  let paidAuthority;
  beforeAll(async () => {
    // Settles the bookings of other tests, which would otherwise be on this page.
    await xmesh.runEndOfDay();
    initialAuthority = await xmesh.getTotalAuthority();
    unsettledMissions = await Promise.all(CASES.map(([, offer]) => xmesh.runMissionUntilReviewed(offer)));
    expect(await xmesh.getTotalAuthority()).toBe(initialAuthority);
    pages = await Promise.all([1, 2, 3].map(() => xmesh.runEndOfDay()));
    nonEmptyPage = pages.find(({ matched }) => matched > 0);
    paidAuthority = (await xmesh.getTotalAuthority()) - initialAuthority;
  });

  test.for(CASES.map((testCase, index) => [testCase[0], index]))('%s', async ([, index]) => {
    const [, , state, outcome, reason] = CASES[index];
    const { key } = unsettledMissions[index];
    expect(unsettledMissions[index]).toMatchObject({
      review: { state },
      provisional: { outcome, reason },
      settlement: null,
    });
    expect((await xmesh.getMission(key)).settlement).toMatchObject({ outcome, reason, paid: outcome === 'matched' });
    expect((await xmesh.findQueuedBreak(key))?.reason).toBe(outcome === 'break' ? reason : undefined);
    expect(Boolean(await xmesh.getAttentionKind(key))).toBe(outcome === 'no-counterparty');
  });

  test('invariant 5: exactly one of three concurrent end-of-day runs settles each booking', async () => {
    const lines = await Promise.all(pages.map(({ id }) => xmesh.get(`/api/eod/${id}/lines`)));
    const keys = lines.flatMap((page) => page.lines.map(({ key }) => key));
    expect(keys.sort()).toEqual(unsettledMissions.map(({ key }) => key).sort());
  });

  test('the page counts each outcome', async () => {
    expect(nonEmptyPage).toMatchObject({ matched: 1, breaks: 6, noCounterparty: 4, pending: 0 });
  });

  test('the page warns of reviews with no verdict', async () => {
    expect(nonEmptyPage.warning).toMatch(/gave no verdict on 3 of 10/);
  });

  test('the page can be read by its id', async () => {
    expect(await xmesh.get(`/api/eod/${nonEmptyPage.id}`)).toEqual(nonEmptyPage);
  });

  test('only the match is paid', async () => {
    expect(paidAuthority).toBe(1);
  });

  test('a booking with no counterparty cannot be ruled on', async () => {
    expect(await xmesh.postExpectingError(`/api/lifecycle/${unsettledMissions[1].key}`, { verdict: 'validated' })).toBe(
      '409 not-rulable',
    );
  });
});

test('invariant 6: a provisional break is unpaid and needs attention', async () => {
  const { key, authority } = await xmesh.runMissionUntilReviewed(OBJECTED_OFFER);
  expect([authority, await xmesh.getAttentionKind(key)]).toEqual([0, 'provisional-break']);
});

test('refuses a ruling before end of day', async () => {
  const { key } = await xmesh.runMissionUntilReviewed(OBJECTED_OFFER);
  const earlyRuling = await xmesh.request('POST', `/api/lifecycle/${key}`, { verdict: 'validated' });
  expect([earlyRuling.status, earlyRuling.body.error.message]).toEqual([409, expect.stringMatching(/run end of day/i)]);
});

test('invariant 6: authority follows the latest ruling, between 0 and 1', async () => {
  const { key } = await xmesh.settleMission((await xmesh.runMissionUntilReviewed(OBJECTED_OFFER)).key);
  const initialAuthority = await xmesh.getTotalAuthority();
  const { path, body } = (await xmesh.findQueuedBreak(key)).exits.validated;
  await Promise.all([1, 2, 3].map(() => xmesh.post(path, body)));
  expect([await xmesh.getTotalAuthority(), await xmesh.findQueuedBreak(key)]).toEqual([
    initialAuthority + 1,
    undefined,
  ]);
  for (const [ruling, expectedAuthority] of [
    ['dismissed', 0],
    ['dismissed', 0],
    [' Validated', 1],
  ]) {
    expect([(await xmesh.postRuling(key, ruling)).authority, await xmesh.getTotalAuthority()]).toEqual([
      expectedAuthority,
      initialAuthority + expectedAuthority,
    ]);
  }
  const { events } = await xmesh.getMissionResource(key, 'events');
  expect(events.filter(({ kind }) => kind === 'ruling')).toHaveLength(3);
});

test('dismissing a match queues a late break, with its settlement unchanged, until a second dismissal', async () => {
  const { key, settlement } = await xmesh.settleMission((await xmesh.runMissionUntilReviewed()).key);
  const initialAuthority = await xmesh.getTotalAuthority();
  expect(await xmesh.postRuling(key, 'dismissed', 'wrong table')).toMatchObject({ settlement, authority: 0 });
  expect(settlement).toMatchObject({ outcome: 'matched', paid: true });
  expect(await xmesh.findQueuedBreak(key)).toMatchObject({
    late: true,
    reason: expect.stringContaining('wrong table'),
  });
  for (const _attempt of [2, 3]) {
    await xmesh.postRuling(key, 'dismissed');
    expect([await xmesh.findQueuedBreak(key), await xmesh.getTotalAuthority()]).toEqual([
      undefined,
      initialAuthority - 1,
    ]);
  }
});

const OFFER_FIXED_BY_FEEDBACK = buildScriptedOffer({
  doer: `touch plan.md; if ${buildBriefContainsScript('1/2 checks passing')}; then ${PASSING_DOER_SCRIPT}; fi`,
});

test("an operator's replay receives its parent's failed checks and supersedes the break", async () => {
  const { key } = await xmesh.settleMission((await xmesh.runMissionUntilReviewed(OFFER_FIXED_BY_FEEDBACK)).key);
  const replay = await xmesh.replayUntilReviewed(key);
  expect(replay).toMatchObject({ parent: key, provisional: { outcome: 'matched' } });
  expect(await xmesh.getMission(key)).toMatchObject({ replay: replay.key, queued: false, authority: 0 });
});

test('a break that an operator replayed before settlement is not queued', async () => {
  const { key } = await xmesh.runMissionUntilReviewed(OBJECTED_OFFER);
  const replay = await xmesh.replayUntilReviewed(key);
  expect(await xmesh.settleMission(key)).toMatchObject({ settlement: { outcome: 'break' }, queued: false });
  expect(await xmesh.findQueuedBreak(replay.key)).toBeDefined();
});

test("after an agent's replay a break stays queued until a descendant is a break or a match", async () => {
  const agent = { token: xmesh.agentPasscode };
  const criticScript = join(xmesh.createWorkspace(), 'critic.sh');
  writeFileSync(criticScript, buildVerdictScript('object'));
  const { key } = await xmesh.settleMission(
    (await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: `. ${criticScript}` }), agent)).key,
  );
  writeFileSync(criticScript, 'exit 1');
  const unreviewed = await xmesh.replayUntilReviewed(key, {}, agent);
  expect((await xmesh.settleMission(key)).queued).toBe(true);
  writeFileSync(criticScript, buildVerdictScript('object'));
  const objected = await xmesh.replayUntilReviewed(unreviewed.key, {}, agent);
  expect([(await xmesh.settleMission(key)).queued, (await xmesh.getMission(objected.key)).queued]).toEqual([
    false,
    true,
  ]);
  writeFileSync(criticScript, buildVerdictScript('approve'));
  await xmesh.replayUntilReviewed(objected.key, {}, agent);
  expect((await xmesh.settleMission(objected.key)).queued).toBe(false);
});

describe('abandon', () => {
  async function startBlockedDoer() {
    const workspace = xmesh.createWorkspace();
    const { key } = await xmesh.createOffer(
      buildScriptedOffer({ workspace, doer: 'echo half > half.txt; echo begun; sleep 300' }),
    );
    await waitUntil(() => xmesh.getEvidenceText(key));
    return { key, workspace };
  }

  test('is required before an open mission can be replayed', async () => {
    const { key } = await startBlockedDoer();
    expect(await xmesh.postMissionActionExpectingError(key, 'replay')).toBe('409 still-open');
    await xmesh.postMissionAction(key, 'abandon');
  });

  test('withdraws a waiting mission with no doer and no changes', async () => {
    const { key, workspace } = await startBlockedDoer();
    const waiting = await xmesh.createOffer(buildScriptedOffer({ workspace }));
    expect(await xmesh.postMissionAction(waiting.key, 'abandon')).toMatchObject({
      status: 'withdrawn',
      changed: [],
      doer: null,
    });
    await xmesh.postMissionAction(key, 'abandon');
  });

  describe('of a running mission', () => {
    let withdrawn;
    let key;
    let workspace;
    beforeAll(async () => {
      ({ key, workspace } = await startBlockedDoer());
      withdrawn = await xmesh.postMissionAction(key, 'abandon');
    });

    test('books it as withdrawn and lists its changed files', () => {
      expect(withdrawn).toMatchObject({ status: 'withdrawn', changed: ['half.txt'] });
    });

    test('leaves its files in the workspace', () => {
      expect(readFileSync(join(workspace, 'half.txt'), 'utf8')).toBe('half\n');
    });

    test('cannot be repeated', async () => {
      expect(await xmesh.postMissionActionExpectingError(key, 'abandon')).toBe('409 already-booked');
    });

    test('settles with no counterparty', async () => {
      expect((await xmesh.settleMission(key)).settlement).toMatchObject({
        outcome: 'no-counterparty',
        reason: 'booked withdrawn',
      });
    });
  });
});

test('only missions with overlapping workspaces are serialized, in offer order', async () => {
  const parentDirectory = xmesh.createWorkspace();
  const subdirectory = join(parentDirectory, 'inner');
  const first = buildScriptedOffer({
    workspace: parentDirectory,
    doer: `mkdir inner; echo made; ${buildWaitForFileScript('go')}; echo 0 >> order`,
  });
  const keys = [(await xmesh.createOffer(first)).key];
  await waitUntil(() => xmesh.getEvidenceText(keys[0]));
  for (const [index, workspace] of [subdirectory, parentDirectory, subdirectory].entries()) {
    keys.push(
      (
        await xmesh.createOffer(
          buildScriptedOffer({ workspace, doer: `echo ${index + 1} >> ${parentDirectory}/order; touch f${index}` }),
        )
      ).key,
    );
  }
  expect((await xmesh.runMissionUntilReviewed()).status).toBe('delivered');
  expect(await xmesh.getMission(keys[1])).toMatchObject({
    status: 'offered',
    waitingFor: expect.stringContaining(keys[0]),
  });
  writeFileSync(join(parentDirectory, 'go'), '');
  const booked = await Promise.all(keys.map(xmesh.waitForReview));
  expect(readFileSync(join(parentDirectory, 'order'), 'utf8')).toBe('0\n1\n2\n3\n');
  expect(booked.slice(1).map(({ changed }) => changed)).toEqual([['f0'], ['f1', 'order'], ['f2']]);
});

test('invariant 4: a doer that prompts for input is booked without an operator', async () => {
  const prompting = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ doer: `echo 'Shall I go on?'; read answer; ${PASSING_DOER_SCRIPT}` }),
  );
  expect(prompting.status).toBe('delivered');
});

test('invariant 4: a doer that lacks a capability is booked without an operator', async () => {
  const blocked = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ doer: `${buildMessageScript({ type: 'blocked', capability: 'network' })}; sleep 300` }),
  );
  expect(blocked).toMatchObject({ status: 'root-cause', cause: 'capability' });
});

test('a mission stays unsettled while its review is pending, and an unreadable review can be rerun', async () => {
  const signalDirectory = xmesh.createWorkspace();
  const critic = `if [ -e ${signalDirectory}/again ]; then ${buildVerdictScript('approve')}; else ${buildWaitForFileScript(`${signalDirectory}/go`)}; fi`;
  const { key } = await xmesh.createOffer(buildScriptedOffer({ critic }));
  await waitUntil(async () => (await xmesh.getMission(key)).bookedAt);
  expect(await xmesh.runEndOfDay()).toMatchObject({ pending: 1 });
  expect(await xmesh.postMissionActionExpectingError(key, 'review')).toBe('409 not-reviewable');
  writeFileSync(join(signalDirectory, 'go'), '');
  expect(await xmesh.waitForReview(key)).toMatchObject({ review: { state: 'unreadable' }, settlement: null });

  writeFileSync(join(signalDirectory, 'again'), '');
  await xmesh.postMissionAction(key, 'review');
  const { review } = await xmesh.waitForReview(key);
  expect(review.verdicts.map(({ round, verdict }) => `${round} ${verdict}`)).toEqual(['1 unreadable', '2 approve']);
  expect((await xmesh.settleMission(key)).settlement.outcome).toBe('matched');
  expect(await xmesh.postMissionActionExpectingError(key, 'review')).toBe('409 not-reviewable');
});

test('invariant 3: a critic that times out is reported as silent on the page', async () => {
  await restartForTest({ XMESH_CRITIC_SETTLE_MS: '1000' });
  const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'sleep 300' }));
  expect((await xmesh.runEndOfDay()).warning).toMatch(/CRITICS WERE STAFFED AND GAVE NO VERDICTS/);
  expect((await xmesh.getMission(key)).settlement).toMatchObject({ reason: 'review silent', paid: false });
});

test('invariant 3: with no critic staffed, good work is not matched', async () => {
  await restartForTest({ XMESH_MISSION_CRITIC: '0' });
  const { key } = await xmesh.runMissionUntilReviewed();
  expect(await xmesh.postMissionActionExpectingError(key, 'review')).toBe('409 unstaffed');
  expect((await xmesh.settleMission(key)).settlement).toMatchObject({ reason: 'review unstaffed', paid: false });
});
