import { expect, test } from 'vitest';
import { formatCliError } from '../../../src/cli/output/errors.ts';
import { createClientWithTransport } from '../../../src/contract/client.ts';

/** The CLI's output when the service responds with `error` to a request on `route` for `id`. */
async function formatResponseError(error, route = 'mission', id = '3f9a1c0d') {
  const transport = async () => ({ ok: false, status: 409, json: async () => ({ error }) });
  return createClientWithTransport(transport, 'http://127.0.0.1', 'token').call(route, { id }).catch(formatCliError);
}

test.each([
  ['bad-body', 'Add --help'],
  ['bad-query', 'Add --help'],
  ['unreadable-check', '--check "run npm test"'],
  ['no-such-mission', '`xmesh status` lists'],
  ['no-such-page', '`xmesh eod --list` lists'],
  ['no-such-card', '`xmesh approve` lists'],
  ['no-such-grant', '`xmesh grants` lists'],
  ['no-such-credential', '`xmesh credentials` lists'],
  ['not-settled', 'xmesh eod'],
  ['not-rulable', 'xmesh replay mission-3f9a1c0d'],
  ['not-reviewable', 'xmesh replay mission-3f9a1c0d'],
  ['already-booked', 'xmesh replay mission-3f9a1c0d'],
  ['not-replayable', 'xmesh rca <parent> --deep'],
  ['no-break', 'xmesh rca <parent>'],
  ['not-deferred', 'xmesh status mission-3f9a1c0d'],
])('replaces the hint of %s, whatever its wording', async (code, expectedHint) => {
  const text = await formatResponseError({ code, message: 'Message.', hint: 'Service hint.' });
  expect(text.split('\n')).toEqual(['Message.', expect.stringContaining(expectedHint)]);
});

test("names the card's mission in the hint of already-decided", async () => {
  const error = { code: 'already-decided', message: 'Message.', hint: 'Service hint.' };
  expect(await formatResponseError(error, 'decideCard', 'card-3f9a1c0d')).toContain('xmesh replay mission-3f9a1c0d');
});

test('adds no hint to an error that has none', async () => {
  expect(await formatResponseError({ code: 'not-reviewable', message: 'Message.' })).toBe('Message.');
});

test('keeps the hint of any other code', async () => {
  expect(await formatResponseError({ code: 'other', message: '`after`', hint: 'Hint.' })).toBe('`after`\nHint.');
});

test('prints the request fields of a validation error as options', async () => {
  const error = { code: 'bad-workspace', message: '`maxUsd`', hint: '`workspace`' };
  expect(await formatResponseError(error)).toBe('--max-usd\n--workspace');
});
