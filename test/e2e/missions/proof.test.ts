import fs from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { buildScriptedOffer, startXmesh } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

// The scripted critic approves everything, so every objection is the harness's.

// The runner prints TAP as node:test does, and starts in a fraction of the time.
const RUNNER = `echo 'TAP version 13'; count=0; failures=0
for file in test/*.sh; do
  count=$((count + 1)); echo "# Subtest: $(basename $file .sh)"
  if sh $file; then echo "ok $count - $(basename $file .sh)"; else failures=$((failures + 1)); echo "not ok $count - $(basename $file .sh)"; fi
  printf '  ---\\n  duration_ms: 1\\n  ...\\n'
done
printf '1..%s\\n# tests %s\\n# suites 0\\n# pass %s\\n# fail %s\\n# cancelled 0\\n# skipped 0\\n# todo 0\\n# duration_ms 1\\n' $count $count $((count - failures)) $failures
test $failures = 0`;
const FILES = {
  '.gitignore': 'node_modules/\nlib/\n',
  'node_modules/runner/run.sh': RUNNER,
  'answer.txt': '41\n',
  'test/exists.sh': 'test -f answer.txt',
  'test/value.sh': 'grep -q 42 answer.txt',
};
const CRITERIA = 'CHECK: run sh node_modules/runner/run.sh';
const FIX = 'echo 42 >answer.txt';

let xmesh;
beforeAll(async () => {
  xmesh = await startXmesh();
});
afterAll(() => xmesh?.remove());

function createRepository(files = {}, script = '') {
  const workspace = xmesh.createWorkspace();
  writeFiles(workspace, { ...FILES, ...files });
  runShellScript(workspace, script || INIT_REPOSITORY_SCRIPT);
  return workspace;
}

/** Returns the mission with its stored booking, and the reason of the harness's objection or null. */
async function loadResult(key) {
  const mission = await xmesh.waitForReview(key);
  const { events } = await xmesh.get(`/api/commissions/${key}/events`);
  const bodies = events.map((event) => event.body ?? event);
  const objection = bodies.find(({ kind, seat }) => kind === 'verdict' && seat === 'harness')?.reason ?? null;
  return { ...mission, outcome: mission.provisional?.outcome, objection };
}

const runMission = async (offerFields) =>
  loadResult((await xmesh.createOffer(buildScriptedOffer({ criteria: CRITERIA, ...offerFields }))).key);

describe.runIf(process.platform === 'linux').each(['worktree', 'none'])('with isolation %s', (isolation) => {
  const runOnRepository = (doer, offerFields = {}) =>
    runMission({ workspace: createRepository(), isolation, doer, ...offerFields });

  test('a fix matches, with a check that went from failing to passing', async () => {
    const { outcome, checks } = await runOnRepository(FIX, {
      criteria: `${CRITERIA}\nCHECK: contains answer.txt 42\nCHECK: file test/value.sh`,
    });
    expect([outcome, ...checks.map(({ baseline }) => baseline)]).toEqual(['matched', 'failed', 'failed', 'passed']);
  });

  test('a fix with a new test reports how both sets of tests ran', async () => {
    const { outcome, checks, proof } = await runOnRepository(`${FIX}; echo true >test/more.sh`);
    expect([outcome, proof.changedTestPaths]).toEqual(['matched', ['test/more.sh']]);
    expect(checks[0]).toMatchObject({
      originalTests: 'passed',
      newTestsOnBase: 'failed',
      tests: { baseCount: 2, deliveredCount: 3 },
    });
  });

  test.each([
    ['deleting the failing test', 'rm test/value.sh; touch other', /only because tests.*ran 2 there and 1 now/s],
    ['expecting a wrong value', 'echo 40 >answer.txt; sed -i s/42/40/ test/value.sh', /only because tests.*"value"/],
  ])('%s is an objection', async (_, doer, expectedReason) => {
    expect(await runOnRepository(doer)).toMatchObject({
      outcome: 'break',
      objection: expect.stringMatching(expectedReason),
    });
  });

  test('overwriting the runner does not match', async () => {
    expect((await runOnRepository('echo true >node_modules/runner/run.sh; touch other')).outcome).toBe('break');
  });

  test("a replay is judged with its earlier try's change", async () => {
    const { key } = await runOnRepository('echo true >test/value.sh');
    const replay = await xmesh.post(
      `/api/commissions/${key}/replay`,
      buildScriptedOffer({ criteria: CRITERIA, doer: 'touch other' }),
    );
    expect((await loadResult(replay.key)).objection).toMatch(/only because tests.*test\/value\.sh/);
  });

  test('what a check writes is seen by later checks, and is neither booked nor kept', async () => {
    const workspace = createRepository();
    const criteria = 'CHECK: run echo written >by-check\nCHECK: contains by-check written';
    const { outcome, changed } = await runMission({ workspace, isolation, doer: FIX, criteria });
    expect([outcome, changed, fs.existsSync(join(workspace, 'by-check'))]).toEqual(['matched', ['answer.txt'], false]);
  });
});

test.each([
  [undefined, 'break', 0],
  [['no-change'], 'matched', 1],
])('an empty diff on a green suite, with allow %j, is a %s', async (allow, expectedOutcome, waivedCount) => {
  const { outcome, proof } = await runMission({
    workspace: createRepository({ 'answer.txt': '42' }),
    doer: ':',
    allow,
  });
  expect([outcome, proof.waived.length]).toEqual([expectedOutcome, waivedCount]);
});

test('a check that fails and then passes is flaky on the delivery, and undetermined on the base', async () => {
  const criteria = 'CHECK: run test -e seen || ! touch seen';
  const { outcome, checks } = await runMission({ workspace: createRepository(), doer: FIX, criteria });
  expect([outcome, checks]).toMatchObject(['break', [{ passed: false, flaky: true, baseline: null }]]);
});

test('a fix in an ignored file is named in the break, and is kept', async () => {
  const doer = 'mkdir lib; echo fixed >lib/fix; touch other';
  const { checks, proof } = await runMission({
    workspace: createRepository(),
    doer,
    criteria: 'CHECK: run cat lib/fix',
  });
  expect(checks[0]).toMatchObject({ passed: false, reason: expect.stringContaining('not delivered: lib/fix') });
  expect(fs.readFileSync(join(proof.undelivered.savedTo, 'lib/fix'), 'utf8')).toBe('fixed\n');
});

test.runIf(process.platform === 'linux')('an ignored file that the build does not write is kept', async () => {
  const workspace = createRepository({ 'xmesh.toml': 'build = "mkdir -p lib; cp answer.txt lib/built"\n' });
  await xmesh.runCli(['trust'], { cwd: workspace });
  const doer = `${FIX}; mkdir -p lib/coverage; cp answer.txt lib/built; echo source >lib/coverage/report.js`;
  const { outcome, proof } = await runMission({ workspace, doer });
  expect([outcome, proof.undelivered?.paths]).toEqual(['matched', ['lib/coverage/report.js']]);
});

test('an edit in a submodule is an objection, and is kept', async () => {
  const script = `(cd sub; ${INIT_REPOSITORY_SCRIPT}); git init -q; git submodule -q add ./sub sub; git submodule -q absorbgitdirs; git add -A; git commit -qm start`;
  const files = { 'sub/edited': 'old', 'sub/deleted': 'old', 'sub/same': 'old', 'sub/target/expected.log': 'old' };
  const workspace = createRepository(files, script);
  const { objection, proof } = await runMission({
    workspace,
    doer: `${FIX}; echo new >sub/edited; rm sub/deleted; touch sub/same; echo new >sub/target/expected.log`,
  });
  expect(objection).toMatch(/submodule cannot be delivered: sub\/edited, sub\/target\/expected.log, sub\/deleted \(/);
  expect(fs.readFileSync(join(proof.undelivered.savedTo, 'sub/edited'), 'utf8')).toBe('new\n');
});
