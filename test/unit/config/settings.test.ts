import { realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ServiceError } from '../../../src/common/errors.ts';
import { readSettings } from '../../../src/config/settings.ts';

test('returns the documented defaults for unset and blank variables', () => {
  expect(readSettings({ XMESH_PORT: ' ', XMESH_TEAM_ROOT: '', XMESH_EOD_TZ: 'UTC' })).toEqual({
    teamRoot: null,
    host: '127.0.0.1',
    mindPaths: [],
    minFreeBytes: null,
    retention: { maxAgeMs: 30 * 86_400_000, maxCacheBytes: 5 * 1024 ** 3 },
    port: 8787,
    workspace: null,
    minds: { doer: {}, critic: {}, isCriticEnabled: true },
    settleMs: 300_000,
    slots: 4,
    deadlineMs: 3_600_000,
    stallMs: 900_000,
    runTimeoutMs: 600_000,
    sandbox: true,
    notifyUrl: null,
    endOfDay: { hour: 18, minute: 0, timeZone: 'UTC' },
    budgetUsd: 5,
    budgetWindowMs: 3_600_000,
    missionMaxUsd: 25,
    databaseUrl: null,
    leaseMs: 15_000,
  });
});

test('normalizes letter case, whitespace, "~", "$" and IPv6 brackets', () => {
  const env = {
    HOME: tmpdir(),
    XMESH_WORKSPACE: '~',
    XMESH_HOST: '[::1]',
    XMESH_PORT: '0\r',
    XMESH_MIND_SLOTS: '0',
    XMESH_MISSION_MIND_B: 'Codex',
    XMESH_MISSION_CRITIC: 'False',
    XMESH_SANDBOX: 'OFF',
    XMESH_EOD_AT: '9:05',
    XMESH_EOD_TZ: 'america/new_york',
    XMESH_BUDGET_USD: '$0.01',
    XMESH_NOTIFY_URL: 'http://127.0.0.1:9000/hook',
  };
  expect(readSettings(env)).toMatchObject({
    workspace: realpathSync(tmpdir()),
    host: '::1',
    port: 0,
    slots: 0,
    minds: { critic: { kind: 'codex' }, isCriticEnabled: false },
    sandbox: false,
    endOfDay: { hour: 9, minute: 5, timeZone: 'America/New_York' },
    budgetUsd: 0.01,
    notifyUrl: env.XMESH_NOTIFY_URL,
  });
});

test('accepts the wildcard address as XMESH_HOST', () => {
  expect(readSettings({ XMESH_HOST: '0.0.0.0' }).host).toBe('0.0.0.0');
});

test.each([
  ['XMESH_PORT', '65536'],
  ['XMESH_HOST', 'localhost:80'],
  ['XMESH_WORKSPACE', '/no/such/directory'],

  ['XMESH_SANDBOX', 'maybe'],
  ['XMESH_STALL_MS', '15m'],
  ['XMESH_CRITIC_SETTLE_MS', '0'],
  ['XMESH_MISSION_DEADLINE_MS', '2147483648'],
  ['XMESH_MIND_SLOTS', '-1'],
  ['XMESH_MIN_FREE_MB', '1GB'],
  ['XMESH_RETENTION_DAYS', '0'],
  ['XMESH_EOD_AT', '24:00'],
  ['XMESH_EOD_TZ', 'Mars/Olympus'],
  ['XMESH_BUDGET_USD', '1,5'],
  ['XMESH_MISSION_MAX_USD', '0'],
])('%s=%s is rejected with the variable name and the expected format', (name, value) => {
  expect(() => readSettings({ [name]: value })).toThrow(new RegExp(`^${name} \\(".*"\\) must be (?!undefined)`));
});

test.each(['XMESH_DATABASE_URL', 'XMESH_NOTIFY_URL'])('the error for an invalid %s omits its value', (name) => {
  expect(() => readSettings({ [name]: 'mysql://me:hunter2@db/x' })).toThrow(
    new RegExp(`^${name} must be(?!.*hunter2)`),
  );
});

test.each([
  ['sslmode', 'required'],
  ['schema', 'a%22b'],
  ['schema', 'pg_catalog'],
  ['schema', 'a'.repeat(64)],
])('XMESH_DATABASE_URL with %s=%s is rejected with the parameter name', (name, value) => {
  expect(() => readSettings({ XMESH_DATABASE_URL: `postgresql://user@/database?${name}=${value}` })).toThrow(
    `XMESH_DATABASE_URL must be a URL whose ${name} `,
  );
});

test('any XMESH_STALL_MS parses to a valid timer delay or throws a ServiceError', () => {
  const texts = fc.oneof(fc.string(), fc.double().map(String), fc.bigInt().map(String));
  const property = fc.property(texts, (text) => {
    try {
      const { stallMs } = readSettings({ XMESH_STALL_MS: text });
      return Number.isInteger(stallMs) && stallMs > 0 && stallMs < 2 ** 31;
    } catch (error) {
      return error instanceof ServiceError;
    }
  });
  fc.assert(property, { seed: 1 });
});
