import { isDeepStrictEqual } from 'node:util';
import { ServiceError } from '../../common/errors.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { isPublicKey } from '../../mesh/blocks/identity.ts';
import type { CoordinatorContext } from '../context.ts';
import { createDuplicateError } from './duplicate-error.ts';

export function registerJudge(
  coordinator: CoordinatorContext,
  judge: Omit<EventPayload<'node'>, 'role'>,
): Promise<EventPayload<'node'>> {
  if (!isPublicKey(judge.publicKey)) {
    throw new ServiceError(
      'invalid',
      'bad-key',
      '`publicKey` is not a valid Ed25519 public key.',
      'Give its 32 raw bytes as base64url.',
    );
  }
  return coordinator.blotter.commit((transaction) => {
    const node = { ...judge, role: 'judge' } as const;
    for (const existingNode of transaction.registry.nodes.values()) {
      if (isDeepStrictEqual(existingNode, node)) return node;
      // One key with two ids would give one judge two votes. `name` need not be unique.
      const duplicateField = (['nodeId', 'publicKey'] as const).find((field) => existingNode[field] === judge[field]);
      if (duplicateField)
        throw createDuplicateError(
          `A node with this ${duplicateField}`,
          'Each judge needs a unique `nodeId` and `publicKey`.',
        );
    }
    transaction.append(null, { kind: 'node', ...node }, `node:${judge.nodeId}`);
    return node;
  });
}
