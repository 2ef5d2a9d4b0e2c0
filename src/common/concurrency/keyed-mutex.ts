/** Returns a function that runs the tasks that share a `lockKey` one at a time, in call order. */
export function createKeyedMutex() {
  const lastTasksByKey = new Map<string, Promise<unknown>>();
  return async <Result>(lockKey: string, task: () => Promise<Result>): Promise<Result> => {
    const currentTask = (lastTasksByKey.get(lockKey) ?? Promise.resolve()).then(task, task);
    lastTasksByKey.set(lockKey, currentTask);
    try {
      return await currentTask;
    } finally {
      if (lastTasksByKey.get(lockKey) === currentTask) lastTasksByKey.delete(lockKey);
    }
  };
}
