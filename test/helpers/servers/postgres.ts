import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import {
  appendFileSync,
  chownSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';

const INSTALL_DIRECTORY = '/usr/lib/postgresql';

const binDirectory = (existsSync(INSTALL_DIRECTORY) ? readdirSync(INSTALL_DIRECTORY) : [])
  .sort((left, right) => Number(right) - Number(left))
  .map((version) => join(INSTALL_DIRECTORY, version, 'bin'))
  .find((directory) => existsSync(join(directory, 'initdb')));

/** The reason to skip the suites that need PostgreSQL, or null if it is installed. */
export const postgresSkipReason = binDirectory
  ? null
  : `PostgreSQL is not in ${INSTALL_DIRECTORY}: apt-get install postgresql`;
if (postgresSkipReason && process.env.CI === 'true') throw new Error(postgresSkipReason);

/** Returns the `postgres` user's ids when this process is root, because PostgreSQL does not run as root. */
function getServerUser() {
  if (process.getuid() !== 0) return {};
  const readId = (flag) => Number(execFileSync('id', [flag, 'postgres'], { encoding: 'utf8' }));
  return { uid: readId('-u'), gid: readId('-g') };
}

async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/**
 * Starts a temporary server on a free loopback port. `listen` adds an address, such as that of a test's bridge.
 * `wrapper` is a command prefix for each PostgreSQL program, such as `nsenter`. `certificate` (from `createCertificate`)
 * enables TLS, and `requireTls` rejects connections without it.
 */
export async function startPostgres({ listen = '', wrapper = [], certificate = undefined, requireTls = false } = {}) {
  if (postgresSkipReason) throw new Error(postgresSkipReason);
  const user = getServerUser();
  // Not under TMPDIR, which the server's user may be unable to enter.
  const dataDirectory = mkdtempSync('/tmp/xmesh-postgres-');
  if (user.uid) chownSync(dataDirectory, user.uid, user.gid);
  const dropPrivilegesPrefix = user.uid
    ? ['setpriv', `--reuid=${user.uid}`, `--regid=${user.gid}`, '--clear-groups']
    : [];
  function runProgram(program, ...args) {
    const [file, ...fileArguments] = [...wrapper, ...dropPrivilegesPrefix, join(binDirectory, program), ...args];
    return promisify(execFile)(file, fileArguments, {
      cwd: dataDirectory,
      env: { PATH: process.env.PATH, PGDATA: dataDirectory, LC_ALL: 'C' },
    });
  }

  await runProgram('initdb', '--no-sync', '--auth=trust', '--username=postgres', '--encoding=UTF8');
  const port = await findFreePort();
  const settings = [
    `port = ${port}`,
    `listen_addresses = '${[...new Set(['127.0.0.1', listen])].filter(Boolean)}'`,
    "unix_socket_directories = ''",
    'shared_buffers = 32MB',
    'max_connections = 200',
  ];
  if (certificate) {
    settings.push('ssl = on');
    for (const [name, source] of [
      ['server.crt', certificate.certificateFile],
      ['server.key', certificate.keyFile],
    ]) {
      writeFileSync(join(dataDirectory, name), readFileSync(source), { mode: 0o600 });
      if (user.uid) chownSync(join(dataDirectory, name), user.uid, user.gid);
    }
  }
  if (requireTls) writeFileSync(join(dataDirectory, 'pg_hba.conf'), 'hostssl all all 127.0.0.1/32 trust\n');
  appendFileSync(join(dataDirectory, 'postgresql.conf'), `${settings.join('\n')}\n`);
  if (listen) appendFileSync(join(dataDirectory, 'pg_hba.conf'), 'host all all samenet trust\n');

  let databaseCount = 0;
  const getUrl = (database = 'postgres') => `postgresql://postgres@${listen || '127.0.0.1'}:${port}/${database}`;
  const server = {
    url: getUrl,
    data: dataDirectory,
    psql: async (database: string, sql: string) =>
      (await runProgram('psql', '-At', '-d', database, '-c', sql)).stdout.trim(),
    async createDatabase() {
      databaseCount += 1;
      const name = `blotter${databaseCount}`;
      await runProgram('createdb', '--host=127.0.0.1', `--port=${port}`, '--username=postgres', name);
      return getUrl(name);
    },
    async start() {
      await runProgram('pg_ctl', 'start', '--wait', '--log=server.log');
    },
    async stop(mode: 'fast' | 'immediate' = 'fast') {
      if (existsSync(join(dataDirectory, 'postmaster.pid')))
        await runProgram('pg_ctl', 'stop', '--wait', `--mode=${mode}`);
    },
    async remove() {
      await server.stop('immediate');
      rmSync(dataDirectory, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}
