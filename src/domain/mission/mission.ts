import type { BlotterEvent, BudgetAccount, EventOfKind, EventPayload, Outcome } from '../events/events.ts';
import type { Activity } from './activity.ts';
import type { Offer } from './offer.ts';

export const DOER_ROLE = 'doer';

export type SlotAssignment = EventPayload<'grant'> & { id: number; at: string; activity?: Activity | null };
export type Dispatch = EventPayload<'dispatch-opened'> & {
  id: number;
  at: string;
  session: string | null;
  reportedMicroUsd?: number;
  closing: EventPayload<'dispatch-closed'> | null;
};
export type Verdict = EventPayload<'verdict'> & { at: string; block: string | null };
export type Settlement = { page: number; outcome: Outcome; reason: string | null; paid: boolean };

/** The state of one mission: the result of applying its events in order. Its JSON is a stored format. */
export type Mission = {
  key: string;
  seq: number;
  /** The seq of its latest event. */
  version: number;
  offeredAt: string;
  offer: Offer;
  /** The key of its latest block before any verdict. The next block cites it as a parent. */
  block: string;
  unblocked: EventPayload<'unblocked'> | null;
  deferral: EventPayload<'deferral'>['deferral'];
  released: boolean;
  /** Set at its first slot assignment, if an agent triggered it. */
  account: BudgetAccount | null;
  grants: SlotAssignment[];
  accept: EventPayload<'accept'> | null;
  dispatches: Dispatch[];
  ending: EventOfKind<'completion' | 'failure' | 'withdrawal'> | null;
  booking: (EventPayload<'booking'> & { at: string }) | null;
  round: { n: number; at: string; reviewers: EventPayload<'review-again'>['reviewers'] } | null;
  verdicts: Verdict[];
  settlement: Settlement | null;
  ruling: (EventPayload<'ruling'> & { at: string }) | null;
  /** Its type of entry in the breaks queue, or null if it is not queued. */
  queued: 'break' | 'late' | null;
  /** True if an operator's replay or a settled descendant has resolved its break, before or after settlement. */
  cleared: boolean;
  replay: string | null;
  deepReport: string | null;
  card: EventPayload<'card'> | null;
  mergedAt: string | null;
  undoneAt: string | null;
  /** Present once it has been queued to land. `getLanding` gives its current state. */
  landing?: EventPayload<'landing'> & { at: string };
  /** Present once an attempt to book its files has failed: when the next is due, and why the last one failed. */
  bookingRetry?: { atMs: number; reason: string; failureCount: number };
  /** Present if it is an agent's replay that is weaker than its parent. */
  weakened?: EventPayload<'weakened'>;
  /** Present if its first replay was weakened. True until it has one that is not. */
  hasOnlyWeakenedReplays?: boolean;
  /** Present once it has been replayed with feedback. */
  hasFeedbackReplay?: boolean;
  /** The fields that abandoning its latest replay restores. Null if that restores nothing. */
  beforeReplay?: Pick<Mission, 'cleared' | 'queued' | 'hasOnlyWeakenedReplays' | 'hasFeedbackReplay'> | null;
};

export function createMissionFromOffer(
  { seq, at, mission }: BlotterEvent,
  { offer, block }: EventOfKind<'offer'>,
): Mission {
  return {
    key: mission ?? '',
    seq,
    version: seq,
    offeredAt: at,
    offer,
    block: block.metadata.key,
    unblocked: null,
    deferral: null,
    released: false,
    account: null,
    grants: [],
    accept: null,
    dispatches: [],
    ending: null,
    booking: null,
    round: null,
    verdicts: [],
    settlement: null,
    ruling: null,
    queued: null,
    cleared: false,
    replay: null,
    deepReport: null,
    card: null,
    mergedAt: null,
    undoneAt: null,
  };
}

export const isDeepReport = (mission: Mission): boolean => mission.offer.purpose === 'deep';
export const isDelivery = (mission: Mission): boolean =>
  mission.booking?.status === 'delivered' && !isDeepReport(mission);
export const findSlotAssignment = (mission: Mission, role: string): SlotAssignment | undefined =>
  mission.grants.find((slot) => slot.seat === role);
export const getMissionRoom = (mission: Mission): string => mission.offer.room ?? mission.key;
export const isAgentTriggered = (mission: Mission): boolean => mission.offer.trigger === 'agent' && !mission.released;
export const hasOpenCard = (mission: Mission): boolean => mission.booking?.cause === 'capability' && !mission.card;
export const listChangedPaths = (mission: Mission): string[] =>
  (mission.booking?.files ?? []).filter((file) => file.change !== 'unchanged').map((file) => file.path);

export function getMissionStatus(mission: Mission) {
  if (mission.booking) return mission.booking.status;
  if (findSlotAssignment(mission, DOER_ROLE)) return 'filling';
  return mission.deferral ? 'deferred' : 'offered';
}

/** Whether a doer may have modified its workspace. From then on, the mission keeps its workspace lock. */
export const hasDoerWorked = (mission: Mission): boolean =>
  mission.dispatches.some(({ seat, closing }) => seat === DOER_ROLE && closing?.worked !== false);

export function getEffectiveMaxUsd(mission: Mission): number | null {
  const { maxUsd, agentMaxUsd } = mission.offer;
  return isAgentTriggered(mission) ? Math.min(maxUsd ?? agentMaxUsd, agentMaxUsd) : maxUsd;
}

/** The authority that the mission earned: from the latest ruling, else from the settlement (invariant 6). */
export function getEarnedAuthority({ ruling, settlement }: Mission): 0 | 1 {
  return (ruling ? ruling.verdict === 'validated' : settlement?.paid) ? 1 : 0;
}
