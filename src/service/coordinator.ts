import { setTimeout as sleep } from 'node:timers/promises';
import { startLoginProbes } from '../../activities/dispatch/login-probe.ts';
import type { ExecutionHost } from '../../activities/execution/execution-host.ts';
import { createJobRegistry } from '../../activities/execution/job-registry.ts';
import { createApp } from '../../api/app.ts';
import { createAuthenticator } from '../../api/middleware/authenticator.ts';
import type { CoordinatorContext } from '../commands/context.ts';
import { queueMatchedMissions } from '../commands/landing/auto-land.ts';
import { createLandingQueue } from '../commands/landing/landing-queue.ts';
import { recoverCheckouts } from '../commands/repository/checkout-recovery.ts';
import { LESSON_EVENT_KINDS, updateLessonsFromEvent } from '../commands/settlement/lessons.ts';
import type { CleanupStack } from '../common/cleanup-stack.ts';
import { ServiceError } from '../common/errors.ts';
import { packageFiles } from '../config/package-files.ts';
import { readSettings } from '../config/settings.ts';
import type { BlotterEvent } from '../domain/events/events.ts';
import { openHarnessSource } from '../minds/harness-files.ts';
import { type HostStateLookup, startScheduler } from '../scheduler/scheduler.ts';
import { prepareOrchestration } from '../temporal/orchestration.ts';
import { monitorWorkerLeases } from './cluster/lease-monitor.ts';
import { deliverBlock } from './consumers/block-delivery.ts';
import { startEventConsumer } from './consumers/event-consumer.ts';
import { logEvent } from './consumers/event-log.ts';
import { createWebhookConsumer } from './consumers/webhook.ts';
import { startWorkingCopyCleanup } from './consumers/working-copy-cleanup.ts';
import { startDiskManagement } from './disk-management.ts';
import { initializeProcess, openHost, type ProcessContext, registerHost } from './host-setup.ts';
import { createBannerLink } from './http/banner-link.ts';
import { startHttpServer } from './http/http-server.ts';
import type { RunningService } from './run-service.ts';

// At shutdown, the time for responses that are already computed to reach their clients.
const RESPONSE_FLUSH_MS = 20;

function createCoordinatorContext(host: ExecutionHost, { settings, root, log }: ProcessContext): CoordinatorContext {
  const { founder } = host.blotter.activeState.registry;
  if (founder && founder.node !== host.identity.nodeId) {
    const message = `This blotter belongs to team ${founder.team}, whose key is not in ${root.participants}.`;
    const hint = "Restore that team's participant tree, run `xmesh worker` to join it, or use another database.";
    throw new ServiceError('conflict', 'other-deployment', message, hint);
  }
  const { deadlineMs, stallMs, runTimeoutMs, settleMs } = settings;
  return {
    ...host,
    team: founder?.team ?? root.team,
    version: packageFiles.version,
    isCriticEnabled: settings.minds.isCriticEnabled,
    limits: { deadlineMs, stallMs, runTimeoutMs, settleMs },
    budget: { usd: settings.budgetUsd, windowMs: settings.budgetWindowMs, missionMaxUsd: settings.missionMaxUsd },
    harness: openHarnessSource({ defaults: packageFiles.resources, overrides: root.files.resources, log }),
  };
}

/** Starts the consumers of the blotter's events: the log, the nodes, the webhook and the rooms. Returns the rooms' consumer. */
async function startEventConsumers(coordinator: CoordinatorContext, notifyUrl: string | null, stopping: AbortSignal) {
  const { blotter, mesh, log } = coordinator;
  for (const room of blotter.activeState.registry.rooms.values()) mesh.rooms.open(room);
  blotter.subscribe(({ events }) => {
    for (const event of events) {
      logEvent(log, event);
      deliverBlock(coordinator, event);
    }
  });
  if (notifyUrl)
    await startEventConsumer(coordinator, createWebhookConsumer(coordinator, notifyUrl, stopping), stopping);
  await startEventConsumer(
    coordinator,
    {
      name: 'auto-land',
      kinds: ['page'],
      shouldHandle: () => true,
      handleEvent: ({ seq }) => queueMatchedMissions(coordinator, seq),
    },
    stopping,
  );
  const isLessonEvent = ({ body }: BlotterEvent) => body.kind !== 'verdict' || body.late;
  const roomsConsumer = await startEventConsumer(
    coordinator,
    {
      name: 'rooms',
      kinds: LESSON_EVENT_KINDS,
      shouldHandle: isLessonEvent,
      handleEvent: (event) => updateLessonsFromEvent(coordinator, event),
    },
    stopping,
  );
  await roomsConsumer.waitUntilCaughtUp();
  return roomsConsumer;
}

/** Reports a worker of another version as `closed`, so it gets no slot. One that records no version does not exit by itself. */
function excludeOtherVersions(
  { blotter, version }: CoordinatorContext,
  getLeaseState: HostStateLookup,
): HostStateLookup {
  return (hostId) => {
    const state = getLeaseState(hostId);
    return state === 'open' && blotter.activeState.registry.hosts.get(hostId)?.version !== version ? 'closed' : state;
  };
}

/** Starts the coordinator. This is its composition root. */
export async function startCoordinator(
  env: NodeJS.ProcessEnv,
  cleanup: CleanupStack,
): Promise<RunningService & { url: string }> {
  const settings = readSettings(env);
  const context = initializeProcess(env, settings, 'desk', cleanup);
  const { root } = context;
  const listener = await startHttpServer(settings);
  cleanup.add(listener.close);

  const stopController = new AbortController();
  const stopping = stopController.signal;
  const orchestrationPromise = prepareOrchestration(context, cleanup);
  const hostPromise = openHost(context, cleanup, { stopping, holdsLease: () => true });
  // Both must settle before a failure of either runs the cleanup of what they opened.
  await Promise.allSettled([orchestrationPromise, hostPromise]);
  const { host, notes, lockLost } = await hostPromise;
  const startOrchestration = await orchestrationPromise;
  cleanup.add(() => stopController.abort());

  const coordinator = createCoordinatorContext(host, context);
  await registerHost(host, settings, coordinator.team);
  await recoverCheckouts(coordinator);
  const prune = await startDiskManagement(host, context, stopping);
  const roomsConsumer = await startEventConsumers(coordinator, settings.notifyUrl, stopping);
  const jobs = createJobRegistry(host);
  const landingQueue = createLandingQueue(coordinator, {
    withWorkspaceLock: (lock, operation) => scheduler.withWorkspaceLock(lock, operation),
  });
  const orchestration = await startOrchestration(coordinator, host, jobs, landingQueue);
  const getLeaseState = monitorWorkerLeases(coordinator, () => void scheduler.requestPass(), stopping);
  const getHostState = excludeOtherVersions(coordinator, getLeaseState);
  const scheduler = startScheduler(coordinator, getHostState);
  const workingCopyReleaser = startWorkingCopyCleanup(coordinator);
  const loginWatcher = startLoginProbes(host);
  cleanup.add(async () => {
    listener.setRequestHandler(null);
    scheduler.stop();
    stopController.abort();
    await Promise.all([jobs.waitUntilIdle(), landingQueue.waitUntilIdle(), loginWatcher.waitUntilIdle()]);
    await Promise.all([workingCopyReleaser.waitUntilIdle(), sleep(RESPONSE_FLUSH_MS)]);
  });
  orchestration.startWorkflows();
  await scheduler.requestPass();

  async function getHealthError(): Promise<string | null> {
    const { blotter } = coordinator;
    // Only a write can show that the disk has free space again.
    if (!blotter.isHealthy()) {
      await blotter.renewLease(false).catch(() => {
        // `isHealthy` reports the failure.
      });
    }
    return blotter.isHealthy() ? orchestration.getHealthError() : 'the blotter refuses writes';
  }

  if (!root.passcodes) throw new Error(`The coordinator's root ${root.state} has no passcodes.`);
  const { url } = listener;
  const { link, authenticator } = createBannerLink(coordinator, createAuthenticator(coordinator, root.passcodes), url);
  root.writeUrlFile(url);
  cleanup.add(root.removeUrlFile);
  listener.setRequestHandler(
    createApp({
      coordinator,
      authenticator,
      scheduler,
      landingQueue,
      getHostState,
      sendCommand: orchestration.sendCommand,
      waitForRoomsConsumer: roomsConsumer.waitUntilCaughtUp,
      getHealthError,
      getBaseUrl: () => url,
      temporalUiUrl: orchestration.temporalUi,
      getRunUrl: orchestration.getRunUrl,
      prune,
      endOfDayAt: settings.endOfDay,
      stationDirectory: packageFiles.station,
    }),
  );

  const banner = [
    `xmesh ${coordinator.version}, team ${coordinator.team}, listening on ${url}`,
    `Station: ${link}`,
    `Temporal UI: ${orchestration.temporalUi ?? 'that of the cluster at TEMPORAL_ADDRESS'}`,
    `passcode: in ${root.files.passcode}`,
    ...notes,
  ];
  return { url, banner, failed: Promise.race([orchestration.failed, lockLost]), drain: async () => {} };
}
