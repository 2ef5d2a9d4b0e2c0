import type { StoredEvent } from '../src/blotter/read/select-rows.ts';
import { truncateToFirstLine } from '../src/common/text/truncate.ts';
import type { MissionView } from '../src/contract/mission-view.ts';
import { getFillCost, getReviewCost } from '../src/domain/budget/ledger.ts';
import type { GradedCheck } from '../src/domain/criteria/criteria.ts';
import { formatPageId } from '../src/domain/events/events.ts';
import { getLanding } from '../src/domain/landing/landing-state.ts';
import { computeDecisionTag } from '../src/domain/mission/decision-tag.ts';
import {
  DOER_ROLE,
  findSlotAssignment,
  getEarnedAuthority,
  getEffectiveMaxUsd,
  getMissionRoom,
  getMissionStatus,
  listChangedPaths,
  type Mission,
  type Verdict,
} from '../src/domain/mission/mission.ts';
import { listUngradedChecks } from '../src/domain/mission/offer.ts';
import { isPassingWithoutFix, listCheckTransitions } from '../src/domain/proof/check-transition.ts';
import { matchBooking } from '../src/domain/settlement/matching.ts';
import { findHarnessObjection, isReviewed, summarizeReview } from '../src/domain/settlement/review.ts';
import type { ApiContext } from './context.ts';

export const toVerdictView = ({ seat, reviewer, round, verdict, reason, late, at }: Verdict) => ({
  seat,
  node: reviewer,
  round,
  verdict,
  reason,
  late,
  at,
});

export const toCheckView = (check: GradedCheck) => ({ ...check, baseline: check.baseline ?? null });

function getWaitStatus({ scheduler }: ApiContext, mission: Mission): Pick<MissionView, 'waitingFor' | 'deferredUntil'> {
  if (isReviewed(mission) || mission.grants.length > 0) return { waitingFor: null, deferredUntil: null };
  const wait = scheduler.getWaitStatus(mission.key);
  const until = wait?.untilMs ? new Date(wait.untilMs).toISOString() : (mission.deferral?.until ?? null);
  return {
    waitingFor: wait?.reason ?? `its turn at a ${mission.booking ? 'reviewer' : 'doer'}'s slot`,
    deferredUntil: mission.deferral ? until : null,
  };
}

export function toMissionView(context: ApiContext, mission: Mission): MissionView {
  const { key, offer, accept, ending, booking, settlement, card } = mission;
  const { state, approvals, objections } = summarizeReview(mission);
  const host = accept && context.coordinator.blotter.activeState.registry.hosts.get(accept.host);
  const checks = booking?.checks ?? listUngradedChecks(offer);
  const provisional = matchBooking(mission);
  return {
    key,
    status: getMissionStatus(mission),
    cause: booking?.cause ?? null,
    reason: booking?.reason ?? null,
    ...getWaitStatus(context, mission),
    activity: findSlotAssignment(mission, DOER_ROLE)?.activity ?? null,
    intent: offer.intent,
    criteria: offer.criteria,
    feedback: offer.feedback ?? [],
    workspace: accept?.workspace ?? offer.workspace,
    room: getMissionRoom(mission),
    roomsAsked: offer.asked,
    lessons: offer.lessons,
    purpose: offer.purpose,
    trigger: offer.trigger,
    by: offer.by,
    label: offer.label,
    doer: accept && {
      node: accept.doer,
      mind: accept.mind.kind,
      model: accept.mind.model,
      host: host?.name ?? accept.host,
    },
    summary: ending?.kind === 'completion' ? ending.summary : null,
    checks: checks.map(toCheckView),
    noCheckFixed: provisional?.outcome === 'matched' && isPassingWithoutFix(checks, booking?.proof),
    proof: booking?.proof ?? null,
    changed: listChangedPaths(mission),
    review: { state, approvals, objections: objections.length, verdicts: mission.verdicts.map(toVerdictView) },
    provisional,
    settlement: settlement && { ...settlement, page: formatPageId(settlement.page) },
    ruling: mission.ruling,
    card: card && { decision: card.decision, standing: card.standing, note: card.note ?? null, by: card.by },
    decisionTag: computeDecisionTag(mission),
    queued: mission.queued !== null,
    authority: getEarnedAuthority(mission),
    parent: offer.parent,
    replay: mission.replay,
    weakened: mission.weakened?.terms ?? [],
    after: offer.after,
    revisions: offer.revisions,
    protect: offer.protect,
    allow: offer.allow ?? [],
    maxUsd: getEffectiveMaxUsd(mission),
    capabilities: offer.capabilities,
    isolation: offer.isolation,
    branch: booking?.branch ?? null,
    landing: getLanding(mission),
    mergedAt: mission.mergedAt,
    undoneAt: mission.undoneAt,
    cost: getFillCost(mission),
    reviewCost: getReviewCost(mission),
    harness: accept && { stamp: accept.harness.stamp, version: accept.harness.version },
    runUrl: context.getRunUrl(key),
    offeredAt: mission.offeredAt,
    bookedAt: booking?.at ?? null,
  };
}

/** The summary of a mission in the breaks, attention and approval lists. */
export const toQueueEntry = (mission: Mission, reason: string | null | undefined) => ({
  key: mission.key,
  intent: truncateToFirstLine(mission.offer.intent),
  reason: reason ?? '',
  harnessObjection: findHarnessObjection(mission.verdicts),
  checkTransitions: listCheckTransitions(mission.booking?.checks ?? []),
  bookedAt: mission.booking?.at ?? '',
  decisionTag: computeDecisionTag(mission),
});

/** Omits `block`, which has its own route, and `digest`, which is the hash of a credential. */
export function toEventView({ body, naturalKey: _key, signature: _signature, ...event }: StoredEvent) {
  const { block: _block, digest: _digest, ...bodyFields } = body as typeof body & { block?: unknown; digest?: unknown };
  return { ...bodyFields, ...event };
}
