import { useSyncExternalStore } from 'react';

/** Creates state outside React. Its `useValue` hook subscribes a component to it. */
export function createStore<Value>(value: Value) {
  const listeners = new Set<() => void>();
  const getSnapshot = () => value;
  const subscribe = (listener: () => void) => {
    listeners.add(listener);
    return () => {
      listeners.delete(listener);
    };
  };
  return {
    get: getSnapshot,
    set(nextValue: Value) {
      value = nextValue;
      for (const listener of listeners) listener();
    },
    useValue: () => useSyncExternalStore(subscribe, getSnapshot),
  };
}
