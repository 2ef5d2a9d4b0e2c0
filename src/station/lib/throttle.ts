/**
 * Returns a function that requests a run of `task`. Runs never overlap and are at least `intervalMs` apart, and one
 * always starts after the last request.
 */
export function throttleAsync(task: () => Promise<void>, intervalMs: number): () => void {
  let isRunning = false;
  let isRequested = false;
  async function runWhileRequested() {
    isRunning = true;
    while (isRequested) {
      isRequested = false;
      await task();
      await new Promise((resolve) => setTimeout(resolve, intervalMs));
    }
    isRunning = false;
  }
  return () => {
    isRequested = true;
    if (!isRunning) void runWhileRequested();
  };
}
