import type { QueryClient } from '@tanstack/react-query';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { createStore } from '../lib/store.ts';
import { invalidateQueries } from './invalidation.ts';
import { withSessionClient } from './session.ts';

const RECONNECT_DELAY_MS = 2000;
// The service writes a keep-alive comment every 15 seconds.
const IDLE_TIMEOUT_MS = 40_000;

export const connectionStore = createStore<'connecting' | 'live' | 'offline'>('connecting');

type ReadStreamOptions = {
  lastEventId: string;
  signal: AbortSignal;
  onOpen: () => void;
  onEvent: (event: EventSourceMessage) => void;
};

/** Reads one connection until it ends. It uses `fetch`, because `EventSource` cannot send the token header. */
async function readStream({ lastEventId, signal, onOpen, onEvent }: ReadStreamOptions): Promise<void> {
  const idleController = new AbortController();
  const startIdleTimer = () => setTimeout(() => idleController.abort(), IDLE_TIMEOUT_MS);
  let idleTimer = startIdleTimer();
  try {
    const { body } = await withSessionClient((client) =>
      client.send('/api/stream', {
        signal: AbortSignal.any([signal, idleController.signal]),
        headers: lastEventId ? { 'last-event-id': lastEventId } : {},
      }),
    );
    if (!body) return;
    onOpen();
    const parser = createParser({ onEvent });
    // The stream's first block has an `id` and no `data`. The parser discards such a block, so give it an empty `data`.
    parser.feed('data:\n');
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(idleTimer);
      idleTimer = startIdleTimer();
      parser.feed(chunk.value);
    }
  } finally {
    clearTimeout(idleTimer);
  }
}

async function readStreamWithReconnect(queryClient: QueryClient, signal: AbortSignal): Promise<void> {
  let lastEventId = '';
  function handleOpen() {
    connectionStore.set('live');
    // Any query may have become stale while the stream was closed.
    invalidateQueries(queryClient);
  }
  function handleEvent({ id, event: type, data }: EventSourceMessage) {
    lastEventId = id ?? lastEventId;
    if (type === 'event' || type === 'step') invalidateQueries(queryClient, { type, data: JSON.parse(data) });
  }
  while (!signal.aborted) {
    try {
      await readStream({ lastEventId, signal, onOpen: handleOpen, onEvent: handleEvent });
    } catch {
      // An error is handled like the end of the stream: report `offline` and reconnect.
    }
    if (signal.aborted) return;
    connectionStore.set('offline');
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_DELAY_MS));
  }
}

/**
 * Invalidates queries from `/api/stream`, and returns the function that unsubscribes. A hidden tab disconnects, since a
 * browser allows six connections per host across all of its tabs.
 */
export function subscribeToEventStream(queryClient: QueryClient): () => void {
  let controller = new AbortController();
  function restartStream() {
    controller.abort();
    controller = new AbortController();
    if (!document.hidden) void readStreamWithReconnect(queryClient, controller.signal);
  }
  restartStream();
  document.addEventListener('visibilitychange', restartStream);
  return () => {
    document.removeEventListener('visibilitychange', restartStream);
    controller.abort();
    connectionStore.set('connecting');
  };
}
