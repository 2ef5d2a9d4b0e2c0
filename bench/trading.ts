import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { measureDbos } from './baselines/dbos.ts';
import { startTextbook } from './baselines/textbook.ts';
import {
  computeMedian,
  IN_FLIGHT,
  listProcessTree,
  measureEachMs,
  measureRate,
  type ResultRow,
  readCpuMs,
  readResidentMb,
  withMaximumRatio,
  withMinimumRatio,
  withNoTarget,
} from './measure.ts';
import { startBenchmarkService } from './service.ts';

const ROUNDS = 5;
const MISSIONS_PER_ROUND = 256;
const LATENCIES_PER_ROUND = 7;
// Lets one design's deferred work, such as nodes reading their blocks, finish before the next design is measured.
const PAUSE_MS = 1500;
const MEMORY_LIMIT_MB = 600;
const IDLE_MS = 20_000;

/** Interleaves the designs, because a shared machine's speed drifts. Returns the median round of each. */
async function measureInterleaved(designs, measure: string, count: number): Promise<number[]> {
  const results = designs.map(() => []);
  for (let round = 0; round < ROUNDS; round += 1) {
    for (const [index, design] of designs.entries()) {
      results[index].push(await design[measure](count));
      await sleep(PAUSE_MS);
    }
  }
  return results.map(computeMedian);
}

async function startDesign(settings = {}) {
  const { xmesh, runMission } = await startBenchmarkService(settings);
  return {
    p50Ms: async (count) => computeMedian(await measureEachMs(count, runMission)),
    missionsPerSecond: (count) => measureRate(count, runMission),
    stop: xmesh.remove,
  };
}

/** The baseline works on all its missions at once, so xmesh gets one slot for each. The default slot count is measured too. */
export async function measureTrading(): Promise<ResultRow[]> {
  const designs = [await startTextbook(), await startDesign({ XMESH_MIND_SLOTS: `${IN_FLIGHT}` }), await startDesign()];
  for (const design of designs) await design.missionsPerSecond(MISSIONS_PER_ROUND);
  const [textbookMs, p50Ms] = await measureInterleaved(designs.slice(0, 2), 'p50Ms', LATENCIES_PER_ROUND);
  const [textbookRate, wideSlotRate, defaultSlotRate] = await measureInterleaved(
    designs,
    'missionsPerSecond',
    MISSIONS_PER_ROUND,
  );
  for (const design of designs) await design.stop();
  const dbos = await measureDbos(ROUNDS * MISSIONS_PER_ROUND);

  const rate = { unit: '/s', baseline: textbookRate };
  const latency = { unit: 'ms', baseline: textbookMs };
  return [
    withMinimumRatio(3, { measure: 'missions offered to reviewed, 32 in flight', ours: wideSlotRate, ...rate }),
    withNoTarget({ measure: 'the same through the default four slots', ours: defaultSlotRate, ...rate }),
    withMaximumRatio(0.25, { measure: 'offer to reviewed, p50, one at a time', ours: p50Ms, ...latency }),
    withNoTarget({
      measure: 'DBOS on PostgreSQL, five empty steps, 32 in flight',
      ours: dbos.missionsPerSecond,
      ...rate,
    }),
    withNoTarget({ measure: 'DBOS on PostgreSQL, p50, one at a time', ours: dbos.p50Ms, ...latency }),
  ];
}

export async function measureMemory(): Promise<ResultRow[]> {
  const { xmesh, runMission } = await startBenchmarkService();
  const buildMemoryRow = (measure) => ({
    measure,
    ours: readResidentMb(listProcessTree(xmesh.process.pid)),
    baseline: MEMORY_LIMIT_MB,
    unit: 'MB',
  });
  await sleep(3000);
  const idle = buildMemoryRow('memory of all processes, idle, against the limit');
  await measureRate(5000, runMission);
  const halfwayRow = buildMemoryRow('');
  await measureRate(5000, runMission);
  const finalRow = buildMemoryRow('the same after 10,000 missions');
  await xmesh.remove();
  return [
    withMaximumRatio(1, idle),
    withMaximumRatio(1, finalRow),
    withMaximumRatio(1.1, {
      ...finalRow,
      measure: 'level: after 10,000 against after 5,000',
      baseline: halfwayRow.ours,
    }),
  ];
}

/** The doers wait on a file, so the slots are busy at no cost until it appears. */
export async function measureQueue(): Promise<ResultRow[]> {
  const doer = 'if [ ! -e ../open ]; then read line < ../gate; fi; echo ROLLBACK > plan.md';
  const { xmesh, offerMission, callApi } = await startBenchmarkService({ XMESH_MISSION_COMMAND: doer });
  execFileSync('mkfifo', [`${xmesh.root}/missions/gate`]);
  async function measureIdleCpuMs(): Promise<number> {
    const measureCpuMs = async (waitMs) => {
      const before = readCpuMs(listProcessTree(xmesh.process.pid));
      await sleep(waitMs);
      return readCpuMs(listProcessTree(xmesh.process.pid)) - before;
    };
    // Idle begins once the last run has been started.
    for (let waits = 0; waits < 100 && (await measureCpuMs(3000)) > 150; waits += 1);
    await sleep(IDLE_MS);
    return measureCpuMs(IDLE_MS);
  }

  await measureEachMs(4, offerMission);
  const baseline = await measureIdleCpuMs();
  const keys = [];
  await measureEachMs(5000, async () => keys.push((await offerMission()).key));
  const ours = await measureIdleCpuMs();

  writeFileSync(`${xmesh.root}/missions/open`, '');
  writeFileSync(`${xmesh.root}/missions/gate`, '\n\n\n\n');
  const slotSequenceNumbers = [];
  for (const key of keys) {
    await callApi('GET', `/api/commissions/${key}?wait=600`);
    slotSequenceNumbers.push(
      (await callApi('GET', `/api/commissions/${key}/events`)).events.find(({ kind }) => kind === 'grant').seq,
    );
  }
  await xmesh.remove();
  const inOrderCount = slotSequenceNumbers.filter(
    (seq, index) => index === 0 || seq > slotSequenceNumbers[index - 1],
  ).length;
  return [
    withMaximumRatio(1, {
      measure: `CPU in ${IDLE_MS / 1000} idle seconds, 5,000 offers queued against none`,
      ours,
      baseline,
      unit: 'ms',
    }),
    withMinimumRatio(1, {
      measure: 'of those, started in offer order',
      ours: inOrderCount,
      baseline: keys.length,
      unit: 'missions',
    }),
  ];
}
