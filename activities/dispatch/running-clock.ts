const MAX_TICK_MS = 1000;
const MIN_TICK_MS = 25;

/** Measures running time in bounded ticks, which excludes time in which the host was suspended or frozen. */
export function startRunningClock(shortestLimitMs: number, onTick: (runningMs: number) => void) {
  const tickMs = Math.max(MIN_TICK_MS, Math.min(MAX_TICK_MS, shortestLimitMs / 10));
  let countedMs = 0;
  let lastTickMs = performance.now();
  const startedAtMs = Date.now();
  const getRunningMs = () => countedMs + Math.min(performance.now() - lastTickMs, tickMs + MAX_TICK_MS);
  const timer = setInterval(() => {
    countedMs = getRunningMs();
    lastTickMs = performance.now();
    onTick(countedMs);
  }, tickMs);
  const wasSuspended = () => Date.now() - startedAtMs - getRunningMs() > MAX_TICK_MS;
  return { getRunningMs, wasSuspended, stop: () => clearInterval(timer) };
}
