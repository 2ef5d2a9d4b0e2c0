import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { isSuperseded } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { writeBaseRef } from '../../git/repository.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { withBaseRefCleanup } from './offer.ts';
import { generateMissionKey, toValidatedOffer } from './offer-validation.ts';
import { appendReplay } from './replay.ts';
import { getLineageChange } from './replay-base.ts';

const MAX_FAILURE_LENGTH = 16_000;

interface LandingReplayOptions {
  /** A commit of the target branch. */
  tip: string;
  /** Why the parent could not land, for the doer's prompt. */
  failure: string;
  /** Who queued the landing. */
  by: string;
  /** Runs in the commit that creates the replay. It does not run if a replay has superseded the parent already. */
  onCommit?(transaction: BlotterTransaction, replayKey: string): void | Promise<void>;
}

/** Replays `parent` on `tip` with its terms and privileges. Returns the key of the replay that supersedes it. */
export async function createLandingReplay(
  coordinator: CoordinatorContext,
  parent: Mission,
  { tip, failure, by, onCommit }: LandingReplayOptions,
): Promise<string> {
  const { offer } = parent;
  const key = await generateMissionKey(coordinator.blotter.queries);
  const replay = {
    key,
    validatedOffer: toValidatedOffer(offer),
    base: tip,
    seed: getLineageChange(parent),
    failure: truncateMiddle(coordinator.redact(failure), MAX_FAILURE_LENGTH),
  };
  const author = {
    trigger: offer.trigger,
    by: offer.by,
    label: offer.label,
    capabilities: offer.capabilities,
    purpose: 'replay' as const,
    landingTry: { n: (offer.landingTry?.n ?? 0) + 1, by },
  };
  return withBaseRefCleanup(coordinator, replay, async () => {
    await writeBaseRef(offer.workspace, key, tip);
    return coordinator.blotter.commit(async (transaction) => {
      const currentParent = await getMissionOrThrow(transaction, parent.key);
      if (currentParent.replay && isSuperseded(currentParent)) return currentParent.replay;
      await onCommit?.(transaction, key);
      appendReplay(coordinator, transaction, currentParent, replay, author);
      return key;
    });
  });
}
