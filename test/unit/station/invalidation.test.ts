import { QueryObserver } from '@tanstack/react-query';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { invalidateQueries, matchEventKinds } from '../../../src/station/api/invalidation.ts';
import { createQueryClient } from '../../../src/station/api/query-client.ts';

const RULING_MESSAGE = { type: 'event', data: { kind: 'ruling' } };

let queryClient, serverVersion, fetchedVersions;
beforeEach(() => {
  vi.useFakeTimers();
  queryClient = createQueryClient();
  serverVersion = 0;
  fetchedVersions = [];
});
afterEach(() => {
  vi.useRealTimers();
});

/** Mounts a query that appends `serverVersion`, as of the start of each completed fetch, to `fetchedVersions`. */
async function mountQuery({ latencyMs = 0 } = {}) {
  const observer = new QueryObserver(queryClient, {
    queryKey: ['version'],
    async queryFn({ signal }) {
      const version = serverVersion;
      if (latencyMs > 0) await new Promise((resolve) => setTimeout(resolve, latencyMs));
      if (!signal.aborted) fetchedVersions.push(version);
      return version;
    },
    meta: { isInvalidatedBy: matchEventKinds('ruling') },
  });
  const unmountQuery = observer.subscribe(vi.fn());
  await vi.advanceTimersByTimeAsync(0);
  return unmountQuery;
}

async function emitEventEveryMillisecond(eventCount) {
  for (let index = 0; index < eventCount; index++) {
    serverVersion++;
    invalidateQueries(queryClient, RULING_MESSAGE);
    await vi.advanceTimersByTimeAsync(1);
  }
}

test('1,000 events per second cause one refetch per second, the last one after the last event', async () => {
  await mountQuery();
  await emitEventEveryMillisecond(3000);
  await vi.runAllTimersAsync();
  expect(fetchedVersions).toEqual([0, 1, 1000, 2000, 3000]);
});

test('an event during a fetch lets it complete, then refetches', async () => {
  await mountQuery({ latencyMs: 100 });
  await emitEventEveryMillisecond(1);
  await vi.runAllTimersAsync();
  expect(fetchedVersions).toEqual([0, 1]);
});

test('a message that the predicate does not match causes no refetch', async () => {
  await mountQuery();
  invalidateQueries(queryClient, { type: 'event', data: { kind: 'offer' } });
  await vi.runAllTimersAsync();
  expect(fetchedVersions).toEqual([0]);
});

test('unmounting a query drops its pending refetch', async () => {
  const unmountQuery = await mountQuery();
  await emitEventEveryMillisecond(2);
  unmountQuery();
  await vi.runAllTimersAsync();
  expect(fetchedVersions).toEqual([0, 1]);
});
