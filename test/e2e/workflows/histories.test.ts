import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTemporalEnvironment } from '../../helpers/servers/temporal-environment.ts';
import { getBuildDirectory } from '../../helpers/service/build-directory.ts';
import { buildScriptedOffer, buildVerdictScript, startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

// Histories of scripted missions. After a deliberate change to a workflow, RECORD_HISTORIES=1 rewrites them.
const FIXTURE_DIRECTORY = join(import.meta.dirname, '../../fixtures/histories');

const currentHistories = {};
let cleanUp = async () => {};

async function replayHistories(histories) {
  const workflowBundle = { codePath: join(await getBuildDirectory(), 'workflows.js') };
  const replayInputs = Object.entries(histories).map(([workflowId, history]) => ({ workflowId, history }));
  const errors = {};
  for await (const { workflowId, error } of Worker.runReplayHistories({ workflowBundle }, replayInputs))
    errors[workflowId] = error?.name ?? null;
  return errors;
}

const readRecordedHistories = () =>
  Object.fromEntries(
    readdirSync(FIXTURE_DIRECTORY).map((file) => [
      file.replace('.json', ''),
      JSON.parse(readFileSync(join(FIXTURE_DIRECTORY, file), 'utf8')),
    ]),
  );

const listSteps = ({ events }) =>
  events.flatMap(
    (event) =>
      event.activityTaskScheduledEventAttributes?.activityType.name ??
      event.workflowExecutionSignaledEventAttributes?.signalName ??
      /TIMER_\w+|WORKFLOW_EXECUTION_COMPLETED/.exec(event.eventType)?.[0] ??
      [],
  );

beforeAll(async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR', () => {}) });
  const { environment, stopEnvironment } = await startTemporalEnvironment();
  cleanUp = stopEnvironment;
  const xmesh = await startXmesh({ TEMPORAL_ADDRESS: environment.address, XMESH_CRITIC_SETTLE_MS: '4000' });
  cleanUp = () => xmesh.remove().finally(stopEnvironment);

  const { workflow } = environment.client;
  const { team } = await xmesh.get('/api/desk');
  async function saveHistory(name, workflowId) {
    const run = workflow.getHandle(workflowId);
    await run.result();
    currentHistories[name] = JSON.parse(historyToJSON(await run.fetchHistory()));
  }
  const matched = await xmesh.runMissionUntilReviewed();
  const silent = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: 'sleep 60' }));
  const objected = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: buildVerdictScript('object') }));
  const abandoned = await xmesh.createOffer(buildScriptedOffer({ doer: 'echo working; sleep 60' }));
  await waitUntil(async () => (await xmesh.get(`/api/commissions/${abandoned.key}/evidence`)).steps.length);
  await xmesh.post(`/api/commissions/${abandoned.key}/abandon`);
  await xmesh.runEndOfDay();
  for (const [name, { key }] of Object.entries({ matched, silent, abandoned }))
    await saveHistory(name, `${key}@${team}`);
  await workflow.getHandle(`${objected.key}@${team}`).result();
  await xmesh.post(`/api/lifecycle/${objected.key}`, { verdict: 'dismissed' });
  await saveHistory('ruled-after-closing', `${objected.key}@${team}`);
  for await (const { workflowId } of workflow.list({ query: "WorkflowType = 'endOfDay'" }))
    await saveHistory('end-of-day', workflowId);

  if (!process.env.RECORD_HISTORIES) return;
  mkdirSync(FIXTURE_DIRECTORY, { recursive: true });
  for (const [name, history] of Object.entries(currentHistories))
    writeFileSync(join(FIXTURE_DIRECTORY, `${name}.json`), `${JSON.stringify(history)}\n`);
});
afterAll(() => cleanUp());

const REVIEW_STEPS = ['fillMission', 'TIMER_STARTED', 'reviewMission'];
const COMPLETED = 'WORKFLOW_EXECUTION_COMPLETED';
const NO_REPLAY_ERRORS = {
  abandoned: null,
  'end-of-day': null,
  matched: null,
  'ruled-after-closing': null,
  silent: null,
};

test.each([
  ['matched', [...REVIEW_STEPS, 'TIMER_CANCELED', 'refresh', COMPLETED]],
  ['silent', [...REVIEW_STEPS, 'TIMER_FIRED', 'refresh', COMPLETED]],
  ['abandoned', ['fillMission', 'abandon', 'refresh', COMPLETED]],
  ['ruled-after-closing', ['ruling', COMPLETED]],
])('the %s history has only the expected activities, timers and signals', (name, expected) => {
  expect(listSteps(currentHistories[name])).toEqual(expected);
});

test('the recorded histories replay on the workflow code', async () => {
  expect(await replayHistories(readRecordedHistories())).toEqual(NO_REPLAY_ERRORS);
});

test('the histories of this test run replay on the workflow code', async () => {
  expect(await replayHistories(currentHistories)).toEqual(NO_REPLAY_ERRORS);
});

test('a history with a different activity fails its replay', async () => {
  const json = JSON.stringify(readRecordedHistories().matched);
  const altered = JSON.parse(json.replace('{"name":"reviewMission"}', '{"name":"fillMission"}'));
  expect(await replayHistories({ altered })).toEqual({ altered: 'DeterminismViolationError' });
});
