import type { EventPayload } from '../domain/events/events.ts';
import type { CallerRequest } from './caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from './context.ts';

/** Returns `note` trimmed and redacted, or null if it is blank. */
export const normalizeNote = (coordinator: CoordinatorContext, note: string | null | undefined): string | null =>
  note?.trim() ? coordinator.redact(note.trim()) : null;

type NoteTarget = { action: EventPayload<'note'>['action'] } & ({ key: string } | { page: number });

/** Records the note of an action that has succeeded. A retry with the same Idempotency-Key records it once. */
export async function recordNote(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  target: NoteTarget,
  note: string | null | undefined,
) {
  const text = normalizeNote(coordinator, note);
  if (text === null) return;
  const naturalKey = request.id && `note:${request.id}`;
  const body = { kind: 'note', action: target.action, text, by: request.caller.name } as const;
  await coordinator.blotter.commit(async (transaction) => {
    if (naturalKey && (await transaction.findEvent(naturalKey))) return;
    if ('page' in target) transaction.append(null, { ...body, page: target.page }, naturalKey);
    else transaction.append((await getMissionOrThrow(transaction, target.key)).key, body, naturalKey);
  });
}
