import { expect, test } from 'vitest';
import { createBaselineCache } from '../../../src/grading/baselines.ts';

const buildBaseline = (passed) => ({ runs: [{ passed, report: null }], isBuilt: false });

test.each([
  [false, 1],
  [null, 2],
])('a baseline whose result is %s runs %i time(s) for two missions in a row', async (passed, expectedRunCount) => {
  const cache = createBaselineCache();
  let runCount = 0;
  const run = async () => {
    runCount += 1;
    return buildBaseline(passed);
  };
  for (let index = 0; index < 2; index++) await cache.get('key', new AbortController().signal, run);
  expect(runCount).toBe(expectedRunCount);
});

test('a shared baseline is stopped only when its last mission has ended', async () => {
  const cache = createBaselineCache();
  const missions = [new AbortController(), new AbortController()];
  const runSignals = [];
  const results = missions.map(({ signal }) =>
    cache.get('key', signal, (runSignal) => new Promise(() => runSignals.push(runSignal))),
  );
  const abortedStates = missions.map((mission) => {
    mission.abort();
    return runSignals.map(({ aborted }) => aborted);
  });
  await Promise.allSettled(results);
  expect(abortedStates).toEqual([[false], [true]]);
});
