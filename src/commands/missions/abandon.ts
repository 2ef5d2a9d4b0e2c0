import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { Caller } from '../../domain/mission/offer.ts';
import { assertAbandonable } from '../../domain/settlement/preconditions.ts';
import { assertCallerOwnsMission, type CallerRequest } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { bookMission, createEmptyGradingResult, getEndingNaturalKey } from './booking.ts';

export interface AbandonInput {
  /** The redacted text that the event records. */
  reason: string;
}

/** True if the doer has ended, and the only host that can book the mission is unavailable or has failed to book it. */
const isBookingBlocked = ({ ending, booking, grants }: Mission): boolean =>
  ending !== null && ending.kind !== 'withdrawal' && !booking && grants.length === 0;

const canForceBooking = (caller: Caller, mission: Mission): boolean =>
  caller.role === 'operator' && isBookingBlocked(mission);

/** Books the mission as failed, without its files or check results, which only its host has. */
function forceBooking(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  mission: Mission,
  abandonReason: string,
): void {
  const reason = mission.bookingRetry
    ? `its files could not be booked and are kept in ${mission.accept?.dir}, and it was ${abandonReason}`
    : `the host that filled it is gone, and it was ${abandonReason}`;
  const failure = { kind: 'failure', cause: 'failed', reason, capability: null } as const;
  bookMission(coordinator, transaction, mission, failure, createEmptyGradingResult(mission));
}

/** Throws unless the caller may abandon the mission in its current state. */
export async function validateAbandon(
  coordinator: CoordinatorContext,
  { caller, id }: CallerRequest,
  key: string,
  callerReason?: string | null,
): Promise<AbandonInput> {
  const mission = await getMissionOrThrow(coordinator.blotter.queries, key);
  await assertCallerOwnsMission(coordinator.blotter.queries, mission, caller);
  const isRetry = id !== undefined && mission.ending?.kind === 'withdrawal' && mission.ending.by === caller.name;
  if (!isRetry && !canForceBooking(caller, mission)) assertAbandonable(mission);
  const suffix = callerReason ? `: ${callerReason}` : '';
  return { reason: coordinator.redact(`abandoned by ${caller.name}${suffix}`) };
}

/** Appends a validated withdrawal. The host that is filling the mission then books it. */
export async function appendWithdrawal(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  { caller }: CallerRequest,
  key: string,
  { reason }: AbandonInput,
): Promise<void> {
  const mission = await getMissionOrThrow(transaction, key);
  if (mission.ending?.kind === 'withdrawal') return;
  if (canForceBooking(caller, mission)) return forceBooking(coordinator, transaction, mission, reason);
  assertAbandonable(mission);
  transaction.append(key, { kind: 'withdrawal', by: caller.name, reason }, getEndingNaturalKey(key));
  const parent = mission.offer.parent ? await transaction.findMission(mission.offer.parent) : undefined;
  if (parent?.replay === key && parent.beforeReplay)
    transaction.append(parent.key, { kind: 'replay-abandoned', replay: key }, `replay-abandoned:${key}`);
}
