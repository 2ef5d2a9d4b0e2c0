import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { inspectAgents } from '../../../src/minds/inspect-agents.ts';
import { findExecutable } from '../../../src/minds/vendor-cli/cli-backend.ts';
import { createAgentHome } from '../../helpers/agents/agent-home.ts';
import { resolveTestMinds, writeFileWithParents } from '../../helpers/agents/minds.ts';
import { startScriptedModel } from '../../helpers/agents/scripted-model.ts';

const model = await startScriptedModel();
afterAll(async () => {
  await model.close();
  expect(model.requests).toEqual([]);
});

function createUserWithClis(...installed) {
  const user = createAgentHome(model.url, installed);
  onTestFinished(user.remove);
  return user;
}

test.each([
  [{}, 'claude', 'codex'],
  [{ doer: { kind: 'codex' } }, 'codex', 'claude'],
  [{ doer: { model: 'gpt-5.5' } }, 'codex', 'claude'],
  [{ critic: { kind: 'claude' } }, 'codex', 'claude'],
  [{ doer: { command: 'mine' } }, 'command', 'claude'],
  [{ isCriticEnabled: false }, 'claude', undefined],
])('with both CLIs, %j selects %s as doer and %s as critic', async (settings, ...kinds) => {
  const { doer, critic } = await resolveTestMinds(createUserWithClis('claude', 'codex').env, settings);
  expect([doer.kind, critic?.kind]).toEqual(kinds);
});

test.each([
  ['claude', 'CODEX_API_KEY', /^claude-\w+-\d/],
  ['codex', 'ANTHROPIC_API_KEY', /^gpt-/],
])('with only %s logged in, two models are pinned and printed', async (kind, otherKey, name) => {
  const { env } = createUserWithClis('claude', 'codex');
  delete env[otherKey];
  const { doer, critic, notes } = await resolveTestMinds(env);
  for (const mind of [doer, critic]) {
    expect(mind).toMatchObject({ kind, model: expect.stringMatching(name) });
    expect(notes.join()).toContain(mind.model);
  }
  expect(doer.model).not.toBe(critic.model);
});

test('a role with no model setting gets a model other than the one configured for the other role', async () => {
  const { doer, critic } = await resolveTestMinds(createUserWithClis('claude').env, { critic: { model: 'opus' } });
  expect([doer.model, critic.model]).toEqual([expect.stringContaining('sonnet'), expect.stringContaining('opus')]);
});

test.each([
  [
    { doer: { model: 'sonnet' }, critic: { model: 'claude-sonnet-4-6' } },
    /XMESH_MISSION_MODEL and XMESH_MISSION_MODEL_B/,
  ],
  [{ doer: { command: 'mine' }, critic: { command: 'mine ' } }, /XMESH_MISSION_COMMAND and XMESH_MISSION_COMMAND_B/],
  [{ critic: { kind: 'command' } }, /XMESH_MISSION_COMMAND_B is not set/],
  [{ doer: { kind: 'codex' } }, /XMESH_MISSION_MIND is codex, but codex is not on PATH/],
  [{ doer: { kind: 'gemini' } }, /^XMESH_MISSION_MIND \("gemini"\) must be claude, codex or command/],
  [{ critic: { kind: 'gemini' }, isCriticEnabled: false }, /^XMESH_MISSION_MIND_B \("gemini"\) must be/],
])('rejects the settings %j', async (settings, message) => {
  const env = { ...createUserWithClis('claude').env, ANTHROPIC_DEFAULT_SONNET_MODEL: 'claude-sonnet-4-6' };
  await expect(resolveTestMinds(env, settings)).rejects.toMatchObject({
    code: 'bad-setting',
    message: expect.stringMatching(message),
  });
});

test('rejects an unparsable CLI configuration without quoting it', async () => {
  const { env, home } = createUserWithClis('codex');
  writeFileWithParents(join(home, '.codex/config.toml'), 'experimental_bearer_token = "HIDDEN');
  const settingError = await resolveTestMinds(env, { doer: { kind: 'codex' } }).catch((error) => error);
  expect(settingError.message).toMatch(/config\.toml cannot be read/);
  expect(settingError.message).not.toContain('HIDDEN');
});

test('with no CLI installed, returns no minds and notes on how to add one', async () => {
  const { doer, critic, notes } = await resolveTestMinds(createUserWithClis().env);
  expect([doer, critic]).toEqual([null, null]);
  expect(notes.join('\n')).toMatch(/XMESH_MISSION_COMMAND[\s\S]*npm install -g @anthropic-ai\/claude-code/);
});

test('a CLI that is too old is named, and is not used', async () => {
  const { env, bin } = createUserWithClis('codex');
  writeFileWithParents(join(bin, 'claude'), '#!/bin/sh\necho "2.1.99 (Claude Code)"', 0o755);
  const problem = `claude at ${bin}/claude is version 2.1.99, and xmesh needs 2.1.259 or later`;
  const { doer, notes } = await resolveTestMinds(env, { isCriticEnabled: false });
  expect([doer.kind, notes.at(-1)]).toEqual(['codex', expect.stringContaining(problem)]);
  await expect(resolveTestMinds(env, { doer: { kind: 'claude' } })).rejects.toThrow(problem);
  expect((await inspectAgents(env))[0].remedy).toContain(problem);
});

test('no CLI is spawned when both minds are commands', async () => {
  const { env, bin, root } = createUserWithClis();
  for (const name of ['claude', 'codex'])
    writeFileWithParents(join(bin, name), `#!/bin/sh\ntouch ${root}/spawned`, 0o755);
  await resolveTestMinds({ HOME: env.HOME, PATH: env.PATH }, { doer: { command: 'a' }, critic: { command: 'b' } });
  expect(existsSync(join(root, 'spawned'))).toBe(false);
});

test('findExecutable ignores a relative PATH entry', () => {
  const { bin } = createUserWithClis('claude');
  expect(findExecutable('claude', { PATH: relative('.', bin) })).toBeNull();
});

test.each([undefined, '', '.'])('findExecutable does not search the working directory if PATH is %j', (PATH) => {
  const { bin } = createUserWithClis('claude');
  const originalDirectory = process.cwd();
  process.chdir(bin);
  onTestFinished(() => process.chdir(originalDirectory));
  expect(findExecutable('claude', { PATH })).toBeNull();
});

test("inspectAgents reports each CLI's version, login and remedy", async () => {
  const { env, bin } = createUserWithClis('claude', 'codex');
  delete env.ANTHROPIC_API_KEY;
  const version = expect.stringMatching(/^\d+\.\d+\.\d+$/);
  expect(await inspectAgents(env)).toEqual([
    {
      kind: 'claude',
      path: join(bin, 'claude'),
      version,
      loggedIn: false,
      remedy: expect.stringContaining('claude auth login'),
    },
    { kind: 'codex', path: join(bin, 'codex'), version, loggedIn: true, remedy: null },
  ]);
});
