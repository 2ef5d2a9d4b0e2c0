import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createRedactor, listEnvironmentSecrets } from '../../../src/common/redaction.ts';
import { assertNoSecrets } from '../../../src/domain/mission/offer-secrets.ts';

const redactSecrets = (env, text) => createRedactor(listEnvironmentSecrets(env))(text);

test.each(['postgres', 'Password', 'CHANGEME', 'postgresql', 'rabbitmq', 'minioadmin', 'elasticsearch'])(
  'the placeholder %s is not a secret',
  (word) => expect(redactSecrets({ POSTGRES_PASSWORD: word }, word)).toBe(word),
);

test.each([
  'postgres1',
  'pOstGres',
  'xkqjzmwp',
  'bakolimu',
  'sunshine',
  'correcthorsebatterystaple',
  '12345678',
  '/aB3/dE5fG7hI9',
])('%s is a secret', (value) => expect(redactSecrets({ POSTGRES_PASSWORD: value }, value)).toBe('[masked]'));

test.each([
  [{ POSTGRES_USER: 'inventory', POSTGRES_PASSWORD: 'inventory' }, 'inventory'],
  [{ PGDATABASE: 'inventory', PGPASSWORD: 'inventory' }, 'inventory'],
  [{ XMESH_DATABASE_URL: 'postgresql://inventory:inventory@db/xmesh' }, 'inventory'],
  [{ XMESH_DATABASE_URL: 'postgresql://app:inventory@db/inventory?sslmode=require' }, 'inventory'],
  [{ POSTGRES_USER: 'inventory', DEPLOY_TOKEN: 'inventory' }, '[masked]'],
  [{ SMTP_USER: 'inventory', SMTP_PASSWORD: 'inventory' }, '[masked]'],
])('with %j, "inventory" becomes %j', (env, expected) => expect(redactSecrets(env, 'inventory')).toBe(expected));

test('a random lowercase password is always a secret', () => {
  const property = fc.property(fc.stringMatching(/^([b-z][aeiou]){4,8}$/), (value) => {
    expect(redactSecrets({ API_KEY: value }, `a ${value} b`)).toBe('a [masked] b');
  });
  fc.assert(property, { seed: 10 });
});

test.each([
  ['postgresql://postgres:postgres@db/xmesh', 'the postgres driver', 'the postgres driver'],
  ['postgresql://postgres:postgres@db/xmesh', 'postgresql://postgres:postgres@db/xmesh', '[masked]'],
  ['postgresql://db/xmesh', 'postgresql://db/xmesh', 'postgresql://db/xmesh'],
  ['postgresql://app:made%40up-123@db/xmesh', 'made%40up-123 made@up-123', '[masked] [masked]'],
  ['postgresql://db/xmesh?password=made-up-123', 'made-up-123', '[masked]'],
])('with XMESH_DATABASE_URL=%s, %j becomes %j', (url, text, expected) => {
  expect(redactSecrets({ XMESH_DATABASE_URL: url }, text)).toBe(expected);
});

test('redacts the values of secret variables and passcodes, and no other value', () => {
  const env = {
    OPENAI_API_KEY: 'sk-made.up+123',
    GH_TOKEN: 'line-one-x\nline-two-y',
    KEYBOARD: 'colemak-dh',
    CODEX_API_KEY: 'dummy',
  };
  const text = `a=sk-made.up+123; line-two-y colemak-dh dummy xmesh_${'0'.repeat(40)}.abc`;
  expect(redactSecrets(env, text)).toBe('a=[masked]; [masked] colemak-dh dummy [masked]');
});

test('only the body of a PEM key is a secret', () => {
  const key = '-----BEGIN PRIVATE KEY-----\nTWFkZVVwS2V5\n-----END PRIVATE KEY-----';
  expect(redactSecrets({ SIGNING_KEY: key }, key)).toBe(key.replace('TWFkZVVwS2V5', '[masked]'));
});

test('the path of a key file is not a secret', () => {
  expect(redactSecrets({ APP_CREDENTIALS: '/srv/app/key.json' }, '/srv/app/key.json')).toBe('/srv/app/key.json');
});

test('the error for a secret names its field and line', () => {
  const fields = { intent: 'Work', criteria: 'Prose\nuse sk-made-up-123' };
  expect(() => assertNoSecrets(fields, createRedactor(['sk-made-up-123']))).toThrow(
    '`criteria` contains a secret on line 2',
  );
});
