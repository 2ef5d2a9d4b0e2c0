import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildMessageScript, buildScriptedOffer } from '../../helpers/service/xmesh.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
});
afterAll(() => xmesh?.remove());

const createBreak = async () =>
  xmesh.settleMission((await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'touch plan.md' }))).key);
const withIdempotencyKey = (key) => ({ headers: { 'idempotency-key': key } });

describe('ifDecisionTag', () => {
  const REQUESTS = {
    validate: (key, fields) => [`/api/lifecycle/${key}`, { verdict: 'validated', ...fields }],
    dismiss: (key, fields) => [`/api/lifecycle/${key}`, { verdict: 'dismissed', ...fields }],
    replay: (key, fields) => [`/api/commissions/${key}/replay`, { ...fields }],
  };

  test.for([
    ['dismiss', 'validate'],
    ['dismiss', 'dismiss'],
    ['dismiss', 'replay'],
    ['replay', 'validate'],
    ['replay', 'replay'],
  ])('refuses to %s after an unseen %s', async ([second, first]) => {
    const { key, decisionTag } = await createBreak();
    await xmesh.post(...REQUESTS[first](key));
    expect(await xmesh.postExpectingError(...REQUESTS[second](key, { ifDecisionTag: decisionTag }))).toBe(
      '409 decision-changed',
    );
  });

  test('accepts exactly one of several concurrent requests', async () => {
    const { key, decisionTag } = await createBreak();
    const requests = ['replay', 'replay', 'validate', 'dismiss'].map((name) =>
      xmesh.request('POST', ...REQUESTS[name](key, { ifDecisionTag: decisionTag })),
    );
    expect((await Promise.all(requests)).filter(({ status }) => status === 409)).toHaveLength(3);
  });

  test.for(['dismiss', 'replay'])('returns the first response to a retried %s', async (name) => {
    const { key, decisionTag } = await createBreak();
    const sendRequest = () =>
      xmesh.post(...REQUESTS[name](key, { ifDecisionTag: decisionTag }), withIdempotencyKey('retry'));
    expect(await sendRequest()).toEqual(await sendRequest());
  });

  test('accepts the tag that was read after a ruling', async () => {
    const { key, decisionTag } = await xmesh.postRuling((await createBreak()).key, 'validated');
    expect((await xmesh.post(...REQUESTS.dismiss(key, { ifDecisionTag: decisionTag }))).authority).toBe(0);
  });

  test('refuses to grant a card after an unseen replay', async () => {
    const { key, decisionTag } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability: 'network' }) }),
    );
    await xmesh.postMissionAction(key, 'replay');
    const body = { decision: 'granted', ifDecisionTag: decisionTag };
    expect(await xmesh.postExpectingError(`/api/approvals/${key.replace('mission', 'card')}`, body)).toBe(
      '409 decision-changed',
    );
  });
});

describe('note', () => {
  const listNotes = async (key) =>
    (await xmesh.getMissionResource(key, 'events')).events
      .filter(({ kind }) => kind === 'note')
      .map(({ text }) => text);

  test.for(['review', 'rca/deep'])('is recorded once for a retried %s', async (route) => {
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'true' }));
    for (const _attempt of [1, 2])
      await xmesh.postMissionAction(key, route, { note: ' flaky critic ' }, withIdempotencyKey('retry'));
    expect(await listNotes(key)).toEqual(['flaky critic']);
  });

  test('is not recorded for a refused action', async () => {
    const { key } = await xmesh.runMissionUntilReviewed();
    await xmesh.postMissionActionExpectingError(key, 'release', { note: 'too late' });
    expect(await listNotes(key)).toEqual([]);
  });

  test('is redacted', async () => {
    expect((await xmesh.post('/api/eod', { note: `use ${xmesh.passcode}` })).note.text).toBe('use [masked]');
  });

  test('passes verify', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability: 'network' }) }),
    );
    await xmesh.post(`/api/approvals/${key.replace('mission', 'card')}`, { decision: 'denied', note: 'no' });
    await xmesh.postMissionAction(key, 'rca/deep', { note: 'why' });
    await xmesh.post('/api/eod', { note: 'early' });
    expect(await xmesh.runCli(['verify'])).toMatchObject({ code: 0 });
  });
});
