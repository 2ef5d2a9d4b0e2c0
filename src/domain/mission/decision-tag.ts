import { ServiceError } from '../../common/errors.ts';
import { sha256 } from '../events/hash-chain.ts';
import { describeDecisions, UNDECIDED_TAG } from './decisions.ts';
import type { Mission } from './mission.ts';

/** An opaque value, like an ETag, that changes when the mission is ruled on, replayed or superseded, or its card is decided. */
export function computeDecisionTag({ ruling, replay, card, cleared }: Mission): string {
  if (!ruling && !replay && !card && !cleared) return UNDECIDED_TAG;
  return sha256(JSON.stringify([ruling, replay, card, cleared])).slice(0, 16);
}

/** Call inside the commit, after the check for an idempotent retry. An undefined `expectedTag` is no precondition. */
export function assertDecisionTag(mission: Mission, expectedTag: string | undefined): void {
  if (expectedTag === undefined || expectedTag === computeDecisionTag(mission)) return;
  throw new ServiceError(
    'conflict',
    'decision-changed',
    `${mission.key} changed after it was read, so nothing was recorded. ${describeDecisions(mission)}`.trim(),
    'Read the mission again, then repeat the request if it still applies.',
  );
}
