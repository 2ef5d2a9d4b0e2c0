import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { assertDecisionTag } from '../../domain/mission/decision-tag.ts';
import { getMissionRoom } from '../../domain/mission/mission.ts';
import { assertRulable, isRepeatRuling } from '../../domain/settlement/preconditions.ts';
import { createMissionBlock } from '../../mesh/blocks/mission-blocks.ts';
import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { normalizeNote } from '../note.ts';

const MAX_BLOCK_PARENTS = 256;

export interface RulingInput {
  verdict: EventPayload<'ruling'>['verdict'];
  note?: string | null;
  ifDecisionTag?: string;
}

/** Throws unless the mission can be ruled on. Returns `input` with its note trimmed and redacted. */
export async function validateRuling(
  coordinator: CoordinatorContext,
  key: string,
  input: RulingInput,
): Promise<RulingInput> {
  assertRulable(await getMissionOrThrow(coordinator.blotter.queries, key));
  return { ...input, note: normalizeNote(coordinator, input.note) };
}

/** Appends a validated ruling, unless the request is a retry or the ruling changes nothing. */
export async function appendRuling(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  request: CallerRequest,
  key: string,
  { verdict, note = null, ifDecisionTag }: RulingInput,
): Promise<void> {
  const mission = await getMissionOrThrow(transaction, key);
  if (await findEventByIdempotencyKey(transaction, request)) return;
  assertDecisionTag(mission, ifDecisionTag);
  if (isRepeatRuling(mission, verdict)) return;
  const verdictBlocks = mission.verdicts.flatMap(({ block }) => block ?? []);
  const block = createMissionBlock(coordinator.identity, {
    step: 'ruling',
    mission: key,
    room: getMissionRoom(mission),
    at: transaction.nowMs,
    parents: [...new Set([mission.block, ...verdictBlocks])].slice(0, MAX_BLOCK_PARENTS),
    focus: mission.offer.intent,
    issue: note ?? undefined,
    commitment: verdict,
    data: { verdict, by: request.caller.name },
    nonce: `event ${transaction.nextSeq}`,
  });
  transaction.append(key, { kind: 'ruling', verdict, note, by: request.caller.name, block }, request.id);
}
