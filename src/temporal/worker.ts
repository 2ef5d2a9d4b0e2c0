import { setFlagsFromString } from 'node:v8';
import type { WorkerOptions } from '@temporalio/worker';
import type { CleanupStack } from '../common/cleanup-stack.ts';
import type { ServiceLogger } from '../common/logger.ts';

const V8_FLAGS = [
  // On a large machine V8 lets a heap grow to several times its live size.
  '--heap-growing-percent=40',
  // This flag affects only the workflow thread, which starts later.
  '--max-semi-space-size=4',
  // So does this one. The SDK captures a stack trace for every promise of a workflow, to answer the UI's call stack
  // query. That is costly, and the stage that the UI shows already says where a run waits.
  '--stack-trace-limit=0',
];

/** Must be called before the first connection. Forwards the SDK's log to `log`, and disables its signal handlers. */
export async function installTemporalRuntime(log: ServiceLogger): Promise<void> {
  for (const flag of V8_FLAGS) setFlagsFromString(flag);
  const { DefaultLogger, makeTelemetryFilterString, Runtime } = await import('@temporalio/worker');
  Runtime.install({
    shutdownSignals: [],
    logger: new DefaultLogger('ERROR', ({ message, meta }) => log.warn({ temporal: meta }, message)),
    telemetryOptions: {
      logging: { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} },
    },
  });
}

/** `failed` resolves with the error if the worker fails. It stays pending after a normal shutdown. */
export async function startTemporalWorker(options: WorkerOptions & { slots: number }, cleanup: CleanupStack) {
  const { Worker } = await import('@temporalio/worker');
  const { slots, ...workerOptions } = options;
  const worker = await Worker.create({
    ...workerOptions,
    // The scheduler limits concurrency, so this limit must never be the one that is reached.
    maxConcurrentActivityTaskExecutions: 8 * slots + 100,
    maxHeartbeatThrottleInterval: '1 second',
    // A run that waits all day is cheap to replay, and uses memory while it is cached.
    maxCachedWorkflows: 64,
    maxConcurrentWorkflowTaskExecutions: 64,
    // A task that finds no waiting poller is written to the server's database, and read back.
    maxConcurrentWorkflowTaskPolls: 40,
    shutdownForceTime: '3 seconds',
  });
  const running = worker.run();
  cleanup.add(async () => {
    if (worker.getState() === 'RUNNING') worker.shutdown();
    await running.catch(() => {
      // `failed` reports the error.
    });
  });
  const failed = new Promise<unknown>((resolve) => running.catch(resolve));
  return { failed };
}
