import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Context } from '@temporalio/activity';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { toSearchAttributePairs } from '../../../workflows/search-attributes.ts';
import { startTemporalEnvironment } from '../../helpers/servers/temporal-environment.ts';
import { getBuildDirectory } from '../../helpers/service/build-directory.ts';

const TASK_QUEUE = 'mission-workflow-test';
const WAIT_OPTIONS = { timeout: 30_000, interval: 25 };
const MATCHED = { outcome: 'matched', reason: null, ruling: null };

const createSlot = (id, role, settleMs = 60_000) => ({ id, role, taskQueue: TASK_QUEUE, settleMs });
const createState = (version, stage, fields = {}) => ({
  version,
  stage,
  slots: [],
  outcome: null,
  reason: null,
  ruling: null,
  ...fields,
});
const FILLING = createState(2, 'filling', { slots: [createSlot(2, 'doer')] });
const REVIEWING = createState(4, 'reviewing', { slots: [createSlot(4, 'critic')] });
const AWAITING_EOD = createState(9, 'awaiting-eod');
const SETTLED = createState(9, 'settled', MATCHED);

const ACTIVITY_NAMES = [
  'loadMissionState',
  'fillMission',
  'reviewMission',
  'applyRuling',
  'applyReplay',
  'applyAbandon',
];
const mocksByKey = new Map();
let environment;
let stopEnvironment;
let worker;
let workerStopped;

beforeAll(async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR', () => {}) });
  ({ environment, stopEnvironment } = await startTemporalEnvironment());
  const activities = ACTIVITY_NAMES.map((name) => [name, async (key, ...args) => mocksByKey.get(key)[name](...args)]);
  worker = await Worker.create({
    connection: environment.nativeConnection,
    taskQueue: TASK_QUEUE,
    workflowBundle: { codePath: join(await getBuildDirectory(), 'workflows.js') },
    activities: Object.fromEntries(activities),
    maxHeartbeatThrottleInterval: '100 milliseconds',
  });
  workerStopped = worker.run();
});
afterAll(async () => {
  worker.shutdown();
  await workerStopped;
  await stopEnvironment();
});

/** Starts a run with mock activities. Each returns `SETTLED` unless `implementations` overrides it. */
async function startRun(initialState, implementations = {}, startOptions = {}) {
  const key = randomUUID();
  const mocks = Object.fromEntries(
    ACTIVITY_NAMES.map((name) => [name, vi.fn(implementations[name] ?? (() => SETTLED))]),
  );
  mocksByKey.set(key, mocks);
  const options = { workflowId: key, taskQueue: TASK_QUEUE, args: [key, initialState], ...startOptions };
  return { mocks, run: await environment.client.workflow.start('mission', options) };
}

const listCalledActivities = (mocks) => ACTIVITY_NAMES.filter((name) => mocks[name].mock.calls.length > 0);
const waitForCall = (mock) => vi.waitFor(() => expect(mock).toHaveBeenCalled(), WAIT_OPTIONS);
const waitForMemoStage = (run, stage) =>
  vi.waitFor(async () => expect((await run.describe()).memo.XmeshStage).toBe(stage), WAIT_OPTIONS);

test('reaches awaiting-eod with two activities', async () => {
  const { run, mocks } = await startRun(FILLING, { fillMission: () => REVIEWING, reviewMission: () => AWAITING_EOD });
  await waitForMemoStage(run, 'awaiting-eod');
  expect(listCalledActivities(mocks)).toEqual(['fillMission', 'reviewMission']);
});

test.each([
  ['reviewing', REVIEWING, ['reviewMission']],
  ['settled', SETTLED, []],
])('skips the phases before its initial stage, %s', async (_stage, initialState, expected) => {
  const { run, mocks } = await startRun(initialState);
  await run.result();
  expect(listCalledActivities(mocks)).toEqual(expected);
});

test('returns the outcome after a refresh signal finds the mission settled', async () => {
  const { run } = await startRun(AWAITING_EOD);
  await run.signal('refresh');
  expect(await run.result()).toEqual(MATCHED);
});

test('fills a waiting mission after a refresh signal finds its slot', async () => {
  const { run, mocks } = await startRun(createState(1, 'offered'), { loadMissionState: () => FILLING });
  await run.signal('refresh');
  await run.result();
  expect(mocks.fillMission.mock.calls).toEqual([[2]]);
});

test('fills with a new slot while the activity of a revoked slot is still pending', async () => {
  let finishRevokedActivity;
  const revokedActivity = new Promise((resolve) => {
    finishRevokedActivity = () => resolve(SETTLED);
  });
  const { run, mocks } = await startRun(FILLING, {
    fillMission: (slotId) => (slotId === 2 ? revokedActivity : SETTLED),
    loadMissionState: () => createState(5, 'filling', { slots: [createSlot(5, 'doer')] }),
  });
  await waitForCall(mocks.fillMission);
  await run.signal('refresh');
  await run.result().finally(finishRevokedActivity);
  expect(mocks.fillMission.mock.calls).toEqual([[2], [5]]);
});

test('runs the reviewers concurrently', async () => {
  const slots = [createSlot(4, 'critic'), createSlot(5, 'lens:security')];
  let startedCount = 0;
  async function reviewMission() {
    startedCount += 1;
    await vi.waitFor(() => expect(startedCount).toBe(2), WAIT_OPTIONS);
    return SETTLED;
  }
  const { run } = await startRun(createState(5, 'reviewing', { slots }), { reviewMission });
  expect(await run.result()).toEqual(MATCHED);
});

test('cancels a review when its settle window elapses', async () => {
  async function reviewMission() {
    const context = Context.current();
    const timer = setInterval(() => context.heartbeat(), 50);
    await context.cancelled.finally(() => clearInterval(timer));
  }
  const initialState = createState(4, 'reviewing', { slots: [createSlot(4, 'critic', 1500)] });
  const { run } = await startRun(initialState, { reviewMission });
  await run.result();
  const { events } = await run.fetchHistory();
  expect(events.filter((event) => event.activityTaskCancelRequestedEventAttributes)).toHaveLength(1);
});

test('returns from awaiting-eod to reviewing for a new review round', async () => {
  const secondRound = createState(10, 'reviewing', { slots: [createSlot(10, 'critic')] });
  const { run, mocks } = await startRun(AWAITING_EOD, {
    loadMissionState: () => secondRound,
    reviewMission: () => createState(11, 'settled'),
  });
  await run.signal('refresh');
  await run.result();
  expect(mocks.reviewMission.mock.calls).toEqual([[10]]);
});

test('ignores a state that is older than its current state', async () => {
  const { run, mocks } = await startRun(AWAITING_EOD, { applyReplay: () => REVIEWING });
  await run.signal('replay', {});
  await waitForCall(mocks.applyReplay);
  await run.signal('refresh');
  await run.result();
  expect(mocks.reviewMission).not.toHaveBeenCalled();
});

test.each([
  ['ruling', 'applyRuling'],
  ['replay', 'applyReplay'],
  ['abandon', 'applyAbandon'],
])('passes the payload of the %s signal to %s', async (signalName, activityName) => {
  const { run, mocks } = await startRun(AWAITING_EOD);
  await run.signal(signalName, { signature: 'signed' });
  await run.result();
  expect(mocks[activityName].mock.calls).toEqual([[{ signature: 'signed' }]]);
});

test('ignores a cancellation request', async () => {
  const { run } = await startRun(createState(1, 'offered'), { loadMissionState: () => FILLING });
  await run.cancel();
  await run.signal('refresh');
  expect(await run.result()).toEqual(MATCHED);
});

test('upserts search attributes if it was started with them', async () => {
  const typedSearchAttributes = toSearchAttributePairs({ XmeshStage: 'filling' });
  const { run } = await startRun(FILLING, {}, { typedSearchAttributes });
  await run.result();
  expect((await run.describe()).searchAttributes).toMatchObject({ XmeshStage: ['settled'], XmeshOutcome: ['matched'] });
});
