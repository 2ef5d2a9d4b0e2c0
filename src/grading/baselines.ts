import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { testReportSchema } from '../domain/proof/test-report.ts';

export const baselineSchema = z.object({
  /** The runs of a mission's `run` checks on its base, in their order. */
  runs: z.array(z.object({ passed: z.boolean().nullable(), report: testReportSchema.nullable() })),
  /** Whether the base has a build, and that succeeded. */
  isBuilt: z.boolean(),
});
export type Baseline = z.infer<typeof baselineSchema>;

/** A baseline that is running or has finished, and the number of missions that are waiting for it. */
type BaselineEntry = {
  result: Promise<Baseline>;
  abortController: AbortController;
  userCount: number;
  isDone: boolean;
};

const MAX_BASELINES = 32;
/** Bounds how long a change to the machine that no fingerprint shows can go unnoticed. */
const BASELINE_TTL_MS = 12 * 3_600_000;

/** Shares each baseline among the missions that have the same base, checks and environment. */
export interface BaselineCache {
  /** Returns the baseline of `cacheKey`, which `run` computes if need be. It is stopped once every `signal` has aborted. */
  get(cacheKey: string, signal: AbortSignal, run: (signal: AbortSignal) => Promise<Baseline>): Promise<Baseline>;
}

export function createBaselineCache(): BaselineCache {
  const entries = new LRUCache<string, BaselineEntry>({ max: MAX_BASELINES, ttl: BASELINE_TTL_MS });
  const evictEntry = (cacheKey: string, entry: BaselineEntry) =>
    entries.peek(cacheKey) === entry && entries.delete(cacheKey);

  function startEntry(cacheKey: string, run: (signal: AbortSignal) => Promise<Baseline>): BaselineEntry {
    const abortController = new AbortController();
    const entry = { result: run(abortController.signal), abortController, userCount: 0, isDone: false };
    entries.set(cacheKey, entry);
    const finishEntry = (isReusable: boolean) => {
      entry.isDone = true;
      if (!isReusable) evictEntry(cacheKey, entry);
    };
    entry.result.then(
      ({ runs }) => finishEntry(runs.every(({ passed }) => passed !== null)),
      () => finishEntry(false),
    );
    return entry;
  }

  return {
    async get(cacheKey, signal, run) {
      signal.throwIfAborted();
      const entry = entries.get(cacheKey) ?? startEntry(cacheKey, run);
      entry.userCount += 1;
      return new Promise((resolve, reject) => {
        entry.result.then(resolve, reject);
        signal.addEventListener('abort', () => {
          reject(signal.reason);
          entry.userCount -= 1;
          if (entry.userCount > 0 || entry.isDone) return;
          evictEntry(cacheKey, entry);
          entry.abortController.abort();
        });
      });
    },
  };
}
