import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createCertificate } from '../../helpers/servers/certificate.ts';
import { encodeBasicAuth, listenDuringTest, PROXIED_HOST, startProxy } from '../../helpers/servers/proxy.ts';
import { buildScriptedOffer, startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

/** Triggers one notification to an HTTPS receiver at `host`, with HTTPS_PROXY set. The first attempt gets a 503. */
async function deliverNotification(host) {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-webhook-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const { certificateFile, keyFile } = createCertificate(directory, 'receiver', 'IP:127.0.0.1,IP:::ffff:7f00:1');
  const authorizations = [];
  const tlsOptions = { cert: readFileSync(certificateFile), key: readFileSync(keyFile) };
  const receiver = createServer(tlsOptions, (request, response) => {
    authorizations.push(request.headers.authorization);
    response.writeHead(authorizations.length === 1 ? 503 : 200).end();
  });
  const port = await listenDuringTest(receiver);
  const proxy = await startProxy({ credentials: 'proxy-user:hunter3' });
  const xmesh = await startXmesh({
    XMESH_NOTIFY_URL: `https://user:hunter2%21@${host}:${port}/hook`,
    HTTPS_PROXY: `http://proxy-user:hunter3@${proxy.address}`,
    NO_PROXY: undefined,
    no_proxy: undefined,
    NODE_EXTRA_CA_CERTS: certificateFile,
  });
  onTestFinished(() => xmesh.remove());
  await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'exit 3' }));
  await waitUntil(() => authorizations.length === 2 && xmesh.getLog().includes('status 503'));
  return { port, authorizations, proxyRequests: proxy.requests, log: xmesh.getLog() };
}

test('an https:// webhook is tunnelled through HTTPS_PROXY', async () => {
  const { port, proxyRequests } = await deliverNotification(PROXIED_HOST);
  expect(proxyRequests).toEqual(Array(2).fill(`CONNECT ${PROXIED_HOST}:${port}`));
});

test('a loopback webhook bypasses HTTPS_PROXY', async () => {
  expect((await deliverNotification('127.0.0.1')).proxyRequests).toEqual([]);
});

test("a webhook URL's credentials reach the receiver and not the log", async () => {
  const { authorizations, log } = await deliverNotification(PROXIED_HOST);
  expect(authorizations).toEqual(Array(2).fill(encodeBasicAuth('user:hunter2!')));
  expect(log).not.toMatch(/hunter|Basic /);
});
