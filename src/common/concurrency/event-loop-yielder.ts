import { setImmediate } from 'node:timers/promises';

const TIME_SLICE_MS = 10;

/**
 * Keeps a loop of synchronous calls from blocking the event loop. Small synchronous file operations cost a fraction of
 * their asynchronous forms, so such a loop calls `shouldYield` in each iteration and awaits only when it returns true.
 */
export interface EventLoopYielder {
  /** Whether more than `TIME_SLICE_MS` has passed since the last yield. */
  shouldYield(): boolean;
  /** Lets the event loop run one iteration, and starts a new time slice. */
  yieldControl(): Promise<void>;
}

export function createEventLoopYielder(): EventLoopYielder {
  let sliceStartMs = performance.now();
  return {
    shouldYield: () => performance.now() - sliceStartMs > TIME_SLICE_MS,
    async yieldControl() {
      await setImmediate();
      sliceStartMs = performance.now();
    },
  };
}
