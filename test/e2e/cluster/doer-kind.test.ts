import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { clusterSkipReason, startCluster } from '../../helpers/cluster/cluster.ts';
import { buildScriptedOffer, waitUntil } from '../../helpers/service/xmesh.ts';

test.skipIf(clusterSkipReason)(
  'a worker of another doer kind fills missions after the first registered worker is killed',
  { timeout: 240_000 },
  async () => {
    const cluster = await startCluster({ XMESH_LEASE_MS: '6000' });
    onTestFinished(() => cluster.remove());
    const coordinator = await cluster.createCoordinator({
      XMESH_MISSION_MIND: undefined,
      XMESH_MISSION_COMMAND: undefined,
    });
    await coordinator.start();

    const binDirectory = mkdtempSync(join(cluster.home.root, 'bin-'));
    writeFileSync(join(binDirectory, 'claude'), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
    const claudeWorker = await cluster.createWorker(coordinator, {
      PATH: `${binDirectory}:${cluster.home.env.PATH}`,
      XMESH_MISSION_MIND: 'claude',
      XMESH_MISSION_COMMAND: undefined,
    });
    await claudeWorker.join();
    await (await cluster.createWorker(coordinator)).join();
    await claudeWorker.stop('SIGKILL');
    await waitUntil(async () => !(await claudeWorker.isOpen()));

    const { key } = await coordinator.api.createOffer(buildScriptedOffer());
    expect((await coordinator.api.waitForReview(key)).status).toBe('delivered');
  },
);
