import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { sendRequest } from '../../../src/service/http/outbound-http.ts';
import { encodeBasicAuth, listenDuringTest, PROXIED_HOST, startProxy } from '../../helpers/servers/proxy.ts';

/** Responds with the request's Authorization header. */
const startOrigin = (address = '127.0.0.1') =>
  listenDuringTest(
    createServer((request, response) => response.end(request.headers.authorization ?? 'anonymous')),
    address,
  );
const fetchText = (url, env = {}) => sendRequest(url, { env }, (response) => response.text());

test.each([
  ['HTTP_PROXY', ({ url }) => ({ HTTP_PROXY: url })],
  ['http_proxy', ({ url }) => ({ http_proxy: url })],
  ['http_proxy when HTTP_PROXY differs', ({ url }) => ({ http_proxy: url, HTTP_PROXY: 'not a URL' })],
  ['HTTP_PROXY when http_proxy is blank', ({ url }) => ({ http_proxy: ' ', HTTP_PROXY: url })],
  ['a proxy address with no scheme', ({ address }) => ({ HTTP_PROXY: address })],
  ['HTTP_PROXY when NO_PROXY lists another port', ({ url }) => ({ HTTP_PROXY: url, NO_PROXY: `${PROXIED_HOST}:1` })],
])('an http:// request uses %s', async (_title, buildEnv) => {
  const proxy = await startProxy();
  const url = `http://${PROXIED_HOST}:${await startOrigin()}/path`;
  await fetchText(url, buildEnv(proxy));
  expect(proxy.requests).toEqual([`GET ${url}`]);
});

test.each([
  ['NO_PROXY', `other.test, ${PROXIED_HOST}`],
  ['no_proxy', '*'],
])('%s=%s bypasses the proxy', async (name, value) => {
  const proxy = await startProxy();
  await fetchText(`http://${PROXIED_HOST}:${await startOrigin()}`, { HTTP_PROXY: proxy.url, [name]: value });
  expect(proxy.requests).toEqual([]);
});

test.each(['localhost', '127.0.0.1', '127.0.1.1'])('a request to %s bypasses the proxy', async (hostname) => {
  const proxy = await startProxy();
  await fetchText(`http://${hostname}:${await startOrigin(hostname)}`, { HTTP_PROXY: proxy.url });
  expect(proxy.requests).toEqual([]);
});

test("a proxy URL's credentials are percent-decoded and sent to the proxy", async () => {
  const { address } = await startProxy({ credentials: 'user:p@ss' });
  const env = { HTTP_PROXY: `http://user:p%40ss@${address}` };
  expect(await fetchText(`http://${PROXIED_HOST}:${await startOrigin()}`, env)).toBe('anonymous');
});

test.each(['http', 'https'])("a proxy's rejection of an %s:// request is reported with its status", async (scheme) => {
  const { url } = await startProxy({ credentials: 'user:password' });
  const response = fetchText(`${scheme}://${PROXIED_HOST}:${await startOrigin()}`, { http_proxy: url });
  await expect(response).rejects.toThrow('407');
});

test('an invalid proxy URL is reported by its variable name, without its value', async () => {
  const response = fetchText(`http://${PROXIED_HOST}:${await startOrigin()}`, { HTTP_PROXY: 'http://user:hunter2@' });
  await expect(response).rejects.toThrow(/^HTTP_PROXY must be(?!.*hunter2)/);
});

test.each([
  ['user:p%40ss%3A%C3%A9', 'user:p@ss:é'],
  ['token', 'token:'],
  ['user:100%', 'user:100%'],
])('the URL credentials %s are sent as Basic authentication', async (encoded, decoded) => {
  expect(await fetchText(`http://${encoded}@127.0.0.1:${await startOrigin()}`)).toBe(encodeBasicAuth(decoded));
});
