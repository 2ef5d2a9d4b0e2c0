import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import { type CoordinatorContext, registerNode } from '../context.ts';
import { createDuplicateError } from './duplicate-error.ts';

/** A room accepts offers only after its event is committed, because a restart loads rooms from the blotter. */
export function createStandingRoom(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  room: { name: string; charter: string },
): Promise<void> {
  const { blotter, mesh } = coordinator;
  return blotter
    .commit(async (transaction) => {
      if (await findEventByIdempotencyKey(transaction, request)) return;
      const { rooms } = transaction.registry;
      if (rooms.has(room.name)) throw createDuplicateError(`The room ${room.name}`);
      const redactedRoom = { ...room, charter: coordinator.redact(room.charter) };
      registerNode(transaction, mesh.rooms.prepareRoom(redactedRoom, rooms.size), 'room');
      transaction.append(
        null,
        { kind: 'room', ...redactedRoom, by: request.caller.name },
        request.id ?? `room:${room.name}`,
      );
    })
    .finally(() => {
      // Also runs for a rejected duplicate: the first request may have been committed without a response.
      const recordedRoom = blotter.activeState.registry.rooms.get(room.name);
      if (recordedRoom) mesh.rooms.open(recordedRoom);
    });
}
