import { isDeepStrictEqual } from 'node:util';
import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { listActiveStandingGrants } from '../../domain/events/standing-grants.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { Caller, Offer, OfferRequest } from '../../domain/mission/offer.ts';
import { findRepository } from '../../git/git-runner.ts';
import { deleteBaseRef, getCheckedOutBranch } from '../../git/repository.ts';
import { createMissionBlock } from '../../mesh/blocks/mission-blocks.ts';
import { assertCallerMayAllow, type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import type { CoordinatorContext } from '../context.ts';
import { applyHiddenCriteria, type OfferWithHiddenBlob } from './hidden-criteria.ts';
import { generateMissionKey, type ValidatedOffer, validateOffer } from './offer-validation.ts';

/** The lineage fields of an offer that continues no other mission. */
export const EMPTY_LINEAGE = {
  base: null,
  origin: null,
  parent: null,
  host: null,
  failure: null,
  inherited: [],
  capabilities: [],
} satisfies Partial<Offer>;

/** The trigger derives from the caller's credential, and is fixed when the offer is created. */
export const toTriggerFields = ({ name, role, label }: Caller): Pick<Offer, 'trigger' | 'by' | 'label'> => ({
  trigger: role === 'agent' ? 'agent' : 'human',
  by: name,
  label,
});

/** Whether the mission fills in a worktree of a repository on the coordinator's host. */
export const isLocalWorktree = ({ isolation, place }: ValidatedOffer): boolean =>
  isolation === 'worktree' && place === 'desk';

export type PlannedMission = { key: string; validatedOffer: ValidatedOffer };

/** Calls `record`, and deletes the mission's base ref if its offer is a duplicate or is rejected. */
export async function withBaseRefCleanup<Result>(
  { blotter }: CoordinatorContext,
  { key, validatedOffer }: PlannedMission,
  record: () => Promise<Result>,
): Promise<Result> {
  try {
    return await record();
  } finally {
    if (isLocalWorktree(validatedOffer) && !(await blotter.queries.findMission(key)))
      await deleteBaseRef(validatedOffer.workspace, key);
  }
}

/** A capture of the workspace's current state. Null if the mission does not start from it. */
export const captureCheckoutBase = async (
  { workingCopies }: CoordinatorContext,
  { key, validatedOffer }: PlannedMission,
): Promise<string | null> =>
  isLocalWorktree(validatedOffer) && validatedOffer.after === null
    ? workingCopies.captureBase(validatedOffer.workspace, key)
    : null;

/** The `targetBranch` field of an offer that is created now. A chained mission inherits that of its `predecessor`. */
export function toTargetBranchField(
  validatedOffer: ValidatedOffer,
  predecessor?: Mission | null,
): Pick<Offer, 'targetBranch'> {
  const repository = isLocalWorktree(validatedOffer) ? findRepository(validatedOffer.workspace) : null;
  return repository ? { targetBranch: predecessor?.offer.targetBranch ?? getCheckedOutBranch(repository) } : {};
}

export function appendOffer(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  key: string,
  validatedOffer: Omit<Offer, 'agentMaxUsd'>,
  naturalKey?: string,
): void {
  const standingGrants = listActiveStandingGrants(transaction.registry).filter(
    ({ workspace }) => workspace === validatedOffer.workspace,
  );
  const capabilities = [
    ...new Set([...validatedOffer.capabilities, ...standingGrants.map(({ capability }) => capability)]),
  ];
  const offer = { ...validatedOffer, capabilities, agentMaxUsd: coordinator.budget.missionMaxUsd };
  const parent = offer.parent ? transaction.getCachedMission(offer.parent) : undefined;
  const block = createMissionBlock(coordinator.identity, {
    step: 'offer',
    mission: key,
    room: offer.room ?? key,
    at: transaction.nowMs,
    parents: parent ? [parent.block] : [],
    focus: offer.intent,
    commitment: offer.criteria,
    data: { mission: key, ask: sha256(JSON.stringify([offer.intent, offer.criteria])) },
  });
  transaction.append(key, { kind: 'offer', offer, block }, naturalKey ?? `offer:${key}`);
}

/** The key of the caller's open mission with the same offer fields, if there is one. */
export function findDuplicateOffer(
  missions: Iterable<Mission>,
  caller: Caller,
  validatedOffer: ValidatedOffer,
  parent: string | null,
) {
  const { trigger, by } = toTriggerFields(caller);
  const { workspace, checks, inPlaceReason, ...comparedFields } = validatedOffer;
  // Per-mission workspace paths always differ, so they are excluded from the comparison.
  const expectedFields = Object.entries({
    ...comparedFields,
    allow: validatedOffer.allow,
    hidden: validatedOffer.hidden,
    feedback: validatedOffer.feedback,
    ...(validatedOffer.place !== 'own' && { workspace }),
    trigger,
    by,
    parent,
  });
  for (const { key, offer, ending, booking } of missions) {
    if (booking || ending?.kind === 'withdrawal' || offer.intent !== validatedOffer.intent) continue;
    if (expectedFields.every(([field, value]) => isDeepStrictEqual(offer[field as keyof Offer], value))) return key;
  }
  return undefined;
}

/** Validates the request of `caller` for a mission that continues no other. */
export async function validateNewOffer(
  coordinator: CoordinatorContext,
  caller: Caller,
  key: string,
  offerRequest: OfferRequest,
): Promise<OfferWithHiddenBlob> {
  assertCallerMayAllow(caller, offerRequest);
  const validatedOffer = await validateOffer(coordinator, key, offerRequest);
  return applyHiddenCriteria(coordinator, caller, validatedOffer, offerRequest.hiddenCriteria);
}

/** Records an offer, and returns its mission's key. With `reuseDuplicate`, returns an equal open mission's key. */
export async function createOffer(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  offerRequest: OfferRequest,
  reuseDuplicate = false,
): Promise<string> {
  const { blotter, mesh } = coordinator;
  const key = await generateMissionKey(blotter.queries);
  const { validatedOffer, hiddenBlob } = await validateNewOffer(coordinator, request.caller, key, offerRequest);
  const placement = mesh.rooms.routeOffer(validatedOffer);
  const predecessor = validatedOffer.after ? await blotter.queries.findMission(validatedOffer.after) : null;
  return withBaseRefCleanup(coordinator, { key, validatedOffer }, async () => {
    const base = await captureCheckoutBase(coordinator, { key, validatedOffer });
    return blotter.commit(async (transaction) => {
      const duplicateKey = reuseDuplicate
        ? findDuplicateOffer(transaction.listActiveMissions(), request.caller, validatedOffer, null)
        : undefined;
      const existingKey = (await findEventByIdempotencyKey(transaction, request))?.mission ?? duplicateKey;
      if (existingKey) return existingKey;
      const offerFields = {
        ...validatedOffer,
        ...EMPTY_LINEAGE,
        ...placement,
        ...toTriggerFields(request.caller),
        ...toTargetBranchField(validatedOffer, predecessor),
        base,
        purpose: 'offer' as const,
      };
      if (hiddenBlob) transaction.storeBlob(hiddenBlob);
      appendOffer(coordinator, transaction, key, offerFields, request.id);
      return key;
    });
  });
}
