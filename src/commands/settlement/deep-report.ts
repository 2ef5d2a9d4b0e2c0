import { assertExplainable } from '../../domain/settlement/preconditions.ts';
import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { appendOffer, EMPTY_LINEAGE, toTriggerFields } from '../missions/offer.ts';
import { generateMissionKey } from '../missions/offer-validation.ts';

/** Offers the read-only mission that explains a break, and returns its key. Reuses one that is still running. */
export function requestDeepReport(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  key: string,
): Promise<string> {
  return coordinator.blotter.commit(async (transaction) => {
    const subject = await getMissionOrThrow(transaction, key);
    assertExplainable(subject);
    const activeReport = subject.deepReport && transaction.getCachedMission(subject.deepReport);
    const existingKey =
      (await findEventByIdempotencyKey(transaction, request))?.mission ??
      (activeReport && !activeReport.ending && activeReport.key);
    if (existingKey) return existingKey;

    const analystKey = await generateMissionKey(transaction);
    const { workspace, place, room } = subject.offer;
    const intent = `Explain why ${key} did not settle: which side does the artefact support, and which single resource change would have prevented the split?`;
    const offerFields = {
      intent,
      criteria: '',
      checks: [],
      workspace,
      place,
      maxUsd: null,
      after: null,
      revisions: 0,
      protect: [],
    };
    const lineage = { ...EMPTY_LINEAGE, parent: key, room, asked: [], lessons: [] };
    appendOffer(
      coordinator,
      transaction,
      analystKey,
      { ...offerFields, ...lineage, ...toTriggerFields(request.caller), isolation: 'none', purpose: 'deep' },
      request.id,
    );
    transaction.append(key, { kind: 'deep-report', analyst: analystKey }, `deep-report:${analystKey}`);
    return analystKey;
  });
}
