import { type CoordinatorContext, getMissionOrThrow } from '../../src/commands/context.ts';
import {
  computeHeldUntilMs,
  listUnexpiredCharges,
  sumCharges,
  sumReservationsByAccount,
} from '../../src/domain/budget/budget.ts';
import { toUsd } from '../../src/domain/budget/cost.ts';
import { toLedgerEntry } from '../../src/domain/budget/ledger.ts';
import type { Dispatch } from '../../src/domain/mission/mission.ts';
import { getBudgetLimitMicroUsd } from '../../src/scheduler/scheduler.ts';
import type { ApiContext, RouteHandlers } from '../context.ts';
import { readPaginated } from '../pagination.ts';

/** Lists each pair that has charges in the budget window, a reservation, or a tripped budget. */
export function listBudgetPairs(coordinator: CoordinatorContext) {
  const { charges: chargesByAccount, registry, active } = coordinator.blotter.activeState;
  const { windowMs } = coordinator.budget;
  const nowMs = Date.now();
  const reservedByAccount = sumReservationsByAccount(active.values(), (by) =>
    getBudgetLimitMicroUsd(coordinator, registry, by),
  );
  return [...new Set([...chargesByAccount.keys(), ...reservedByAccount.keys(), ...registry.tripped.keys()])].flatMap(
    (id) => {
      const [channel = '', ...pair] = id.split(' ');
      const charges = listUnexpiredCharges(chargesByAccount.get(id) ?? [], nowMs, windowMs);
      const reservedMicroUsd = reservedByAccount.get(id) ?? 0;
      if (charges.length === 0 && reservedMicroUsd === 0 && !registry.tripped.has(id)) return [];
      const limitMicroUsd = getBudgetLimitMicroUsd(
        coordinator,
        registry,
        pair.find((name) => registry.credentials.has(name)) ?? '',
      );
      const untilMs = computeHeldUntilMs({ charges, reservedMicroUsd, limitMicroUsd, nowMs, windowMs });
      return {
        channel,
        pair,
        spentUsd: toUsd(sumCharges(charges)),
        reservedUsd: toUsd(reservedMicroUsd),
        limitUsd: toUsd(limitMicroUsd),
        until: untilMs === null ? null : new Date(untilMs).toISOString(),
      };
    },
  );
}

/** Handlers for the dispatch ledger and the loop budget. */
export function createSpendHandlers({ coordinator }: ApiContext) {
  const { queries } = coordinator.blotter;
  return {
    budget: () => ({ windowMs: coordinator.budget.windowMs, pairs: listBudgetPairs(coordinator) }),
    async dispatches({ query }) {
      const { task } = query;
      const missionDispatches = task
        ? (await getMissionOrThrow(queries, task)).dispatches.map((entry) => ({ ...entry, task })).reverse()
        : null;
      const { items, next } = await readPaginated<Dispatch & { task: string | null }>(
        query,
        async (range) => missionDispatches?.filter(({ id }) => id < range.before) ?? queries.listDispatches(range),
        ({ id }) => id,
      );
      return { dispatches: items.map((entry) => toLedgerEntry(entry.task, entry)), next };
    },
  } satisfies Partial<RouteHandlers>;
}
