import { spawn, spawnSync } from 'node:child_process';
import { randomInt, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import { killProcessesByTag, superviseProcess } from '../../../src/process/supervise.ts';
import { openSandbox } from '../../../src/sandbox/sandbox.ts';
import { prepareMindLaunch, SUPERVISING_PARENT_PATH } from './supervising-parent.ts';

const env = { PATH: process.env.PATH };
const sandbox = await openSandbox({ enabled: true, stateTrees: [], env });
const buildBareLaunch = (command) => ({ argv: ['sh', '-c', command], cwd: '/', env });
const buildSandboxedLaunch = (command) => prepareMindLaunch(sandbox, command, env);
const createUniqueSleepCommand = () => `sleep 120.${randomInt(1e8, 1e9)}`;
const countProcesses = (command) =>
  spawnSync('ps', ['-axo', 'args='], { encoding: 'utf8' })
    .stdout.split('\n')
    .filter((line) => line === command).length;
const waitForProcessCount = (command, expectedCount) =>
  vi.waitFor(() => expect(countProcesses(command)).toBe(expectedCount), { timeout: 30_000 });
const runAndCollectLines = async (launch, options = {}) => {
  const lines = [];
  const exit = await superviseProcess(await launch, { tag: 'test', onLine: (...line) => lines.push(line), ...options });
  return { exit, lines };
};
const buildParentArgv = (...args) => [process.execPath, '--import', 'tsx', SUPERVISING_PARENT_PATH, ...args];

test('splits output into lines, and truncates a line longer than maxLineBytes', async () => {
  const command = String.raw`printf 'a\r\n\n'; head -c 5000000 /dev/zero | tr '\0' x; printf '\nend'; exit 3`;
  const { exit, lines } = await runAndCollectLines(buildBareLaunch(command), { maxLineBytes: 4 });
  expect(exit).toEqual({ code: 3, signal: null, spawnError: null });
  expect(lines.map(([line]) => line)).toEqual(['a', '', 'xxxx[… 4999996 bytes cut …]', 'end']);
});

test('a script can write to /dev/stdout and /dev/stderr in consecutive launches', async () => {
  for (let launchIndex = 0; launchIndex < 20; launchIndex++) {
    const { lines } = await runAndCollectLines(buildSandboxedLaunch('echo a >/dev/stdout; echo b >/dev/stderr'));
    expect(lines.sort()).toEqual([
      ['a', 'stdout'],
      ['b', 'stderr'],
    ]);
  }
});

describe('a sandboxed launch', () => {
  const text = `it's "$(echo run)" \`echo run\` \\n; exit`;
  const largeInput = `\0\\c%s${'é'.repeat(200_000)}`;
  const buildPrintLaunch = (variables) =>
    prepareMindLaunch(sandbox, 'printf "%s\\n" "$TEXT"; cat /dev/stdin', { ...env, ...variables });
  const printVariableAndInput = async (variables) =>
    (await runAndCollectLines(buildPrintLaunch(variables), { stdin: text })).lines.map(([line]) => line);

  test('receives variables and stdin without shell expansion', async () => {
    expect(await printVariableAndInput({ TEXT: text, 'not a name': 'x' })).toEqual([text, text]);
  });

  test('inherits no variable from the previous launch', async () => {
    await printVariableAndInput({ TEXT: text });
    expect(await printVariableAndInput({})).toEqual(['', text]);
  });

  test('receives a large stdin that contains NUL and printf escapes', async () => {
    expect((await runAndCollectLines(buildSandboxedLaunch('cat'), { stdin: largeInput })).lines).toEqual([
      [largeInput, 'stdout'],
    ]);
  });

  test('may exit without reading stdin', async () => {
    expect((await runAndCollectLines(buildSandboxedLaunch('exit 4'), { stdin: largeInput })).exit.code).toBe(4);
  });

  test('fails if a variable contains NUL', async () => {
    expect((await runAndCollectLines(buildPrintLaunch({ TEXT: 'a\0b' }))).exit.spawnError).toMatch(/NUL/);
  });
});

test('a sandboxed child that kills its process group leaves no descendant', async () => {
  const sleepCommand = createUniqueSleepCommand();
  const { exit } = await runAndCollectLines(buildSandboxedLaunch(`setsid ${sleepCommand} & sleep 0.1; kill -KILL 0`));
  expect([exit.code, countProcesses(sleepCommand)]).toEqual([null, 0]);
});

test('a sandboxed launch succeeds after the previous child killed its launcher', async () => {
  await runAndCollectLines(buildSandboxedLaunch('kill -KILL 0'));
  expect((await runAndCollectLines(buildSandboxedLaunch('echo next'))).lines).toEqual([['next', 'stdout']]);
});

test('an unsandboxed child receives all of a large stdin, and then EOF', async () => {
  const stdin = 'é'.repeat(200_000);
  expect((await runAndCollectLines(buildBareLaunch('cat >&2'), { stdin })).lines).toEqual([[stdin, 'stderr']]);
});

test('an unsandboxed child may exit without reading stdin', async () => {
  expect((await runAndCollectLines(buildBareLaunch('true'), { stdin: 'é'.repeat(200_000) })).exit.code).toBe(0);
});

test.each([
  [{ ...buildBareLaunch(''), argv: ['no-such-program'] }, {}, 'ENOENT'],
  [{ ...buildBareLaunch(''), cwd: '/no/such/place' }, {}, 'does not exist'],
  [buildBareLaunch('a\0b'), {}, 'null bytes'],
  [buildBareLaunch('true'), { signal: AbortSignal.abort() }, 'before it started'],
])('a failed launch reports its reason in spawnError (%#)', async (launch, options, expectedReason) => {
  expect((await runAndCollectLines(launch, options)).exit.spawnError).toContain(expectedReason);
});

describe.runIf(process.platform === 'linux').each([
  ['bare', buildBareLaunch],
  ['sandboxed', buildSandboxedLaunch],
])('%s', (mode, buildLaunch) => {
  const buildDescendantsCommand = (sleepCommand) =>
    `${sleepCommand} & (setsid ${sleepCommand} >/dev/null 2>&1 &); (env -i ${sleepCommand} &);`;

  test('invariant 7: no descendant outlives a normal exit', async () => {
    const sleepCommand = createUniqueSleepCommand();
    expect((await runAndCollectLines(buildLaunch(`${buildDescendantsCommand(sleepCommand)} true`))).exit.code).toBe(0);
    expect(countProcesses(sleepCommand)).toBe(0);
  });

  test('invariant 7: an abort kills the processes of its own launch only, even if they ignore signals', async () => {
    const sleepCommand = createUniqueSleepCommand();
    const otherCommand = createUniqueSleepCommand();
    const abortController = new AbortController();
    const otherAbortController = new AbortController();
    const otherRun = runAndCollectLines(buildLaunch(otherCommand), { signal: otherAbortController.signal });
    const run = runAndCollectLines(
      buildLaunch(`trap '' INT TERM; ${buildDescendantsCommand(sleepCommand)} ${sleepCommand}`),
      { signal: abortController.signal },
    );
    await waitForProcessCount(sleepCommand, 4);
    abortController.abort();
    await run;
    expect([countProcesses(sleepCommand), countProcesses(otherCommand)]).toEqual([0, 1]);
    otherAbortController.abort();
    await otherRun;
  });

  test('an abort starts with SIGINT, and the output of its handler is read', async () => {
    const sleepCommand = createUniqueSleepCommand();
    const abortController = new AbortController();
    const run = runAndCollectLines(buildLaunch(`trap 'echo bye; exit 5' INT; ${sleepCommand}`), {
      signal: abortController.signal,
    });
    await waitForProcessCount(sleepCommand, 1);
    abortController.abort();
    expect(await run).toMatchObject({ exit: { code: 5 }, lines: [['bye', 'stdout']] });
  });

  test('invariant 7: kill -9 of the parent kills its child, and killProcessesByTag kills those outside its group', async () => {
    const sleepCommand = createUniqueSleepCommand();
    const detachedCommand = createUniqueSleepCommand();
    const tag = randomUUID();
    const [node, ...args] = buildParentArgv(
      'runMind',
      `setsid ${detachedCommand} & ${sleepCommand}`,
      `${tag}/doer`,
      mode,
    );
    const parent = spawn(node, args, { stdio: 'ignore' });
    await waitForProcessCount(sleepCommand, 1);
    await waitForProcessCount(detachedCommand, 1);
    parent.kill('SIGKILL');
    await once(parent, 'exit');
    await waitForProcessCount(sleepCommand, 0);
    expect(await killProcessesByTag(`${tag}/critic`)).toBe(0);
    await waitForProcessCount(detachedCommand, mode === 'bare' ? 1 : 0);
    await killProcessesByTag(`${tag}/`);
    expect(countProcesses(detachedCommand)).toBe(0);
  });
});

test('a nested xmesh kills only its own processes, although it uses the same tag', async () => {
  const siblingCommand = createUniqueSleepCommand();
  const innerCommand = createUniqueSleepCommand();
  const tag = randomUUID();
  const parentArgv = buildParentArgv('killOwnChildByTag', innerCommand, tag);
  const argv = ['sh', '-c', `${siblingCommand} & "$@"; kill -0 $! && echo alive`, 'sh', ...parentArgv];
  const { lines } = await runAndCollectLines({ argv, cwd: process.cwd(), env }, { tag });
  expect(lines.map(([line]) => line)).toEqual(['1 SIGKILL', 'alive']);
});

test('kill -9 of the parent terminates its git process', async () => {
  const sleepCommand = createUniqueSleepCommand();
  const [node, ...args] = buildParentArgv('runGitAlias', sleepCommand);
  const parent = spawn(node, args, { stdio: 'ignore' });
  await waitForProcessCount(sleepCommand, 1);
  parent.kill('SIGKILL');
  await waitForProcessCount(sleepCommand, 0);
});
