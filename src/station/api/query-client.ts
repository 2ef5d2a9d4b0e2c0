import { notifyManager, QueryClient } from '@tanstack/react-query';

// The default scheduler is `setTimeout`, which lets a key press be handled before a mutation's `isPending` is rendered.
notifyManager.setScheduler(queueMicrotask);

// `navigator.onLine` says nothing about a service on localhost. Unused data is dropped, since actions are built from
// it and the event stream refreshes only mounted queries.
const COMMON_OPTIONS = { networkMode: 'always', gcTime: 0, retry: false } as const;

/** Queries are refetched only on mount and by `invalidateQueries`, which also runs whenever the stream reconnects. */
export const createQueryClient = (): QueryClient =>
  new QueryClient({
    defaultOptions: {
      queries: { ...COMMON_OPTIONS, refetchOnWindowFocus: false, refetchOnReconnect: false },
      mutations: COMMON_OPTIONS,
    },
  });
