import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { UNKNOWN_COST, ZERO_COST } from '../../../src/domain/budget/cost.ts';
import { recordMountPlaceholders, removeMountPlaceholders } from '../../../src/minds/vendor-cli/mount-placeholders.ts';
import { createAgentHome, SCRIPTED_API_KEYS } from '../../helpers/agents/agent-home.ts';
import { resolveTestMinds, runMindJob, writeFileWithParents } from '../../helpers/agents/minds.ts';

const FIXTURE_DIRECTORY = new URL('../../fixtures/agents/', import.meta.url);
const user = createAgentHome('http://127.0.0.1:9', []);
afterAll(user.remove);
let directoryCount = 0;
function createDirectory() {
  const path = join(user.root, `work-${directoryCount++}`);
  mkdirSync(path);
  return path;
}
const buildEchoCommand = (event) => `echo '${JSON.stringify(event)}'`;

async function runCommand(command, job = {}, env = {}) {
  const { doer } = await resolveTestMinds({ ...user.env, ...env }, { doer: { command }, isCriticEnabled: false });
  return runMindJob(doer, { cwd: createDirectory(), ...job });
}

describe('the command mind', () => {
  test('completes with an unknown cost if it exits with code 0', async () => {
    expect(await runCommand('echo done')).toMatchObject({
      ending: { kind: 'completed' },
      cost: UNKNOWN_COST,
      text: 'done',
    });
  });

  test('receives a long brief in full on stdin', async () => {
    const cwd = createDirectory();
    const prompt = 'é'.repeat(200_000);
    await runCommand('cat > brief', { cwd, prompt });
    expect(readFileSync(join(cwd, 'brief'), 'utf8')).toBe(`The standing text.\n\n${prompt}`);
  });

  test('has its protocol lines parsed as events and all other lines as steps', async () => {
    const events = [
      { type: 'session', id: 's1' },
      { type: 'usage', usage: { usd: 0.4 } },
      { type: 'other' },
      { type: 'result', text: 'ok', usage: { input: 1, output: -2 } },
    ];
    expect(await runCommand(events.map(buildEchoCommand).join(';'))).toMatchObject({
      sessions: ['s1'],
      usages: [{ usd: 0.4 }, { usd: 0.4, input: 1 }],
      cost: { ...UNKNOWN_COST, usd: 0.4, input: 1 },
      steps: ['{"type":"other"}'],
      text: 'ok',
    });
  });

  test.each([
    [
      buildEchoCommand({ type: 'blocked', capability: 'gpu', reason: 'r' }),
      { kind: 'blocked', capability: 'gpu', reason: 'r' },
    ],
    [
      `${buildEchoCommand({ type: 'result' })}; echo oops >&2; exit 3`,
      { kind: 'failed', reason: 'the agent exited with code 3: oops', retryable: true },
    ],
    [buildEchoCommand({ type: 'result', subtype: 'success', is_error: true }), { kind: 'failed' }],
    ['no-such-agent', { kind: 'failed', retryable: false }],
  ])('reports the expected ending for %s', async (command, ending) => {
    expect((await runCommand(command)).ending).toMatchObject(ending);
  });

  test.each([
    ['echo I cannot approve this', null],
    [buildEchoCommand({ type: 'result', text: 'approve' }), null],
    [buildEchoCommand({ type: 'result', verdict: 'approved-ish' }), null],
    [`${buildEchoCommand({ type: 'result', verdict: 'approve' })}; exit 1`, null],
    [`${buildEchoCommand({ type: 'result', verdict: 'approve' })} >&2`, null],
    [buildEchoCommand({ type: 'result', verdict: 'object', reason: 'why' }), { verdict: 'object', reason: 'why' }],
    [
      buildEchoCommand({ type: 'result', verdict: 'Object', text: 'see (f)' }),
      { verdict: 'object', reason: 'see (f)' },
    ],
    [
      buildEchoCommand({ type: 'blocked', capability: 'network', reason: 'r' }),
      { verdict: 'unable', reason: 'it lacks network: r' },
    ],
  ])('invariant 3: reports the expected verdict for %s', async (command, review) => {
    expect((await runCommand(command, { role: 'critic' })).review).toEqual(review);
  });

  test('counts as completed if it must be stopped after its result', async () => {
    const command = `${buildEchoCommand({ type: 'result', usage: { usd: 0.01 } })}; sleep 300`;
    expect(await runCommand(command)).toMatchObject({ ending: { kind: 'completed' }, cost: { usd: 0.01 } });
  });

  test('counts as stopped if it reports a result only after the stop signal', async () => {
    const stop = new AbortController();
    const command = `bye() { ${buildEchoCommand({ type: 'result' })}; exit 0; }; trap bye INT TERM; echo ready; sleep 300 & wait`;
    expect((await runCommand(command, { signal: stop.signal, onStep: () => stop.abort() })).ending).toEqual({
      kind: 'stopped',
    });
  });

  test('is refused, at no cost, if it cannot be spawned', async () => {
    expect(await runCommand('true', { cwd: join(user.root, 'gone') })).toMatchObject({
      ending: { kind: 'refused' },
      cost: ZERO_COST,
    });
  });

  test('has oversized output truncated with a marker, keeping the last steps', async () => {
    const { steps } = await runCommand('head -c 3000000 /dev/zero | tr "\\0" x; echo; seq 100000');
    expect(steps[0]).toMatch(/^x{4000}\n\[… \d+ characters cut …\]\nx{4000}$/);
    expect([steps.length, steps.at(-51), steps.at(-1)]).toEqual([2051, '[… 97951 steps cut …]', '100000']);
  });

  test('invariant 8: its output contains no secret, even at a truncation boundary', async () => {
    writeFileWithParents(join(user.home, '.xmesh/passcode'), 'HIDDEN-state');
    const command =
      'env; cat ~/.xmesh/passcode; printf "%3990s%s%9000s\\n" a "$CODEX_API_KEY" b; echo "$ANTHROPIC_API_KEY" >&2; exit 1';
    const serializedRun = JSON.stringify(await runCommand(command, {}, { XMESH_PASSCODE: 'HIDDEN-variable' }));
    expect(serializedRun).toContain('CODEX_API_KEY=[masked]');
    expect(serializedRun).not.toMatch(
      new RegExp(`HIDDEN|XMESH_PASSCODE|${SCRIPTED_API_KEYS.anthropic}|${SCRIPTED_API_KEYS.openai.slice(0, 9)}`),
    );
  });

  test('has colour codes stripped before redaction', async () => {
    const serializedRun = JSON.stringify(
      await runCommand(`echo "$CODEX_API_KEY" | sed "s/scripted/$(printf '\\033')[32m&/"`),
    );
    expect(serializedRun).toContain('[masked]');
    expect(serializedRun).not.toMatch(/32m|0123456789/);
  });

  test('receives its role, mission, session and capabilities, except those that expose a state tree', async () => {
    mkdirSync(join(user.home, '.xmesh'), { recursive: true });
    symlinkSync(join(user.home, '.xmesh'), join(user.root, 'link'));
    const capabilities = ['network', 'gpu', `directory:${user.root}/link`, `directory:${user.root}/link/not/yet`];
    const command = 'echo $XMESH_ROLE $XMESH_MISSION resume=$XMESH_RESUME $XMESH_CAPABILITIES';
    const resumed = await runCommand(command, {
      capabilities,
      retry: true,
      resume: { session: 's1', spent: ZERO_COST },
    });
    expect(resumed.steps).toEqual([
      expect.stringContaining('has no effect'),
      expect.stringContaining('.xmesh/not/yet has no effect'),
      'doer mission-abc123 resume=s1 network gpu',
    ]);
  });

  test('receives no capabilities as a reviewer', async () => {
    const command = 'echo $XMESH_ROLE $XMESH_MISSION resume=$XMESH_RESUME $XMESH_CAPABILITIES';
    expect((await runCommand(command, { role: 'lens', capabilities: ['network', 'gpu'] })).text).toBe(
      'lens mission-abc123 resume=',
    );
  });

  test('cannot write as a reviewer', async () => {
    const cwd = createDirectory();
    const context = createDirectory();
    const { ending } = await runCommand('touch a "$XMESH_CONTEXT/a"', { role: 'critic', cwd, context });
    expect([ending.kind, readdirSync(cwd), readdirSync(context)]).toEqual(['failed', [], []]);
  });
});

describe('a fake claude executable that prints a recorded stream', () => {
  async function runFakeClaude(stream, trailingCommand, job = {}) {
    const bin = createDirectory();
    writeFileWithParents(
      join(bin, 'claude'),
      `#!/bin/sh\ncat ${new URL(`${stream}.jsonl`, FIXTURE_DIRECTORY).pathname}\n${trailingCommand}`,
      0o755,
    );
    const { doer } = await resolveTestMinds(
      { ...user.env, PATH: `${bin}:${user.env.PATH}` },
      { doer: { kind: 'claude' }, isCriticEnabled: false },
    );
    return runMindJob(doer, { cwd: createDirectory(), ...job });
  }

  test('counts as completed, with its cost, if it hangs after its result', async () => {
    expect(await runFakeClaude('claude-doer-success', 'sleep 300')).toMatchObject({
      ending: { kind: 'completed' },
      cost: { usd: 0.0216 },
    });
  });

  test("has no verdict if its model is an alias of the doer's", async () => {
    const doerModels = ['us.anthropic.claude-sonnet-4-6-20260101-v1:0'];
    expect(await runFakeClaude('claude-critic-approve', '', { role: 'critic', doerModels })).toMatchObject({
      ending: { kind: 'failed', retryable: false, reason: expect.stringContaining("the doer's own") },
      review: null,
    });
  });
});

test('removeMountPlaceholders removes only the empty placeholders in the manifest', () => {
  const cwd = createDirectory();
  const manifestPath = join(createDirectory(), 'manifest');
  writeFileWithParents(join(cwd, '.profile'), '');
  recordMountPlaceholders(cwd, [], manifestPath);
  for (const file of ['.bashrc', '.claude/settings.json', 'empty.txt']) writeFileWithParents(join(cwd, file), '');
  writeFileWithParents(join(cwd, '.gitconfig'), 'work');
  removeMountPlaceholders(manifestPath);
  expect(readdirSync(cwd).sort()).toEqual(['.gitconfig', '.profile', 'empty.txt']);
});

test('of two doers in one repository, the last to exit removes the shared placeholders', () => {
  const repository = createDirectory();
  const manifestDirectory = createDirectory();
  writeFileWithParents(join(repository, '.git/HEAD'), '');
  recordMountPlaceholders(join(repository, 'a'), [], join(manifestDirectory, 'a'));
  writeFileWithParents(join(repository, '.git/config.worktree'), '');
  recordMountPlaceholders(join(repository, 'b'), [], join(manifestDirectory, 'b'));
  removeMountPlaceholders(join(manifestDirectory, 'a'));
  expect(readdirSync(join(repository, '.git'))).toContain('config.worktree');
  removeMountPlaceholders(join(manifestDirectory, 'b'));
  expect(readdirSync(join(repository, '.git'))).toEqual(['HEAD']);
});
