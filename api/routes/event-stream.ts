import { once } from 'node:events';
import type { Request, Response } from 'express';
import type { Blotter } from '../../src/blotter/blotter.ts';
import { ServiceError } from '../../src/common/errors.ts';
import type { StreamMessage } from '../../src/contract/schemas.ts';
import { toEventView } from '../views.ts';

const READ_BATCH_SIZE = 200;
const KEEP_ALIVE_MS = 15_000;

function parseStartPosition(request: Request, { activeState }: Blotter): { seq: number; step: number } {
  const lastEventId = request.get('last-event-id')?.trim();
  if (!lastEventId) return { seq: activeState.head.seq, step: activeState.lastStepId };
  const [, seq, step] = /^(\d{1,9})(?:-(\d{1,9}))?$/.exec(lastEventId) ?? [];
  if (seq) return { seq: Number(seq), step: Number(step ?? 0) };
  throw new ServiceError(
    'invalid',
    'bad-event-id',
    'The Last-Event-ID header must have the form <seq> or <seq>-<step>.',
    'Send the last `id:` received, or 0 for all.',
  );
}

/** Sends server-sent events. It reads the blotter only as fast as the client consumes, so no buffer grows. */
export async function streamEvents(
  blotter: Blotter,
  request: Request,
  response: Response,
  isAuthorized: () => boolean,
) {
  const position = parseStartPosition(request, blotter);
  response.writeHead(200, {
    'content-type': 'text/event-stream',
    'cache-control': 'no-store',
    'x-accel-buffering': 'no',
  });
  response.write(`: open\nid: ${position.seq}-${position.step}\n\n`);

  const disconnectController = new AbortController();
  let resumeLoop = () => {};
  const unsubscribe = blotter.subscribe(() => resumeLoop());
  const keepAliveTimer = setInterval(() => response.write(': still here\n\n'), KEEP_ALIVE_MS);
  response.on('close', () => {
    disconnectController.abort();
    resumeLoop();
  });
  async function sendMessage({ type, data }: StreamMessage): Promise<void> {
    const message = `id: ${position.seq}-${position.step}\nevent: ${type}\ndata: ${JSON.stringify(data)}\n\n`;
    if (!response.write(message)) await once(response, 'drain', { signal: disconnectController.signal });
  }

  try {
    while (!disconnectController.signal.aborted && isAuthorized()) {
      const { head, lastStepId: lastStep } = blotter.activeState;
      // Steps are sent first, so a client receives a mission's evidence before its booking.
      if (position.step < lastStep) {
        const steps = await blotter.queries.listStepsAfter(position.step, READ_BATCH_SIZE);
        if (steps.length === 0) position.step = lastStep;
        for (const { id, ...data } of steps) {
          position.step = id;
          await sendMessage({ type: 'step', data });
        }
      } else if (position.seq < head.seq) {
        for (const event of await blotter.queries.listEventsAfter(
          position.seq,
          Math.min(READ_BATCH_SIZE, head.seq - position.seq),
        )) {
          position.seq = event.seq;
          await sendMessage({ type: 'event', data: toEventView(event) });
        }
      } else {
        await new Promise<void>((resolve) => {
          resumeLoop = resolve;
        });
      }
      // SQLite queries are synchronous, so a long replay would block the event loop without this yield.
      await new Promise(setImmediate);
    }
  } catch (error) {
    if (!disconnectController.signal.aborted) throw error;
  } finally {
    clearInterval(keepAliveTimer);
    unsubscribe();
    response.end();
  }
}
