import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { spawnXmesh } from '../test/helpers/service/xmesh.ts';
import { startTextbook } from './baselines/textbook.ts';
import {
  computeMedian,
  measureMs,
  type ResultRow,
  readResidentMb,
  withMaximumRatio,
  withMinimumRatio,
  withNoTarget,
} from './measure.ts';
import { compareReads } from './reads.ts';
import { startBenchmarkService } from './service.ts';

const TEXTBOOK_MISSIONS = 256;

const formatCount = (missions: number) => missions.toLocaleString('en');

/** Uses a child process, so that garbage collection after seeding does not affect the measurements. */
function seedInChildProcess(root: string, missions: number): void {
  const script = `import { seedRoot } from ${JSON.stringify(join(import.meta.dirname, 'seed.ts'))};
    await seedRoot(${JSON.stringify(root)}, { missions: ${missions}, settled: 0 });`;
  const { status } = spawnSync(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script], {
    stdio: 'inherit',
  });
  if (status !== 0) throw new Error('Seeding failed.');
}

async function measureTextbookSettlementRate(): Promise<number> {
  const textbook = await startTextbook();
  await textbook.missionsPerSecond(TEXTBOOK_MISSIONS);
  return textbook.settledPerSecond(TEXTBOOK_MISSIONS).finally(textbook.stop);
}

/** One end of day over the whole root, while one client reads and another runs missions. */
async function measureEndOfDay({ callApi, runMission }, missions: number): Promise<ResultRow[]> {
  await runMission();
  let isDone = false;
  const measureSlowestUntilDone = async (work) => {
    const times = [];
    while (!isDone) times.push(await measureMs(work));
    return Math.max(...times);
  };
  const concurrentLoad = Promise.all([
    measureSlowestUntilDone(() => callApi('GET', '/api/commissions?limit=20')),
    measureSlowestUntilDone(runMission),
  ]);
  let page;
  const elapsedMs = await measureMs(async () => {
    page = await callApi('POST', '/api/eod', {});
  });
  isDone = true;
  const [readMs, missionMs] = await concurrentLoad;
  const lines = page.matched + page.breaks + page.noCounterparty;
  if (lines < missions) throw new Error(`The page has ${lines} of ${missions} bookings.`);
  const baseline = await measureTextbookSettlementRate();
  return [
    withMinimumRatio(500, {
      measure: `end of day, ${formatCount(missions)} bookings on the page`,
      ours: (1000 * lines) / elapsedMs,
      baseline,
      unit: '/s',
    }),
    withNoTarget({
      measure: 'meanwhile, the slowest read against the whole end of day',
      ours: readMs,
      baseline: elapsedMs,
      unit: 'ms',
    }),
    withNoTarget({
      measure: 'meanwhile, the slowest trade against the whole end of day',
      ours: missionMs,
      baseline: elapsedMs,
      unit: 'ms',
    }),
  ];
}

async function measureStartToHealthy({ xmesh }): Promise<ResultRow> {
  const [ours, bare] = [[], []];
  for (let round = 0; round < 5; round += 1) {
    await xmesh.stop();
    const textbook = await startTextbook();
    await textbook.stop();
    bare.push(textbook.startMs);
    ours.push(await measureMs(() => xmesh.start().then(() => xmesh.get('/api/health'))));
  }
  const measure = 'start to healthy on 100,000 missions, against a bare server and worker';
  return withMaximumRatio(3, { measure, ours: computeMedian(ours), baseline: computeMedian(bare), unit: 'ms' });
}

async function measureVerify({ xmesh }, missions: number) {
  const child = await spawnXmesh(['verify'], xmesh.env);
  let peakMb = 0;
  const memorySampler = setInterval(() => {
    peakMb = Math.max(peakMb, readResidentMb([child.pid], 'VmHWM'));
  }, 100);
  const elapsedMs = await measureMs(() => child.exited);
  clearInterval(memorySampler);
  const { code, stdout } = await child.closed;
  if (code !== 0) throw new Error(`xmesh verify failed: ${stdout}`);
  return { msPerMission: elapsedMs / missions, peakMb };
}

/** What must stay flat or linear as the blotter grows, on seeded roots of 1,000, 10,000 and 100,000 missions. */
export async function measureScale(): Promise<ResultRow[]> {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-scale-'));
  const services = [];
  async function startSeededService(missions: number) {
    const root = join(directory, String(missions));
    seedInChildProcess(root, missions);
    services.push(await startBenchmarkService({ XMESH_TEAM_ROOT: root }));
    return services.at(-1);
  }
  try {
    const middle = await startSeededService(10_000);
    const rows = await measureEndOfDay(middle, 10_000);
    await middle.xmesh.stop();
    const smallVerify = await measureVerify(middle, 10_000);

    const large = await startSeededService(100_000);
    rows.push(...(await measureEndOfDay(large, 100_000)));
    const small = await startSeededService(1000);
    await small.runMission();
    await small.callApi('POST', '/api/eod', {});
    rows.push(...(await compareReads(small, large)));
    await small.xmesh.stop();
    rows.push(await measureStartToHealthy(large));
    await large.xmesh.stop();

    const largeVerify = await measureVerify(large, 100_000);
    const measure = '`xmesh verify` at 100,000 against 10,000';
    rows.push(
      withMaximumRatio(1.25, {
        measure: `${measure}: time for each mission`,
        ours: largeVerify.msPerMission,
        baseline: smallVerify.msPerMission,
        unit: 'ms',
      }),
    );
    rows.push(
      withMaximumRatio(1.25, {
        measure: `${measure}: peak memory`,
        ours: largeVerify.peakMb,
        baseline: smallVerify.peakMb,
        unit: 'MB',
      }),
    );
    return rows;
  } finally {
    for (const { xmesh } of services) await xmesh.remove();
    rmSync(directory, { recursive: true });
  }
}
