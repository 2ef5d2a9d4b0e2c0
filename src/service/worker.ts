import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import { startLoginProbes } from '../../activities/dispatch/login-probe.ts';
import { createJobRegistry, type JobRegistry } from '../../activities/execution/job-registry.ts';
import { createJobActivities } from '../../activities/job-activities.ts';
import type { Blotter } from '../blotter/blotter.ts';
import type { CleanupStack } from '../common/cleanup-stack.ts';
import { runPeriodically } from '../common/concurrency/run-periodically.ts';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import type { ServiceLogger } from '../common/logger.ts';
import { packageFiles } from '../config/package-files.ts';
import { readSettings } from '../config/settings.ts';
import { refreshMissingWorkspaces } from '../scheduler/missing-workspaces.ts';
import { revokeHostSlots } from '../scheduler/slot-revocation.ts';
import { createTemporalNames, type TemporalNames } from '../temporal/client/names.ts';
import { connectTemporal } from '../temporal/orchestration.ts';
import { startTemporalWorker } from '../temporal/worker.ts';
import { startLeaseWatchdog } from './cluster/lease-watchdog.ts';
import { createWorkerLease } from './cluster/worker-lease.ts';
import { startWorkingCopyCleanup } from './consumers/working-copy-cleanup.ts';
import { startDiskManagement } from './disk-management.ts';
import { initializeProcess, openHost, registerHost } from './host-setup.ts';
import type { RunningService } from './run-service.ts';

// Within this time the coordinator sees that a worker is draining, and stops assigning it slots.
const DRAIN_NOTICE_MS = 1000;
const POLL_INTERVAL_MS = 2000;
const PING_TIMEOUT_MS = 5000;
// A coordinator that has just started may not have polled its queue yet.
const COORDINATOR_LOOKUP_ATTEMPTS = 10;
const COORDINATOR_LOOKUP_DELAY_MS = 500;

/** In another cluster or namespace than the coordinator's, a worker would be assigned slots whose activities never reach it. */
async function assertCoordinatorInNamespace(client: Client, { queue }: TemporalNames): Promise<void> {
  const { namespace } = client.options;
  async function hasCoordinator(): Promise<boolean> {
    const { pollers } = await client.workflowService.describeTaskQueue({ namespace, taskQueue: { name: queue } });
    // A coordinator that is down has no poller, but its runs remain.
    return pollers.length > 0 || (await client.workflow.count(`TaskQueue = '${queue}'`)).count > 0;
  }
  let cause: unknown;
  for (let attempt = 0; attempt < COORDINATOR_LOOKUP_ATTEMPTS; attempt += 1) {
    try {
      if (await client.withDeadline(Date.now() + PING_TIMEOUT_MS, hasCoordinator)) return;
    } catch (error) {
      cause = error;
    }
    await sleep(COORDINATOR_LOOKUP_DELAY_MS);
  }
  const detail = cause ? ` Temporal returned: ${getErrorMessage(cause)}` : '';
  throw new ServiceError(
    'conflict',
    'no-desk',
    `This team's xmesh is not in the Temporal namespace ${namespace} at TEMPORAL_ADDRESS.${detail}`,
    'Give the worker and xmesh the same TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and start xmesh first.',
    { cause },
  );
}

function assertClusterSettings(env: NodeJS.ProcessEnv): void {
  const missingNames = ['XMESH_DATABASE_URL', 'TEMPORAL_ADDRESS'].filter((name) => !env[name]?.trim());
  if (missingNames.length === 0) return;
  const hint = 'Give it the same values as the xmesh that it joins.';
  throw new ServiceError('invalid', 'bad-setting', `A worker needs ${missingNames.join(' and ')}.`, hint);
}

/** Activity payloads and grading rules can change between versions, so a worker must have the coordinator's version. */
function findVersionMismatch(blotter: Blotter, coordinatorHostId: string): ServiceError | null {
  const coordinatorVersion = blotter.activeState.registry.hosts.get(coordinatorHostId)?.version;
  if (coordinatorVersion === packageFiles.version) return null;
  return new ServiceError(
    'conflict',
    'version-mismatch',
    `This worker is xmesh ${packageFiles.version}, but the coordinator is ${coordinatorVersion ?? 'an earlier version'}.`,
    'Install the same version on both, and start the coordinator first.',
  );
}

/** Resolves with the error if the coordinator restarts as another version. */
function waitForVersionMismatch(blotter: Blotter, coordinatorHostId: string): Promise<ServiceError> {
  return new Promise((resolve) => {
    blotter.subscribe(() => {
      const error = findVersionMismatch(blotter, coordinatorHostId);
      if (error) resolve(error);
    });
  });
}

/** Returns a getter for whether Temporal is reachable. While it is not, running agents continue and no job starts. */
function watchTemporal(client: Client, jobs: JobRegistry, log: ServiceLogger, stopping: AbortSignal): () => boolean {
  let isReachable = true;
  runPeriodically(POLL_INTERVAL_MS, stopping, async () => {
    const wasReachable = isReachable;
    const ping = client.withDeadline(Date.now() + PING_TIMEOUT_MS, () => client.workflowService.getSystemInfo({}));
    const [{ status }] = await Promise.allSettled([ping]);
    isReachable = status === 'fulfilled';
    if (wasReachable && !isReachable) log.warn({}, 'Temporal is unreachable, so this worker takes no new work');
    if (!wasReachable && isReachable) log.warn({}, 'Temporal is reachable again');
    if (!isReachable) await jobs.revokeUnclaimedSlots('its host cannot reach Temporal');
  });
  return () => isReachable;
}

/** Adds this host's doer and critic slots to a team. A worker runs activities only, on its own queue and with its own key. */
export async function startWorker(env: NodeJS.ProcessEnv, cleanup: CleanupStack): Promise<RunningService> {
  const settings = readSettings(env);
  assertClusterSettings(env);
  const context = initializeProcess(env, settings, 'worker', cleanup);
  const stopController = new AbortController();
  const stopping = stopController.signal;
  cleanup.add(() => stopController.abort());
  let acceptsWork = () => false;
  let isDraining = false;
  let onAllProcessesSignalled = () => {};
  const leaseWatchdog = startLeaseWatchdog(() => onAllProcessesSignalled());
  const lease = createWorkerLease(settings.leaseMs, () => acceptsWork(), leaseWatchdog);
  const { host, notes, lockLost } = await openHost(context, cleanup, {
    stopping,
    holdsLease: lease.isHeld,
    isDraining: () => isDraining,
  });
  const { blotter, identity, log } = host;
  const { founder } = blotter.activeState.registry;
  if (!founder) {
    throw new ServiceError('conflict', 'no-desk', 'No xmesh has used this database yet.', 'Start xmesh on it first.');
  }
  const versionError = findVersionMismatch(blotter, founder.node);
  if (versionError) throw versionError;
  const versionMismatch = waitForVersionMismatch(blotter, founder.node);
  if (!host.doer && !host.critic) {
    throw new ServiceError('invalid', 'no-mind', 'This worker has no agent to run.', notes.join('\n'));
  }

  const { connection, namespace } = await connectTemporal(context, cleanup);
  const client = new Client({ connection, namespace });
  const names = createTemporalNames(founder.team, founder.node);
  await assertCoordinatorInNamespace(client, names);
  await registerHost(host, settings, null);
  await startDiskManagement(host, context, stopping);
  await lease.renewLease(blotter);
  const jobs = createJobRegistry(host);
  // The agents received that signal too, so their exit is neither a completion nor a failure, whatever its code.
  onAllProcessesSignalled = () => (isDraining ? stopController.abort() : jobs.stopAll('shutdown'));
  const activities = createJobActivities(host, jobs, names.getHostQueue);
  const taskQueue = names.getHostQueue(identity.nodeId);
  const { failed } = await startTemporalWorker(
    { connection, namespace, taskQueue, activities, slots: settings.slots },
    cleanup,
  );
  acceptsWork = watchTemporal(client, jobs, log, stopping);
  lease.startRenewal(blotter, jobs, log, stopping);
  runPeriodically(POLL_INTERVAL_MS, stopping, () => refreshMissingWorkspaces(host));
  const workingCopyReleaser = startWorkingCopyCleanup(host);
  const loginWatcher = startLoginProbes(host);

  async function stopAcceptingWork(): Promise<void> {
    acceptsWork = () => false;
    const renewal = lease.renewLease(blotter).catch(() => {
      // The coordinator then stops assigning slots when the lease expires.
    });
    await Promise.race([renewal, sleep(DRAIN_NOTICE_MS)]);
  }
  cleanup.add(async () => {
    await stopAcceptingWork();
    stopController.abort();
    await Promise.all([jobs.waitUntilIdle(), loginWatcher.waitUntilIdle(), workingCopyReleaser.waitUntilIdle()]);
    await blotter
      .commit((transaction) => revokeHostSlots(host, transaction, identity.nodeId, 'its host was stopped'))
      .catch(() => {
        // The coordinator then revokes the slots when the lease expires.
      });
  });

  const hostName = blotter.activeState.registry.hosts.get(identity.nodeId)?.name;
  return {
    banner: [`xmesh worker ${hostName} joined team ${founder.team}`, ...notes],
    failed: Promise.race([failed, lockLost, versionMismatch]),
    async drain() {
      isDraining = true;
      log.info({ jobs: jobs.countJobs() }, 'draining; a second signal stops the agents at once');
      await stopAcceptingWork();
      await sleep(DRAIN_NOTICE_MS);
      // Without a lease the agents are stopped, so there is nothing to wait for.
      while (jobs.countJobs() > 0 && lease.isHeld()) await Promise.race([jobs.waitUntilIdle(), sleep(DRAIN_NOTICE_MS)]);
    },
  };
}
