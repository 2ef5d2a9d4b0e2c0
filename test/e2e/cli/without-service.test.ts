import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { lockTeamRoot } from '../../../src/config/team-root.ts';
import { findTool } from '../../../src/config/tools.ts';
import { createAgentHome } from '../../helpers/agents/agent-home.ts';
import { writeFileWithParents } from '../../helpers/agents/minds.ts';
import { startScriptedModel } from '../../helpers/agents/scripted-model.ts';
import { runCli } from '../../helpers/run-cli.ts';
import { SCRIPTED_MIND_SETTINGS, spawnXmesh } from '../../helpers/service/xmesh.ts';

// The commands that need no running service.

const home = createAgentHome('http://127.0.0.1:9', []);
const createTemporaryDirectory = () => mkdtempSync(join(home.root, 'w-'));
const runXmesh = (args, { cwd, input, ...env } = {}) => runCli(args, { ...home.env, ...env }, { cwd, input });
afterAll(home.remove);

describe.concurrent('with no service', { timeout: 180_000 }, () => {
  describe("the demo, with invalid settings in the user's environment", () => {
    let directories;
    let result;
    beforeAll(async () => {
      directories = { TMPDIR: createTemporaryDirectory(), XMESH_TEAM_ROOT: createTemporaryDirectory() };
      const settings = {
        XMESH_MISSION_CRITIC: '0',
        XMESH_PORT: 'x',
        TEMPORAL_ADDRESS: 'not an address',
        XMESH_URL: 'x',
      };
      result = await runXmesh(['demo'], { ...directories, ...settings });
    }, 180_000);

    test('exits 0', () => expect([result.code, result.stderr]).toEqual([0, '']));

    test('prints its three outcomes', () => {
      expect(result.stdout).toMatch(
        /scripted[\s\S]*matched[\s\S]*is unfinished[\s\S]*object: [\s\S]*break \(dismissed\)/,
      );
    });

    test('leaves no file', () => {
      expect([...readdirSync(directories.TMPDIR), ...readdirSync(directories.XMESH_TEAM_ROOT)]).toEqual([]);
    });
  });

  test('the demo exits 1 if an outcome differs from the script', async () => {
    const bin = createTemporaryDirectory();
    writeFileWithParents(join(bin, 'basename'), '#!/bin/sh\necho nothing\n', 0o755);
    const { code, stderr } = await runXmesh(['demo'], { PATH: `${bin}:${home.env.PATH}` });
    expect(stderr).toContain('had an unexpected result. Mission 1');
    expect(code).toBe(1);
  });

  test('an interrupted demo removes its files', async () => {
    const TMPDIR = createTemporaryDirectory();
    const demo = await spawnXmesh(['demo'], { ...home.env, TMPDIR });
    await demo.waitForOutput(/1\. A trade/, 150_000);
    await demo.sendSignal('SIGINT');
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  describe('check', () => {
    let passingResult;
    let failingResult;
    let fileOnlyResult;
    beforeAll(async () => {
      const cwd = createTemporaryDirectory();
      writeFileWithParents(join(cwd, 'plan.md'), 'ROLLBACK\n');
      writeFileWithParents(join(cwd, 'draft.md'), 'Status: draft\nROLLBACK\n');
      const input = '\uFEFF- check: contains plan.md ROLLBACK\r\n\r\n- CHECK: run test -f plan.md\r\n';
      passingResult = await runXmesh(['check', '-f', '-'], { cwd, input });
      const failingArgs = ['check', 'CHECK: contains draft.md ROLLBACK', '--check', 'run echo why; exit 3', '--json'];
      failingResult = await runXmesh(failingArgs, { cwd });
      fileOnlyResult = await runXmesh(['check', '--check', 'file plan.md'], { cwd });
    });

    test('exits 0 if every check passes', () => {
      expect(passingResult).toMatchObject({ code: 0, stdout: expect.stringContaining('2/2 checks pass') });
    });

    test('exits 1 if a check fails', () => expect(failingResult.code).toBe(1));

    test('prints the reason or output of each failed check', () => {
      expect(JSON.parse(failingResult.stdout).checks).toMatchObject([
        { passed: false, reason: expect.stringContaining('unfinished') },
        { passed: false, output: 'why' },
      ]);
    });

    test('exits 1 if no check is substantive', () => expect(fileOnlyResult.code).toBe(1));
    test('writes nothing to the home directory', () => expect(readdirSync(home.home)).toEqual(['.codex']));
  });

  test.each([
    [['check', 'only prose'], {}, 2, 'no CHECK clause'],
    [['check', 'CHECK: exists a'], {}, 2, 'The five kinds'],
    [['check', '-f', 'absent.txt'], {}, 2, 'Cannot read absent.txt'],
    [['check', '-f', '-'], { input: Buffer.from('\uFEFFCHECK: file a', 'utf16le') }, 2, 'saved as UTF-8'],
    [['check', '-f', '-'], { input: 'x'.repeat(2 ** 20 + 1) }, 2, '1 MiB'],
    [['stauts'], {}, 2, 'Did you mean status?'],
    [['status'], {}, 3, 'Start it: xmesh'],
    [['status'], { XMESH_URL: 'localhost:8787' }, 2, 'XMESH_URL must be'],
    [['mcp-config'], {}, 3, 'Start xmesh once'],
    [[], { XMESH_MIND_SLOTS: 'many' }, 2, 'XMESH_MIND_SLOTS ("many") must be'],
  ])('%j prints an error with no stack trace (%#)', async (args, options, expectedCode, expectedText) => {
    const { code, stdout, stderr } = await runXmesh(args, options);
    expect(stderr).toContain(expectedText);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect([code, stdout]).toEqual([expectedCode, '']);
  });

  test("a stopped root's passcode is not sent to another listener at its address", async () => {
    const receivedHeaders = [];
    const otherServer = createServer((request, response) => {
      receivedHeaders.push(JSON.stringify(request.headers));
      response.writeHead(401).end(JSON.stringify({ error: { code: 'refused', message: 'No.' }, team: 'other' }));
    });
    await once(otherServer.listen(0, '127.0.0.1'), 'listening');
    const XMESH_TEAM_ROOT = createTemporaryDirectory();
    mkdirSync(join(XMESH_TEAM_ROOT, 'xmesh'));
    const files = { url: `http://127.0.0.1:${otherServer.address().port}`, team: 'ours', passcode: 'the-secret' };
    for (const [name, text] of Object.entries(files))
      writeFileWithParents(join(XMESH_TEAM_ROOT, 'xmesh', name), `${text}\n`);
    const { code, stderr } = await runXmesh(['status'], { XMESH_TEAM_ROOT }).finally(() => otherServer.close());
    expect([code, receivedHeaders.length]).toEqual([3, 1]);
    expect(stderr).toContain('sent no passcode');
    expect(receivedHeaders[0]).not.toContain('the-secret');
  });

  describe('doctor with no agent installed', () => {
    let result;
    beforeAll(async () => {
      result = await runXmesh(['doctor']);
    });

    test('prints the install command', () => {
      expect(result.stdout).toMatch(/warn +claude +not installed\n.*npm install -g @anthropic-ai\/claude-code/);
    });

    test('fails the minds check', () => {
      expect(result.stdout).toMatch(/FAIL +minds/);
      expect(result.code).toBe(1);
    });

    test('reports the git version', () => expect(result.stdout).toMatch(/ok +git +\d/));
  });

  test('doctor reports the version and login of an installed agent', async () => {
    const model = await startScriptedModel();
    const agentHome = createAgentHome(model.url, ['codex']);
    const { stdout } = await runCli(['doctor'], agentHome.env).finally(agentHome.remove).finally(model.close);
    expect(stdout).toMatch(/ok +codex +\d+\.\d+\.\d+, logged in/);
  });

  test('doctor suggests starting a service that is stopped, since mcp-config needs its passcode', async () => {
    const { code, stdout } = await runXmesh(['doctor'], {
      ...SCRIPTED_MIND_SETTINGS,
      XMESH_TEAM_ROOT: createTemporaryDirectory(),
    });
    expect(stdout).toMatch(/Next\n +xmesh +# start the service\n$/);
    expect(code).toBe(0);
  });

  test("no command suggests starting xmesh on a worker's root", async () => {
    const env = { ...SCRIPTED_MIND_SETTINGS, XMESH_TEAM_ROOT: createTemporaryDirectory() };
    lockTeamRoot(env, 'worker').release();
    const results = await Promise.all(['doctor', 'status', 'mcp-config'].map((command) => runXmesh([command], env)));
    expect(results.map(({ code }) => code)).toEqual([0, 3, 3]);
    for (const { stdout, stderr } of results) {
      expect(stdout + stderr).toContain("is a worker's root");
      expect(stdout + stderr).not.toMatch(/start (it|xmesh|the service)/i);
    }
    expect(results[0].stdout).toMatch(/XMESH_DATABASE_URL and TEMPORAL_ADDRESS[\s\S]*Next\n +xmesh worker/);
  });

  test('doctor reports missing system tools', async () => {
    const { bin, env, remove } = createAgentHome('http://127.0.0.1:9', []);
    for (const name of ['bwrap', 'socat']) rmSync(join(bin, name), { force: true });
    symlinkSync(findTool('bwrap', process.env), join(bin, 'bwrap'));
    const { stdout } = await runCli(['doctor'], { ...env, PATH: bin }).finally(remove);
    expect(stdout).toMatch(/warn +git +not installed\n.*git 2\.38/);
    expect(/also needs socat/.test(stdout)).toBe(!findTool('socat', { PATH: '' }));
  });
});
