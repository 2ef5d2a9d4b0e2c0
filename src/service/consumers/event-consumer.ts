import type { HostContext } from '../../commands/context.ts';
import type { BlotterEvent, EventBody } from '../../domain/events/events.ts';

const EVENTS_PER_READ = 200;
const RETRY_DELAY_MS = 2000;
// Limits the number of events that are read again after a restart.
const MAX_UNSAVED_EVENTS = 5000;

/** A durable subscriber to blotter events. `name` is the key of its stored cursor. */
export type EventConsumer = {
  name: string;
  kinds: readonly EventBody['kind'][];
  shouldHandle(event: BlotterEvent): boolean;
  handleEvent(event: BlotterEvent): Promise<void>;
};

/** Delivers each matching event in order and at least once, across restarts, without blocking any request. */
export async function startEventConsumer(
  { blotter, log }: HostContext,
  { name, kinds, shouldHandle, handleEvent }: EventConsumer,
  shutdownSignal: AbortSignal,
) {
  const storedCursor = await blotter.queries.getCursor(name);
  let cursor = storedCursor ?? blotter.activeState.head.seq;
  let savedCursor = cursor;
  let catchUpPromise: Promise<void> | null = null;
  const saveCursor = () => {
    savedCursor = cursor;
    return blotter.saveCursor(name, cursor);
  };

  const isBehind = () => cursor < blotter.activeState.head.seq && !shutdownSignal.aborted;

  async function catchUp(): Promise<void> {
    while (isBehind()) {
      const headSeq = blotter.activeState.head.seq;
      const events = await blotter.queries.listEventsAfter(cursor, EVENTS_PER_READ, kinds);
      for (const event of events) {
        if (shouldHandle(event)) await handleEvent(event);
        cursor = event.seq;
        if (shouldHandle(event)) await saveCursor();
      }
      if (events.length < EVENTS_PER_READ) cursor = Math.max(cursor, headSeq);
    }
  }

  function startCatchUp(): void {
    catchUpPromise ??= catchUp().then(
      () => {
        catchUpPromise = null;
        // A commit may have arrived between the last `isBehind` check and this callback.
        if (isBehind()) startCatchUp();
      },
      (error: unknown) => {
        catchUpPromise = null;
        if (shutdownSignal.aborted) return;
        log.error({ error, consumer: name }, 'an event consumer failed and will retry');
        setTimeout(startCatchUp, RETRY_DELAY_MS).unref();
      },
    );
  }

  if (storedCursor === undefined) await saveCursor();
  blotter.subscribe(({ events }) => {
    const firstEvent = events[0];
    const lastEvent = events.at(-1);
    if (!firstEvent || !lastEvent) return;
    const hasGap = cursor < firstEvent.seq - 1;
    if (catchUpPromise || hasGap || events.some((event) => kinds.includes(event.body.kind) && shouldHandle(event)))
      return startCatchUp();
    cursor = lastEvent.seq;
    if (cursor - savedCursor < MAX_UNSAVED_EVENTS) return;
    saveCursor().catch(() => {
      // A stale cursor only causes skipped events to be read again after a restart.
    });
  });
  startCatchUp();
  return {
    async waitUntilCaughtUp(): Promise<void> {
      await catchUpPromise;
    },
  };
}
