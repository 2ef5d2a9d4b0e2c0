import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TestWorkflowEnvironment } from '@temporalio/testing';
import { startEmbeddedTemporal } from '../../../src/temporal/server/embedded-server.ts';

/**
 * Connects a `TestWorkflowEnvironment` to a new embedded server. `createLocal` is not used, because it fails if the
 * server takes more than 5 s to start, as it can on a busy machine.
 */
export async function startTemporalEnvironment() {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-temporal-'));
  const log = { info() {}, warn() {}, error() {} };
  const server = await startEmbeddedTemporal({
    env: process.env,
    dataDirectory: directory,
    tag: directory,
    log,
    onRestart() {},
  });
  const environment = await TestWorkflowEnvironment.createFromExistingServer({ address: server.address });
  async function stopEnvironment() {
    await environment.teardown();
    await server.stop();
    rmSync(directory, { recursive: true });
  }
  return { environment, dataDirectory: directory, stopEnvironment };
}
