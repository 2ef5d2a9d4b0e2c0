import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  buildScriptedOffer,
  PASSING_DOER_SCRIPT,
  SCRIPTED_MIND_SETTINGS,
  waitUntil,
} from '../test/helpers/service/xmesh.ts';
import { generateFiles, initializeRepository, runShell } from './generated-files.ts';
import { measureMedians, measureMs, type ResultRow, withMaximumRatio } from './measure.ts';
import { startBenchmarkService } from './service.ts';

type Service = Awaited<ReturnType<typeof startBenchmarkService>>;

const TRACKED_FILES = 20_000;
const DEPENDENCY_FILES = 20_000;
const DEPENDENCY_BYTES = 300_000_000;
const CONCURRENT_MISSIONS = 8;
const MAX_RATIO = 1.5;
const CHECK_ALLOWANCE_MS = 300;
const START_TIMEOUT_MS = 600_000;

const GO_MODULE_FILES = {
  'go.mod': 'module example.com/sum\n\ngo 1.18\n',
  'sum.go': 'package sum\n\nfunc Add(a, b int) int { return a + b }\n',
  'sum_test.go': 'package sum\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }\n',
};
const GO_CHECK = 'go test -count=1 ./...';

async function waitForMatch({ callApi }: Service, key: string): Promise<void> {
  const mission = await callApi('GET', `/api/commissions/${key}?wait=600`);
  if (mission.provisional?.outcome !== 'matched') throw new Error(`${key} did not match: ${JSON.stringify(mission)}`);
}

/** Times `missionCount` concurrent offers until the last doer starts, and as many concurrent `git worktree add`. */
async function measureDoerStart(service: Service, workspace: string, missionCount: number) {
  const signalDirectory = fs.mkdtempSync(join(service.xmesh.env.XMESH_MIND_PATHS, 'round-'));
  const startFiles = Array.from({ length: missionCount }, (_, index) => join(signalDirectory, `started-${index}`));
  const releaseFile = join(signalDirectory, 'released');
  const offerMission = (startFile: string) => {
    // Each doer waits, so that no booking competes with a later start.
    const doer = `: > ${startFile}; until [ -e ${releaseFile} ]; do sleep 0.5; done; test -d node_modules/package-0 && ${PASSING_DOER_SCRIPT}`;
    return service.callApi('POST', '/api/commissions', buildScriptedOffer({ workspace, doer, isolation: 'worktree' }));
  };
  const addWorktree = (startFile: string) => runShell(workspace, `git worktree add -q --detach ${startFile}-bare`);

  // Each side starts with no dirty pages of the other. Nothing is deleted before both are measured.
  await runShell(workspace, 'sync');
  const baseline = await measureMs(() => Promise.all(startFiles.map(addWorktree)));
  await runShell(workspace, 'sync');
  const offeredAtMs = Date.now();
  const missions = await Promise.all(startFiles.map(offerMission));
  const matches = Promise.all(missions.map(({ key }) => waitForMatch(service, key)));
  // A mission that fails before its doer starts rejects `matches`.
  await Promise.race([
    matches,
    waitUntil(() => startFiles.every(fs.existsSync), 'every doer to start', START_TIMEOUT_MS),
  ]);
  const ours = Math.max(...startFiles.map((startFile) => fs.statSync(startFile).mtimeMs)) - offeredAtMs;

  fs.writeFileSync(releaseFile, '');
  await matches;
  const isRemoved = ({ key }) => !fs.existsSync(join(service.xmesh.stateDirectory, 'workspaces/worktrees', key));
  for (const mission of missions)
    await waitUntil(() => isRemoved(mission), 'the removal of a worktree', START_TIMEOUT_MS);
  return { ours, baseline, unit: 'ms' };
}

/** The time that a `run` check adds to a mission, against the command in the checkout. Both follow an edit. */
async function measureGoCheck(service: Service): Promise<ResultRow> {
  const workspace = service.xmesh.createWorkspace();
  for (const [name, content] of Object.entries(GO_MODULE_FILES)) fs.writeFileSync(join(workspace, name), content);
  await initializeRepository(workspace);
  const buildEditScript = () => `echo 'var _ = ${performance.now()}' >> sum.go`;
  const measureMissionMs = (criteria: string) =>
    measureMs(async () => {
      const offer = buildScriptedOffer({ workspace, criteria, doer: buildEditScript() });
      await waitForMatch(service, (await service.callApi('POST', '/api/commissions', offer)).key);
    });
  const runRound = async () => {
    await runShell(workspace, buildEditScript());
    const baseline = await measureMs(() => runShell(workspace, GO_CHECK, service.xmesh.env));
    const withCheckMs = await measureMissionMs(`CHECK: run ${GO_CHECK}`);
    return { ours: withCheckMs - (await measureMissionMs('CHECK: contains sum.go Add')), baseline };
  };
  await runRound();
  const { ours, baseline } = await measureMedians(5, runRound);
  return {
    measure: `a \`run\` check with a warm cache, against \`${GO_CHECK}\``,
    ours,
    baseline,
    unit: 'ms',
    target: `≤ ${MAX_RATIO}× + ${CHECK_ALLOWANCE_MS} ms`,
    met: ours <= MAX_RATIO * baseline + CHECK_ALLOWANCE_MS,
  };
}

/** Times worktree missions through the built service, beside `git worktree add` and a native test run. */
export async function measureWorktrees(): Promise<ResultRow[]> {
  const goPath = execFileSync('sh', ['-c', 'command -v go || :'], { encoding: 'utf8' }).trim();
  const signalRoot = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'xmesh-bench-')));
  const service = await startBenchmarkService({
    ...SCRIPTED_MIND_SETTINGS,
    XMESH_MIND_PATHS: signalRoot,
    XMESH_MIND_SLOTS: String(CONCURRENT_MISSIONS),
  });
  try {
    if (goPath) fs.symlinkSync(goPath, join(service.xmesh.home.bin, 'go'));
    const workspace = service.xmesh.createWorkspace();
    generateFiles(workspace, TRACKED_FILES);
    generateFiles(join(workspace, 'node_modules'), DEPENDENCY_FILES, DEPENDENCY_BYTES / DEPENDENCY_FILES);
    await initializeRepository(workspace);
    const first = await measureDoerStart(service, workspace, 1);
    const concurrent = await measureDoerStart(service, workspace, CONCURRENT_MISSIONS);
    if (!goPath) console.error('The row of the `run` check is skipped: `go` is not on PATH.');
    return [
      withMaximumRatio(MAX_RATIO, {
        measure: "offer to the doer's start, first mission, against `git worktree add`",
        ...first,
      }),
      withMaximumRatio(MAX_RATIO, { measure: 'the same for eight at once, against eight', ...concurrent }),
      ...(goPath ? [await measureGoCheck(service)] : []),
    ];
  } finally {
    await service.xmesh.remove();
    await runShell(tmpdir(), `rm -rf '${signalRoot}'`);
  }
}
