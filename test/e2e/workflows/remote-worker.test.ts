import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { version } from '../../../package.json';
import { postgresSkipReason, startPostgres } from '../../helpers/servers/postgres.ts';
import { startTemporalEnvironment } from '../../helpers/servers/temporal-environment.ts';
import { getBuildDirectory } from '../../helpers/service/build-directory.ts';
import { buildScriptedOffer, spawnXmesh, startXmesh, waitUntil } from '../../helpers/service/xmesh.ts';

// It has no custom search attributes.
const NAMESPACE = 'external';
const OTHER_VERSION = '99.0.0';
// Longer than the time after which the coordinator checks a remote slot that has no open dispatch.
const GRADING_SECONDS = 19;

/** Copies the built service with `OTHER_VERSION` as its version, and returns the `launch` options that run the copy. */
async function buildOtherVersion() {
  const buildDirectory = await getBuildDirectory();
  const copyDirectory = mkdtempSync(join(buildDirectory, 'other-version-'));
  for (const name of readdirSync(buildDirectory).filter((entry) => entry.endsWith('.js'))) {
    const code = readFileSync(join(buildDirectory, name), 'utf8');
    writeFileSync(join(copyDirectory, name), code.replaceAll(`= "${version}";`, `= "${OTHER_VERSION}";`));
  }
  return { wrapper: ['sh', '-c', `node=$1; shift 2; exec "$node" ${copyDirectory}/xmesh.js "$@"`, 'sh'] };
}

describe.skipIf(postgresSkipReason)(
  'a coordinator and a worker on an external Temporal server',
  { timeout: 120_000 },
  () => {
    let environment;
    let stopEnvironment;
    let client;
    let postgres;

    beforeAll(async () => {
      ({ environment, stopEnvironment } = await startTemporalEnvironment());
      const namespaceOptions = { namespace: NAMESPACE, workflowExecutionRetentionPeriod: { seconds: 86_400 } };
      await environment.connection.workflowService.registerNamespace(namespaceOptions);
      client = new Client({ connection: environment.connection, namespace: NAMESPACE });
      postgres = await startPostgres();
    });
    afterAll(() => Promise.all([stopEnvironment(), postgres.remove()]));

    async function startCoordinator(settings = {}) {
      const XMESH_DATABASE_URL = await postgres.createDatabase();
      const xmesh = await startXmesh({
        XMESH_DATABASE_URL,
        TEMPORAL_ADDRESS: environment.address,
        TEMPORAL_NAMESPACE: NAMESPACE,
        ...settings,
      });
      onTestFinished(() => xmesh.remove());
      return xmesh;
    }

    async function launchWorker(xmesh, launchOptions?) {
      const env = { ...xmesh.env, XMESH_TEAM_ROOT: join(xmesh.home.root, 'worker'), XMESH_MIND_SLOTS: '2' };
      const worker = await spawnXmesh(['worker'], env, launchOptions);
      onTestFinished(() => worker.sendSignal('SIGTERM'));
      return worker;
    }

    const getRunHandle = async (xmesh, key) =>
      client.workflow.getHandle(`${key}@${(await xmesh.get('/api/desk')).team}`);

    test('a run is not replaced while its worker grades', async () => {
      const xmesh = await startCoordinator({ XMESH_MIND_SLOTS: '0' });
      await (await launchWorker(xmesh)).waitForOutput(/joined team/);
      const { key } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ criteria: `CHECK: run test ! -e plan.md || sleep ${GRADING_SECONDS}` }),
      );
      const { workflowId } = await getRunHandle(xmesh, key);
      const { count } = await client.workflow.count(`WorkflowId = '${workflowId}'`);
      expect({ count, status: (await xmesh.getMission(key)).status }).toEqual({ count: 1, status: 'delivered' });
    });

    test('a namespace without the search attributes gets them as memo fields', async () => {
      const xmesh = await startCoordinator();
      const { key, workspace } = await xmesh.runMissionUntilReviewed();
      const run = await getRunHandle(xmesh, key);
      await waitUntil(async () => (await run.describe()).memo.XmeshStage === 'awaiting-eod');
      expect((await run.describe()).memo).toEqual({ XmeshStage: 'awaiting-eod', XmeshWorkspace: workspace });
    });

    test('a worker of another version is refused', async () => {
      const worker = await launchWorker(await startCoordinator(), await buildOtherVersion());
      const { code, stderr } = await worker.closed;
      expect(code).not.toBe(0);
      expect(stderr).toContain(`This worker is xmesh ${OTHER_VERSION}, but the coordinator is ${version}.`);
    });

    test('a worker exits when the coordinator restarts as another version', async () => {
      const xmesh = await startCoordinator();
      const worker = await launchWorker(xmesh);
      await worker.waitForOutput(/joined team/);
      await xmesh.stop();
      xmesh.process = await spawnXmesh([], xmesh.env, await buildOtherVersion());
      expect((await worker.closed).stderr).toContain(`but the coordinator is ${OTHER_VERSION}.`);
    });
  },
);
