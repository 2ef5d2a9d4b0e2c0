import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildScriptedOffer, SCRIPTED_MIND_SETTINGS } from '../test/helpers/service/xmesh.ts';
import { initializeRepository, runShell } from './generated-files.ts';
import { measureMs, type ResultRow, withMaximumRatio } from './measure.ts';
import { startBenchmarkService } from './service.ts';

type Service = Awaited<ReturnType<typeof startBenchmarkService>>;

const MISSION_COUNT = 20;
const BAD_INDEX = 12;
const MAX_RUNS_WITH_BAD_MISSION = 8;
const POLL_INTERVAL_MS = 20;
/** It fails only where the first and the bad mission are combined. */
const SHARED_CHECK = 'sleep 5; test ! -e file-0 || test ! -e bad';

/** Fills independent missions on one base, and returns their keys once all have matched. */
async function createMatchedMissions({ xmesh, callApi }: Service, hasBadMission: boolean): Promise<string[]> {
  const workspace = xmesh.createWorkspace();
  fs.writeFileSync(join(workspace, 'README'), 'A project.\n');
  await initializeRepository(workspace);
  await runShell(workspace, 'git config user.name bench; git config user.email bench@localhost');
  const keys: string[] = [];
  for (let index = 0; index < MISSION_COUNT; index++) {
    const doer = `touch file-${index}${hasBadMission && index === BAD_INDEX ? ' bad' : ''}`;
    const offer = buildScriptedOffer({ workspace, doer, criteria: `CHECK: run ${SHARED_CHECK}` });
    keys.push((await callApi('POST', '/api/commissions', offer)).key);
  }
  for (const key of keys) {
    const { provisional } = await callApi('GET', `/api/commissions/${key}?wait=600`);
    if (provisional?.outcome !== 'matched') throw new Error(`${key} did not match.`);
  }
  return keys;
}

/** Lands `keys`, and returns the number of check runs that the queue reported. */
async function landMissions({ callApi }: Service, keys: string[], expectedCount: number): Promise<number> {
  let { missions } = await callApi('POST', '/api/landings', { keys });
  let runCount = 0;
  while (missions.some(({ landing }) => landing.state === 'queued')) {
    await sleep(POLL_INTERVAL_MS);
    ({ missions } = await callApi('GET', `/api/landings?keys=${keys}`));
    runCount = Math.max(runCount, Number(/\(run (\d+)\)/.exec(missions[0].progress)?.[1] ?? 0));
  }
  const landedCount = missions.filter(({ landing }) => landing.state === 'landed').length;
  if (landedCount !== expectedCount) throw new Error(`${landedCount} missions landed, not ${expectedCount}.`);
  return runCount;
}

/** Times one landing beside merges one by one, and counts its check runs. */
export async function measureLanding(): Promise<ResultRow[]> {
  const service = await startBenchmarkService({ ...SCRIPTED_MIND_SETTINGS, XMESH_MIND_SLOTS: String(MISSION_COUNT) });
  try {
    const [mergedKeys, landedKeys, mixedKeys] = [
      await createMatchedMissions(service, false),
      await createMatchedMissions(service, false),
      await createMatchedMissions(service, true),
    ];
    const baseline = await measureMs(async () => {
      for (const key of mergedKeys) await service.callApi('POST', `/api/commissions/${key}/merge`, {});
    });
    let cleanRunCount = 0;
    const ours = await measureMs(async () => {
      cleanRunCount = await landMissions(service, landedKeys, MISSION_COUNT);
    });
    const mixedRunCount = await landMissions(service, mixedKeys, MISSION_COUNT - 1);
    const buildRunRow = (measure: string, runCount: number, maxRunCount: number): ResultRow => ({
      measure,
      ours: runCount,
      baseline: MISSION_COUNT,
      unit: 'runs',
      target: `≤ ${maxRunCount}`,
      met: runCount <= maxRunCount,
    });
    return [
      withMaximumRatio(0.1, {
        measure: 'landing 20 missions with a five-second check, against merging them one by one',
        ours,
        baseline,
        unit: 'ms',
      }),
      buildRunRow('runs of that check', cleanRunCount, 1),
      buildRunRow('runs of that check, with one bad mission', mixedRunCount, MAX_RUNS_WITH_BAD_MISSION),
    ];
  } finally {
    await service.xmesh.remove();
  }
}
