import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { request as createRequest, createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { createEgressPolicy, isLocalAddress } from '../../../src/sandbox/egress-policy.ts';
import { startEgressProxy } from '../../../src/sandbox/egress-proxy.ts';
import { createCertificate } from '../../helpers/servers/certificate.ts';
import { encodeBasicAuth, listenDuringTest, PROXIED_HOST, startProxy } from '../../helpers/servers/proxy.ts';

function createDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'egress-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

async function startEgress(options = {}) {
  const denials = [];
  const proxy = await startEgressProxy({
    listen: { port: 0 },
    allowedHosts: [],
    providerUrls: [],
    env: {},
    onDeniedHost: (host, details) => denials.push({ host, ...details }),
    ...options,
  });
  onTestFinished(proxy.close);
  return { ...proxy, denials, url: `http://127.0.0.1:${proxy.port}` };
}

const echoRequest = async (request, response) =>
  response.end(JSON.stringify({ url: request.url, headers: request.headers, body: await text(request) }));

/** Starts an origin server, and a proxy that allows it. */
async function startAllowedOrigin(server = createServer(echoRequest), { hostname = '127.0.0.1', env = {} } = {}) {
  const host = `${hostname}:${await listenDuringTest(server)}`;
  return { host, proxy: await startEgress({ allowedHosts: [host], env }) };
}

const runProgram = async (program, args, env = {}) =>
  (await promisify(execFile)(program, args, { env: { PATH: process.env.PATH, ...env } })).stdout;
const runCurl = (proxyUrl, ...args) => runProgram('curl', ['-q', '-sSg', '--proxy', proxyUrl, ...args]);
const sendThroughProxy = ({ port }, path, options = {}) =>
  createRequest({ host: '127.0.0.1', port, path, agent: false, ...options });

function createTlsOrigin(handler) {
  const { certificateFile, keyFile } = createCertificate(createDirectory(), 'origin', 'DNS:localhost');
  const server = createTlsServer({ cert: readFileSync(certificateFile), key: readFileSync(keyFile) }, handler);
  return { server, certificateFile };
}

test('forwards the path and the body of a request unchanged', async () => {
  const { host, proxy } = await startAllowedOrigin();
  const output = await runCurl(proxy.url, '--path-as-is', '-d', 'payload', `http://${host}/a/../b?c=%2F`);
  expect(JSON.parse(output)).toMatchObject({ url: '/a/../b?c=%2F', body: 'payload' });
});

test('forwards neither hop-by-hop headers, the proxy credential nor a forged Host', async () => {
  const { host, proxy } = await startAllowedOrigin();
  const headers = {
    host: 'other.test',
    connection: 'x-hop',
    'x-hop': '1',
    'x-end': '2',
    te: 'trailers',
    'proxy-authorization': encodeBasicAuth(proxy.providerCredential),
  };
  const [response] = await once(sendThroughProxy(proxy, `http://${host}/`, { headers }).end(), 'response');
  expect((await json(response)).headers).toEqual({ host, 'x-end': '2', connection: 'close' });
});

test('streams a response while its request is still open', async () => {
  const { host, proxy } = await startAllowedOrigin(createServer((request, response) => request.pipe(response)));
  const request = sendThroughProxy(proxy, `http://${host}/`, { method: 'POST' });
  request.write('first');
  const [response] = await once(request, 'response');
  expect(String(await once(response, 'data'))).toBe('first');
  request.destroy();
});

test("closes the origin's connection when the client disconnects", async () => {
  const server = createServer();
  const { host, proxy } = await startAllowedOrigin(server);
  const request = sendThroughProxy(proxy, `http://${host}/`).end();
  const [, originResponse] = await once(server, 'request');
  request.on('error', () => {}).destroy();
  await expect.poll(() => originResponse.destroyed).toBe(true);
});

test('npm reads a registry over TLS through a tunnel', async () => {
  const packument = { name: 'a', 'dist-tags': { latest: '1.2.3' }, versions: { '1.2.3': { version: '1.2.3' } } };
  const { server, certificateFile } = createTlsOrigin((_request, response) => response.end(JSON.stringify(packument)));
  const { host, proxy } = await startAllowedOrigin(server, { hostname: 'localhost' });
  const args = ['view', 'a', 'version', `--registry=https://${host}`, `--cafile=${certificateFile}`];
  const env = { HOME: createDirectory(), HTTPS_PROXY: proxy.url, npm_config_update_notifier: 'false' };
  expect(await runProgram('npm', args, env)).toBe('1.2.3\n');
});

test('relays an upgraded connection in both directions', async () => {
  const server = createServer().on('upgrade', (_request, socket) => {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello ');
    socket.pipe(socket);
  });
  const { host, proxy } = await startAllowedOrigin(server);
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  const [, socket, head] = await once(sendThroughProxy(proxy, `ws://${host}/`, { headers }).end(), 'upgrade');
  expect(`${head}${await text(socket.end('world'))}`).toBe('hello world');
});

test('relays the refusal of an upgrade', async () => {
  const { host, proxy } = await startAllowedOrigin(
    createServer((_request, response) => response.writeHead(426).end('no')),
  );
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  const [response] = await once(sendThroughProxy(proxy, `http://${host}/`, { headers }).end(), 'response');
  expect([response.statusCode, await text(response)]).toEqual([426, 'no']);
});

test.each([
  ['GET', 'http://Denied.test/', 'denied.test'],
  ['CONNECT', 'denied.test:443', 'denied.test'],
  ['CONNECT', 'allowed.test:8443', 'allowed.test:8443'],
])('denies %s %s on a Unix socket, and names %s', async (method, target, host) => {
  const path = join(createDirectory(), 'proxy.sock');
  const proxy = await startEgress({ listen: { path }, allowedHosts: ['allowed.test'] });
  const socket = connect(path);
  socket.write(`${method} ${target} HTTP/1.1\r\n\r\n`);
  expect(await text(socket)).toMatch(new RegExp(`^HTTP/1.1 403 .*\r\n\r\nxmesh: the host ${host} is not`, 's'));
  expect(proxy.denials).toEqual([{ host, hasProviderCredential: false, isListed: false }]);
});

test.each(['GET /path', 'GET ftp://a.test/', 'CONNECT a.test', 'GET http://*.test/'])(
  'responds 400 to %s',
  async (line) => {
    const socket = connect((await startEgress()).port, '127.0.0.1');
    socket.write(`${line} HTTP/1.1\r\n\r\n`);
    expect(await text(socket)).toMatch(/^HTTP\/1.1 400 /);
  },
);

test('only the provider credential reaches a provider', async () => {
  const url = `http://127.0.0.1:${await listenDuringTest(createServer((_request, response) => response.end('model')))}`;
  const proxy = await startEgress({ providerUrls: [`${url}/v1`] });
  expect(await runCurl(`http://${proxy.providerCredential}@127.0.0.1:${proxy.port}`, url)).toBe('model');
  expect(await runCurl(proxy.url, '--proxy-user', 'xmesh:wrong', url)).toContain('not in the allow-list');
});

test('denies a listed name that resolves to loopback', async () => {
  const selectRoute = createEgressPolicy({ allowedHosts: ['localhost'], providerUrls: [], env: {} });
  expect(await selectRoute(new URL('http://localhost'), false)).toMatchObject({ kind: 'denied', isListed: true });
});

test('responds 502 when the origin resets the connection', async () => {
  const { host, proxy } = await startAllowedOrigin(createServer((request) => request.socket.destroy()));
  expect(await runCurl(proxy.url, '-w', '%{http_code}', `http://${host}/`)).toMatch(/^xmesh: cannot reach .*\n502$/);
});

test.each([
  ['GET', []],
  ['CONNECT', ['--proxytunnel']],
])("sends %s through the user's proxy, with its credentials", async (method, curlOptions) => {
  const upstream = await startProxy({ credentials: 'user:p@ss' });
  const env = { HTTP_PROXY: `http://user:p%40ss@${upstream.address}` };
  const { host, proxy } = await startAllowedOrigin(undefined, { hostname: PROXIED_HOST, env });
  expect(JSON.parse(await runCurl(proxy.url, ...curlOptions, `http://${host}/a`)).url).toBe('/a');
  expect(upstream.requests).toEqual([method === 'GET' ? `GET http://${host}/a` : `CONNECT ${host}`]);
});

test("reports a refusal by the user's proxy as 502", async () => {
  const env = { HTTP_PROXY: (await startProxy({ credentials: 'user:password' })).url };
  const { host, proxy } = await startAllowedOrigin(undefined, { hostname: PROXIED_HOST, env });
  expect(await runCurl(proxy.url, '-w', '%{http_code}', `http://${host}/`)).toMatch(/status 407\n502$/);
});

test('close destroys both connections of an open tunnel', async () => {
  const server = createServer();
  const { host, proxy } = await startAllowedOrigin(server);
  const [[, client], [origin]] = await Promise.all([
    once(sendThroughProxy(proxy, host, { method: 'CONNECT' }).end(), 'connect'),
    once(server, 'connection'),
  ]);
  client.resume();
  await proxy.close();
  await expect.poll(() => [client.destroyed, origin.destroyed]).toEqual([true, true]);
});

test.each([
  ...['127.8.0.1', '0.0.0.0', '169.254.1.1', '::1', '::', '::ffff:127.0.0.1', 'fe80::1%eth0'].map((ip) => [ip, true]),
  ...['10.0.0.1', '192.168.1.1', '203.0.113.1', 'fd00::1', '2001:db8::1'].map((ip) => [ip, false]),
])('isLocalAddress(%s) is %s', (address, expected) => {
  expect(isLocalAddress(address)).toBe(expected);
});
