/** Cleanup callbacks for the resources that start-up acquired. They run at shutdown, or when start-up fails. */
export interface CleanupStack {
  add(callback: () => unknown): void;
  /** Runs every callback in reverse order, even if some throw, and then rethrows the first error. */
  close(): Promise<void>;
}

export function createCleanupStack(): CleanupStack {
  const callbacks: (() => unknown)[] = [];
  return {
    add(callback) {
      callbacks.push(callback);
    },
    async close() {
      const errors: unknown[] = [];
      for (let callback = callbacks.pop(); callback; callback = callbacks.pop()) {
        try {
          await callback();
        } catch (error) {
          errors.push(error);
        }
      }
      if (errors.length > 0) throw errors[0];
    },
  };
}
