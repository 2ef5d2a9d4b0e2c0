import { ServiceError } from '../../common/errors.ts';
import { listCriteriaWarnings } from '../../domain/criteria/criteria-lint.ts';
import type { Caller, OfferRequest } from '../../domain/mission/offer.ts';
import { assertNoSecrets } from '../../domain/mission/offer-secrets.ts';
import type { CoordinatorContext } from '../context.ts';
import { loadHiddenChecks, serializeHiddenChecks } from './hidden-checks.ts';
import {
  assertNoHiddenPaths,
  listCheckPaths,
  normalizeCriteria,
  parseCriteria,
  type ValidatedOffer,
} from './offer-validation.ts';

type HiddenCriteria = OfferRequest['hiddenCriteria'];

/** `hiddenBlob` is the content that `validatedOffer.hidden` references, unless the blotter has it already. */
export type OfferWithHiddenBlob = { validatedOffer: ValidatedOffer; hiddenBlob?: string };

/** Validates `hiddenCriteria` as criteria are validated, and adds their reference to `validatedOffer`. */
export function applyHiddenCriteria(
  coordinator: CoordinatorContext,
  caller: Caller,
  validatedOffer: ValidatedOffer,
  hiddenCriteria: HiddenCriteria,
): OfferWithHiddenBlob {
  const text = normalizeCriteria(hiddenCriteria);
  if (text.trim() === '') return { validatedOffer };
  assertNoSecrets({ hiddenCriteria: text }, coordinator.redact);
  const { checks } = parseCriteria([text], validatedOffer);
  if (checks.length === 0) {
    const message = '`hiddenCriteria` has no CHECK clause. No doer or reviewer reads its prose.';
    throw new ServiceError('invalid', 'no-checks', message, 'Write clauses such as “CHECK: run npm test”.');
  }
  assertNoHiddenPaths(coordinator, listCheckPaths(checks));
  const { reference, content } = serializeHiddenChecks(coordinator, caller, checks, validatedOffer.workspace);
  return { validatedOffer: { ...validatedOffer, hidden: reference }, hiddenBlob: content };
}

/** Adds a parent's `hidden` checks, with their owner, to the offer of its replay, whose workspace may be another. */
export async function inheritHiddenChecks(
  coordinator: CoordinatorContext,
  replayOffer: ValidatedOffer,
  hidden: ValidatedOffer['hidden'],
): Promise<OfferWithHiddenBlob> {
  const validatedOffer = { ...replayOffer, ...(hidden && { hidden }) };
  const paths = listCheckPaths(await loadHiddenChecks(coordinator, validatedOffer));
  assertNoHiddenPaths(coordinator, paths, 'The file of a hidden check');
  return { validatedOffer };
}

/** These quote `hiddenCriteria`, so they belong only in the response to the request that has it. */
export const listHiddenCriteriaWarnings = (hiddenCriteria: HiddenCriteria): string[] =>
  listCriteriaWarnings([normalizeCriteria(hiddenCriteria)]);
