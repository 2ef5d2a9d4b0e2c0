import type { BlotterTransaction } from '../blotter/write/transaction.ts';
import type { HostContext } from '../commands/context.ts';
import { buildDispatchClosedEvent, buildInterruptedDispatchResult } from '../domain/budget/ledger.ts';
import type { Dispatch, Mission, SlotAssignment } from '../domain/mission/mission.ts';

export const getDispatchClosedNaturalKey = (dispatch: number): string => `dispatch-closed:${dispatch}`;

const appendRecallEvent = (transaction: BlotterTransaction, key: string, slotId: number, reason: string) =>
  transaction.append(key, { kind: 'recall', grant: slotId, reason }, `recall:${slotId}`);

/** Closes `dispatches`, whose agents are known to have exited. Each running time ends at the last evidence step. */
export async function closeInterruptedDispatches(
  { blotter }: HostContext,
  transaction: BlotterTransaction,
  mission: Mission,
  dispatches: Dispatch[],
  reason: string,
) {
  for (const dispatch of dispatches) {
    const lastStep = (await blotter.queries.listSteps(mission.key)).at(-1);
    const runningMs = Math.max(0, Date.parse(lastStep?.at ?? dispatch.at) - Date.parse(dispatch.at));
    transaction.append(
      mission.key,
      buildDispatchClosedEvent(mission, dispatch.id, buildInterruptedDispatchResult(dispatch, reason, runningMs)),
      getDispatchClosedNaturalKey(dispatch.id),
    );
  }
}

/** Returns a slot to the scheduler. Call it only when the slot's agent cannot still be running. */
export async function revokeSlot(
  host: HostContext,
  transaction: BlotterTransaction,
  mission: Mission,
  { id, seat }: SlotAssignment,
  reason: string,
) {
  const openDispatches = mission.dispatches.filter((dispatch) => dispatch.seat === seat && !dispatch.closing);
  await closeInterruptedDispatches(host, transaction, mission, openDispatches, reason);
  appendRecallEvent(transaction, mission.key, id, reason);
}

/** Revokes every slot of `hostId`, so that the scheduler reassigns them. None of its agents may still be running. */
export async function revokeHostSlots(
  host: HostContext,
  transaction: BlotterTransaction,
  hostId: string,
  reason: string,
): Promise<void> {
  for (const mission of transaction.listActiveMissions()) {
    const openDispatches = mission.dispatches.filter((dispatch) => dispatch.host === hostId && !dispatch.closing);
    if (openDispatches.length > 0) await closeInterruptedDispatches(host, transaction, mission, openDispatches, reason);
    for (const { id } of mission.grants.filter((slot) => slot.host === hostId)) {
      appendRecallEvent(transaction, mission.key, id, reason);
    }
  }
  for (const probe of transaction.registry.openProbes.filter((dispatch) => dispatch.host === hostId)) {
    transaction.append(
      null,
      buildDispatchClosedEvent(null, probe.id, buildInterruptedDispatchResult(probe, reason, 0)),
      getDispatchClosedNaturalKey(probe.id),
    );
  }
}
