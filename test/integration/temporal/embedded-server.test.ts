import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, WorkflowNotFoundError } from '@temporalio/client';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { superviseProcess } from '../../../src/process/supervise.ts';
import { openTemporal } from '../../../src/temporal/connection.ts';
import { findFreePorts } from '../../../src/temporal/server/server-process.ts';

const WAIT_OPTIONS = { timeout: 40_000, interval: 50 };

let options;
let connections;
beforeEach(() => {
  connections = [];
  options = {
    env: { PATH: process.env.PATH, HOME: process.env.HOME },
    dataDirectory: mkdtempSync(join(tmpdir(), 'xmesh-temporal-')),
    tag: `test-${randomUUID()}`,
    log: { info() {}, warn() {}, error() {} },
    onRestart: vi.fn(),
  };
});
afterEach(async () => {
  for (const temporal of connections.reverse()) await temporal.stop();
  rmSync(options.dataDirectory, { recursive: true });
});

async function openConnection(env = {}) {
  const temporal = await openTemporal({ ...options, env: { ...options.env, ...env } });
  connections.push(temporal);
  const { workflow } = new Client(temporal);
  return {
    ...temporal,
    startWorkflow: () => workflow.start('waits', { workflowId: 'test-run', taskQueue: 'nobody' }),
    getWorkflowStatus: async () => (await workflow.getHandle('test-run').describe()).status.name,
  };
}

/** Finds this test's server by its data directory. */
function findServerProcess() {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' }).split('\n');
  const line = lines.find((text) => text.includes('start-dev') && text.includes(options.dataDirectory));
  return line && { pid: Number.parseInt(line, 10), port: /--port=(\d+)/.exec(line)[1] };
}

const getDatabasePath = (subdirectory) => join(options.dataDirectory, subdirectory, 'temporal.db');

function writeDatabase(content) {
  mkdirSync(join(options.dataDirectory, 'live'));
  writeFileSync(getDatabasePath('live'), content);
}

async function killServerAndWaitForRestart() {
  process.kill(findServerProcess().pid, 'SIGKILL');
  await vi.waitFor(() => expect(options.onRestart).toHaveBeenCalledTimes(1), WAIT_OPTIONS);
}

const stopLastConnection = () => connections.pop().stop();

test('a killed server restarts on the same ports with its data', async () => {
  const temporal = await openConnection();
  await temporal.startWorkflow();
  await killServerAndWaitForRestart();
  expect(await temporal.getWorkflowStatus()).toBe('RUNNING');
  await vi.waitFor(async () => expect((await fetch(temporal.uiUrl)).status).toBe(200), WAIT_OPTIONS);
});

test('a killed server restarts after its data directory was deleted', async () => {
  const temporal = await openConnection();
  await temporal.startWorkflow();
  rmSync(options.dataDirectory, { recursive: true });
  await killServerAndWaitForRestart();
  await expect(temporal.getWorkflowStatus()).rejects.toThrow(WorkflowNotFoundError);
});

test('stop leaves no process of a restarted server', async () => {
  await openConnection();
  await killServerAndWaitForRestart();
  await stopLastConnection();
  expect(findServerProcess()).toBeUndefined();
});

test('a run that started before a stop exists after the next start', async () => {
  await (await openConnection()).startWorkflow();
  await stopLastConnection();
  expect(await (await openConnection()).getWorkflowStatus()).toBe('RUNNING');
});

test('the next start reuses the UI port', async () => {
  const { uiUrl } = await openConnection();
  await stopLastConnection();
  expect((await openConnection()).uiUrl).toBe(uiUrl);
});

test('the next start picks another UI port if the previous one is in use', async () => {
  const { uiUrl } = await openConnection();
  await stopLastConnection();
  const listener = createServer().listen(Number(new URL(uiUrl).port), '127.0.0.1');
  onTestFinished(() => listener.close());
  await once(listener, 'listening');
  expect((await openConnection()).uiUrl).not.toBe(uiUrl);
});

test('closed runs are retained for 24 hours', async () => {
  const { connection, namespace } = await openConnection();
  const { config } = await connection.workflowService.describeNamespace({ namespace });
  expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(24 * 60 * 60);
});

test('a search attribute that the database lacks is registered at start', async () => {
  const { connection, namespace } = await openConnection();
  await connection.operatorService.removeSearchAttributes({ namespace, searchAttributes: ['XmeshStage'] });
  await stopLastConnection();
  const { operatorService } = (await openConnection()).connection;
  await vi.waitFor(async () => {
    expect((await operatorService.listSearchAttributes({ namespace })).customAttributes).toHaveProperty('XmeshStage');
  }, WAIT_OPTIONS);
});

test('a start kills the process that a crash orphaned', async () => {
  const orphan = superviseProcess({ argv: ['sleep', '100'], cwd: '/', env: options.env }, { tag: options.tag });
  await openConnection();
  expect((await orphan).signal).not.toBeNull();
});

test('a damaged database is moved to damaged/', async () => {
  writeDatabase('not a database');
  await (await openConnection()).startWorkflow();
  expect(readFileSync(getDatabasePath('damaged'), 'utf8')).toBe('not a database');
});

test('the database is not moved if the server also fails without it', async () => {
  writeDatabase('intact');
  writeFileSync(join(options.dataDirectory, 'temporal'), '#!/bin/sh\necho unknown flag >&2\nexit 1\n', { mode: 0o755 });
  await expect(openConnection({ PATH: `${options.dataDirectory}:${process.env.PATH}` })).rejects.toThrow(
    /did not start.*unknown flag/s,
  );
  expect(readFileSync(getDatabasePath('live'), 'utf8')).toBe('intact');
  expect(existsSync(getDatabasePath('damaged'))).toBe(false);
});

test('TEMPORAL_ADDRESS connects to that cluster', async () => {
  await (await openConnection()).startWorkflow();
  const TEMPORAL_ADDRESS = `127.0.0.1:${findServerProcess().port}`;
  const cluster = await openConnection({ TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE: '' });
  expect([cluster.uiUrl, cluster.namespace, await cluster.getWorkflowStatus()]).toEqual([null, 'default', 'RUNNING']);
});

test('the error for a missing namespace names it', async () => {
  await openConnection();
  const env = { TEMPORAL_ADDRESS: `127.0.0.1:${findServerProcess().port}`, TEMPORAL_NAMESPACE: 'absent' };
  await expect(openConnection(env)).rejects.toThrow(/TEMPORAL_ADDRESS.*absent/);
});

test('the error for an unreachable cluster names TEMPORAL_ADDRESS', async () => {
  const TEMPORAL_ADDRESS = `127.0.0.1:${(await findFreePorts()).grpc}`;
  await expect(openConnection({ TEMPORAL_ADDRESS })).rejects.toThrow(/TEMPORAL_ADDRESS/);
});
