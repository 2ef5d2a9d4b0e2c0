import { ServiceError } from '../../common/errors.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { listActiveStandingGrants } from '../../domain/events/standing-grants.ts';
import { exposesAnyDirectory } from '../../domain/mission/capability.ts';
import { assertDecisionTag } from '../../domain/mission/decision-tag.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { normalizeNote } from '../note.ts';
import { toTriggerFields } from './offer.ts';
import { appendReplay, planReplay } from './replay.ts';
import { type ReplayBase, withReplayBase } from './replay-base.ts';

type CardDecision = {
  decision: EventPayload<'card'>['decision'];
  standing?: boolean;
  note?: string | null;
  ifDecisionTag?: string;
};

/** A booking has at most one card, so the card's id derives from the mission's key. */
export const getCardId = ({ key }: Mission): string => key.replace('mission-', 'card-');

/** Records the decision of an approval card, once. Returns the key of the replay that granting it creates. */
export async function decideCard(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  id: string,
  body: CardDecision,
) {
  const { decision, standing = false, ifDecisionTag } = body;
  const note = normalizeNote(coordinator, body.note);
  const key = id.replace(/^card-/, 'mission-');
  const blockedMission = await coordinator.blotter.queries.findMission(key);
  const capability = blockedMission?.booking?.capability;
  if (!blockedMission || !capability) {
    throw new ServiceError(
      'missing',
      'no-such-card',
      `There is no approval card ${id}.`,
      'GET /api/approvals lists them.',
    );
  }
  if (decision === 'granted' && exposesAnyDirectory(capability, coordinator.sandbox.hiddenPaths)) {
    throw new ServiceError(
      'conflict',
      'state-tree',
      `Granting ${capability} would expose a state tree, or the user's login files or keys.`,
      'Deny this card.',
    );
  }
  const plan =
    decision === 'granted' && !blockedMission.card
      ? await planReplay(coordinator, request.caller, blockedMission)
      : null;

  const commitDecision = (replayBase: ReplayBase) =>
    coordinator.blotter.commit(async (transaction) => {
      const mission = await getMissionOrThrow(transaction, key);
      if (mission.card) {
        if (await findEventByIdempotencyKey(transaction, request)) return mission.card.replay;
        const message = `${id} was already ${mission.card.decision} by ${mission.card.by}.`;
        throw new ServiceError(
          'conflict',
          'already-decided',
          message,
          `To try again: POST /api/commissions/${key}/replay`,
        );
      }
      assertDecisionTag(mission, ifDecisionTag);
      const { name: by } = request.caller;
      const replay = plan?.key ?? null;
      transaction.append(
        key,
        { kind: 'card', decision, standing: standing && plan !== null, by, replay, ...(note && { note }) },
        request.id ?? `card:${key}`,
      );
      if (!plan) return null;
      const { workspace } = mission.offer;
      if (standing)
        transaction.append(null, {
          kind: 'standing-grant',
          id: getCardId(mission),
          workspace,
          capability,
          by,
          revoked: false,
        });
      const capabilities = [...mission.offer.capabilities, capability];
      appendReplay(
        coordinator,
        transaction,
        mission,
        { ...plan, ...replayBase },
        { ...toTriggerFields(request.caller), purpose: 'replay', capabilities },
      );
      return replay;
    });
  return plan ? withReplayBase(coordinator, blockedMission, plan, commitDecision) : commitDecision({ base: null });
}

/** Affects only later offers. Missions that already have the capability keep it, as do their replays. */
export function revokeStandingGrant(
  coordinator: CoordinatorContext,
  { caller }: CallerRequest,
  id: string,
): Promise<void> {
  return coordinator.blotter.commit((transaction) => {
    const grant = listActiveStandingGrants(transaction.registry).find((candidate) => candidate.id === id);
    if (!grant) {
      const hint = 'GET /api/grants lists them.';
      throw new ServiceError('missing', 'no-such-grant', `There is no standing grant ${id}.`, hint);
    }
    transaction.append(
      null,
      { kind: 'standing-grant', ...grant, by: caller.name, revoked: true },
      `standing-revoked:${id}`,
    );
  });
}
