import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import type { StoredHarness } from '../../domain/events/events.ts';
import { CRITIC_ROLE } from '../../domain/settlement/review.ts';
import type { CoordinatorContext } from '../context.ts';

/** Stores the current harness texts as blobs, so that every host runs the mission with identical texts. */
export function storeCurrentHarness(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  kind: string,
): StoredHarness {
  const { stamp, template, constitution, rubric, lenses } = coordinator.harness.getCurrent(kind);
  const storeLensReviewers = () =>
    lenses.map(({ name, brief }) => ({ seat: `lens:${name}`, brief: transaction.storeBlob(brief) }));
  return {
    stamp,
    version: coordinator.version,
    template: transaction.storeBlob(template),
    constitution: transaction.storeBlob(constitution),
    rubric: transaction.storeBlob(rubric),
    reviewers: coordinator.isCriticEnabled ? [{ seat: CRITIC_ROLE, brief: null }, ...storeLensReviewers()] : [],
  };
}
