import type { MissionView } from '../../../contract/mission-view.ts';
import { Badge } from '../labels.tsx';

/** Precedence: a queued break, the ruling, the settlement, then the provisional outcome. */
export function OutcomeBadge({
  mission: { queued, ruling, settlement, provisional, review, bookedAt },
}: {
  mission: MissionView;
}) {
  if (queued) return <Badge status="break" />;
  if (ruling) return <Badge status={ruling.verdict} />;
  if (settlement) return <Badge status={settlement.outcome} />;
  if (bookedAt && review.state === 'pending') return <Badge prefix="review" status="pending" />;
  return provisional && <Badge prefix="provisional" status={provisional.outcome} />;
}
