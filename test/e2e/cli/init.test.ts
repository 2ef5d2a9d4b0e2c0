import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startXmesh } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startXmesh();
});
afterAll(() => xmesh?.remove());

const IGNORED_ENV_FILE = { '.gitignore': '.env\nfixture.bin\n', '.env': 'MODE=test\n' };
const NPM_PROJECT = {
  'package.json': JSON.stringify({ scripts: { test: 'true' } }),
  '.npmrc': 'registry=https://me:hunter2@Mirror.Example:8443/npm/\n',
};

function createRepository(files) {
  const root = xmesh.createWorkspace();
  writeFiles(root, files);
  runShellScript(root, INIT_REPOSITORY_SCRIPT);
  return root;
}
const readConfig = (root) => readFileSync(join(root, 'xmesh.toml'), 'utf8');
const getApproval = async (root) => (await xmesh.get(`/api/trust?workspace=${root}`)).approval;
const withoutService = () => ({ XMESH_TEAM_ROOT: join(xmesh.home.root, 'unused') });
async function runJsonCommand(args, cwd, env = {}) {
  const { code, stdout, stderr } = await xmesh.runCli([...args, '--json'], { cwd, ...env });
  expect(stdout, stderr).not.toBe('');
  return { code, ...JSON.parse(stdout) };
}

describe.concurrent('xmesh init', () => {
  test("writes and approves the test command and the registry's host", async () => {
    const root = createRepository(NPM_PROJECT);
    expect(await runJsonCommand(['init'], root)).toMatchObject({ code: 0, created: true, approved: true });
    expect((await getApproval(root)).settings).toEqual({
      checks: ['CHECK: run npm test'],
      allowed_hosts: ['mirror.example:8443'],
    });
    expect(readConfig(root)).not.toContain('hunter2');
  });

  test('neither overwrites nor approves an existing file', async () => {
    const text = 'checks = "true"\nallowed_hosts = "a.example"';
    const root = createRepository({ 'xmesh.toml': text });
    expect(await runJsonCommand(['init'], root)).toMatchObject({ code: 0, created: false, approved: false });
    expect([readConfig(root), await getApproval(root)]).toEqual([text, null]);
  });

  test('does not approve the removal of an approved setting', async () => {
    const root = createRepository({ 'xmesh.toml': 'protect = "test"' });
    const { hash } = await xmesh.get(`/api/trust?workspace=${root}`);
    await xmesh.post('/api/trust', { workspace: root, hash });
    rmSync(join(root, 'xmesh.toml'));
    await runJsonCommand(['init'], root);
    expect((await getApproval(root)).settings).toEqual({ protect: ['test'] });
  });

  test('with no service names an ignored file, a missing program and the trust step', async () => {
    const root = createRepository({
      ...IGNORED_ENV_FILE,
      'xmesh.toml': 'checks = ["grep -q MODE .env", "absent-tool -v"]',
    });
    const { code, stdout } = await xmesh.runCli(['init'], { cwd: root, ...withoutService() });
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/Missing\n.*\.env.*`copy`.*\n.*absent-tool.*\n[\s\S]*xmesh trust/),
    ]);
  });
});

describe.concurrent('xmesh check', () => {
  test("passes with the file's checks, variables and copied files", async () => {
    const config = 'checks = \'grep -q "$PATTERN" .env\'\nenv.PATTERN = "=test"\ncopy = ".env"';
    const root = createRepository({ ...IGNORED_ENV_FILE, 'xmesh.toml': config });
    expect(await runJsonCommand(['check'], root, withoutService())).toMatchObject({ code: 0, findings: [] });
  });

  test('reports each pass that depends on an ignored file, and leaves the repository unchanged', async () => {
    const root = createRepository({ '.gitignore': 'fixture.bin\n', 'fixture.bin': 'data' });
    const args = ['check', '--check', 'run grep -qs data *.bin', '--check', 'contains fixture.bin data'];
    expect(await runJsonCommand(args, root)).toMatchObject({
      code: 1,
      checks: [{ passed: true }, { passed: true }],
      findings: [expect.stringMatching(/fixture\.bin.*`copy`/), expect.stringContaining('git ignores fixture.bin')],
    });
    expect(runShellScript(root, 'git status --porcelain; git for-each-ref refs/xmesh')).toBe('');
  });
});
