// npx tsx test/e2e/upgrade/write-fixtures.ts <format>: builds that format's released commit, and archives what it stores.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, constants } from 'node:zlib';
import { projectRoot } from '../../../scripts/build-support.mjs';
import { startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';
import { acquireFixtureDirectory, getArchivePath, RELEASED_COMMITS } from './fixtures.ts';
import { SCENARIO_SETTINGS, SCENARIOS } from './scenarios.ts';

// Every time window of the fixture has already expired, so the tests behave the same on every later date.
const RECORDING_DATE = '2025-01-06T09:00:00Z';
// The exception is the session token, which must never expire.
const SESSION_DATE = '2125-01-06T09:00:00Z';

/** The release installs the dependencies of its own lockfile. */
function buildRelease(commit) {
  const checkout = join(projectRoot, '.cache', 'releases', commit);
  mkdirSync(checkout, { recursive: true });
  const input = execFileSync('git', ['archive', commit], { cwd: projectRoot, maxBuffer: 2 ** 30 });
  execFileSync('tar', ['--extract', '--file=-'], { cwd: checkout, input });
  execFileSync(process.execPath, ['scripts/setup.mjs', 'tools', 'build'], { cwd: checkout, stdio: 'inherit' });
  return join(checkout, 'dist');
}

const startRelease = (teamRoot, date) =>
  startXmesh({
    ...SCENARIO_SETTINGS,
    XMESH_TEAM_ROOT: teamRoot,
    XMESH_EOD_TZ: 'UTC',
    NODE_OPTIONS: `--import=${new URL('release-preload.mjs', import.meta.url)}`,
    FIXTURE_CLOCK_OFFSET_MS: String(Date.parse(date) - Date.now()),
  });

/** Sessions are signed and not stored, so a copy of the root issues the token, and the root gets no future event. */
async function createSessionToken(teamRoot) {
  const copy = `${teamRoot}-copy`;
  for (const path of ['sym', 'xmesh/passcode', 'xmesh/team']) {
    cpSync(join(teamRoot, path), join(copy, path), { recursive: true });
  }
  const xmesh = await startRelease(copy, SESSION_DATE);
  try {
    return (await xmesh.post('/api/session', { passcode: xmesh.passcode })).token;
  } finally {
    await xmesh.remove();
    rmSync(copy, { recursive: true });
  }
}

/** After SIGKILL, the service's watchdog ends its children, which all have `directory` in their environment or arguments. */
function hasRunningProcess(directory) {
  return readdirSync('/proc').some((pid) => {
    try {
      return ['cmdline', 'environ'].some((file) => readFileSync(`/proc/${pid}/${file}`).includes(directory));
    } catch {
      // The entry is not a process, or the process has exited or is unreadable.
      return false;
    }
  });
}

function writeArchive(directory, archivePath) {
  const options = ['--create', '--file=-', '--sort=name', '--owner=0', '--group=0', '--numeric-owner', '.'];
  const archive = execFileSync('tar', options, { cwd: directory, maxBuffer: 2 ** 30 });
  if (archive.includes(projectRoot)) throw new Error(`${directory} contains the machine-specific path ${projectRoot}.`);
  const params = { [constants.BROTLI_PARAM_LGWIN]: 24, [constants.BROTLI_PARAM_QUALITY]: 9 };
  writeFileSync(archivePath, brotliCompressSync(archive, { params }));
}

async function writeFixture(format, name, { record, signal }) {
  const { directory, teamRoot, release } = await acquireFixtureDirectory(format, name);
  try {
    const xmesh = await startRelease(teamRoot, RECORDING_DATE);
    const manifest = await record(xmesh, directory).finally(async () => {
      await xmesh.stop(signal);
      await waitUntil(() => !hasRunningProcess(directory));
      xmesh.home.remove();
    });
    const sessionToken = await createSessionToken(teamRoot);
    writeFileSync(join(directory, 'manifest.json'), JSON.stringify({ ...manifest, sessionToken }));
    writeArchive(directory, getArchivePath(format, name));
  } finally {
    release();
  }
}

const format = process.argv[2];
if (!RELEASED_COMMITS[format]) throw new Error(`<format> must be one of: ${Object.keys(RELEASED_COMMITS).join(', ')}.`);
process.env.XMESH_TEST_BUILD = buildRelease(RELEASED_COMMITS[format]);
for (const [name, scenario] of Object.entries(SCENARIOS)) {
  const archivePath = getArchivePath(format, name);
  if ((scenario.onlyFormat ?? format) !== format || existsSync(archivePath)) continue;
  await writeFixture(format, name, scenario);
  console.log(`Wrote ${archivePath}`);
}
