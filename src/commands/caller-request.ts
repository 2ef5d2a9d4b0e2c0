import type { BlotterTransaction } from '../blotter/write/transaction.ts';
import { ServiceError } from '../common/errors.ts';
import type { BlotterEvent } from '../domain/events/events.ts';
import type { Mission } from '../domain/mission/mission.ts';
import type { Caller, OfferRequest } from '../domain/mission/offer.ts';

export interface CallerRequest {
  caller: Caller;
  /** Set if the caller sent an Idempotency-Key. It becomes the natural key of the request's event. */
  id?: string;
}

/** Returns the event that an earlier request with the same Idempotency-Key recorded. */
export const findEventByIdempotencyKey = async (
  transaction: BlotterTransaction,
  { id }: CallerRequest,
): Promise<BlotterEvent | undefined> => (id === undefined ? undefined : transaction.findEvent(id));

/** The replay that a granted card or a landing creates, and a revision, belong to the credential that offered the parent. */
async function isOwnedBy(
  source: Pick<BlotterTransaction, 'findMission'>,
  { key, offer }: Mission,
  caller: Caller,
): Promise<boolean> {
  if (offer.trigger === 'agent' && offer.by === caller.name) return true;
  const parent = offer.parent ? await source.findMission(offer.parent) : undefined;
  if (!parent || (parent.card?.replay !== key && offer.purpose !== 'revision' && !offer.landingTry)) return false;
  return isOwnedBy(source, parent, caller);
}

export function assertCallerMayAllow(caller: Caller, { allow }: Pick<OfferRequest, 'allow'>): void {
  if (caller.role === 'operator' || !allow?.length) return;
  const message = `\`allow\` (${allow.join(', ')}) requires role "operator"; credential "${caller.name}" is authenticated with role "${caller.role}".`;
  throw new ServiceError(
    'forbidden',
    'operator-only',
    message,
    'Omit `allow`, or ask an operator to send this request.',
  );
}

export async function assertCallerOwnsMission(
  source: Pick<BlotterTransaction, 'findMission'>,
  mission: Mission,
  caller: Caller,
): Promise<void> {
  if (caller.role === 'operator' || (await isOwnedBy(source, mission, caller))) return;
  const message = `${mission.key} was not offered by this agent's credential, "${caller.name}".`;
  throw new ServiceError('forbidden', 'not-yours', message, 'Ask an operator to do it.');
}
