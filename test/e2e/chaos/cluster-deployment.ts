import { setTimeout as sleep } from 'node:timers/promises';
import type { CleanupStack } from '../../../src/common/cleanup-stack.ts';
import { startCluster } from '../../helpers/cluster/cluster.ts';

// Longer than the lease plus its margin, so the partitioned worker's missions are reassigned.
const LONG_PARTITION_MS = 12_500;
// A worker killed during a partition cannot start until PostgreSQL times out its previous connection.
const MAX_START_ATTEMPTS = 8;
const WORKER_COUNT = 3;

async function startWithRetry(member) {
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await member.start();
    } catch (error) {
      if (attempt === MAX_START_ATTEMPTS || !/already running/.test(error.message)) throw error;
    }
  }
}

/** Creates a coordinator and three workers in network namespaces, on PostgreSQL and Temporal, with their faults. */
export async function createClusterDeployment(environment, cleanup: CleanupStack) {
  const cluster = await startCluster(environment.settings);
  cleanup.add(cluster.remove);
  const { postgres, temporal } = cluster;
  const coordinator = await cluster.createCoordinator();
  const workers = [];
  while (workers.length < WORKER_COUNT)
    workers.push(
      await cluster.createWorker(coordinator, { XMESH_MIND_SLOTS: '6', XMESH_WORKSPACE: environment.workspaceRoot }),
    );
  for (const { env } of workers) env.OWN_ROOT = env.XMESH_TEAM_ROOT;

  // A partition lasts while other faults are injected, but none of them selects the partitioned worker.
  const partitions = new Map();
  function pickConnectedWorker(random) {
    const connectedWorkers = workers.filter((worker) => !partitions.has(worker));
    return connectedWorkers[random.drawInteger(0, connectedWorkers.length - 1)];
  }
  const createPartitionFault = (getDurationMs) => async (random) => {
    await Promise.all(partitions.size > 1 ? partitions.values() : []);
    const worker = pickConnectedWorker(random);
    await worker.partition();
    const reconnected = sleep(getDurationMs(random)).then(worker.reconnect);
    partitions.set(
      worker,
      reconnected.then(
        () => partitions.delete(worker),
        () => {}, // Reconnecting fails if the run ended first and removed the namespace.
      ),
    );
  };
  const createRestartFault = (pickMember, signal) => async (random) => {
    const member = pickMember(random);
    // SIGTERM drains a worker, which a hung doer blocks until a client withdraws it. A second signal ends the drain.
    const secondSignalTimer = setTimeout(member.stop, 4000);
    await member.stop(signal);
    clearTimeout(secondSignalTimer);
    await startWithRetry(member);
  };
  async function restartPostgres(random) {
    await postgres.stop(random.drawBoolean(0.5) ? 'immediate' : 'fast');
    await postgres.start();
  }
  async function killTemporal(random) {
    await temporal.kill();
    await sleep(random.drawInteger(0, 500));
    await temporal.start();
  }

  return {
    home: cluster.home,
    coordinator,
    members: [...workers, coordinator],
    api: coordinator.api,
    async start() {
      await coordinator.start();
      await Promise.all(workers.map((worker) => worker.join()));
    },
    restartCoordinator: (onStopped) =>
      coordinator
        .stop('SIGKILL')
        .then(onStopped)
        .then(() => startWithRetry(coordinator)),
    faults: {
      'kill -9 a worker': { weight: 7, inject: createRestartFault(pickConnectedWorker, 'SIGKILL') },
      'partition a worker past its lease': { weight: 2, inject: createPartitionFault(() => LONG_PARTITION_MS) },
      'restart PostgreSQL': { weight: 3, inject: restartPostgres },
      'kill -9 xmesh': { weight: 3, inject: createRestartFault(() => coordinator, 'SIGKILL') },
      'partition a worker briefly': {
        weight: 2,
        inject: createPartitionFault((random) => random.drawInteger(500, 7000)),
      },
      'kill -9 Temporal': { weight: 2, inject: killTemporal },
      'SIGTERM a worker': { weight: 2, inject: createRestartFault(pickConnectedWorker, 'SIGTERM') },
    },
    waitForPartitionsToEnd: () => Promise.all(partitions.values()),
  };
}
