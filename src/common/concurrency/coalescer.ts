import { createKeyedMutex } from './keyed-mutex.ts';

/**
 * Returns a function whose concurrent calls with one `batchKey` share a run of `task`, which receives their items. A
 * call joins only a run that has not started, so its result never reflects a state from before the call.
 */
export function createCoalescer<Result, Item = never>() {
  const runExclusively = createKeyedMutex();
  const pendingBatches = new Map<string, { items: Item[]; result: Promise<Result> }>();
  return (batchKey: string, task: (items: readonly Item[]) => Promise<Result>, ...items: Item[]): Promise<Result> => {
    const pendingBatch = pendingBatches.get(batchKey);
    if (pendingBatch) {
      pendingBatch.items.push(...items);
      return pendingBatch.result;
    }
    const result = runExclusively(batchKey, () => {
      pendingBatches.delete(batchKey);
      return task(items);
    });
    pendingBatches.set(batchKey, { items, result });
    return result;
  };
}
