import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findTool } from '../../../src/config/tools.ts';
import { ensureTemporalBinary } from '../../../src/temporal/server/binary.ts';
import { PROXIED_HOST, startProxy } from '../../helpers/servers/proxy.ts';

const log = { info() {}, warn() {}, error() {} };
const ARCHIVE = `temporal_cli_1.7.0_${process.platform}_${process.arch.replace('x64', 'amd64')}.tar.gz`;

/** Creates a PATH without conda, and a loopback mock of Temporal's release server that serves a stub executable. */
async function createInstallFixture({ checksum } = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-tools-'));
  const bin = join(directory, 'path');
  mkdirSync(bin);
  for (const name of ['tar', 'gzip']) symlinkSync(findTool(name, process.env), join(bin, name));
  writeFileSync(join(directory, 'temporal'), '#!/bin/sh\necho stand-in\n', { mode: 0o755 });
  const archive = execFileSync('tar', ['-czf', '-', '-C', directory, 'temporal']);
  const archiveChecksum = checksum ?? createHash('sha256').update(archive).digest('hex');
  const files = {
    '/checksums.txt': `${'1'.repeat(64)}  other.zip\n${archiveChecksum}  ${ARCHIVE}\n`,
    [`/${ARCHIVE}`]: archive,
  };
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    if (request.url.startsWith('/redirect/'))
      response.writeHead(302, { location: request.url.replace('/redirect', '') });
    response.end(files[request.url]);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    rmSync(directory, { recursive: true });
  });
  const cache = join(directory, 'cache');
  const releaseUrl = `http://127.0.0.1:${server.address().port}`;
  const ensureBinary = (PATH = bin) => ensureTemporalBinary({ PATH }, log, { cache, releaseUrl });
  return { directory, bin, cache, requests, ensureBinary, port: server.address().port };
}

test('two concurrent starts install one executable', async () => {
  const { cache, ensureBinary } = await createInstallFixture();
  const [firstPath, secondPath] = await Promise.all([ensureBinary(), ensureBinary()]);
  expect(secondPath).toBe(firstPath);
  expect(execFileSync(firstPath, { encoding: 'utf8' })).toBe('stand-in\n');
  expect(readdirSync(cache)).toHaveLength(2);
});

test('a cached executable is not downloaded again', async () => {
  const { requests, ensureBinary } = await createInstallFixture();
  const cachedPath = await ensureBinary();
  requests.length = 0;
  expect(await ensureBinary()).toBe(cachedPath);
  expect(requests).toEqual([]);
});

test('PATH has priority over the cache', async () => {
  const { directory, requests, ensureBinary } = await createInstallFixture();
  await ensureBinary();
  requests.length = 0;
  expect(await ensureBinary(directory)).toBe(join(directory, 'temporal'));
  expect(requests).toEqual([]);
});

test('a relative PATH entry is ignored', async () => {
  const { directory, cache } = await createInstallFixture();
  expect(findTool('temporal', { PATH: relative(process.cwd(), directory) }, cache)).toBeUndefined();
});

test('a download with the wrong checksum is rejected and deleted', async () => {
  const { cache, ensureBinary } = await createInstallFixture({ checksum: '0'.repeat(64) });
  await expect(ensureBinary()).rejects.toThrow(/no micromamba.*does not match its published checksum/);
  expect(readdirSync(cache, { recursive: true })).toEqual(['bin']);
});

test('the download and its redirects use the proxy', async () => {
  const { bin, cache, port } = await createInstallFixture();
  const proxy = await startProxy();
  const origin = `http://${PROXIED_HOST}:${port}`;
  await ensureTemporalBinary({ PATH: bin, HTTP_PROXY: proxy.url }, log, { cache, releaseUrl: `${origin}/redirect` });
  expect(proxy.requests).toEqual(
    ['checksums.txt', ARCHIVE].flatMap((name) => [`GET ${origin}/redirect/${name}`, `GET ${origin}/${name}`]),
  );
});
