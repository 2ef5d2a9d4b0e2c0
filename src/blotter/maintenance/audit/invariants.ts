import { getFillCost } from '../../../domain/budget/ledger.ts';
import { type BlotterEvent, formatPageId } from '../../../domain/events/events.ts';
import { computeProvisionalLine } from '../../../domain/events/projection.ts';
import { DOER_ROLE, findSlotAssignment, type Mission } from '../../../domain/mission/mission.ts';
import type { PageLine } from '../../generated/sqlite/client.ts';
import { findNextPage } from './pages.ts';

/** Describes the invariant that the event violates, given `mission` just before it. Returns null if there is none. */
export function findInvariantViolation(mission: Mission, { body }: BlotterEvent, isSettled: boolean): string | null {
  switch (body.kind) {
    case 'offer':
      return 'invariant 1: it is offered again';
    case 'completion':
    case 'failure':
    case 'withdrawal':
      return mission.ending && 'invariant 1: it ends again';
    case 'booking': {
      if (mission.booking) return 'invariant 1: it is booked again';
      if (!mission.ending) return 'invariant 1: it is booked before it has ended';
      const knownCosts = new Map(Object.entries(getFillCost(mission)));
      const unsupportedCost = Object.entries(body.cost).find(
        ([part, amount]) => amount !== null && knownCosts.get(part) === null,
      );
      return unsupportedCost
        ? `invariant 10: its cost (${unsupportedCost[0]}) is not known, and is booked as ${unsupportedCost[1]}`
        : null;
    }
    case 'verdict':
      return body.verdict === 'approve' && !body.block ? 'invariant 3: no reviewer has signed its approval' : null;
    case 'grant':
      return body.seat === DOER_ROLE && findSlotAssignment(mission, DOER_ROLE)
        ? 'invariant 7: it is granted to a second doer'
        : null;
    case 'dispatch-opened': {
      const hasRunningDoer = mission.dispatches.some(({ seat: role, closing }) => role === DOER_ROLE && !closing);
      return body.seat === DOER_ROLE && hasRunningDoer
        ? 'invariant 7: a second doer starts while the first is live'
        : null;
    }
    case 'ruling':
      return isSettled ? null : 'invariant 6: it is ruled on before it is settled';
    default:
      return null;
  }
}

/**
 * Describes the invariant that the mission's page line, or its absence, violates. `mission` is the state that holds
 * until the event `untilSeq`.
 */
export function findPageViolation(
  mission: Mission,
  untilSeq: number,
  line: PageLine | undefined,
  pages: readonly number[],
) {
  if (mission.settlement) return null;
  const nextPageSeq = findNextPage(pages, mission.version);
  const expectedLine = nextPageSeq !== undefined && nextPageSeq < untilSeq ? computeProvisionalLine(mission) : null;
  if (!line || line.page > untilSeq)
    return expectedLine && nextPageSeq ? `invariant 5: it is missing from ${formatPageId(nextPageSeq)}` : null;

  const page = formatPageId(line.page);
  if (line.outcome === 'matched' && !isApproved(mission)) return `invariant 3: ${page} matches it with no approval`;
  if (line.payee !== (line.outcome === 'matched' ? mission.accept?.doer : null))
    return `invariant 6: ${page} does not pay what its line earns`;
  if (!expectedLine || nextPageSeq !== line.page)
    return `invariant 5: it is on ${page}, which was not the one to settle it`;
  const mismatchedField = (['key', 'outcome', 'reason', 'room'] as const).find(
    (field) => line[field] !== expectedLine[field],
  );
  return mismatchedField
    ? `its ${mismatchedField} on ${page} is ${line[mismatchedField]}, and the matcher gives ${expectedLine[mismatchedField]}`
    : null;
}

const isApproved = ({ verdicts, accept }: Mission): boolean =>
  verdicts.some(({ verdict, reviewer }) => verdict === 'approve' && reviewer !== accept?.doer);
