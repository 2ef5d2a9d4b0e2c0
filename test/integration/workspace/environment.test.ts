import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { findTool } from '../../../src/config/tools.ts';
import { gradeInTrialWorktree } from '../../../src/grading/grade-tree.ts';
import { superviseProcess } from '../../../src/process/supervise.ts';
import { openSandbox } from '../../../src/sandbox/sandbox.ts';
import { detectProjects } from '../../../src/workspace/environment/ecosystems.ts';
import {
  buildTestEnvironmentRequest,
  createWorkspaceFixture,
  getChangesByPath,
  INIT_REPOSITORY_SCRIPT,
  readDirectoryTree,
  runShellScript,
  writeFiles,
} from '../../helpers/workspace-fixture.ts';

const FILES = {
  'source.txt': 'old\n',
  'package.json': '{}',
  '.gitignore': 'node_modules/\ndist/\n.env\n',
  'node_modules/library/index.js': 'installed\n',
};

/** `host` is `overlay`, `copy` for a bubblewrap that has no overlays, or `off`. */
async function createEnvironmentFixture(host, files = {}, config = {}) {
  const fixture = createWorkspaceFixture({ ...FILES, ...files }, INIT_REPOSITORY_SCRIPT);
  const home = join(fixture.root, 'home');
  writeFiles(home, { '.npm/_cacache/entry': 'cached\n' });
  const env = { HOME: home, PATH: `${join(fixture.root, 'bin')}:${process.env.PATH}` };
  if (host === 'copy') {
    const script = `#!/bin/sh\ncase "$*" in *--overlay-src*) exit 1;; esac\nexec ${findTool('bwrap', process.env)} "$@"`;
    writeFiles(fixture.root, { 'bin/bwrap': script });
    fs.chmodSync(join(fixture.root, 'bin/bwrap'), 0o755);
  }
  const sandbox = await openSandbox({ enabled: host !== 'off', stateTrees: [fixture.store], env });
  const phases = [];
  const buildRequest = (overrides) => {
    const request = buildTestEnvironmentRequest({ sandbox, config, hasRunChecks: true, ...overrides });
    request.commandOptions.observer = ({ phase }) => {
      phases.push(phase);
      return { addLine() {}, close: async () => null };
    };
    return request;
  };
  let missionCount = 0;

  async function runDoer(script, { base, ...overrides } = {}) {
    const workingCopy = {
      ...(await fixture.buildWorktreeWorkingCopy(`mission-${++missionCount}`)),
      ...(base && { base }),
    };
    const { environment, setupFailure } = await fixture.prepare(workingCopy, { checked: [] }, buildRequest(overrides));
    const argv = ['/bin/sh', '-c', script];
    const { launch, cleanUp } = await sandbox.prepareLaunch({ role: 'mind', argv, environment, network: 'host', env });
    const lines = [];
    await superviseProcess(launch, { tag: 'environment-test', onLine: (line) => lines.push(line) });
    await cleanUp();
    return { ...(await fixture.collect(workingCopy)), base: workingCopy.base, output: lines.join('\n'), setupFailure };
  }

  async function gradeCommand({ commit, base }, command) {
    const request = buildRequest({ isUserTree: false, ancestors: [base] });
    const tree = { workspace: fixture.workspace, commit };
    const { checks, deniedHost } = await gradeInTrialWorktree(
      fixture.workingCopies,
      tree,
      [{ kind: 'run', command }],
      request,
    );
    return { ...checks[0], deniedHost };
  }
  return { ...fixture, home, phases, runDoer, gradeCommand };
}

describe.runIf(process.platform === 'linux').each(['overlay', 'copy', 'off'])('with the host mode %s', (host) => {
  test("a doer's writes to dependencies reach neither the checkout, the booking nor the checks", async () => {
    const { workspace, runDoer, gradeCommand } = await createEnvironmentFixture(host);
    const checkoutBefore = readDirectoryTree(workspace);
    const delivery = await runDoer(
      'echo forged >>node_modules/library/index.js; cat node_modules/*/*; echo new >source.txt',
    );
    expect(delivery.output).toBe('installed\nforged');
    expect(getChangesByPath(delivery)).toEqual({ 'source.txt': 'modified' });
    expect((await gradeCommand(delivery, 'cat node_modules/*/* source.txt')).output).toBe('installed\nnew');
    expect(readDirectoryTree(workspace)).toEqual(checkoutBefore);
  });

  test('a set-up runs once for each set of manifests, and its files are not booked', async () => {
    const setup = 'cp package.json node_modules/manifest; rm -r node_modules/library; echo ready >prepared';
    const { runDoer, gradeCommand, phases } = await createEnvironmentFixture(host, {}, { setup });
    const showState = 'cat prepared node_modules/manifest; ls node_modules';
    const first = await runDoer(showState);
    expect([first.output, first.files]).toEqual(['ready\n{}manifest', []]);
    expect((await gradeCommand(await runDoer('echo new >source.txt'), showState)).output).toBe(first.output);
    expect(phases).toEqual(['setup', 'check']);

    const changed = await runDoer(`printf '{"a":1}' >package.json`);
    expect((await gradeCommand(changed, showState)).output).toBe('ready\n{"a":1}manifest');
    const successor = await runDoer(showState, { base: changed.commit, isUserTree: false });
    expect(successor.output).toBe('ready\n{"a":1}manifest');
    expect(phases).toEqual(['setup', 'check', 'setup', 'check']);
  });

  test('checks cannot pass on stale build output', async () => {
    const packageJson = JSON.stringify({ scripts: { build: 'mkdir -p dist && cp source.txt dist/built' } });
    const files = { 'package.json': packageJson, 'dist/built': 'old\n', 'dist/removed': 'old\n' };
    const { runDoer, gradeCommand } = await createEnvironmentFixture(host, files);
    const delivery = await runDoer('cat dist/built && rm -r dist && echo new >source.txt');
    expect(delivery.output).toBe('old');
    expect((await gradeCommand(delivery, 'cat dist/*')).output).toBe('new');
  });
});

describe.runIf(process.platform === 'linux')('with bubblewrap', () => {
  test("a doer works at the checkout's path, and its git changes nothing in the user's repository", async () => {
    const { workspace, runDoer } = await createEnvironmentFixture('overlay');
    runShellScript(workspace, 'echo stashed >source.txt; git stash -q');
    const git = 'git -c user.name=doer -c user.email=doer@localhost';
    const { output } = await runDoer(
      `pwd; git stash list; echo new >source.txt; ${git} stash -q; git stash pop -q; ${git} commit -qam doer; git log --format=%s`,
    );
    expect(output).toBe(`${workspace}\ndoer\nstart`);
    expect(runShellScript(workspace, 'git log --format=%s; git stash list | wc -l')).toBe('start\n1\n');
  });

  test("a doer's writes to a package cache reach neither the user nor a check", async () => {
    const { home, runDoer, gradeCommand } = await createEnvironmentFixture('overlay');
    const delivery = await runDoer('echo forged >~/.npm/_cacache/entry; cat ~/.npm/_cacache/entry');
    expect(delivery.output).toBe('forged');
    expect((await gradeCommand(delivery, 'cat ~/.npm/_cacache/entry')).output).toBe('cached');
    expect(fs.readFileSync(join(home, '.npm/_cacache/entry'), 'utf8')).toBe('cached\n');
  });

  test("a set-up that ran on one doer's code is not used for another's equal manifests", async () => {
    const { runDoer, gradeCommand } = await createEnvironmentFixture(
      'overlay',
      {},
      { setup: 'cat source* >node_modules/seen' },
    );
    const outputs = [];
    for (const name of ['first', 'second']) {
      const delivery = await runDoer(`echo ${name} >source.txt; echo '{"a":1}' >package.json`);
      outputs.push((await gradeCommand(delivery, 'cat node_modules/seen')).output);
    }
    expect(outputs).toEqual(['first', 'second']);
  });

  test('a dependency that a doer adds is installed for the checks', async () => {
    const files = {
      'local/package.json': '{"name":"local","version":"1.0.0"}',
      'local/index.js': 'console.log("added")',
    };
    const { runDoer, gradeCommand } = await createEnvironmentFixture('overlay', files);
    const delivery = await runDoer(`echo '{"dependencies":{"local":"file:local"}}' >package.json`);
    expect(await gradeCommand(delivery, `node -e 'require("local")'`)).toMatchObject({ passed: true, output: 'added' });
  });

  test('a dependency that a doer adds to a nested project is installed, and a failure in another is ignored', async () => {
    const files = {
      'web/package.json': '{}',
      'web/package-lock.json': '{}',
      'web/node_modules/.package-lock.json': '{}',
      'web/local/package.json': '{"name":"local","version":"1.0.0"}',
      'web/local/index.js': 'console.log("added")',
      'docs/pyproject.toml': '',
      'docs/poetry.lock': '',
    };
    const { runDoer, gradeCommand } = await createEnvironmentFixture('overlay', files);
    const delivery = await runDoer(
      `echo '{"dependencies":{"local":"file:local"}}' >web/package.json; echo invalid >docs/poetry.lock`,
    );
    const check = await gradeCommand(delivery, `cd web && node -e 'require("local")'`);
    expect(check).toMatchObject({ passed: true, output: 'added' });
  });

  test("without overlays, a check can lock uv's cache, and only `uv add` synchronizes the virtualenv", async () => {
    const files = { 'uv.lock': '', 'bin/uv': '#!/bin/sh\ntouch ~/.cache/uv/.lock && echo "$1=$UV_NO_SYNC"' };
    const config = { setup: '', env: { PATH: 'bin:/usr/bin:/bin' } };
    const { home, runDoer, gradeCommand } = await createEnvironmentFixture('copy', files, config);
    writeFiles(home, { '.cache/uv/entry': '' });
    const check = await gradeCommand(await runDoer('chmod +x bin/uv'), 'uv run add && uv -q add');
    expect(check.output).toBe('run=1\n-q=');
  });

  test('a set-up that is denied a host fails the checks, and names the host', async () => {
    const setup = 'if grep -q added package.json; then curl -sf http://registry.invalid/; fi';
    const { runDoer, gradeCommand } = await createEnvironmentFixture('overlay', {}, { setup });
    expect(await gradeCommand(await runDoer('echo added >package.json'), 'true')).toMatchObject({
      passed: false,
      deniedHost: 'registry.invalid',
      environmentProblem: expect.stringContaining('denied registry.invalid'),
    });
  });

  test('a configured build that fails, fails the checks', async () => {
    const { runDoer, gradeCommand } = await createEnvironmentFixture('overlay', {}, { build: 'grep old source.txt' });
    const check = await gradeCommand(await runDoer('echo new >source.txt'), 'true');
    expect([check.passed, check.reason, check.environmentProblem]).toEqual([
      false,
      'the build `grep old source.txt` failed: the command exited 1',
      undefined,
    ]);
  });

  test('a check that needs an ignored file names it, and shows none of its content', async () => {
    const { runDoer, gradeCommand } = await createEnvironmentFixture('overlay', { '.env': 'SECRET' });
    const check = await gradeCommand(await runDoer(':'), 'cat .e*');
    expect(check).toMatchObject({ passed: false, environmentProblem: expect.stringContaining('.env') });
    expect(JSON.stringify(check)).not.toContain('SECRET');
  });

  test('a check that fails with or without an ignored file has no environment problem', async () => {
    const { runDoer, gradeCommand } = await createEnvironmentFixture('overlay', { '.env': 'SECRET' });
    expect(await gradeCommand(await runDoer(':'), 'false')).not.toHaveProperty('environmentProblem');
  });

  test('copy, env and readPaths apply to a check', async () => {
    const config = { copy: ['.env'], env: { GREETING: 'hello' }, readPaths: [] };
    const { root, runDoer, gradeCommand } = await createEnvironmentFixture(
      'overlay',
      { '.env': 'copied\n', '../data/file': 'outside' },
      config,
    );
    const delivery = await runDoer(':');
    const command = `echo $GREETING; cat .env ${root}/data/file`;
    expect((await gradeCommand(delivery, command)).environmentProblem).toContain(`${root}/data/file exists`);
    config.readPaths.push(join(root, 'data'));
    expect((await gradeCommand(delivery, command)).output).toBe('hello\ncopied\noutside');
  });
});

test.each([
  ['', 'uv'],
  ['/srv/virtualenv', 'pip'],
])('with no uv on PATH and VIRTUAL_ENV %j, a project with uv.lock uses %s', (virtualenv, expectedName) => {
  const { workspace } = createWorkspaceFixture({ 'uv.lock': '', 'pyproject.toml': '' });
  vi.stubEnv('PATH', workspace).stubEnv('VIRTUAL_ENV', virtualenv);
  const projects = detectProjects(workspace, '');
  vi.unstubAllEnvs();
  expect(projects.map(({ name }) => name)).toEqual([expectedName]);
});
