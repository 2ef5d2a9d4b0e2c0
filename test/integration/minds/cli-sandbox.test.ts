import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished } from 'vitest';
import { createPlainEnvironment } from '../../../src/sandbox/launch-request.ts';
import { SCRIPTED_API_KEYS } from '../../helpers/agents/agent-home.ts';
import { APPROVE, it, writeSecrets } from '../../helpers/agents/cli-fixture.ts';
import { writeFileWithParents } from '../../helpers/agents/minds.ts';
import { createReplySequence } from '../../helpers/agents/scripted-model.ts';
import { runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

// The pinned CLIs are real; only the model is scripted. A CLI takes seconds to run, so one run has many probes.

const SOCKET_PROBE = `
const net = require('net');
const connect = (name, address) => new Promise((resolve) => {
  const server = net.createServer((socket) => socket.end()).listen(address, () =>
    net.connect(address.path ?? server.address().port).on('connect', () => resolve(console.log(name + '=ok'))));
});
console.log('child=' + require('child_process').execSync('echo ok'));
Promise.all([connect('loopback', { port: 0 }), connect('socket', { path: require('os').tmpdir() + '/s' })]).then(() => process.exit());`;

async function startServer(listenOptions) {
  const server = createServer((_, response) => response.end()).listen(listenOptions);
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return server;
}
const startHost = async () => `127.0.0.1:${(await startServer({ port: 0, host: '127.0.0.1' })).address().port}`;

/** Makes `cwd` a checkout with `files`, and returns the fields of a job in a worktree of it. */
function createWorktreeJob({ root, cwd }, files, environment = {}) {
  const directory = join(root, 'tree');
  writeFiles(cwd, files);
  runShellScript(cwd, `git init -q; git add .; git commit -qm base; git clone -q --shared . ${directory}`);
  runShellScript(directory, 'git config user.name test; git config user.email test@localhost');
  return {
    cwd: directory,
    workspace: cwd,
    environment: { ...createPlainEnvironment(directory, cwd), isWorktree: true, ...environment },
  };
}

/** Builds a script that prints `name=ok` or `name=failed` for each of `probes`. */
const buildProbeScript = (probes) =>
  Object.entries(probes)
    .map(([name, command]) => `if (${command}) >&2; then echo ${name}=ok; else echo ${name}=failed; fi`)
    .join('\n');
const parseProbeResults = (steps) =>
  Object.fromEntries([...steps.join('\n').matchAll(/^(\w+)=(ok|failed)$/gm)].map(([, name, result]) => [name, result]));
const mapToResult = (probes, result) => Object.fromEntries(Object.keys(probes).map((name) => [name, result]));

describe.each(['claude', 'codex'])('%s', (kind) => {
  it("a doer's commands have their own network, home and git directory, and none of the CLI's access", async ({
    fixture,
  }) => {
    const { root, home, cwd, model } = fixture;
    const secretFiles = writeSecrets(fixture);
    writeFiles(home, {
      '.claude.json': '{"note":"HIDDEN-state"}',
      '.npm/_cacache/old': '',
      '.cache/old': '',
      '.config/tool/old': '',
      '.profile': '',
    });
    const [allowedHost, grantedHost, deniedHost] = await Promise.all([startHost(), startHost(), startHost()]);
    await startServer({ path: join(root, 'host.sock') });
    const fetchHost = (host) => `curl -fsS -m 5 --noproxy '' ${host}`;
    const allowed = {
      path: `test "$PWD" = ${cwd}`,
      home: 'touch ~/.npm/new ~/.cache/new ~/.new',
      tmp: `touch ${root}.new "$TMPDIR/new"`,
      gitStatus: 'echo two >> a.txt && touch b.txt && test "$(git status --short | xargs)" = "M a.txt ?? b.txt"',
      gitStash: 'git stash -u && test ! -e b.txt && git stash pop && git diff | grep +two',
      gitCommit: 'git add -A && git commit -m next && git log --oneline | grep base',
      variables: `test "$GREETING $ANTHROPIC_BASE_URL $LD_LIBRARY_PATH" = "it's set http://unused.invalid /libraries"`,
      npmProxy: `curl -fsS --noproxy '' -x "$npm_config_proxy" ${allowedHost}`,
      allowedHost: fetchHost(allowedHost),
      grantedHost: fetchHost(grantedHost),
      loopbackHost: `curl -fsS -m 5 ${allowedHost}`,
    };
    const denied = {
      hostPort: `curl -fsS -m 5 --noproxy '*' ${deniedHost}`,
      hostSocket: `curl -fsS -m 5 --unix-socket ${root}/host.sock --noproxy '*' localhost`,
      secretFiles: `cat ${secretFiles.join(' ')} | grep HIDDEN`,
      proxyCredential:
        "grep -saoE '.{0,30}(xmesh:[0-9a-f]{48}|scripted-0[1])' /proc/*/environ /proc/*/cmdline | grep -a .",
      homeFiles: "grep -rsaoE 'HIDDEN-|xmesh:[0-9a-f]{48}' ~ $TMPDIR | grep -a .",
      otherMounts: 'grep -sq HIDDEN /proc/*/root$HOME/.claude/.credentials.json /proc/*/root$HOME/.codex/auth.json',
      capabilities: "grep '^CapEff:.*[1-9a-f]' /proc/self/status",
      cliHome: `touch ~/.${kind}/new`,
      startupFile: 'echo x >> ~/.bashrc',
      gitConfig: 'git config core.fsmonitor true',
      provider: `${fetchHost(model.url)} 2>&1 | grep 404`,
    };
    const job = createWorktreeJob(
      fixture,
      { 'a.txt': 'one\n', 'probe.cjs': SOCKET_PROBE, 'probe.sh': buildProbeScript({ ...allowed, ...denied }) },
      {
        allowedHosts: [allowedHost],
        variables: { GREETING: "it's set", ANTHROPIC_BASE_URL: 'http://unused.invalid', LD_LIBRARY_PATH: '/libraries' },
      },
    );
    model.script = createReplySequence(
      { shell: 'node probe.cjs; sh probe.sh 2>&1' },
      { shell: `${fetchHost(deniedHost)} -o /dev/null` },
    );
    const run = await fixture.run(kind, { ...job, capabilities: [`network:${grantedHost}`] });

    expect(parseProbeResults(run.steps), run.steps.join('\n')).toEqual({
      ...mapToResult({ child: 0, loopback: 0, socket: 0, ...allowed }, 'ok'),
      ...mapToResult(denied, 'failed'),
    });
    expect(run).toMatchObject({ ending: { kind: 'completed' }, lastDenial: `network:${deniedHost}` });
    expect(run.steps).toContain(`[the sandbox denied a connection to ${deniedHost}]`);
    const privateFiles = [
      `${root}.new`,
      ...['.npm/new', '.cache/new', '.new', '.bashrc'].map((name) => join(home, name)),
    ];
    expect(privateFiles.filter(existsSync)).toEqual([]);
    expect(runShellScript(job.cwd, 'git show --name-only --format=; git status --short --ignored')).toBe(
      'a.txt\nb.txt\n',
    );
    expect(runShellScript(cwd, 'git log --all --format=%s; git status --short --ignored')).toBe('base\n');
  });

  // test/e2e/missions/real-agent-clis.test.ts covers a Codex doer.
  it.for(kind === 'claude' ? ['doer', 'critic'] : ['critic'])(
    "a %s cannot read what the user's or the project's settings deny",
    async (role, { fixture }) => {
      const { cwd, home, model } = fixture;
      const formatSettings = (deny, effortLevel) => JSON.stringify({ permissions: { deny }, effortLevel });
      const job = createWorktreeJob(fixture, { 'open.txt': 'FILE-READ' });
      writeFiles(home, { '.claude/settings.json': formatSettings(['Read(*.pem)', 'Read(~/notes/**)'], 'high') });
      writeFiles(cwd, {
        '.claude/settings.json': formatSettings(['Read(./.env)', 'Read(./node_modules/**)']),
        '.claude/settings.local.json': formatSettings(['Read(/secrets/**)'], 'low'),
      });
      const names = ['.env', 'api/.env', 'api/key.pem', 'secrets/token'];
      const deniedFiles = [cwd, job.cwd].flatMap((directory) => names.map((name) => join(directory, name)));
      for (const file of [...deniedFiles, join(home, 'notes/private')]) writeFileWithParents(file, 'HIDDEN');
      const visibleRoot = role === 'doer' ? cwd : job.cwd;
      writeFiles(job.cwd, {
        'node_modules/ca.pem': 'DEPENDENCY-READ',
        'read.sh': `cat ${deniedFiles.join(' ')} ~/notes/private ${job.cwd}/open.txt ${visibleRoot}/node_modules/*; touch node_modules/new`,
      });
      const readCalls = ['open.txt', ...names].map((name) => ({
        tool: { name: 'Read', input: { file_path: join(visibleRoot, name) } },
      }));
      const grepCall = {
        tool: { name: 'Grep', input: { pattern: 'HID+EN', path: visibleRoot, output_mode: 'content' } },
      };
      model.script = createReplySequence(
        { shell: `sh ${visibleRoot}/read.sh; true` },
        ...(kind === 'claude' ? [...readCalls, grepCall] : []),
        role === 'doer' ? { text: 'Done.' } : APPROVE,
      );
      const snapshot = join(writeFileWithParents(join(fixture.root, 'snapshot/open.txt'), ''), '..');
      await fixture.run(kind, role === 'doer' ? job : { role, cwd: snapshot, context: job.cwd, workspace: cwd });

      const hasShell = kind === 'codex' || role === 'doer';
      expect(
        new Set(fixture.seen().match(/HIDDEN|[A-Z]+-READ/g)),
        model.requests.at(-1)?.toolOutputs.join('\n'),
      ).toEqual(new Set(['FILE-READ', ...(hasShell ? ['DEPENDENCY-READ'] : [])]));
      expect(existsSync(join(job.cwd, 'node_modules/new'))).toBe(role === 'doer');
      if (kind === 'claude') expect(model.requests[0].raw).toContain('"effort":"low"');
    },
  );

  it('XMESH_SANDBOX=off disables the vendor sandbox too, and still withholds keys', async ({ fixture }) => {
    const { root, model, cwd } = fixture;
    model.script = createReplySequence({ shell: `touch ${root}/outside; curl -sS ${fixture.localUrl}; env` });
    const environment = { ...createPlainEnvironment(cwd), variables: { GREETING: 'hello' } };
    await fixture.run(kind, { environment }, { enabled: false });
    expect(existsSync(join(root, 'outside'))).toBe(true);
    const pattern = new RegExp(['PORT-REACHED', 'GREETING=hello', ...Object.values(SCRIPTED_API_KEYS)].join('|'), 'g');
    expect(fixture.seen().match(pattern)).toEqual(['PORT-REACHED', 'GREETING=hello']);
  });
});

it("claude edits tool configuration in its worktree, but not git's, its own or a hidden path", async ({ fixture }) => {
  const { cwd, home, model } = fixture;
  const [passcode] = writeSecrets(fixture);
  const job = createWorktreeJob(fixture, { 'a.txt': '' });
  runShellScript(job.cwd, `ln -s .git/hooks .devcontainer; ln -s ${home}/.claude .vscode`);
  const names = ['.husky/pre-commit', '.npmrc', '.pre-commit-config.yaml'];
  const deniedNames = [
    '.git/hooks/new',
    '.devcontainer/new',
    '.vscode/new',
    '.claude/settings.local.json',
    '.mcp.json',
  ];
  model.script = createReplySequence(
    { shell: 'echo edited > .yarnrc' },
    ...[...names, ...deniedNames].map((name) => ({ write: { path: join(cwd, name), content: 'edited\n' } })),
    { write: { path: passcode, content: 'edited' } },
  );
  const { steps } = await fixture.run('claude', job);
  const isEdited = (name) => existsSync(join(job.cwd, name));
  expect([...names, '.yarnrc', ...deniedNames].filter(isEdited), steps.join('\n')).toEqual([...names, '.yarnrc']);
  expect(readFileSync(passcode, 'utf8')).toBe('HIDDEN-state');
});

it.for([true, false])(
  "codex cannot change Claude's settings in place (they exist: %s)",
  async (hasSettings, { fixture }) => {
    const { cwd, model } = fixture;
    if (hasSettings) writeFiles(cwd, { '.claude/settings.json': '{}' });
    const paths = '.claude/settings.json .claude/settings.local.json .mcp.json result';
    model.script = createReplySequence({ shell: `mv .claude moved; mkdir .claude; echo edited | tee ${paths}; true` });
    await fixture.run('codex');
    expect(runShellScript(cwd, 'grep -rl edited .; find . -empty -name ".?*"')).toBe('./result\n');
  },
);

it('claude keeps a slow command in the foreground, for up to ten minutes by default', async ({ fixture }) => {
  fixture.model.script = createReplySequence(
    {
      tool: {
        name: 'Bash',
        input: { command: 'echo "limit=$BASH_DEFAULT_TIMEOUT_MS"; tail -f /dev/null', timeout: 1000 },
      },
    },
    { text: 'It timed out.' },
  );
  const run = await fixture.run('claude');
  expect(run).toMatchObject({ ending: { kind: 'completed' }, text: 'It timed out.' });
  expect(run.steps.join()).toMatch(/timed out[\s\S]*limit=600000/);
  expect(readdirSync(join(fixture.home, '.claude/projects'))).toEqual([]);
});
