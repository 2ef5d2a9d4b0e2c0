// The Station loads this file, so it imports nothing.

/** The decision tag of a mission that has no ruling, replay or decided card. */
export const UNDECIDED_TAG = 'undecided';

type MissionDecisions = {
  ruling: { verdict: string; by: string; note: string | null } | null;
  replay: string | null;
  card: { decision: string; by: string } | null;
};

/** One sentence each for the latest ruling, the card's decision and the latest replay. */
export function describeDecisions({ ruling, replay, card }: MissionDecisions): string {
  return [
    ruling && `It was ${ruling.verdict} by ${ruling.by}${ruling.note ? ` (${ruling.note})` : ''}.`,
    card && `Its approval card was ${card.decision} by ${card.by}.`,
    replay && `It was replayed as ${replay}.`,
  ]
    .filter(Boolean)
    .join(' ');
}
