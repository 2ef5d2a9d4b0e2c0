import { once } from 'node:events';
import { mkdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createSocketServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { it } from '../../helpers/agents/cli-fixture.ts';
import { createReplySequence } from '../../helpers/agents/scripted-model.ts';
import { createCertificate } from '../../helpers/servers/certificate.ts';
import { runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

// The pinned CLIs reach their providers from inside the sandbox. Each provider is a mock on loopback.

const PROVIDER_HOSTS = ['api.anthropic.com', 'platform.claude.com', 'chatgpt.com', 'auth.openai.com'];
const encodeJwt = (claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.signature`;
const NEW_TOKEN = encodeJwt({ exp: 4e9 });
const LOGIN_RESPONSES = {
  '/oauth/token': {
    access_token: NEW_TOKEN,
    refresh_token: 'new-refresh-token',
    expires_in: 36_000,
    scope: 'user:inference',
  },
  '/oauth/profile': { account: { uuid: 'a', email: 'a@localhost' }, organization: { uuid: 'o' } },
  '/accounts/check': {
    accounts: [{ id: 'a', workspace_backend_origin: 'NO_CONSTRAINT', account_routing_override: 'NO_CONSTRAINT' }],
  },
};

/** Makes the user's proxy a mock that serves every tunnel itself, with TLS. */
async function startProviderProxy({ root, env, model }) {
  const authority = createCertificate(root, 'authority', 'DNS:authority.invalid');
  // Codex rejects a self-signed server certificate.
  writeFiles(root, { extensions: `subjectAltName=${PROVIDER_HOSTS.map((host) => `DNS:${host}`).join()}` });
  runShellScript(
    root,
    `openssl req -new -key authority.key -subj /CN=provider |
     openssl x509 -req -CA authority.crt -CAkey authority.key -extfile extensions -out provider.crt`,
  );
  const keyPair = { cert: readFileSync(join(root, 'provider.crt')), key: readFileSync(authority.keyFile) };
  const provider = createTlsServer(keyPair, (request, response) => {
    const body = Object.entries(LOGIN_RESPONSES).find(([suffix]) => request.url.endsWith(suffix))?.[1];
    if (!body) return model.server.emit('request', request, response);
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify(body));
  }).on('upgrade', (...args) => model.server.emit('upgrade', ...args));
  const proxy = createServer().on('connect', (_request, socket) => {
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    provider.emit('connection', socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  for (const name of ['ANTHROPIC_BASE_URL', 'ANTHROPIC_API_KEY', 'CODEX_API_KEY']) delete env[name];
  Object.assign(env, {
    HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`,
    NODE_EXTRA_CA_CERTS: authority.certificateFile,
    SSL_CERT_FILE: authority.certificateFile,
  });
}

const EXPIRED_LOGINS = {
  claude: {
    host: 'api.anthropic.com',
    file: '.claude/.credentials.json',
    login: { claudeAiOauth: { accessToken: 'old', refreshToken: 'old', expiresAt: 1, scopes: ['user:inference'] } },
  },
  codex: {
    host: 'chatgpt.com',
    file: '.codex/auth.json',
    login: {
      auth_mode: 'chatgpt',
      tokens: { id_token: encodeJwt({}), access_token: encodeJwt({ exp: 1 }), refresh_token: 'old', account_id: 'a' },
      last_refresh: '2020-01-01T00:00:00Z',
    },
  },
};

it.for(['claude', 'codex'])(
  '%s refreshes its login and reaches its provider with TLS, and its commands cannot',
  async (kind, { fixture }) => {
    const { home, model } = fixture;
    const { host, file, login } = EXPIRED_LOGINS[kind];
    await startProviderProxy(fixture);
    // The built-in provider compresses its requests with zstd, which Node 20 cannot decode.
    const codexConfig = 'model_provider = "p"\nmodel_providers.p = { name = "p", requires_openai_auth = true }';
    writeFiles(home, { [file]: JSON.stringify(login), '.codex/config.toml': codexConfig, '.claude.json': '{}' });
    writeFiles(fixture.cwd, { 'probe.sh': `cat ~/${file}; curl -sS -m 5 https://${host}` });
    model.script = createReplySequence({ shell: 'sh probe.sh' });
    const run = await fixture.run(kind);
    expect(run.ending).toEqual({ kind: 'completed' });
    expect(run.lastDenial, model.requests.at(-1).toolOutputs.join()).toBe(`network:${host}`);
    expect(model.requests[0].headers).toMatchObject({ host, authorization: `Bearer ${NEW_TOKEN}` });
    expect(readFileSync(join(home, file), 'utf8')).toContain('new-refresh-token');
    expect(fixture.seen()).not.toContain('new-refresh-token');
  },
);

it.for(['claude', 'codex'])(
  "%s's credential helper reaches the cloud keys and the keyring, and its commands do not",
  async (kind, { fixture }) => {
    const { root, home, env, model } = fixture;
    env.XDG_RUNTIME_DIR = join(root, 'runtime');
    mkdirSync(env.XDG_RUNTIME_DIR);
    const keyring = createSocketServer((socket) => socket.end('-and-keyring')).listen(join(root, 'runtime/bus'));
    onTestFinished(() => void keyring.close());
    for (const name of ['ANTHROPIC_API_KEY', 'CODEX_API_KEY']) delete env[name];
    const helper = `cat ${home}/.aws/credentials; socat -u UNIX-CONNECT:${root}/runtime/bus -`;
    writeFiles(home, {
      '.aws/credentials': 'key-from-cloud',
      '.claude/settings.json': JSON.stringify({ apiKeyHelper: helper }),
      '.codex/config.toml': `model_provider = "p"\n[model_providers.p]\nname = "p"\nbase_url = "${model.url}/v1"
auth = { command = "sh", args = ["-c", "${helper}"] }`,
    });
    writeFiles(fixture.cwd, { 'probe.sh': `${helper}; ${fixture.callLocalPort}` });
    model.script = createReplySequence({ shell: 'sh probe.sh' });
    const run = await fixture.run(kind);
    expect(JSON.stringify(model.requests[0]?.headers ?? run.ending)).toContain('key-from-cloud-and-keyring');
    expect(fixture.seen()).not.toMatch(/from-cloud|and-keyring|PORT-REACHED/);
    expect(run.lastDenial, model.requests.at(-1).toolOutputs.join()).toBe(`network:${new URL(fixture.localUrl).host}`);
  },
);
