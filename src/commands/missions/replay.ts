import { isDeepStrictEqual } from 'node:util';
import { loadAncestors } from '../../blotter/write/ancestors.ts';
import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { getRequestedTerms } from '../../domain/mission/configured-terms.ts';
import { assertDecisionTag } from '../../domain/mission/decision-tag.ts';
import { type Feedback, UNADDRESSED_FEEDBACK_OBJECTION } from '../../domain/mission/feedback.ts';
import { isDelivery, type Mission } from '../../domain/mission/mission.ts';
import type { Caller, Offer, ReplayRequest } from '../../domain/mission/offer.ts';
import { assertNoSecrets } from '../../domain/mission/offer-secrets.ts';
import { accumulateChangedFiles, hasChangedConfigFile } from '../../domain/mission/protected-paths.ts';
import { DEFAULT_REPOSITORY_CONFIG } from '../../domain/mission/repository-config.ts';
import { assertReplayable } from '../../domain/settlement/preconditions.ts';
import { findHarnessObjection } from '../../domain/settlement/review.ts';
import { describeMissionFailure } from '../../domain/settlement/root-cause.ts';
import {
  type ComparableOffer,
  continuesWorkspace,
  isOperatorReplay,
  listCoveredAncestors,
  listWeakenedFields,
} from '../../domain/settlement/supersession.ts';
import {
  assertCallerMayAllow,
  assertCallerOwnsMission,
  type CallerRequest,
  findEventByIdempotencyKey,
} from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { applyHiddenCriteria, inheritHiddenChecks, type OfferWithHiddenBlob } from './hidden-criteria.ts';
import { appendOffer, EMPTY_LINEAGE, findDuplicateOffer, toTargetBranchField, toTriggerFields } from './offer.ts';
import {
  generateMissionKey,
  normalizeInputText,
  toValidatedOffer,
  type ValidatedOffer,
  validateOffer,
} from './offer-validation.ts';
import { getBranchTip, type ReplayBase, withReplayBase } from './replay-base.ts';
import { resolveWorkspace } from './workspace-location.ts';

interface ReplayPlan extends OfferWithHiddenBlob {
  /** The key of the new mission. */
  key: string;
  hasChangedOffer: boolean;
}

/** The mission that a replay creates. `failure` replaces the description of its parent's failure. */
type ReplayMission = Pick<ReplayPlan, 'key' | 'validatedOffer' | 'hiddenBlob'> & ReplayBase & { failure?: string };
type ReplayAuthor = Pick<Offer, 'trigger' | 'by' | 'label' | 'purpose' | 'capabilities' | 'landingTry'>;

interface ReplayOptions {
  /** Returns the caller's open replay with the same offer fields, if there is one, instead of creating another. */
  reuse?: boolean;
  ifDecisionTag?: string;
}

export interface ReplayInput extends ReplayOptions {
  replay: ReplayMission;
  author: ReplayAuthor;
}

/** The offer without what `xmesh.toml` contributed to it. */
function toRequestedOffer(validatedOffer: ValidatedOffer): ValidatedOffer {
  const { config, configured, ...requestedFields } = validatedOffer;
  return { ...requestedFields, ...getRequestedTerms(validatedOffer) };
}

/** A doer that filled in place may have written the checkout's `xmesh.toml`, which must not configure its next try. */
function discardDoerSettings({ offer, booking, undoneAt }: Mission, replay: ValidatedOffer): ValidatedOffer {
  const isDoerFile = offer.isolation === 'none' && !undoneAt && hasChangedConfigFile(offer, booking?.files ?? []);
  if (!isDoerFile || replay.workspace !== offer.workspace || !(offer.config || replay.config)) return replay;
  const { setup, build, checkTimeoutMs, env } = offer.config ?? DEFAULT_REPOSITORY_CONFIG;
  return { ...replay, config: { ...DEFAULT_REPOSITORY_CONFIG, ...replay.config, setup, build, checkTimeoutMs, env } };
}

/** The earlier feedback, unless the replay has another `intent`, and then that of `changes`. */
function listFeedback(
  coordinator: CoordinatorContext,
  caller: Caller,
  parent: Mission,
  changes: ReplayRequest,
): Feedback[] {
  const { intent, feedback = [] } = parent.offer;
  const earlierFeedback = normalizeInputText(changes.intent ?? intent) === intent ? feedback : [];
  if (!changes.feedback) return earlierFeedback;
  const text = normalizeInputText(changes.feedback);
  assertNoSecrets({ feedback: text }, coordinator.redact);
  return [...earlierFeedback, { text, by: caller.name, role: caller.role, mission: parent.key }];
}

/** Whether `mission` was to address feedback, and has delivered no change. */
const hasIgnoredFeedback = (mission: Mission): boolean =>
  Boolean(mission.offer.hasPendingFeedback) &&
  (!isDelivery(mission) || Boolean(findHarnessObjection(mission.verdicts)?.includes(UNADDRESSED_FEEDBACK_OBJECTION)));

/** Validates the parent's offer with `changes` applied. */
export async function planReplay(
  coordinator: CoordinatorContext,
  caller: Caller,
  parent: Mission,
  changes: ReplayRequest = {},
): Promise<ReplayPlan> {
  const key = await generateMissionKey(coordinator.blotter.queries);
  const parentOffer = toRequestedOffer(toValidatedOffer(parent.offer));
  const workspace = changes.workspace ?? parentOffer.workspace;
  const keepsOwnDirectory = parentOffer.place === 'own' && workspace === parentOffer.workspace;
  // The workspace is validated again: it may have been deleted, or be outside the current XMESH_WORKSPACE.
  const location = keepsOwnDirectory ? parentOffer : resolveWorkspace(coordinator, key, workspace);
  const hasMoved = location.workspace !== parentOffer.workspace;
  const offerRequest = { ...parentOffer, ...(hasMoved && { isolation: null, after: null }), ...changes };
  const feedback = listFeedback(coordinator, caller, parent, changes);
  const visibleOffer = discardDoerSettings(parent, {
    ...(await validateOffer(coordinator, key, offerRequest, location, parentOffer)),
    ...(feedback.length > 0 && { feedback }),
  });
  const { validatedOffer, hiddenBlob } =
    changes.hiddenCriteria === undefined
      ? await inheritHiddenChecks(coordinator, visibleOffer, parentOffer.hidden)
      : applyHiddenCriteria(coordinator, caller, visibleOffer, changes.hiddenCriteria);
  const hasChangedOffer = !isDeepStrictEqual(toRequestedOffer(validatedOffer), parentOffer);
  return { key, validatedOffer, hiddenBlob, hasChangedOffer };
}

export function appendReplay(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  parent: Mission,
  replay: ReplayMission & { weakened?: EventPayload<'weakened'> },
  author: ReplayAuthor,
  naturalKey?: string,
): void {
  const { key, validatedOffer, hiddenBlob, base, seed, awaitsPredecessor, weakened } = replay;
  const { offer, accept, booking, unblocked, undoneAt } = parent;
  const isOnNewBase = seed !== undefined;
  const { rooms } = coordinator.mesh;
  const staysInRoom = offer.room !== null && validatedOffer.intent === offer.intent;
  const placement = staysInRoom
    ? { room: offer.room, asked: offer.asked, lessons: rooms.findLessons(offer.room ?? '', validatedOffer) }
    : rooms.routeOffer(validatedOffer);
  const continuation = !isOnNewBase &&
    continuesWorkspace(offer, validatedOffer) && {
      origin: offer.origin ?? (booking?.commit ? (accept?.base ?? null) : null),
      host: accept?.host ?? offer.host,
      inherited: undoneAt ? offer.inherited : accumulateChangedFiles(offer.inherited, booking?.files ?? []),
    };
  const hasFeedback = validatedOffer.feedback?.at(-1)?.mission === parent.key;
  const isFeedbackStillPending = validatedOffer.feedback && !replay.failure && hasIgnoredFeedback(parent);
  const keepsTargetBranch = offer.targetBranch && continuesWorkspace(offer, validatedOffer);
  const lineage = {
    ...EMPTY_LINEAGE,
    ...continuation,
    base,
    parent: parent.key,
    failure: replay.failure ?? describeMissionFailure(parent),
    ...(seed && { seed }),
    ...((hasFeedback || isFeedbackStillPending) && { hasPendingFeedback: true as const }),
    ...(keepsTargetBranch ? { targetBranch: offer.targetBranch } : toTargetBranchField(validatedOffer)),
  };
  if (hiddenBlob) transaction.storeBlob(hiddenBlob);
  appendOffer(coordinator, transaction, key, { ...validatedOffer, ...lineage, ...placement, ...author }, naturalKey);
  if (unblocked && validatedOffer.after === offer.after && !awaitsPredecessor) {
    const ownBase = getBranchTip(parent) ? null : unblocked.base;
    transaction.append(key, { kind: 'unblocked', ...unblocked, base: isOnNewBase ? base : ownBase });
  }
  if (weakened) transaction.append(key, { kind: 'weakened', ...weakened }, `weakened:${key}`);
  const replayed = { kind: 'replayed', replay: key, by: author.by, byPerson: isOperatorReplay(author) } as const;
  transaction.append(
    parent.key,
    {
      ...replayed,
      ...(weakened && { weakened: true }),
      ...(hasFeedback && { hasFeedback }),
      ...((replayed.byPerson || hasFeedback) && { isRevocable: true }),
    },
    `replayed:${key}`,
  );
}

/** Returns undefined if a replay with `validatedOffer` may supersede `parent`. */
async function findWeakening(
  transaction: BlotterTransaction,
  parent: Mission,
  validatedOffer: ComparableOffer,
): Promise<EventPayload<'weakened'> | undefined> {
  const weakenedFields = isOperatorReplay(validatedOffer) ? [] : listWeakenedFields(parent.offer, validatedOffer);
  if (weakenedFields.length === 0) return undefined;
  const [nearestAncestor] = listCoveredAncestors(validatedOffer, await loadAncestors(transaction, parent.key));
  return { terms: weakenedFields, coveredAncestor: nearestAncestor?.key ?? null };
}

/** Validates a replay and calls `submit`, which returns the new mission's key. Its base commit is pinned meanwhile. */
export async function withValidatedReplay(
  coordinator: CoordinatorContext,
  { caller }: CallerRequest,
  parentKey: string,
  { changes, ...options }: ReplayOptions & { changes: ReplayRequest },
  submit: (input: ReplayInput) => Promise<string>,
): Promise<string> {
  assertCallerMayAllow(caller, changes);
  const parent = await getMissionOrThrow(coordinator.blotter.queries, parentKey);
  await assertCallerOwnsMission(coordinator.blotter.queries, parent, caller);
  assertReplayable(parent);
  const plan = await planReplay(coordinator, caller, parent, changes);
  // Each replay inherits the granted capabilities and `allow` until an agent changes the offer.
  const keepsPrivileges = caller.role === 'operator' || !plan.hasChangedOffer;
  const capabilities = keepsPrivileges ? parent.offer.capabilities : [];
  const { allow, ...unprivilegedOffer } = plan.validatedOffer;
  const validatedOffer = keepsPrivileges ? plan.validatedOffer : unprivilegedOffer;
  const author = { ...toTriggerFields(caller), purpose: 'replay' as const, capabilities };
  return withReplayBase(coordinator, parent, plan, (replayBase) =>
    submit({
      ...options,
      replay: { key: plan.key, validatedOffer, hiddenBlob: plan.hiddenBlob, ...replayBase },
      author,
    }),
  );
}

/** Appends a validated replay, and returns its key. For a retry or a reused duplicate, returns the existing key. */
export async function appendRequestedReplay(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  request: CallerRequest,
  parentKey: string,
  { replay, author, reuse, ifDecisionTag }: ReplayInput,
): Promise<string> {
  const duplicateKey = reuse
    ? findDuplicateOffer(transaction.listActiveMissions(), request.caller, replay.validatedOffer, parentKey)
    : undefined;
  const existingKey = (await findEventByIdempotencyKey(transaction, request))?.mission ?? duplicateKey;
  if (existingKey) return existingKey;
  const parent = await getMissionOrThrow(transaction, parentKey);
  assertDecisionTag(parent, ifDecisionTag);
  const weakened = await findWeakening(transaction, parent, { ...replay.validatedOffer, ...author });
  appendReplay(coordinator, transaction, parent, { ...replay, weakened }, author, request.id);
  return replay.key;
}

export async function appendRevision(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  parent: Mission,
): Promise<void> {
  const { trigger, by, label, capabilities, revisions, landingTry } = parent.offer;
  const validatedOffer = { ...toValidatedOffer(parent.offer), revisions: revisions - 1 };
  const revision = { key: await generateMissionKey(transaction), validatedOffer, base: getBranchTip(parent) };
  const author = { trigger, by, label, capabilities, ...(landingTry && { landingTry }) };
  appendReplay(coordinator, transaction, parent, revision, { ...author, purpose: 'revision' });
}
