import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import { createCommandActivities } from '../../activities/command-activities.ts';
import { createEndOfDayActivities, findMissingPageDate } from '../../activities/end-of-day-activities.ts';
import type { ExecutionHost } from '../../activities/execution/execution-host.ts';
import type { JobRegistry } from '../../activities/execution/job-registry.ts';
import { createJobActivities } from '../../activities/job-activities.ts';
import { createLandingActivities } from '../../activities/landing-activities.ts';
import type { CoordinatorContext } from '../commands/context.ts';
import type { LandingQueue } from '../commands/landing/landing-queue.ts';
import { type CommandSender, createPendingCommands } from '../commands/pending-commands.ts';
import type { CleanupStack } from '../common/cleanup-stack.ts';
import { getErrorMessage } from '../common/errors.ts';
import { packageFiles } from '../config/package-files.ts';
import type { SignedCommand } from '../domain/mission/signed-command.ts';
import type { ProcessContext } from '../service/host-setup.ts';
import { upsertEndOfDaySchedule } from './client/end-of-day-schedule.ts';
import { startLandingRuns } from './client/landing-runs.ts';
import { createMissionRuns } from './client/mission-runs.ts';
import { createTemporalNames } from './client/names.ts';
import { startWorkflowReconciler } from './client/workflow-reconciler.ts';
import { openTemporal, type TemporalConnection } from './connection.ts';
import { installTemporalRuntime, startTemporalWorker } from './worker.ts';

const PING_TIMEOUT_MS = 2000;
const SCHEDULE_RETRY_DELAY_MS = 2000;
// Any local process can pause or delete the schedule, so the coordinator also checks for a missing page itself.
const MISSING_PAGE_CHECK_INTERVAL_MS = 10 * 60_000;

/** The coordinator's use of Temporal. */
interface Orchestration {
  /** Resolves with the error if the Temporal worker fails. */
  failed: Promise<unknown>;
  /** The URL of the embedded server's UI, or null for an external cluster. */
  temporalUi: string | null;
  /** Starts a run for each active mission, and the end-of-day schedule. */
  startWorkflows(): void;
  sendCommand: CommandSender;
  getRunUrl(key: string): string | null;
  /** Returns null if Temporal responds. */
  getHealthError(): Promise<string | null>;
}

/** Starts the coordinator's Temporal worker. */
type OrchestrationStarter = (
  coordinator: CoordinatorContext,
  host: ExecutionHost,
  jobs: JobRegistry,
  landingQueue: LandingQueue,
) => Promise<Orchestration>;

export async function connectTemporal(
  { env, root, tag, log }: ProcessContext,
  cleanup: CleanupStack,
  onRestart = () => {},
): Promise<TemporalConnection> {
  await installTemporalRuntime(log);
  const temporal = await openTemporal({
    env,
    dataDirectory: root.files.temporal,
    tag: `${tag}/temporal`,
    log,
    onRestart,
  });
  cleanup.add(temporal.stop);
  return temporal;
}

/** Connects to Temporal. That does not need the blotter, so both can be opened concurrently. */
export async function prepareOrchestration(
  context: ProcessContext,
  cleanup: CleanupStack,
): Promise<OrchestrationStarter> {
  let onRestart = () => {};
  const { connection, namespace, uiUrl } = await connectTemporal(context, cleanup, () => onRestart());
  const client = new Client({ connection, namespace });
  const { endOfDay: endOfDayAt, slots } = context.settings;

  return async (coordinator, host, jobs, landingQueue) => {
    const { blotter, identity, log } = coordinator;
    const { stopping } = host;
    const names = createTemporalNames(coordinator.team, identity.nodeId);
    const pendingCommands = createPendingCommands(identity);
    const runs = createMissionRuns(client, names, blotter, log);
    const jobActivities = createJobActivities(host, jobs, names.getHostQueue);
    const activities = {
      ...jobActivities,
      ...createCommandActivities(coordinator, pendingCommands, jobActivities.loadMissionState),
      ...createEndOfDayActivities(blotter, pendingCommands, endOfDayAt),
      ...createLandingActivities(landingQueue, stopping),
    };
    const workflowBundle = { codePath: packageFiles.workflowBundle };
    const { failed } = await startTemporalWorker(
      { connection, namespace, taskQueue: names.queue, workflowBundle, activities, slots },
      cleanup,
    );

    const startEndOfDay = (idSuffix: string, args: [SignedCommand] | []) =>
      client.workflow.start('endOfDay', {
        workflowId: names.formatWorkflowId(`end-of-day-${idSuffix}`),
        taskQueue: names.queue,
        workflowIdConflictPolicy: 'TERMINATE_EXISTING',
        requestEagerStart: true,
        args,
      });

    function deliverCommand(signedCommand: SignedCommand, isRetry: boolean): Promise<unknown> {
      const { action, subject, inputHash } = signedCommand.command;
      if (action === 'end-of-day') return startEndOfDay(inputHash.slice(0, 16), [signedCommand]);
      if (isRetry) runs.markForRestart(subject);
      return runs.signalCommand(subject, action, signedCommand);
    }

    async function writeMissingPage(): Promise<void> {
      const date = await findMissingPageDate(blotter, endOfDayAt);
      if (date) await startEndOfDay(date, []);
    }

    async function scheduleEndOfDay(): Promise<void> {
      for (let attempt = 0; !stopping.aborted; attempt += 1) {
        try {
          await writeMissingPage();
          return await upsertEndOfDaySchedule(client, names, endOfDayAt);
        } catch (error) {
          if (attempt === 0 && !stopping.aborted)
            log.warn({ cause: getErrorMessage(error) }, 'end of day is not scheduled yet');
          await sleep(SCHEDULE_RETRY_DELAY_MS, undefined, { ref: false });
        }
      }
    }

    return {
      failed,
      temporalUi: uiUrl,
      startWorkflows() {
        const reconciler = startWorkflowReconciler(coordinator, runs, jobs, stopping);
        const restartLandingRuns = startLandingRuns(coordinator, client, names, stopping);
        onRestart = () => {
          reconciler.restartAllRuns();
          restartLandingRuns();
          void scheduleEndOfDay();
        };
        onRestart();
        const timer = setInterval(() => {
          writeMissingPage().catch(() => {
            // The next interval tries again.
          });
        }, MISSING_PAGE_CHECK_INTERVAL_MS);
        stopping.addEventListener('abort', () => clearInterval(timer));
      },
      sendCommand: (commandRequest) => pendingCommands.send(commandRequest, deliverCommand),
      getRunUrl: (key) =>
        uiUrl && `${uiUrl}/namespaces/${namespace}/workflows/${encodeURIComponent(names.formatWorkflowId(key))}`,
      getHealthError: () =>
        client
          .withDeadline(Date.now() + PING_TIMEOUT_MS, () => connection.workflowService.getSystemInfo({}))
          .then(
            () => null,
            () => 'Temporal does not answer',
          ),
    };
  };
}
