import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { gradeChecks } from '../../../src/grading/grade-checks.ts';
import { superviseProcess } from '../../../src/process/supervise.ts';
import { createPlainEnvironment } from '../../../src/sandbox/launch-request.ts';
import { openSandbox } from '../../../src/sandbox/sandbox.ts';
import { describeNamespaceRemedy } from '../../../src/sandbox/start-failure.ts';

const root = mkdtempSync(join(tmpdir(), 'xmesh-sandbox-'));
afterAll(() => rmSync(root, { recursive: true }));
const resolveTestPath = (path) => join(root, path);
const writeExecutable = (path, text) => {
  mkdirSync(dirname(resolveTestPath(path)), { recursive: true });
  writeFileSync(resolveTestPath(path), text, { mode: 0o755 });
  return resolveTestPath(path);
};

// One state tree is inside a toolchain directory, where only its mask hides it from a check.
const passcodes = [
  writeExecutable('team/deep/xmesh/passcode', 'SECRET'),
  writeExecutable('tools/lib/sym/key', 'SECRET'),
];
const keys = ['.ssh/id_ed25519', '.codex/auth.json', '.npmrc'].map((path) => writeExecutable(`home/${path}`, 'SECRET'));
writeExecutable('home/diary', 'SECRET');
writeExecutable('home/.nvm/versions/node/v20/lib/tool.sh', '#!/bin/sh\necho from-nvm');
mkdirSync(resolveTestPath('home/.nvm/versions/node/v20/bin'));
symlinkSync('../lib/tool.sh', resolveTestPath('home/.nvm/versions/node/v20/bin/tool'));
symlinkSync(resolveTestPath('home/.nvm/versions/node/v20'), resolveTestPath('current'));
writeExecutable('home/.cargo/registry/crate', 'cached');
writeExecutable('tools/bin/other', '');
writeExecutable('elsewhere/linked/lib/data', 'from-link');
writeExecutable('elsewhere/linked/bin/linked', '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"');
symlinkSync(resolveTestPath('elsewhere/linked/bin/linked'), resolveTestPath('tools/bin/linked'));
writeExecutable('home/.bashrc', 'original');
writeExecutable('work/file', 'x');

const env = {
  PATH: `${resolveTestPath('current/bin')}:${resolveTestPath('tools/bin')}:${process.env.PATH}`,
  HOME: resolveTestPath('home'),
  ANY_NAME: 'SECRET',
};
const stateTrees = passcodes.map(dirname);
const sandbox = await openSandbox({ enabled: true, stateTrees, env });

const runCheck = async (command, options = {}) => {
  const [result] = await gradeChecks([{ kind: 'run', command }], {
    workspace: resolveTestPath('work'),
    directory: resolveTestPath('work'),
    sandbox,
    runTimeoutMs: 50_000,
    redact: (text) => text,
    tag: 'sandbox-test',
    ...options,
  });
  return result;
};
const runMind = async (command, options = {}, mindSandbox = sandbox) => {
  let output = '';
  const onLine = (line) => {
    output += `${line}\n`;
  };
  const { launch, cleanUp } = await mindSandbox.prepareLaunch({
    role: 'mind',
    argv: ['/bin/sh', '-c', command],
    environment: createPlainEnvironment(resolveTestPath('work')),
    network: 'host',
    env,
    ...options,
  });
  const exit = await superviseProcess(launch, { tag: 'sandbox-test', onLine });
  await cleanUp();
  return { ...exit, output };
};
const startServer = async (...address) => {
  const server = createServer((socket) => socket.end()).listen(...address);
  await once(server, 'listening');
  return server.unref();
};
const buildConnectCommand = (target) =>
  `node -e 'net.connect(${target}).on("connect", () => console.log("reached")).on("error", () => console.log("refused"))'`;

test('with the sandbox off, a check still has a clean environment and a temporary home', async () => {
  const disabledSandbox = await openSandbox({ enabled: false, stateTrees, env });
  const { output } = await runCheck('echo "$HOME"; cat ~/.cargo/registry/crate; env', { sandbox: disabledSandbox });
  expect(output).toContain('cached');
  expect(output).not.toContain('SECRET');
  expect(existsSync(output.split('\n')[0])).toBe(false);
  expect(existsSync(resolveTestPath('home/.cargo/registry/crate'))).toBe(true);
});

describe.runIf(process.platform === 'linux')('bubblewrap', () => {
  const openWithSearchPath = (PATH) => openSandbox({ enabled: true, stateTrees, env: { PATH } });

  test('the state is "on" when the probe succeeds', () => {
    expect(sandbox.state, sandbox.remedy).toBe('on');
  });

  test.each([
    ['has no bwrap', resolveTestPath('work')],
    ['is empty', ''],
  ])('the state is "missing" when PATH %s', async (_, searchPath) => {
    expect(await openWithSearchPath(searchPath)).toMatchObject({
      state: 'missing',
      remedy: expect.stringContaining('Install'),
    });
  });

  test("the remedy quotes bwrap's output when the probe fails", async () => {
    const brokenDirectory = dirname(writeExecutable('broken/bwrap', '#!/bin/sh\necho no namespaces; exit 1'));
    expect(await openWithSearchPath(brokenDirectory)).toMatchObject({
      state: 'missing',
      remedy: expect.stringContaining('no namespaces'),
    });
  });

  test('npm test can use a private loopback interface', async () => {
    writeExecutable('work/package.json', JSON.stringify({ scripts: { test: 'tool && node serve.cjs' } }));
    writeExecutable(
      'work/serve.cjs',
      `const server = require('http').createServer((_, res) => res.end('served')).listen(0, 'localhost', async () => {
        console.log(await (await fetch('http://localhost:' + server.address().port)).text()); process.exit(); });`,
    );
    expect(await runCheck('npm test')).toMatchObject({
      passed: true,
      output: expect.stringMatching(/from-nvm\nserved/),
    });
  });

  test('a check can write in its workspace, home and /tmp, and read toolchain caches', async () => {
    const { output, passed } = await runCheck('touch made ~/made /tmp/made && cat ~/.cargo/registry/crate');
    expect([passed, output]).toEqual([true, 'cached']);
  });

  test('a symbolic link on PATH brings its installation', async () => {
    expect((await runCheck('linked')).output).toBe('from-link');
  });

  test("only a check's writes to its workspace reach the host", async () => {
    await runCheck(`touch written ~/written ../stray ${resolveTestPath('tools/bin/stray')} ~/.cargo/registry/stray`);
    const paths = ['work/written', 'home/written', 'stray', 'tools/bin/stray', 'home/.cargo/registry/stray'];
    expect(paths.filter((path) => existsSync(resolveTestPath(path)))).toEqual(['work/written']);
  });

  test('invariant 8: a check sees no state tree, key or secret variable', async () => {
    const { output } = await runCheck(
      `cat ${[...passcodes, ...keys, resolveTestPath('home/diary')].join(' ')}; env; echo end`,
    );
    expect(output).toMatch(/end$/);
    expect(output).not.toContain('SECRET');
  });

  test('invariant 8: a check whose workspace is the home directory sees no key', async () => {
    const result = await runCheck(`cat ${keys.join(' ')} 2>/dev/null; ls`, {
      workspace: resolveTestPath('home'),
      directory: resolveTestPath('home'),
    });
    expect(result.output).toBe('diary');
  });

  test('invariant 8: a home of symbolic links exposes no key, and no application data to a check', async () => {
    const secrets = ['dotfiles/id_rsa', '.config/git/credentials', '.local/share/keyrings/login'].map((path) =>
      writeExecutable(`real-home/${path}`, 'SECRET'),
    );
    const dataFile = writeExecutable('real-home/.local/share/application/data', 'SECRET');
    for (const path of ['.local/bin/tool', '.local/lib/data', '.ssh/config']) writeExecutable(`real-home/${path}`, '');
    symlinkSync('../dotfiles/id_rsa', resolveTestPath('real-home/.ssh/id_rsa'));
    const HOME = resolveTestPath('linked-home');
    symlinkSync('real-home', HOME);
    const linkedEnv = { HOME, PATH: `${HOME}/.local/bin:${process.env.PATH}` };
    const linkedSandbox = await openSandbox({ enabled: true, stateTrees, env: linkedEnv });
    expect((await runCheck(`cat ${dataFile} 2>/dev/null; echo end`, { sandbox: linkedSandbox })).output).toBe('end');
    expect((await runMind(`cat ${secrets.join(' ')} 2>/dev/null; echo end`, {}, linkedSandbox)).output).toBe('end\n');
  });

  async function startHostServers(socketName) {
    const port = `${(await startServer(0, '127.0.0.1')).address().port}, "127.0.0.1"`;
    const socket = JSON.stringify((await startServer(resolveTestPath(`tools/lib/${socketName}`))).address());
    return { connectCommand: `${buildConnectCommand(port)}; ${buildConnectCommand(socket)}` };
  }

  test("invariant 8: a check can connect to neither the host's ports nor its sockets", async () => {
    const { connectCommand } = await startHostServers('check.sock');
    expect((await runCheck(connectCommand)).output).toBe('refused\nrefused');
  });

  test("a mind on the host's network can connect to its ports, and not to its sockets", async () => {
    const { connectCommand } = await startHostServers('mind.sock');
    expect((await runMind(connectCommand)).output).toBe('reached\nrefused\n');
  });

  test.each(['', '/sub'])(
    "in a worktree the workspace's path maps to the worktree, and git works (%j)",
    async (subdirectory) => {
      const repositoryName = `repo${subdirectory.length}`;
      const worktreeName = `tree${subdirectory.length}`;
      const runGit = (...args) => execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...args], { env });
      writeExecutable(`${repositoryName}${subdirectory}/a`, 'old');
      runGit('init', '-q', resolveTestPath(repositoryName));
      runGit('-C', resolveTestPath(repositoryName), 'add', '.');
      runGit('-C', resolveTestPath(repositoryName), 'commit', '-qm', 'first');
      runGit('-C', resolveTestPath(repositoryName), 'worktree', 'add', '-q', resolveTestPath(worktreeName));
      writeExecutable(`${worktreeName}${subdirectory}/a`, 'new');
      const workspace = resolveTestPath(repositoryName + subdirectory);
      const directory = resolveTestPath(worktreeName + subdirectory);
      const environment = {
        ...createPlainEnvironment(resolveTestPath(worktreeName), resolveTestPath(repositoryName)),
        cwd: workspace,
        isWorktree: true,
      };
      const command = `cat ${workspace}/a; git status -s; cd ${workspace}; git log --format=%s; touch b`;
      expect((await runCheck(command, { workspace, directory, environment })).output).toBe('new M a\nfirst');
      expect([existsSync(join(directory, 'b')), existsSync(join(workspace, 'b'))]).toEqual([true, false]);
      const inPlaceResult = await runCheck('git log --format=%s; git config a.b c 2>/dev/null', {
        workspace,
        directory: workspace,
      });
      expect(inPlaceResult).toMatchObject({ output: 'first', passed: false });
    },
  );

  test("invariant 8: a mind sees no state tree, none of the service's processes and none of its secrets", async () => {
    const secrets = ['XMESH_PASSCODE', 'XMESH_DATABASE_URL', 'PGPASSWORD', 'PGHOST', 'TEMPORAL_API_KEY'];
    const inheritedVariables = { PATH: env.PATH, XMESH_ROLE: 'doer', OPENAI_API_KEY: 'its-own' };
    const { output } = await runMind(
      `cat ${passcodes.join(' ')}; echo "$XMESH_ROLE $OPENAI_API_KEY"; env; test -e /proc/${process.pid} || echo apart`,
      { env: { ...inheritedVariables, ...Object.fromEntries(secrets.map((name) => [name, 'SECRET'])) } },
    );
    expect(output).toMatch(/doer its-own.*apart/s);
    expect(output).not.toContain('SECRET');
  });

  test('invariant 8: a mind can neither move nor modify a state tree', async () => {
    await runMind(`cd ${root}; mv -T team/deep team/moved; mv -T team moved; echo forged >${passcodes[0]}`, {
      writePaths: [root],
    });
    expect(readFileSync(passcodes[0], 'utf8')).toBe('SECRET');
    expect([existsSync(resolveTestPath('moved')), existsSync(resolveTestPath('team/moved'))]).toEqual([false, false]);
  });

  test("only a mind's writes to its working copy reach the host", async () => {
    const { output } = await runMind(
      `exec 2>/dev/null; touch by-mind ~/by-mind ~/.cargo/registry/by-mind $TMPDIR/by-mind && echo written
       touch ../by-mind || echo refused; echo forged >>~/.bashrc; cat ~/diary`,
    );
    const paths = ['work/by-mind', 'home/by-mind', 'home/.cargo/registry/by-mind', 'by-mind'];
    expect(output).toBe('written\nrefused\nSECRET\n');
    expect(paths.filter((path) => existsSync(resolveTestPath(path)))).toEqual(['work/by-mind']);
    expect(readFileSync(resolveTestPath('home/.bashrc'), 'utf8')).toBe('original');
  });

  test.each([
    ['no path is opened', [], ''],
    ['the home directory is opened', ['home'], ''],
    ['its directory is opened', ['home/.ssh'], 'SECRET\n'],
  ])('a mind reads an SSH key only if its directory is opened: %s', async (_, openedPaths, expectedOutput) => {
    const { output } = await runMind(`cat ${keys[0]} 2>/dev/null`, { writePaths: openedPaths.map(resolveTestPath) });
    expect(output).toBe(expectedOutput);
  });

  test('a read-only launch cannot write in its working copy', async () => {
    await runMind('touch denied', { isReadOnly: true, writePaths: [root] });
    expect(existsSync(resolveTestPath('work/denied'))).toBe(false);
  });

  test('a proxied launch reaches only the allowed hosts, and reports the others', async () => {
    const servers = await Promise.all(
      ['allowed', 'denied'].map(async (body) => {
        const server = createHttpServer((_, response) => response.end(`${body}\n`)).listen(0, '127.0.0.1');
        await once(server, 'listening');
        return `127.0.0.1:${server.unref().address().port}`;
      }),
    );
    const deniedHosts = [];
    const network = { allowedHosts: [servers[0]], onDeniedHost: (host) => deniedHosts.push(host) };
    const { output } = await runMind(
      `for host in ${servers.join(' ')}; do curl -sf --noproxy '' http://$host; curl -sf --noproxy '*' http://$host; done`,
      { network },
    );
    expect([output, deniedHosts]).toEqual(['allowed\nallowed\n', [servers[1]]]);
  });
});

test.each([
  [{ 'kernel.apparmor_restrict_unprivileged_userns': '1' }, 'profile xmesh-bwrap "/opt/tools/bwrap"'],
  [{ 'user.max_user_namespaces': '0' }, 'user.max_user_namespaces=15000'],
  [{}, 'seccomp=unconfined'],
])('the remedy for blocked user namespaces follows the kernel settings %j', (settings, expectedText) => {
  expect(describeNamespaceRemedy('/opt/tools/bwrap', (name) => settings[name])).toContain(expectedText);
});
