import type { Query, QueryClient } from '@tanstack/react-query';
import type { StreamMessage } from '../../contract/schemas.ts';
import type { EventBody } from '../../domain/events/events.ts';
import { throttleAsync } from '../lib/throttle.ts';

const MIN_REFETCH_INTERVAL_MS = 1000;

export type MessagePredicate = (message: StreamMessage) => boolean;

declare module '@tanstack/react-query' {
  interface Register {
    queryMeta: { isInvalidatedBy: MessagePredicate };
  }
}

export const isBlotterEvent: MessagePredicate = ({ type }) => type === 'event';
export const matchNoMessage: MessagePredicate = () => false;
export const matchEventKinds =
  (...kinds: EventBody['kind'][]): MessagePredicate =>
  ({ type, data }) =>
    type === 'event' && kinds.some((kind) => kind === data.kind);
/** Also matches `page` events, which settle many missions and have no `mission`. */
export const matchMissionEvents =
  (missionKey: string): MessagePredicate =>
  ({ type, data }) =>
    type === 'event' && (data.mission === missionKey || data.kind === 'page');

const throttledInvalidators = new WeakMap<Query, () => void>();

function createThrottledInvalidator(queryClient: QueryClient, query: Query): () => void {
  return throttleAsync(async () => {
    // A response in flight may predate the change. Cancelling it instead would starve a slow query under constant events.
    await Promise.allSettled([query.promise]);
    await queryClient.invalidateQueries({ predicate: (candidate) => candidate === query });
  }, MIN_REFETCH_INTERVAL_MS);
}

/**
 * Refetches the mounted queries whose `meta.isInvalidatedBy` matches `message`, or all of them if it is omitted. Each
 * query is refetched at most once per `MIN_REFETCH_INTERVAL_MS`.
 */
export function invalidateQueries(queryClient: QueryClient, message?: StreamMessage): void {
  for (const query of queryClient.getQueryCache().findAll({ type: 'active' })) {
    if (message && !query.meta?.isInvalidatedBy(message)) continue;
    const invalidate = throttledInvalidators.get(query) ?? createThrottledInvalidator(queryClient, query);
    throttledInvalidators.set(query, invalidate);
    invalidate();
  }
}
