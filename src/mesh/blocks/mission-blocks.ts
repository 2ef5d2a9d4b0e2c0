import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import type { Block } from '../../domain/events/block-schema.ts';
import type { Identity } from './identity.ts';
import {
  assertValidSignature,
  createMalformedBlockError,
  formatZodIssue,
  parseBlockRecord,
  signRecord,
} from './record.ts';

export const MAX_TEXT_LENGTH = 1000;
const MAX_REASON_LENGTH = 16_000;

type MissionStep = 'offer' | 'accept' | 'completion' | 'verdict' | 'ruling';
const getSchemaUrn = (step: MissionStep): string => `urn:xmesh:${step}:v1`;

const verdictSchema = z.object({ verdict: z.enum(['approve', 'object']), reason: z.string().default('') });

interface MissionBlockFields {
  step: MissionStep;
  mission: string;
  room: string;
  /** The creation time, in epoch milliseconds. */
  at: number;
  parents: readonly string[];
  focus: string;
  issue?: string;
  commitment?: string;
  data?: object;
  /** Distinguishes otherwise identical blocks of one mission, such as two rounds of a review. */
  nonce?: string;
}

export function createMissionBlock(author: Identity, fields: MissionBlockFields): Block {
  return signRecord(author, {
    texts: {
      focus: truncateMiddle(fields.focus, MAX_TEXT_LENGTH),
      issue: truncateMiddle(fields.issue ?? '', MAX_TEXT_LENGTH),
      intent: fields.step,
      commitment: truncateMiddle(fields.commitment ?? '', MAX_TEXT_LENGTH),
      // The key hashes only the texts, so without these labels two missions with the same intent would have the same
      // key.
      perspective: `${author.name} on ${fields.mission}${fields.nonce ? ` (${fields.nonce})` : ''}`,
    },
    room: fields.room,
    at: fields.at,
    parents: fields.parents,
    method: fields.step,
    application: fields.data && { schema: getSchemaUrn(fields.step), json: fields.data },
  });
}

export function verifyBlock(record: unknown, publicKey: string): Block {
  const block = parseBlockRecord(record);
  assertValidSignature(block, publicKey);
  return block;
}

function parseVerdictApplication({ metadata: { application } }: Block): z.infer<typeof verdictSchema> {
  if (application?.mediaType !== 'application/json' || application.schema !== getSchemaUrn('verdict'))
    throw createMalformedBlockError(
      `a verdict's application must be application/json of schema ${getSchemaUrn('verdict')}`,
    );
  try {
    return verdictSchema.parse(JSON.parse(Buffer.from(application.data, 'base64url').toString()));
  } catch (error) {
    throw createMalformedBlockError(
      `in its verdict, ${error instanceof z.ZodError ? formatZodIssue(error) : 'the data is not JSON'}`,
      {
        cause: error,
      },
    );
  }
}

export function readJudgeVerdict(
  record: unknown,
  expected: { judge: (nodeId: string) => { publicKey: string } | undefined; completionKey: string; room: string },
): { block: Block; nodeId: string; verdict: 'approve' | 'object'; reason: string } {
  const block = parseBlockRecord(record);
  const { createdByNodeId: nodeId, lineage, room } = block.metadata;
  const judge = expected.judge(nodeId);
  if (!judge)
    throw new ServiceError(
      'forbidden',
      'unknown-judge',
      `Node ${nodeId} is not a registered judge.`,
      'The operator registers one with POST /api/nodes.',
    );
  assertValidSignature(block, judge.publicKey);
  // A remix of a verdict has that verdict as a parent, so this check stops it from counting as a second verdict.
  if (lineage?.parents.length !== 1 || lineage.parents[0] !== expected.completionKey)
    throw new ServiceError(
      'invalid',
      'wrong-parent',
      "The verdict is not about this mission's completion.",
      `Its only parent must be ${expected.completionKey}.`,
    );
  if (room !== expected.room)
    throw new ServiceError(
      'invalid',
      'wrong-room',
      `The verdict is signed for room "${room}".`,
      `Sign it for "${expected.room}".`,
    );
  const { verdict, reason } = parseVerdictApplication(block);
  return { block, nodeId, verdict, reason: truncateMiddle(reason, MAX_REASON_LENGTH) };
}
