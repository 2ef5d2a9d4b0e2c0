import { empty, join, sqltag as sql } from '@prisma/client/runtime/client';
import { toMicroUsd, toUsd } from '../../domain/budget/cost.ts';
import { DOER_ROLE } from '../../domain/mission/mission.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { selectEvents } from './select-rows.ts';

const EVENTS_PER_BATCH = 500;

/** `statedUsd` excludes the `unknownCount` dispatches whose cost is unknown (invariant 10). */
type CostTotal = { statedUsd: number; statedCount: number; unknownCount: number };
export type DispatchCostTotals = Record<'total' | 'fill' | 'review', CostTotal>;

function sumStatedCosts(amounts: readonly (number | null)[]): CostTotal {
  const statedAmounts = amounts.filter((usd) => usd !== null);
  return {
    statedUsd: toUsd(statedAmounts.reduce((sum, usd) => sum + toMicroUsd(usd), 0)),
    statedCount: statedAmounts.length,
    unknownCount: amounts.length - statedAmounts.length,
  };
}

/** Sums the dispatches that closed at or after `since`. `total` includes login probes, which belong to no mission. */
export async function sumDispatchCostsSince(db: DatabaseClient, since: string): Promise<DispatchCostTotals> {
  const amounts: Record<keyof DispatchCostTotals, (number | null)[]> = { total: [], fill: [], review: [] };
  for (let seqCondition = empty; ; ) {
    const batch = await selectEvents(
      db,
      sql`WHERE "kind" = 'dispatch-closed' ${seqCondition} ORDER BY "seq" DESC LIMIT ${EVENTS_PER_BATCH}`,
    );
    const closings = batch.flatMap(({ at, seq, body }) =>
      at >= since && body.kind === 'dispatch-closed' ? { ...body, seq } : [],
    );
    const oldestClosing = closings.at(-1);
    if (!oldestClosing) break;
    const costs = new Map(
      closings.flatMap(({ dispatch, cost, result }) => (result === 'refused' ? [] : [[dispatch, cost.usd] as const])),
    );
    const openings = await selectEvents(db, sql`WHERE "seq" IN (${join(closings.map(({ dispatch }) => dispatch))})`);
    for (const { seq, mission, body } of openings) {
      const usd = costs.get(seq);
      if (usd === undefined || body.kind !== 'dispatch-opened') continue;
      amounts.total.push(usd);
      if (mission) amounts[body.seat === DOER_ROLE ? 'fill' : 'review'].push(usd);
    }
    seqCondition = sql`AND "seq" < ${oldestClosing.seq}`;
  }
  return {
    total: sumStatedCosts(amounts.total),
    fill: sumStatedCosts(amounts.fill),
    review: sumStatedCosts(amounts.review),
  };
}
