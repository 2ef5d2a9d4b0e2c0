import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { createCertificate } from '../../helpers/servers/certificate.ts';
import { postgresSkipReason, startPostgres } from '../../helpers/servers/postgres.ts';

describe.skipIf(postgresSkipReason)('sslmode', () => {
  const servers = {};
  const certificateFiles = {};
  let directory;
  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), 'xmesh-tls-'));
    // The certificate is valid for "localhost" and not for 127.0.0.1.
    const certificate = createCertificate(directory, 'server', 'DNS:localhost');
    certificateFiles.server = certificate.certificateFile;
    certificateFiles.other = createCertificate(directory, 'other', 'DNS:localhost').certificateFile;
    servers.plain = await startPostgres();
    servers.tls = await startPostgres({ certificate });
    servers['tls-only'] = await startPostgres({ certificate, requireTls: true });
  });
  afterEach(() => vi.unstubAllEnvs());
  afterAll(async () => {
    for (const server of Object.values(servers)) await server.remove();
    rmSync(directory, { recursive: true });
  });

  async function isEncrypted(server, query, hostname = '127.0.0.1') {
    const parameters = query.replace(/<(\w+)>/, (_match, name) => certificateFiles[name]);
    const url = `${servers[server].url().replace('127.0.0.1', hostname)}?${parameters}`;
    const readSslStatus = (db) => db.$queryRaw`SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;
    return (await runInTransaction({ provider: 'postgresql', url }, 'read', readSslStatus))[0].ssl;
  }

  test.each([
    ['tls', '', false],
    ['tls', 'sslmode=disable', false],
    ['tls', 'sslmode=allow', false],
    ['tls-only', 'sslmode=allow', true],
    ['tls', 'sslmode=prefer', true],
    ['plain', 'sslmode=prefer', false],
    ['tls', 'sslmode=require', true],
    ['tls', 'sslmode=require&schema=team', true],
    ['tls', 'sslmode=no-verify', true],
    ['tls', 'sslmode=require&sslrootcert=<server>', true],
    ['tls', 'sslmode=verify-ca&sslrootcert=<server>', true],
  ])('on a %s server, "%s" connects with encryption %s', async (server, query, expected) => {
    expect(await isEncrypted(server, query)).toBe(expected);
  });

  test.each([
    ['plain', 'sslmode=require', /does not support SSL/],
    ['tls', 'sslmode=require&sslrootcert=<other>', /self.signed/],
    ['tls', 'sslmode=verify-ca&sslrootcert=<other>', /self.signed/],
    ['tls', 'sslmode=verify-ca', /sslrootcert/],
    ['tls', 'sslmode=verify-full', /self.signed/],
    ['tls', 'sslrootcert=system', /self.signed/],
    ['tls', 'sslmode=verify-full&sslrootcert=<server>', /does not match/],
  ])('on a %s server, "%s" fails with %s', async (server, query, expectedError) => {
    await expect(isEncrypted(server, query)).rejects.toThrow(expectedError);
  });

  test('verify-full accepts a trusted certificate for the host name', async () => {
    expect(await isEncrypted('tls', 'sslmode=verify-full&sslrootcert=<server>', 'localhost')).toBe(true);
  });

  test('PGSSLMODE applies when the URL has no sslmode', async () => {
    vi.stubEnv('PGSSLMODE', 'require');
    expect(await isEncrypted('tls', '')).toBe(true);
  });

  test('PGSSLROOTCERT applies when the URL has no sslrootcert', async () => {
    vi.stubEnv('PGSSLROOTCERT', certificateFiles.other);
    await expect(isEncrypted('tls', 'sslmode=require')).rejects.toThrow(/self.signed/);
  });
});
