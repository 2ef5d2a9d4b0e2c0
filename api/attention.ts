import { formatLanding } from '../src/contract/mission-status.ts';
import { getLanding } from '../src/domain/landing/landing-state.ts';
import type { Mission } from '../src/domain/mission/mission.ts';
import { matchBooking } from '../src/domain/settlement/matching.ts';
import { toQueueEntry } from './views.ts';

const ATTENTION_WINDOW_MS = 7 * 24 * 60 * 60 * 1000;

/** The time of the oldest entry that the attention list shows. */
export const getAttentionStart = (): string => new Date(Date.now() - ATTENTION_WINDOW_MS).toISOString();

export function toAttentionItem(mission: Mission) {
  const { booking } = mission;
  const landing = getLanding(mission);
  if (landing) return { ...toQueueEntry(mission, formatLanding(landing)), kind: 'landing-failed' as const };
  if (booking?.status === 'root-cause') {
    return { ...toQueueEntry(mission, `${booking.cause}: ${booking.reason}`), kind: 'root-cause' as const };
  }
  return { ...toQueueEntry(mission, matchBooking(mission)?.reason), kind: 'unreviewed' as const };
}
