// node scripts/check-install.mjs [pack] [git]: installs xmesh outside the checkout as a user would, and runs its programs.
// `git` installs the last commit, and `pack` the working tree.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { projectRoot, readOptionalFile } from './build-support.mjs';

const ALLOWED_SCRIPTS = 'better-sqlite3,protobufjs,@swc/core';
const START_TIMEOUT_MS = 120_000;

const runProgram = (program, args, options) =>
  execFileSync(program, args, { stdio: ['ignore', 2, 2], timeout: 15 * 60_000, ...options });

const INSTALL_ARGUMENTS = {
  pack(temporaryDirectory) {
    runProgram('npm', ['pack', '--loglevel=warn', '--pack-destination', temporaryDirectory], { cwd: projectRoot });
    return [
      join(
        temporaryDirectory,
        readdirSync(temporaryDirectory).find((name) => name.endsWith('.tgz')),
      ),
    ];
  },
  // npm prepares a git package with a second global install into the same directory, which races the unpacking of its
  // dependencies. package.json bundles one of them, since npm unpacks a package that has a bundle before all else.
  git: () => ['--install-links', `git+${pathToFileURL(projectRoot)}`],
};

/** Offers the checkout's SQLite binary to better-sqlite3's installer as a prebuilt one, which saves compiling it. */
function packPrebuiltSqlite(temporaryDirectory) {
  const sqlite = join(projectRoot, 'node_modules/better-sqlite3');
  const { version } = JSON.parse(readFileSync(join(sqlite, 'package.json'), 'utf8'));
  const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
  runProgram('tar', ['-czf', join(temporaryDirectory, name), '-C', sqlite, 'build/Release/better_sqlite3.node']);
  return { npm_config_better_sqlite3_local_prebuilds: temporaryDirectory };
}

function installPackage(method, temporaryDirectory) {
  const prefix = join(temporaryDirectory, 'prefix');
  const flags = ['--global', '--prefix', prefix, '--prefer-offline', `--allow-scripts=${ALLOWED_SCRIPTS}`];
  const env = { ...process.env, ...packPrebuiltSqlite(temporaryDirectory) };
  runProgram('npm', ['install', ...flags, ...INSTALL_ARGUMENTS[method](temporaryDirectory)], {
    cwd: temporaryDirectory,
    env,
  });
  const packageDirectory = join(prefix, 'lib/node_modules/xmesh');
  for (const devDependency of ['@anthropic-ai/claude-code', '@openai/codex', 'vitest']) {
    assert(
      !existsSync(join(packageDirectory, 'node_modules', devDependency)),
      `${devDependency} was installed for a user`,
    );
  }
  return join(prefix, 'bin');
}

/** A new user, whose cache has the checkout's tools, and whose minds are scripted so that no installed agent runs. */
function createUserEnvironment(temporaryDirectory, binDirectory) {
  const home = join(temporaryDirectory, 'home');
  mkdirSync(join(home, '.cache/xmesh'), { recursive: true });
  symlinkSync(join(projectRoot, '.cache/tools'), join(home, '.cache/xmesh/tools'));
  return {
    HOME: home,
    PATH: `${binDirectory}${delimiter}${process.env.PATH}`,
    XMESH_PORT: '0',
    XMESH_MISSION_MIND: 'command',
    XMESH_MISSION_COMMAND: 'true',
    XMESH_MISSION_CRITIC: '0',
  };
}

async function waitUntilHealthy(service, env) {
  for (const deadlineMs = Date.now() + START_TIMEOUT_MS; Date.now() < deadlineMs; await sleep(100)) {
    assert.equal(service.exitCode, null, 'xmesh exited at start');
    const url = readOptionalFile(join(env.HOME, '.xmesh/url'))?.trim();
    if (url && (await fetch(new URL('/api/health', url)).catch(() => undefined))?.ok) return url;
  }
  assert.fail('xmesh did not become healthy');
}

async function checkMcp(env) {
  const client = new Client({ name: 'check-install', version: '1' });
  await client.connect(new StdioClientTransport({ command: 'xmesh-mcp', env, cwd: env.HOME }));
  try {
    assert.equal((await client.listTools()).tools.length, 5);
    const statusResult = await client.callTool({ name: 'mesh_status', arguments: {} });
    assert(!statusResult.isError, JSON.stringify(statusResult.content));
  } finally {
    await client.close();
  }
}

async function checkService(env) {
  const service = spawn('xmesh', { env, cwd: env.HOME, stdio: ['ignore', 2, 2] });
  const exited = once(service, 'exit');
  try {
    const url = await waitUntilHealthy(service, env);
    assert.match(await (await fetch(url)).text(), /<script/, 'the Station is not served');
    await checkMcp(env);
  } finally {
    service.kill('SIGTERM');
    await exited;
  }
  assert.equal(service.exitCode, 0, 'xmesh did not stop cleanly');
}

for (const method of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(INSTALL_ARGUMENTS)) {
  assert(method in INSTALL_ARGUMENTS, `The installation methods are ${Object.keys(INSTALL_ARGUMENTS).join(' and ')}.`);
  const temporaryDirectory = mkdtempSync(join(tmpdir(), 'xmesh-install-'));
  try {
    const env = createUserEnvironment(temporaryDirectory, installPackage(method, temporaryDirectory));
    runProgram('xmesh', ['demo'], { env, cwd: env.HOME, timeout: 5 * 60_000 });
    await checkService(env);
    console.log(`Installed by ${method}: xmesh demo, xmesh and xmesh-mcp work.`);
  } finally {
    rmSync(temporaryDirectory, { recursive: true, force: true });
  }
}
