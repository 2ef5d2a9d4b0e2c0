import {
  createMissionFromOffer,
  type Dispatch,
  DOER_ROLE,
  isDeepReport,
  isDelivery,
  type Mission,
  type Settlement,
} from '../mission/mission.ts';
import type { BlotterEvent, EventOfKind } from './events.ts';

/** Returns the state of `mission` after `event`. */
export function applyEvent(mission: Mission | undefined, event: BlotterEvent): Mission {
  if (event.body.kind === 'offer') return createMissionFromOffer(event, event.body);
  if (!mission) throw new Error(`event ${event.seq} references mission ${event.mission}, which was never offered`);
  return { ...mission, ...computeMissionChanges(mission, event), version: event.seq };
}

/** A `page` event settles many missions, so each mission receives its own line through this function. */
export function applySettlement(mission: Mission, settlement: Settlement): Mission {
  return { ...mission, settlement, queued: settlement.outcome === 'break' && !mission.cleared ? 'break' : null };
}

export const toEventPayload = <Event extends { kind: string; block?: unknown }>({ kind, block, ...payload }: Event) =>
  payload;

function computeMissionChanges(mission: Mission, { seq, at, body }: BlotterEvent): Partial<Mission> {
  const listOtherSlots = (role: string) => mission.grants.filter((slot) => slot.seat !== role);
  const updateDispatch = (id: number, change: Partial<Dispatch>) =>
    mission.dispatches.map((dispatch) => (dispatch.id === id ? { ...dispatch, ...change } : dispatch));

  switch (body.kind) {
    case 'unblocked':
      return { unblocked: toEventPayload(body) };
    case 'deferral':
      return { deferral: body.deferral };
    case 'release':
      return { released: true, deferral: null };
    case 'grant':
      return {
        grants: [...mission.grants, { ...toEventPayload(body), id: seq, at }],
        account: mission.account ?? body.account,
        deferral: null,
      };
    case 'recall': {
      const grants = mission.grants.filter((slot) => slot.id !== body.grant);
      if (body.retryBookingAtMs === undefined) return { grants };
      const failureCount = (mission.bookingRetry?.failureCount ?? 0) + 1;
      return { grants, bookingRetry: { atMs: body.retryBookingAtMs, reason: body.reason, failureCount } };
    }
    case 'accept':
      return { accept: toEventPayload(body), block: body.block.metadata.key };
    case 'dispatch-opened':
      return {
        dispatches: [...mission.dispatches, { ...toEventPayload(body), id: seq, at, session: null, closing: null }],
      };
    case 'session':
      return { dispatches: updateDispatch(body.dispatch, { session: body.session }) };
    case 'usage':
      return { dispatches: updateDispatch(body.dispatch, { reportedMicroUsd: body.microUsd }) };
    case 'activity':
      return {
        grants: mission.grants.map((slot) => (slot.id === body.grant ? { ...slot, activity: body.activity } : slot)),
      };
    case 'dispatch-closed':
      return { dispatches: updateDispatch(body.dispatch, { closing: toEventPayload(body), session: body.session }) };
    case 'completion':
    case 'failure':
    case 'withdrawal':
      return { ending: body };
    case 'booking': {
      const isReviewable = body.status === 'delivered' && !isDeepReport(mission);
      const reviewers = isReviewable ? (mission.accept?.harness.reviewers ?? []) : [];
      return {
        booking: { ...toEventPayload(body), at },
        block: body.block?.metadata.key ?? mission.block,
        round: { n: 1, at, reviewers },
        grants: listOtherSlots(DOER_ROLE),
        deferral: null,
      };
    }
    case 'verdict':
      return {
        verdicts: [...mission.verdicts, { ...toEventPayload(body), at, block: body.block?.metadata.key ?? null }],
        grants: listOtherSlots(body.seat),
        queued: mission.queued ?? (body.late && body.verdict === 'object' && isDelivery(mission) ? 'late' : null),
      };
    case 'review-again':
      return { round: { n: (mission.round?.n ?? 0) + 1, at, reviewers: body.reviewers } };
    case 'ruling':
      return {
        ruling: { ...toEventPayload(body), at },
        queued: createsLateBreak(mission, body) ? 'late' : null,
        ...(mission.beforeReplay && { beforeReplay: { ...mission.beforeReplay, queued: null } }),
      };
    case 'replayed':
      return {
        replay: body.replay,
        ...(body.byPerson && { cleared: true, queued: null }),
        ...(mission.beforeReplay && { beforeReplay: null }),
        ...(body.isRevocable && { beforeReplay: getFieldsBeforeReplay(mission) }),
        ...(body.hasFeedback && { hasFeedbackReplay: true }),
        ...(body.weakened && !mission.replay && { hasOnlyWeakenedReplays: true }),
        ...(!body.weakened && mission.hasOnlyWeakenedReplays && { hasOnlyWeakenedReplays: false }),
      };
    case 'replay-abandoned':
      return restoreFieldsBeforeReplay(mission);
    case 'weakened':
      return { weakened: toEventPayload(body) };
    case 'note':
      return {};
    case 'superseded':
      return { cleared: true, queued: null, ...(mission.beforeReplay && { beforeReplay: null }) };
    case 'deep-report':
      return { deepReport: body.analyst };
    case 'card':
      return { card: toEventPayload(body) };
    case 'merge':
      return { mergedAt: at };
    case 'landing':
      return { landing: { ...toEventPayload(body), at } };
    case 'undo':
      return { undoneAt: at };
    case 'offer':
    case 'page':
    case 'host':
    case 'node':
    case 'room':
    case 'credential':
    case 'revocation':
    case 'session-revocation':
    case 'standing-grant':
    case 'config-approval':
    case 'pause':
    case 'unpause':
    case 'budget':
      throw new Error(`event ${seq} has kind "${body.kind}", which cannot be applied to mission ${mission.key}`);
  }
}

/** `replay` keeps its key, so an abandoned replay counts as a weakened one: it supersedes nothing. */
const getFieldsBeforeReplay = (mission: Mission): Mission['beforeReplay'] => ({
  cleared: mission.cleared,
  queued: mission.queued,
  hasOnlyWeakenedReplays: !mission.replay || Boolean(mission.hasOnlyWeakenedReplays),
  hasFeedbackReplay: Boolean(mission.hasFeedbackReplay),
});

function restoreFieldsBeforeReplay({ beforeReplay, queued, settlement, ruling }: Mission): Partial<Mission> {
  if (!beforeReplay) return {};
  // The mission may have settled since the replay.
  const isOpenBreak = settlement?.outcome === 'break' && !ruling && !beforeReplay.cleared;
  return { ...beforeReplay, queued: queued ?? (isOpenBreak ? 'break' : beforeReplay.queued), beforeReplay: null };
}

/** Dismissing a matched booking queues a late break. Dismissing it again confirms and clears that break. */
const createsLateBreak = (mission: Mission, { verdict }: EventOfKind<'ruling'>): boolean =>
  verdict === 'dismissed' && mission.settlement?.outcome === 'matched' && !mission.queued;
