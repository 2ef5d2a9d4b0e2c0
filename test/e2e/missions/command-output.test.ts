import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildMessageScript, buildScriptedOffer, spawnXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
});
afterAll(() => xmesh?.remove());

const buildOffer = (command, fields = {}) =>
  buildScriptedOffer({ doer: 'echo working', criteria: `CHECK: run ${command}`, ...fields });
const getOutputPath = ({ checks }) => join(xmesh.stateDirectory, 'command-output', `${checks[0].outputLog.hash}.log`);
const waitForActivity = (key) => waitUntil(async () => (await xmesh.getMission(key)).activity);
const getOutputError = async (key, checkNumber = 1) =>
  (await xmesh.request('GET', `/api/commissions/${key}/output?check=${checkNumber}`)).body.error.code;

describe('a slow check', () => {
  // It ends at once on the base. The check's view of the workspace shows a later write only to a file that existed.
  const command = String.raw`test -e work || exit 0; printf 'first\033]0;title\007\n'; until [ -s go ]; do sleep 0.05; done; echo last`;
  let mission, activity, statusResult, logsResult;
  beforeAll(async () => {
    const workspace = xmesh.createWorkspace();
    writeFileSync(join(workspace, 'go'), '');
    const { key } = await xmesh.createOffer(buildOffer(command, { workspace, doer: 'echo working; touch work' }));
    const logsProcess = await spawnXmesh(['logs', '-f', key], xmesh.env);
    await logsProcess.waitForOutput(/\| first/);
    activity = await waitForActivity(key);
    statusResult = await xmesh.runCli(['status', key]);
    writeFileSync(join(workspace, 'go'), 'go');
    logsResult = await logsProcess.closed;
    mission = await xmesh.getMission(key);
  });

  test("is the mission's activity while it runs", () => expect(activity).toMatchObject({ phase: 'check', command }));
  test('is shown by status', () => expect(statusResult.stdout).toContain('filling, running a check: test -e work'));
  test('is no activity after it ends', () => expect(mission.activity).toBeNull());
  test('adds no evidence step', async () => expect(await xmesh.getEvidenceText(mission.key)).toBe('working'));

  test('streams each line to logs -f once, with escape sequences as text', () => {
    expect(logsResult.stdout).toBe(
      `    $ running a comparison with the base: ${command}\n   1  working\n    $ running a check: ${command}\n    | first\\u001b]0;title\\u0007\n    | last\n`,
    );
  });

  test('has its output printed by logs --check', async () => {
    const { stdout } = await xmesh.runCli(['logs', mission.key, '--check', '1']);
    expect(stdout).toBe('first\\u001b]0;title\\u0007\nlast\n');
  });

  test('has its output in a backup that verifies', async () => {
    const backupRoot = join(xmesh.home.root, 'backup');
    await xmesh.runCli(['backup', backupRoot]);
    expect((await xmesh.runCli(['verify'], { XMESH_TEAM_ROOT: backupRoot })).code).toBe(0);
    expect(readdirSync(join(backupRoot, 'xmesh/command-output'))).toContain(`${mission.checks[0].outputLog.hash}.log`);
  });

  test('has no check number 2', async () => expect(await getOutputError(mission.key, 2)).toBe('no-such-check'));
});

test('a quick silent check adds no event and no file', async () => {
  const { key, checks } = await xmesh.runMissionUntilReviewed(buildOffer('true'));
  const { events } = await xmesh.getMissionResource(key, 'events');
  expect([checks[0].outputLog, events.filter(({ kind }) => kind === 'activity')]).toEqual([undefined, []]);
});

test('a flood keeps its start and its end within the limit, and only an excerpt on the blotter', async () => {
  const mission = await xmesh.runMissionUntilReviewed(buildOffer("seq -f '%01000g' 12000"));
  const { text, outputLog } = await xmesh.getMissionResource(mission.key, 'output?check=1');
  expect(text).toMatch(/^0+1\n.*\n\[… \d+ bytes cut …\]\n.*012000\n$/s);
  expect(outputLog).toMatchObject({ hash: createHash('sha256').update(text).digest('hex'), isTruncated: true });
  expect(readFileSync(getOutputPath(mission)).length).toBeLessThanOrEqual(MAX_OUTPUT_BYTES);
  expect(JSON.stringify(mission.checks).length).toBeLessThan(5000);
});

test.each([
  ['output-damaged', (path) => writeFileSync(path, 'edited')],
  ['output-gone', rmSync],
])('a changed output file is reported as %s', async (code, changeFile) => {
  const mission = await xmesh.runMissionUntilReviewed(buildOffer(`echo ${code}`));
  changeFile(getOutputPath(mission));
  expect(await getOutputError(mission.key)).toBe(code);
});

test('the approval card for a host grants only that host', async () => {
  const doer = buildMessageScript({ type: 'blocked', capability: 'network:registry.test', reason: 'needs a package' });
  const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
  const card = (await xmesh.get('/api/approvals')).approvals.find((entry) => entry.key === key);
  const { replay } = await xmesh.post(`/api/approvals/${card.id}`, { decision: 'granted' });
  expect(card.access).toBe('only the host registry.test');
  expect((await xmesh.waitForReview(replay)).capabilities).toEqual(['network:registry.test']);
});
