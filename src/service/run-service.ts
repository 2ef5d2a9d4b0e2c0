import { type CleanupStack, createCleanupStack } from '../common/cleanup-stack.ts';

const SHUTDOWN_TIMEOUT_MS = 20_000;

export type RunningService = {
  banner: string[];
  /** Settles only on a fatal error. */
  failed: Promise<unknown>;
  /** Waits for in-progress work before shutdown. */
  drain(): Promise<void>;
};

const waitForStopSignal = () =>
  new Promise<void>((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => resolve());
  });

/** Runs a service in the foreground until a signal stops it, and then stops all that it started. */
export async function runService(
  startService: (env: NodeJS.ProcessEnv, cleanup: CleanupStack) => Promise<RunningService>,
): Promise<void> {
  const cleanup = createCleanupStack();
  const signalled = waitForStopSignal();
  process.stdout.on('error', () => {
    // A closed terminal drops the banner, and must not crash the service.
  });
  try {
    const service = await startService(process.env, cleanup);
    process.stdout.write(`${service.banner.join('\n')}\n`);
    const failure = service.failed.then((error) => Promise.reject(error));
    // A second signal skips the rest of the drain.
    const drained = signalled.then(() => Promise.race([service.drain(), waitForStopSignal()]));
    await Promise.race([failure, drained]);
  } finally {
    // A shutdown that hangs is treated as a crash, from which the next start recovers.
    setTimeout(() => process.exit(1), SHUTDOWN_TIMEOUT_MS).unref();
    await cleanup.close();
  }
}
