import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTemporalEnvironment } from '../../helpers/servers/temporal-environment.ts';
import { buildScriptedOffer, buildVerdictScript, startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

const NOTE = 'text of the private note';
const REFUSED_INTENT = 'text of the refused replay';

let temporal;
let xmesh;
let ruledMission;
let replayMission;
let refusedResponse;

beforeAll(async () => {
  temporal = await startTemporalEnvironment();
  xmesh = await startXmesh({ TEMPORAL_ADDRESS: temporal.environment.address });
  ruledMission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: buildVerdictScript('object') }));
  const { key, decisionTag } = ruledMission;
  await xmesh.runEndOfDay();
  await xmesh.post(`/api/lifecycle/${key}`, { verdict: 'validated', note: NOTE });
  await getRunResult(key);
  const { key: otherKey } = await xmesh.runMissionUntilReviewed();
  replayMission = await xmesh.waitForReview((await xmesh.post(`/api/commissions/${otherKey}/replay`)).key);
  const staleReplay = { intent: REFUSED_INTENT, ifDecisionTag: decisionTag };
  refusedResponse = await xmesh.request('POST', `/api/commissions/${otherKey}/replay`, staleReplay);
});
afterAll(() => xmesh.remove().finally(temporal.stopEnvironment));

async function getRunResult(key) {
  const { team } = await xmesh.get('/api/desk');
  return temporal.environment.client.workflow.getHandle(`${key}@${team}`).result();
}

/** Waits until the visibility query lists a run of the mission `key`, and returns the keys that it lists. */
const listKeysByQuery = (query, key) =>
  waitUntil(async () => {
    const keys = new Set();
    for await (const run of temporal.environment.client.workflow.list({ query }))
      keys.add(run.workflowId.split('@')[0]);
    return keys.has(key) && [...keys];
  });

const listFilesContaining = (directory, text) =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((path) => readFileSync(path).includes(text));

test.each(["XmeshStage = 'settled'", "XmeshOutcome = 'break'", "XmeshRuling = 'validated by operator'"])(
  '%s lists only the ruled break',
  async (query) => {
    expect(await listKeysByQuery(query, ruledMission.key)).toEqual([ruledMission.key]);
  },
);

test('XmeshWorkspace lists the missions of one workspace', async () => {
  const { key, workspace } = ruledMission;
  expect(await listKeysByQuery(`XmeshWorkspace = '${workspace}'`, key)).toEqual([key]);
});

test('XmeshParent lists the replays of one mission', async () => {
  const { key, parent } = replayMission;
  expect(await listKeysByQuery(`XmeshParent = '${parent}' AND XmeshStage = 'awaiting-eod'`, key)).toEqual([key]);
});

test("a run's result has the outcome and the ruling", async () => {
  expect(await getRunResult(ruledMission.key)).toEqual({
    outcome: 'break',
    reason: '1 critic objection(s) against a delivery',
    ruling: { verdict: 'validated', by: 'operator' },
  });
});

test("a ruling's note is not in Temporal's database", () => {
  expect(listFilesContaining(temporal.dataDirectory, NOTE)).toEqual([]);
});

test('a refusal inside the commit reaches the caller with its code', () => {
  expect(refusedResponse).toMatchObject({ status: 409, body: { error: { code: 'decision-changed' } } });
});

test("a refused replay's text is stored nowhere", () => {
  const directories = [xmesh.stateDirectory, temporal.dataDirectory];
  expect(directories.flatMap((directory) => listFilesContaining(directory, REFUSED_INTENT))).toEqual([]);
});
