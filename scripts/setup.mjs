// node scripts/setup.mjs [tools] [build]: brings a checkout up to date, quickly if it is. Runs before any dependency is there.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { projectRoot, readOptionalFile, withLock } from './build-support.mjs';
import { generateClients } from './prisma-clients.mjs';

const requestedSteps = process.argv.slice(2);

// An install from a git URL passes its own flags down to here, --global and --omit=dev among them.
const LOCAL_WITH_DEV = [
  '--global=false',
  '--location=project',
  `--prefix=${projectRoot}`,
  '--include=dev',
  '--dry-run=false',
];

function runNpm(...args) {
  // A project takes the scripts that it allows from package.json, and npm refuses that flag here.
  const env = { ...process.env, npm_config_allow_scripts: undefined, XMESH_SETTING_UP: '1' };
  execFileSync('npm', [...args, ...LOCAL_WITH_DEV, '--no-audit', '--no-fund'], {
    cwd: projectRoot,
    env,
    stdio: [0, 2, 2],
  });
}

function matchesLockfile() {
  const locked = JSON.parse(readFileSync(join(projectRoot, 'package-lock.json'), 'utf8')).packages;
  const installed =
    JSON.parse(readOptionalFile(join(projectRoot, 'node_modules/.package-lock.json')) ?? '{}').packages ?? {};
  return Object.entries(locked).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}

function canLoadSqlite() {
  try {
    return createRequire(import.meta.url)('better-sqlite3')(':memory:').close();
  } catch {
    // The native module is not compiled, or was compiled for another version of Node.
    return false;
  }
}

function installDependencies() {
  // Only running xmesh needs the native module, which may take minutes to compile. The build does not.
  const willRun = requestedSteps.includes('tools');
  if (!matchesLockfile()) {
    console.error('Installing dependencies. Where SQLite has to be compiled, this takes a minute or two.');
    const command = existsSync(join(projectRoot, 'node_modules')) ? ['install', '--no-save'] : ['ci'];
    runNpm(...command, `--ignore-scripts=${!willRun}`);
  }
  if (willRun && !canLoadSqlite()) runNpm('rebuild', '--ignore-scripts=false');
}

async function setUp() {
  await withLock('dependencies', installDependencies);
  if (requestedSteps.includes('tools')) {
    const { tsImport } = await import('tsx/esm/api');
    await tsImport('./install-tools.ts', import.meta.url);
  }
  await generateClients();
  if (requestedSteps.includes('build')) {
    execFileSync(process.execPath, [join(projectRoot, 'scripts/build.mjs')], { stdio: [0, 2, 2] });
  }
}

// The install above runs this script again, as the package's `prepare`.
if (!process.env.XMESH_SETTING_UP) {
  await setUp().catch((error) => {
    console.error(`Set-up failed. ${error.message} ${error.hint ?? ''}`);
    process.exitCode = 1;
  });
}
