import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { createCommandActivities } from '../../../activities/command-activities.ts';
import { createPendingCommands } from '../../../src/commands/pending-commands.ts';
import { formatSignedCommandText } from '../../../src/domain/mission/signed-command.ts';
import { openIdentity } from '../../../src/mesh/blocks/identity.ts';

const KEY = 'mission-00000001';
const LIFETIME_MS = 60;
const EXPIRED_ERROR = { status: 503, code: 'temporal-unavailable' };
const RULING = {
  action: 'ruling',
  subject: KEY,
  request: { caller: { name: 'alice', role: 'operator', label: 'a private label' }, id: 'request:1' },
  input: { verdict: 'validated', note: 'a private note' },
};

const directory = mkdtempSync(join(tmpdir(), 'xmesh-commands-'));
const identity = openIdentity(join(directory, 'operator'), 'operator');
const otherIdentity = openIdentity(join(directory, 'worker'), 'worker');
afterAll(() => rmSync(directory, { recursive: true }));

/** Sends `RULING` to a mock of Temporal that only records the signal's payload. */
function sendRuling() {
  const pendingCommands = createPendingCommands(identity, LIFETIME_MS);
  const deliver = vi.fn(async () => {});
  const outcome = pendingCommands.send(RULING, deliver).catch((error) => error);
  const payload = JSON.parse(JSON.stringify(deliver.mock.calls[0][0]));
  return { pendingCommands, payload, outcome };
}

test('a command has its actor and verdict, and only a hash of the other input', () => {
  expect(sendRuling().payload.command).toEqual({
    action: 'ruling',
    subject: KEY,
    actor: { name: 'alice', role: 'operator' },
    verdict: 'validated',
    inputHash: expect.stringMatching(/^[0-9a-f]{64}$/),
    expiresAt: expect.any(String),
  });
});

test('equal inputs have different hashes', () => {
  expect(sendRuling().payload.command.inputHash).not.toBe(sendRuling().payload.command.inputHash);
});

test('claim returns the request and input of a valid command', () => {
  const { pendingCommands, payload } = sendRuling();
  expect(pendingCommands.claim('ruling', KEY, payload)).toMatchObject({ request: RULING.request, input: RULING.input });
});

test('claim rejects a command that was already claimed', () => {
  const { pendingCommands, payload } = sendRuling();
  pendingCommands.claim('ruling', KEY, payload);
  expect(pendingCommands.claim('ruling', KEY, payload)).toBeNull();
});

const withFields = (fields) => (payload) => ({ ...payload, command: { ...payload.command, ...fields } });
const signWithOtherKey = ({ command }) => ({
  command,
  signature: otherIdentity.sign(formatSignedCommandText(command)),
});

test.each([
  ['a changed verdict', withFields({ verdict: 'dismissed' })],
  ['a changed actor', withFields({ actor: { name: 'bob', role: 'operator' } })],
  ['a changed expiry', withFields({ expiresAt: '2999-01-01T00:00:00.000Z' })],
  ["another key's signature", signWithOtherKey],
  ['no signature', ({ command }) => ({ command })],
  ['no payload', () => null],
])('a signal with %s does not claim the pending command', (_description, alterPayload) => {
  const { pendingCommands, payload } = sendRuling();
  expect(pendingCommands.claim('ruling', KEY, alterPayload(payload))).toBeNull();
  expect(pendingCommands.claim('ruling', KEY, payload)).not.toBeNull();
});

test.each([
  ['action', 'abandon', KEY],
  ['mission', 'ruling', 'mission-00000002'],
])('claim rejects a command for another %s', (_description, action, key) => {
  const { pendingCommands, payload } = sendRuling();
  expect(pendingCommands.claim(action, key, payload)).toBeNull();
});

test('a command that was answered with 503 cannot be claimed', async () => {
  const { pendingCommands, payload, outcome } = sendRuling();
  expect(await outcome).toMatchObject(EXPIRED_ERROR);
  expect(pendingCommands.claim('ruling', KEY, payload)).toBeNull();
});

test('a commit that begins after the expiry refuses the command', async () => {
  const { pendingCommands, payload, outcome } = sendRuling();
  const transaction = { nowMs: Date.parse(payload.command.expiresAt) + 1 };
  const coordinator = { blotter: { commit: async (work) => work(transaction) } };
  await createCommandActivities(coordinator, pendingCommands, vi.fn()).applyRuling(KEY, payload);
  expect(await outcome).toMatchObject(EXPIRED_ERROR);
});
