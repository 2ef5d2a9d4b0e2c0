import { afterAll, beforeAll, expect, test } from 'vitest';
import { findUnauthorizedEvent } from '../../../src/blotter/maintenance/audit/authorship.ts';
import { applyRegistryEvent, EMPTY_REGISTRY } from '../../../src/domain/events/registry.ts';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
});
afterAll(() => xmesh?.remove());

const openSession = async () => (await xmesh.post('/api/session', { passcode: xmesh.passcode })).token;
const revokeSession = async (token) => (await xmesh.request('DELETE', '/api/session', undefined, { token })).body;
const getStatus = async (token) => (await xmesh.request('GET', '/api/desk', undefined, { token })).status;

test('revokes only the session that sends the request', async () => {
  const tokens = await Promise.all([1, 2, 3, 4].map(openSession));
  await revokeSession(tokens[0]);
  expect(await Promise.all(tokens.map(getStatus))).toEqual([401, 200, 200, 200]);
});

test('keeps every revocation after kill -9', async () => {
  const tokens = await Promise.all([1, 2, 3].map(openSession));
  for (const token of tokens.slice(0, 2)) await revokeSession(token);
  await xmesh.restart('SIGKILL');
  expect(await Promise.all(tokens.map(getStatus))).toEqual([401, 401, 200]);
});

test('does not revoke a passcode', async () => {
  expect([await revokeSession(xmesh.passcode), await getStatus(xmesh.passcode)]).toEqual([{ revoked: false }, 200]);
});

test('ends an open stream of the revoked session', async () => {
  const token = await openSession();
  const stream = await fetch(`${xmesh.url}/api/stream`, { headers: { 'x-mesh-token': token } });
  await revokeSession(token);
  expect(await stream.text()).not.toContain('event:');
});

test('passes verify with a revocation on the blotter', async () => {
  await revokeSession(await openSession());
  expect(await xmesh.runCli(['verify'])).toMatchObject({ code: 0 });
});

const registry = { ...EMPTY_REGISTRY, founder: { node: 'desk' } };
const buildRevocation = (node, digest, at, expiresAt) => ({
  node,
  at,
  body: { kind: 'session-revocation', digest, until: expiresAt, by: 'operator' },
});
const workerRevocation = buildRevocation('worker', 'digest', '2030-01-01', '2030-01-31');

test('reports a revocation that a worker signed', () => {
  expect(findUnauthorizedEvent(registry, workerRevocation, { nodeId: 'desk' })).toContain("the deployment's key");
});

test('ignores a revocation that a worker signed', () => {
  expect(applyRegistryEvent(registry, workerRevocation).revokedSessions.size).toBe(0);
});

test('drops expired revocations from memory', () => {
  const events = [
    buildRevocation('desk', 'expired', '2030-01-01', '2030-01-31'),
    buildRevocation('desk', 'current', '2030-02-01', '2030-02-28'),
  ];
  expect([...events.reduce(applyRegistryEvent, registry).revokedSessions.keys()]).toEqual(['current']);
});
