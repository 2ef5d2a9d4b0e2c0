/** Runs `task` every `intervalMs` until `shutdownSignal` aborts. Runs never overlap. */
export function runPeriodically(intervalMs: number, shutdownSignal: AbortSignal, task: () => Promise<unknown>): void {
  let isRunning = false;
  const timer = setInterval(async () => {
    if (isRunning) return;
    isRunning = true;
    await task().catch(() => {
      // The next interval retries the task.
    });
    isRunning = false;
  }, intervalMs);
  shutdownSignal.addEventListener('abort', () => clearInterval(timer));
}
