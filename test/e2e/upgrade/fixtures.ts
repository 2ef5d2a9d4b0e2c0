import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { brotliDecompressSync } from 'node:zlib';
import { waitUntil } from '../../helpers/service/xmesh.ts';

/** The commit that released each storage format. After adding one, run write-fixtures.ts with its number. */
export const RELEASED_COMMITS = {
  1: 'bec07489c5cc85fe04a407ecfc3b1d435ddd5223',
};

const LOCK_TIMEOUT_MS = 10 * 60_000;
export const RESTORE_TIMEOUT_MS = LOCK_TIMEOUT_MS + 120_000;

export const getArchivePath = (format, name) =>
  fileURLToPath(new URL(`fixtures/format-${format}-${name}.tar.br`, import.meta.url));

/**
 * Creates the empty directory of one fixture. Signed events contain absolute workspace paths, so the path is the same
 * on every machine. Concurrent test runs exclude each other with an abstract socket, which the kernel frees on exit.
 */
export async function acquireFixtureDirectory(format, name) {
  const lockName = `xmesh-format-${format}-${name}`;
  const tryLock = async () => {
    const server = createServer().listen(`\0${lockName}`);
    try {
      await once(server, 'listening');
      return server;
    } catch (error) {
      if (error.code === 'EADDRINUSE') return null;
      throw error;
    }
  };
  const lock = await waitUntil(tryLock, `another test run to release ${lockName}`, LOCK_TIMEOUT_MS);
  const directory = `/tmp/${lockName}`;
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { mode: 0o700 });
  return {
    directory,
    teamRoot: join(directory, 'team'),
    release() {
      rmSync(directory, { recursive: true, force: true });
      lock.close();
    },
  };
}

/** Returns the fixture's manifest. Outside its own directory, a fixture is only good for reading the blotter. */
export function extractFixture(format, name, directory) {
  const input = brotliDecompressSync(readFileSync(getArchivePath(format, name)));
  execFileSync('tar', ['--extract', '--file=-', '--no-same-owner', '--same-permissions'], { cwd: directory, input });
  return JSON.parse(readFileSync(join(directory, 'manifest.json'), 'utf8'));
}

export async function restoreFixture(format, name) {
  const fixture = await acquireFixtureDirectory(format, name);
  return { ...fixture, manifest: extractFixture(format, name, fixture.directory) };
}
