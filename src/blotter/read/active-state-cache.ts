import { join, sqltag as sql } from '@prisma/client/runtime/client';
import { type BudgetCharge, getAccountId, listUnexpiredCharges } from '../../domain/budget/budget.ts';
import type { BlotterEvent } from '../../domain/events/events.ts';
import { GENESIS_HASH } from '../../domain/events/hash-chain.ts';
import { applyRegistryEvent, EMPTY_REGISTRY } from '../../domain/events/registry.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { isMissionActive } from '../../domain/settlement/matching.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { type StoredEvent, selectEvents, selectMissions } from './select-rows.ts';

const KEYS_PER_QUERY = 1000;

/** The changes of one transaction, passed to listeners once it is durable. */
export type BlotterCommit = {
  events: readonly StoredEvent[];
  missions: ReadonlyMap<string, Mission>;
  /** Keys of missions whose workflow receives this commit in an activity result, and so needs no signal. */
  notifiedKeys: ReadonlySet<string>;
  lastStepId: number;
};

export function extractCharge({ at, body }: BlotterEvent): { account: string; charge: BudgetCharge } | null {
  if (body.kind !== 'dispatch-closed' || !body.charge) return null;
  return { account: getAccountId(body.charge), charge: { atMs: Date.parse(at), microUsd: body.charge.microUsd } };
}

/** In-memory copy of the state that scheduling decisions read. Only committed changes are applied to it. */
export class ActiveStateCache {
  head = { seq: 0, hash: GENESIS_HASH };
  lastStepId = 0;
  registry = EMPTY_REGISTRY;
  readonly active = new Map<string, Mission>();
  readonly charges = new Map<string, BudgetCharge[]>();

  constructor(private readonly windowMs: number) {}

  async load(db: DatabaseClient): Promise<void> {
    const [head] = await selectEvents(db, sql`ORDER BY "seq" DESC LIMIT 1`);
    if (!head) return;
    this.head = { seq: head.seq, hash: head.hash };
    this.lastStepId = await selectLastStepId(db);
    const registryEvents = await selectEvents(db, sql`WHERE "mission" IS NULL ORDER BY "seq"`);
    this.registry = registryEvents.reduce(applyRegistryEvent, EMPTY_REGISTRY);
    for (const mission of await selectMissions(db, sql`WHERE m."active" = ${true} ORDER BY m."seq"`)) {
      this.active.set(mission.key, mission);
    }
    for (const event of (await this.loadRecentChargeEvents(db)).reverse()) this.recordCharge(event);
  }

  /**
   * Loads the events after `head`: those of other hosts, or of a commit whose acknowledgement was lost. Requires the
   * write lock.
   */
  async loadMissedCommit(db: DatabaseClient): Promise<BlotterCommit> {
    const events = await selectEvents(db, sql`WHERE "seq" > ${this.head.seq} ORDER BY "seq"`);
    const keys = [...new Set(events.flatMap(({ mission }) => mission ?? []))];
    const missions = new Map<string, Mission>();
    for (let start = 0; start < keys.length; start += KEYS_PER_QUERY) {
      const keyBatch = join(keys.slice(start, start + KEYS_PER_QUERY));
      for (const mission of await selectMissions(db, sql`WHERE m."key" IN (${keyBatch}) ORDER BY m."seq"`)) {
        missions.set(mission.key, mission);
      }
    }
    return { events, missions, notifiedKeys: new Set(), lastStepId: await selectLastStepId(db) };
  }

  applyCommit({ events, missions, lastStepId }: BlotterCommit): void {
    this.lastStepId = lastStepId;
    for (const event of events) {
      this.head = { seq: event.seq, hash: event.hash };
      if (event.mission === null) this.registry = applyRegistryEvent(this.registry, event);
      this.recordCharge(event);
    }
    for (const [key, mission] of missions) {
      if (isMissionActive(mission)) this.active.set(key, mission);
      else this.active.delete(key);
    }
  }

  private recordCharge(event: BlotterEvent): void {
    const accountCharge = extractCharge(event);
    if (!accountCharge) return;
    const { account, charge } = accountCharge;
    const previousCharges = this.charges.get(account) ?? [];
    const hasExpiredCharges =
      previousCharges[0] !== undefined && charge.atMs - previousCharges[0].atMs >= this.windowMs;
    const retainedCharges = hasExpiredCharges
      ? listUnexpiredCharges(previousCharges, charge.atMs, this.windowMs)
      : previousCharges;
    retainedCharges.push(charge);
    this.charges.set(account, retainedCharges);
  }

  /** Loads the `dispatch-closed` events in the budget window that have a charge, newest first. */
  private async loadRecentChargeEvents(db: DatabaseClient): Promise<StoredEvent[]> {
    const since = new Date(Date.now() - this.windowMs).toISOString();
    const closedDispatches = sql`FROM "Event" WHERE "kind" = 'dispatch-closed'`;
    const [lastExpired] = await db.$queryRaw<
      { seq: number }[]
    >`SELECT "seq" ${closedDispatches} AND "at" < ${since} ORDER BY "seq" DESC LIMIT 1`;
    const hasCharge = sql`"kind" = 'dispatch-closed' AND "body" NOT LIKE '%"charge":null}'`;
    return selectEvents(db, sql`WHERE ${hasCharge} AND "seq" > ${lastExpired?.seq ?? 0} ORDER BY "seq" DESC`);
  }
}

async function selectLastStepId(db: DatabaseClient): Promise<number> {
  const [lastRow] = await db.$queryRaw<{ id: number }[]>`SELECT "id" FROM "Step" ORDER BY "id" DESC LIMIT 1`;
  return lastRow?.id ?? 0;
}
