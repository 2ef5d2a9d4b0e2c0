import { randomUUID } from 'node:crypto';
import { ServiceError } from '../../common/errors.ts';
import { PASSCODE_PREFIX } from '../../common/redaction.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import type { CoordinatorContext } from '../context.ts';
import { createDuplicateError } from './duplicate-error.ts';

/** The names of the two credentials whose passcodes are files in the team root. */
export const BUILT_IN_CREDENTIALS = { operator: 'operator', agent: 'agent' } as const;

type NewCredential = Pick<EventPayload<'credential'>, 'name' | 'role'> & { budgetUsd?: number | null };

/** The blotter stores only the passcode's hash. The passcode derives from the request, so a retry returns it again. */
export function mintCredential(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  { name, role, budgetUsd = null }: NewCredential,
) {
  const naturalKey = request.id ?? `credential:${randomUUID()}`;
  const passcode = PASSCODE_PREFIX + sha256(coordinator.identity.sign(`xmesh-passcode-v1 ${naturalKey}`)).slice(0, 40);
  return coordinator.blotter.commit(async (transaction) => {
    const originalEvent = await findEventByIdempotencyKey(transaction, request);
    if (originalEvent?.body.kind === 'credential') {
      return {
        name: originalEvent.body.name,
        role: originalEvent.body.role,
        budgetUsd: originalEvent.body.budgetUsd,
        at: originalEvent.at,
        passcode,
      };
    }
    if (Object.hasOwn(BUILT_IN_CREDENTIALS, name)) throw createDuplicateError(`The credential ${name}`);
    if (transaction.registry.credentials.has(name))
      throw createDuplicateError(`The credential ${name}`, 'Revoke it first, or choose another name.');
    const credential = { name, role, budgetUsd };
    transaction.append(
      null,
      { kind: 'credential', ...credential, digest: sha256(passcode), by: request.caller.name },
      naturalKey,
    );
    return { ...credential, at: transaction.now, passcode };
  });
}

export function revokeCredential(
  coordinator: CoordinatorContext,
  { caller }: CallerRequest,
  name: string,
): Promise<void> {
  return coordinator.blotter.commit((transaction) => {
    if (!transaction.registry.credentials.has(name)) {
      const hint = Object.hasOwn(BUILT_IN_CREDENTIALS, name)
        ? 'To replace a built-in passcode, delete its file and restart xmesh.'
        : 'GET /api/credentials lists them.';
      throw new ServiceError('missing', 'no-such-credential', `There is no named credential ${name}.`, hint);
    }
    transaction.append(null, { kind: 'revocation', name, by: caller.name });
  });
}

export function revokeSession(
  coordinator: CoordinatorContext,
  { caller }: CallerRequest,
  session: { digest: string; until: string },
): Promise<void> {
  return coordinator.blotter.commit((transaction) => {
    if (transaction.registry.revokedSessions.has(session.digest)) return;
    transaction.append(null, { kind: 'session-revocation', ...session, by: caller.name });
  });
}
