import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { buildBriefContainsScript, startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, buildVerdictScript, PASSING_DOER_SCRIPT } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh({ XMESH_MIND_SLOTS: '8' });
});
afterAll(() => xmesh?.remove());

function createRepository(files) {
  const root = xmesh.createWorkspace();
  writeFiles(root, { 'a.txt': 'one\n', ...files });
  runShellScript(root, INIT_REPOSITORY_SCRIPT);
  return root;
}
const writeConfig = (root, text) => writeFiles(root, { 'xmesh.toml': text });
const asAgent = () => ({ token: xmesh.agentPasscode });
const getStoredOffer = async (key) => (await xmesh.getMissionResource(key, 'events')).events[0].offer;
const previewOffer = (workspace, fields = {}) =>
  xmesh.post('/api/commissions/preview', { intent: 'Work', workspace, ...fields });
const listCommands = ({ checks }) => checks.map(({ command }) => command);
const getTrustStatus = (workspace) => xmesh.get(`/api/trust?workspace=${workspace}`);
const approveConfig = async (workspace) =>
  xmesh.post('/api/trust', { workspace, hash: (await getTrustStatus(workspace)).hash });
const getHarnessObjection = ({ review }) =>
  review.verdicts.find(({ reason }) => reason.startsWith('Protected'))?.reason;

describe.concurrent('an offer', () => {
  test("with no criteria matches on the file's check, which the doer and the critic see", async () => {
    const workspace = createRepository({ 'xmesh.toml': 'checks = "grep -q ROLLBACK plan.md"' });
    const seesCheck = buildBriefContainsScript('run grep -q ROLLBACK');
    const scripts = {
      doer: `${seesCheck} && ${PASSING_DOER_SCRIPT}`,
      critic: `${seesCheck} && ${buildVerdictScript('approve')}`,
    };
    const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ ...scripts, workspace, criteria: null }));
    expect(mission.provisional.outcome).toBe('matched');
  });

  test('has a check once if its request has it too', async () => {
    const workspace = createRepository({ 'xmesh.toml': 'checks = ["make", "make lint"]' });
    expect(listCommands(await previewOffer(workspace, { criteria: 'CHECK: run make lint' }))).toEqual([
      'make lint',
      'make',
    ]);
  });

  test.each(['worktree', 'none'])(
    'in a subdirectory applies the file from the root, with isolation %s',
    async (isolation) => {
      const root = createRepository({
        'xmesh.toml': 'checks = ["test -f a.txt", "contains a.txt one"]\nprotect = "pkg/*/locked"',
        'pkg/app/locked': 'old',
      });
      const offer = { workspace: join(root, 'pkg/app'), isolation, criteria: null, doer: 'echo new > locked' };
      const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer(offer));
      expect([mission.checks.map(({ passed }) => passed), mission.protect, getHarnessObjection(mission)]).toEqual([
        [true],
        ['/pkg/*/locked', '/a.txt'],
        'Protected paths were changed: locked',
      ]);
    },
  );

  test.each([
    ['a bad value', (root) => writeConfig(root, '\nrevisions = 9'), /line 2: revisions 9/],
    ['a FIFO', (root) => runShellScript(root, 'mkfifo xmesh.toml'), /not a regular file/],
    [
      'a link out of the repository',
      (root) => symlinkSync(join(xmesh.stateDirectory, 'team'), join(root, 'xmesh.toml')),
      /Cannot read/,
    ],
    ['an oversized file', (root) => writeConfig(root, '#'.repeat(65_537)), /65537 bytes/],
    ['UTF-16', (root) => writeConfig(root, Buffer.from('\uFEFFrevisions = 1', 'utf16le')), /UTF-8/],
  ])('is refused for %s', async (_description, prepareFile, expected) => {
    const root = createRepository({});
    prepareFile(root);
    await expect(previewOffer(root)).rejects.toThrow(expected);
  });
});

describe.concurrent("a doer's change to xmesh.toml", () => {
  test.each([
    ['adding it in a worktree', {}, '.', 'worktree', 'touch xmesh.toml'],
    ['adding an ignored one in place', { '.gitignore': 'xmesh.toml' }, '.', 'none', 'touch xmesh.toml'],
    ['deleting it from a subdirectory', { 'xmesh.toml': '', 'a/b': '' }, 'a', 'worktree', 'rm ../xmesh.toml'],
  ])('is an objection: %s', async (_description, files, subdirectory, isolation, doer) => {
    const workspace = join(createRepository(files), subdirectory);
    const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, isolation, doer }));
    expect(getHarnessObjection(mission)).toMatch(/changed: (\.\.\/)?xmesh.toml$/);
  });

  test('in place does not configure the replay', async () => {
    const workspace = createRepository({ 'xmesh.toml': 'env.MODE = "user"' });
    const doer = `echo 'env.MODE = "doer"' > xmesh.toml`;
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, isolation: 'none', doer }));
    const replay = await xmesh.postMissionAction(key, 'replay');
    expect((await getStoredOffer(replay.key)).config.env).toEqual({ MODE: 'user' });
  });
});

describe.concurrent("an agent's replay", () => {
  async function replayAfter(changeConfig, changes = {}) {
    const workspace = createRepository({ 'xmesh.toml': 'checks = "test a"\nprotect = "a.txt"' });
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer: ':' }), asAgent());
    await changeConfig(workspace);
    return xmesh.postMissionAction(key, 'replay', changes, asAgent());
  }

  test('reads the file again, and is not weakened by the order of the checks', async () => {
    const criteria = `${buildScriptedOffer().criteria}\nCHECK: run test own`;
    const replay = await replayAfter((root) => writeConfig(root, 'checks = ["test b", "test a"]\nprotect = "a.txt"'), {
      criteria,
    });
    expect([listCommands(replay).slice(2), replay.weakened]).toEqual([['test own', 'test b', 'test a'], []]);
  });

  test('is weakened if the file has lost unapproved entries', async () => {
    expect((await replayAfter((root) => writeConfig(root, ''))).weakened).toEqual(['checks', 'protect']);
  });
});

describe.concurrent('trust', () => {
  const GATED_CONFIG = 'copy = ".env"\nallowed_hosts = "a.example"\nrevisions = 1\nenv.A = "b"';
  async function offerAndGetSettings(workspace) {
    const { key, warnings } = await xmesh.createOffer(buildScriptedOffer({ workspace }));
    const { config, revisions } = await getStoredOffer(key);
    return { ...config, revisions, warnings };
  }

  test('gated keys do not apply before their approval, and the offer warns', async () => {
    expect(await offerAndGetSettings(createRepository({ 'xmesh.toml': GATED_CONFIG }))).toMatchObject({
      ...{ copy: [], allowedHosts: [], revisions: 0, env: { A: 'b' } },
      warnings: [expect.stringContaining('allowed_hosts adds "a.example" (not applied)')],
    });
  });

  test('gated keys apply as `xmesh trust` showed them, whatever the file says later', async () => {
    const root = createRepository({ 'xmesh.toml': GATED_CONFIG });
    expect((await xmesh.runCli(['trust'], { cwd: root })).stdout).toContain('allowed_hosts\n    + a.example');
    writeConfig(root, 'allowed_hosts = "b.example"');
    expect(await offerAndGetSettings(root)).toMatchObject({
      copy: ['.env'],
      allowedHosts: ['a.example'],
      revisions: 1,
    });
  });

  test('`--dry-run` approves nothing', async () => {
    const root = createRepository({ 'xmesh.toml': GATED_CONFIG });
    const { code } = await xmesh.runCli(['trust', '--dry-run'], { cwd: root });
    expect([code, (await getTrustStatus(root)).approval]).toEqual([1, null]);
  });

  test('an approved check outlives the file until its removal is approved', async () => {
    const root = createRepository({ 'xmesh.toml': 'checks = "make"' });
    await approveConfig(root);
    rmSync(join(root, 'xmesh.toml'));
    const commandsBefore = listCommands(await previewOffer(root));
    await approveConfig(root);
    expect([commandsBefore, listCommands(await previewOffer(root))]).toEqual([['make'], []]);
  });

  test('an approval is refused if the file has changed since it was shown', async () => {
    const workspace = createRepository({ 'xmesh.toml': GATED_CONFIG });
    const { hash } = await getTrustStatus(workspace);
    writeConfig(workspace, 'allowed_hosts = "b.example"');
    expect(await xmesh.postExpectingError('/api/trust', { workspace, hash })).toBe('409 config-changed');
  });
});
