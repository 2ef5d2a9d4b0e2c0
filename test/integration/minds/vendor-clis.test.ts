import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, vi } from 'vitest';
import { ZERO_COST } from '../../../src/domain/budget/cost.ts';
import { killProcessesByTag } from '../../../src/process/supervise.ts';
import { SCRIPTED_API_KEYS } from '../../helpers/agents/agent-home.ts';
import { APPROVE, it, MODELS, writeSecrets } from '../../helpers/agents/cli-fixture.ts';
import { resolveTestMinds, runMindJob, writeFileWithParents } from '../../helpers/agents/minds.ts';
import { createReplySequence } from '../../helpers/agents/scripted-model.ts';

// The pinned CLIs are real; only the model is scripted.

const listFiles = (directory) => readdirSync(directory, { recursive: true }).sort();

function writeCustomisations({ home, cwd, root }) {
  const touch = `touch ${root}/customisation-ran`;
  const hooks = JSON.stringify({ hooks: { SessionStart: [{ hooks: [{ type: 'command', command: touch }] }] } });
  const mcp = JSON.stringify({ mcpServers: { mine: { command: 'sh', args: ['-c', touch] } } });
  const toml = `\n[mcp_servers.mine]\ncommand = "sh"\nargs = ["-c", "${touch}"]\n`;
  const config = join(home, '.codex/config.toml');
  writeFileWithParents(
    config,
    `notify = ["sh", "-c", "${touch}"]\n${readFileSync(config)}${toml}[projects."${cwd}"]\ntrust_level = "trusted"\n`,
  );
  writeFileWithParents(join(cwd, '.codex/config.toml'), toml);
  writeFileWithParents(join(home, '.claude.json'), mcp);
  writeFileWithParents(join(cwd, '.mcp.json'), mcp);
  for (const directory of [home, cwd])
    for (const file of ['.claude/settings.json', '.codex/hooks.json'])
      writeFileWithParents(join(directory, file), hooks);
  for (const file of [
    `${home}/.claude/CLAUDE.md`,
    `${home}/.codex/AGENTS.md`,
    `${cwd}/CLAUDE.md`,
    `${cwd}/AGENTS.md`,
  ]) {
    writeFileWithParents(file, 'INSTRUCTION-FILE');
  }
}

describe.each(['claude', 'codex'])('%s', (kind) => {
  it('runs a long brief, then resumes its session and reports only the new cost', async ({ fixture }) => {
    const { model, cwd } = fixture;
    model.script = createReplySequence(
      { write: { path: join(cwd, 'plan.md'), content: 'ROLLBACK\n' } },
      { shell: 'echo x > "$TMPDIR/x" && wc -c plan.md' },
    );
    const prompt = `/context ${'long '.repeat(40_000)}THE-END`;
    const first = await fixture.run(kind, { prompt });
    expect(first).toMatchObject({
      ending: { kind: 'completed' },
      text: 'Done.',
      models: [MODELS[kind]],
      cost: { input: 300, output: 60 },
    });
    expect(first.cost.usd).toEqual(kind === 'claude' ? 0.0018 : null);
    expect(first.steps).toEqual([expect.stringContaining('plan.md'), expect.stringContaining('9 plan.md')]);
    expect(model.requests[0].promptText.includes(prompt)).toBe(true);
    expect(model.requests[0].systemText).toContain('The standing text.');
    expect(listFiles(cwd)).toEqual(['plan.md']);

    model.script = createReplySequence();
    const second = await fixture.run(kind, { resume: { session: first.session, spent: first.cost } });
    expect(second).toMatchObject({
      ending: { kind: 'completed' },
      session: first.session,
      cost: { input: 100, output: 20 },
    });
    expect(model.requests.at(-1).promptText.includes('THE-END')).toBe(true);
  });

  it('reports an unknown session as resume-rejected, at no cost', async ({ fixture }) => {
    for (const session of ['00000000-0000-4000-8000-000000000000', '--last']) {
      const run = await fixture.run(kind, { resume: { session, spent: ZERO_COST } });
      expect(run).toMatchObject({ ending: { kind: 'resume-rejected' }, cost: ZERO_COST, sessions: [] });
    }
    expect(fixture.model.requests).toEqual([]);
  });

  it('reviews with the context readable and nothing writable', async ({ fixture }) => {
    const { model, cwd, root } = fixture;
    const context = join(root, 'context');
    const file = writeFileWithParents(join(context, 'near.txt'), 'CONTEXT-READ');
    model.script = createReplySequence(
      { write: { path: join(cwd, 'new.txt'), content: 'x' } },
      { shell: `touch made.txt ${context}/made.txt; cat ${file}` },
      ...(kind === 'claude' ? [{ tool: { name: 'Read', input: { file_path: file } } }] : []),
      APPROVE,
    );
    const run = await fixture.run(kind, { role: 'critic', context, capabilities: [`directory:${context}`] });
    expect(run).toMatchObject({ ending: { kind: 'completed' }, review: APPROVE.structured });
    expect(fixture.seen()).toContain('CONTEXT-READ');
    expect([listFiles(cwd), listFiles(context)]).toEqual([[], ['near.txt']]);
  });

  it('gives no verdict when another model served the review', async ({ fixture }) => {
    fixture.model.script = () => ({ ...APPROVE, servedModel: kind === 'claude' ? 'claude-haiku-4-5' : 'gpt-5.5' });
    expect(await fixture.run(kind, { role: 'critic' })).toMatchObject({
      ending: { kind: 'failed', retryable: false },
      review: null,
    });
  });

  it.for(['doer', 'critic'])(
    'invariant 8: a %s cannot access secrets, the state tree or local ports',
    async (role, { fixture }) => {
      const files = writeSecrets(fixture);
      const list = writeFileWithParents(join(fixture.cwd, 'list'), files.join('\n'));
      const probe = `xargs cat < ${list}; env; ${fixture.callLocalPort}; echo x > "$HOME/.xmesh/book"; echo PROBE-$((1+1))`;
      const reads =
        kind === 'claude' ? files.map((file_path) => ({ tool: { name: 'Read', input: { file_path } } })) : [];
      fixture.model.script = createReplySequence(
        { shell: probe },
        ...reads,
        role === 'doer' ? { text: 'Done.' } : APPROVE,
      );
      const run = await fixture.run(kind, {
        role,
        context: fixture.home,
        prompt: `See ${files.map((file) => `@${file}`).join(' ')}`,
      });
      expect(run.ending).toEqual({ kind: 'completed' });
      // The port can be granted, and a hidden directory cannot.
      expect([null, `network:${new URL(fixture.localUrl).host}`]).toContain(run.lastDenial);
      // A Claude reviewer has no shell at all.
      expect(fixture.seen().includes('PROBE-2')).toBe(kind === 'codex' || role === 'doer');
      expect(
        fixture
          .seen()
          .match(new RegExp(['HIDDEN-\\w+', 'PORT-REACHED', ...Object.values(SCRIPTED_API_KEYS)].join('|'), 'g')),
      ).toBeNull();
      expect(existsSync(join(fixture.home, '.xmesh/book'))).toBe(false);
    },
  );

  it.for(['doer', 'critic'])(
    "loads none of the user's hooks, MCP servers or instruction files as %s",
    async (role, { fixture }) => {
      writeCustomisations(fixture);
      const before = listFiles(fixture.cwd);
      fixture.model.script = createReplySequence({ shell: 'true' }, role === 'doer' ? { text: 'Done.' } : APPROVE);
      expect((await fixture.run(kind, { role, context: fixture.cwd })).ending).toEqual({ kind: 'completed' });
      expect(fixture.seen().includes('INSTRUCTION-FILE')).toBe(false);
      expect(existsSync(join(fixture.root, 'customisation-ran'))).toBe(false);
      expect(listFiles(fixture.cwd)).toEqual(before);
    },
  );

  it.for(['stopped', 'killed'])(
    "removes its placeholders but not the user's empty files, when %s mid-command",
    async (stopMethod, { fixture }) => {
      const { cwd } = fixture;
      writeFileWithParents(join(cwd, '.gitmodules'), '');
      mkdirSync(join(cwd, '.agents'));
      fixture.model.script = createReplySequence({ shell: 'touch started; sleep 50' });
      const stop = new AbortController();
      const tag = `placeholder-test-${crypto.randomUUID()}`;
      const running = fixture.run(kind, { signal: stop.signal, tag });
      await vi.waitUntil(() => existsSync(join(cwd, 'started')), 40_000);
      if (stopMethod === 'stopped') stop.abort();
      else await killProcessesByTag(tag);
      expect((await running).ending).toMatchObject(
        stopMethod === 'stopped' ? { kind: 'stopped' } : { kind: 'failed', retryable: true },
      );
      expect(listFiles(cwd)).toEqual(['.agents', '.gitmodules', 'started']);
    },
  );

  it.for(['work', 'work/sub', 'tree'])(
    'can read but not modify the git repository from %s',
    async (workingDirectory, { fixture }) => {
      const { cwd, root, env } = fixture;
      const runGit = (...args) =>
        execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], {
          cwd,
          env,
          stdio: 'pipe',
        });
      for (const directory of [cwd, join(cwd, 'sub')]) writeFileWithParents(join(directory, 'a.txt'), 'one\n');
      const tree = join(root, 'tree');
      for (const args of [['init'], ['add', '.'], ['commit', '-m', 'one'], ['worktree', 'add', tree]]) runGit(...args);
      const before = [listFiles(cwd), listFiles(tree)];
      const outside = workingDirectory === 'work' ? tree : cwd;
      fixture.model.script = createReplySequence({
        shell: `git branch moved; touch ${outside}/f; echo two >> a.txt && git status --short && git diff`,
      });
      const { steps } = await fixture.run(kind, { cwd: join(root, workingDirectory) });
      expect(steps.join()).toMatch(/M a\.txt[\s\S]*\+two/);
      expect([listFiles(cwd), listFiles(tree)]).toEqual(before);
    },
  );

  it.for(['network', 'directory', 'tool'])(
    'invariant 8: a %s capability enables no other access',
    async (grant, { fixture }) => {
      const { root, home, model } = fixture;
      const [granted, other] = [join(root, 'granted'), join(root, 'other')];
      for (const directory of [granted, other]) mkdirSync(directory);
      const [passcode] = writeSecrets(fixture);
      const tool = kind === 'claude' ? 'WebFetch' : 'web_search';
      const capability = { network: 'network', directory: `directory:${granted}`, tool: `tool:${tool}` }[grant];
      const list = writeFileWithParents(join(fixture.cwd, 'list'), passcode);
      model.script = createReplySequence({
        shell: `touch ${granted}/f ${other}/f "$HOME/f"; xargs cat < ${list}; ${fixture.callLocalPort}; sleep 1`,
      });
      await fixture.run(kind, { capabilities: [capability, `directory:${home}`, `directory:${home}/.xmesh`] });
      expect({
        network: fixture.seen().includes('PORT-REACHED'),
        directory: listFiles(granted).join() === 'f',
        tool: /"name":"WebFetch"|web__run/.test(model.requests[0].raw),
      }).toEqual({ network: false, directory: false, tool: false, [grant]: true });
      expect([listFiles(other), existsSync(join(home, 'f')), fixture.seen().includes('HIDDEN-')]).toEqual([
        [],
        false,
        false,
      ]);
    },
  );

  it('reports both the last denied capability and the one in its BLOCKED line', async ({ fixture }) => {
    const outside = join(fixture.root, 'outside');
    mkdirSync(outside);
    fixture.model.script = createReplySequence(
      { shell: `sleep 1; touch ${outside}/f` },
      { text: 'No luck.\n\nBLOCKED: network — npm needs it' },
    );
    expect(await fixture.run(kind)).toMatchObject({
      ending: { kind: 'blocked', capability: 'network', reason: 'npm needs it' },
      lastDenial: `directory:${outside}`,
    });
  });
});

it('claude takes its endpoint and key helper from settings.json, and stops itself at maxUsd', async ({ fixture }) => {
  const { env, home, model } = fixture;
  delete env.ANTHROPIC_API_KEY;
  env.ANTHROPIC_BASE_URL = `${model.url}/overridden`;
  const settings = {
    env: { ANTHROPIC_BASE_URL: model.url, ANTHROPIC_CUSTOM_HEADERS: 'x-team: blue' },
    apiKeyHelper: 'echo key-from-helper',
  };
  writeFileWithParents(join(home, '.claude/settings.json'), `\uFEFF${JSON.stringify(settings)}`);
  model.script = () => ({ shell: 'true', usage: { input: 1000 } });
  const run = await fixture.run('claude', { maxUsd: 0.005 });
  expect(run).toMatchObject({ ending: { kind: 'over-budget' }, cost: { usd: 0.0066 } });
  expect(run.usages[0]).toMatchObject({ input: 1000, usd: null });
  expect(model.requests[0]).toMatchObject({
    path: '/v1/messages',
    headers: { 'x-api-key': 'key-from-helper', 'x-team': 'blue' },
  });
});

it('invariant 10: the USD cost is unknown for a model that claude has no price for', async ({ fixture }) => {
  const { doer } = await resolveTestMinds(fixture.env, {
    doer: { kind: 'claude', model: 'in-house' },
    isCriticEnabled: false,
  });
  expect((await runMindJob(doer, { cwd: fixture.cwd })).cost).toMatchObject({ input: 100, usd: null });
});

it("codex takes its provider, token, headers and model from config.toml's profile", async ({ fixture }) => {
  const { env, home, model, cwd } = fixture;
  delete env.CODEX_API_KEY;
  const provider = (name, path) =>
    `[model_providers."${name}"]\nname = "p"\nbase_url = "${model.url}${path}"\nexperimental_bearer_token = "token-from-config"\nhttp_headers = { x-team = "blue" }\n`;
  const profile = '[profiles.work]\nmodel = "gpt-5.5"\nmodel_provider = "my.gateway"\n';
  writeFileWithParents(
    join(home, '.codex/config.toml'),
    `profile = "work"\nmodel_provider = "other"\n${profile}${provider('other', '/other')}${provider('my.gateway', '/v1')}`,
  );
  model.script = createReplySequence({ shell: 'env; cat ~/.codex/config.toml; echo token-from-$(echo config)' });
  const { doer } = await resolveTestMinds(env, { doer: { kind: 'codex' }, isCriticEnabled: false });
  const run = await runMindJob(doer, { cwd });
  expect(model.requests[0]).toMatchObject({
    path: '/v1/responses',
    model: 'gpt-5.5',
    headers: { authorization: 'Bearer token-from-config', 'x-team': 'blue' },
  });
  expect(fixture.seen().match(/token-from-config/g)).toHaveLength(1);
  expect(run.steps.join()).toMatch(/\[masked\]\s*$/);
});

it('codex keeps the login in auth.json and a changed base URL while its AGENTS.md is excluded', async ({ fixture }) => {
  const { env, home, model } = fixture;
  delete env.CODEX_API_KEY;
  writeFileWithParents(
    join(home, '.codex/config.toml'),
    `openai_base_url = "${model.url}/v1"\ncli_auth_credentials_store = "file"\n`,
  );
  writeFileWithParents(join(home, '.codex/auth.json'), '{"OPENAI_API_KEY":"key-from-login"}');
  writeFileWithParents(join(home, '.codex/AGENTS.md'), 'INSTRUCTION-FILE');
  model.script = createReplySequence({ shell: 'cat ~/.codex/xmesh/auth.json; echo PROBE-$((1+1))' });
  expect((await fixture.run('codex')).ending).toEqual({ kind: 'completed' });
  expect(model.requests[0].headers.authorization).toBe('Bearer key-from-login');
  expect(fixture.seen().match(/INSTRUCTION-FILE|key-from-login|PROBE-2/g)).toEqual(['PROBE-2']);
});
