import { join, sqltag as sql } from '@prisma/client/runtime/client';
import type { BlotterEvent, Outcome } from '../../domain/events/events.ts';
import { applyEvent, applySettlement } from '../../domain/events/mission-reducer.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { scanTable } from '../database/table-scan.ts';
import type { Event as EventRow, PageLine } from '../generated/sqlite/client.ts';
import { parseEventRow } from './select-rows.ts';

const MISSIONS_PER_BATCH = 50;

/** The event rows and the page line of one mission. `seq` is the seq of its offer event. */
export type MissionHistory = { seq: number; key: string; rows: EventRow[]; line: PageLine | undefined };

export function groupBy<Item, Key>(items: readonly Item[], getKey: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const group = groups.get(getKey(item));
    if (group) group.push(item);
    else groups.set(getKey(item), [item]);
  }
  return groups;
}

/** Yields every mission's history in offer order, in batches, so folding them all takes constant memory. */
export async function* scanHistories(db: DatabaseClient): AsyncGenerator<MissionHistory[]> {
  const offers = scanTable<{ seq: number; key: string }>(db, {
    table: 'Event',
    key: ['seq'],
    columns: sql`"seq", "mission" AS "key"`,
    where: sql`"kind" = 'offer'`,
    batchSize: MISSIONS_PER_BATCH,
  });
  for await (const batch of offers) {
    const keys = join(batch.map(({ key }) => key));
    const seqs = join(batch.map(({ seq }) => seq));
    const events = await db.$queryRaw<
      EventRow[]
    >`SELECT * FROM "Event" WHERE "mission" IN (${keys}) ORDER BY "mission", "seq"`;
    const lines = await db.$queryRaw<PageLine[]>`SELECT * FROM "PageLine" WHERE "seq" IN (${seqs})`;
    const rowsByMission = groupBy(events, ({ mission }) => mission);
    yield batch.map(({ seq, key }) => ({
      seq,
      key,
      rows: rowsByMission.get(key) ?? [],
      line: lines.find((line) => line.seq === seq),
    }));
  }
}

/** Called with the mission's state before each event after the offer, and once more at the end with no event. */
type FoldObserver = (mission: Mission, nextEvent: BlotterEvent | undefined) => void;

const applyPageLine = (mission: Mission, { page, outcome, reason, payee }: PageLine): Mission =>
  applySettlement(mission, { page, outcome: outcome as Outcome, reason, paid: payee !== null });

/** Folds a mission's events, and applies its page line at the position of the page event in the chain. */
export function foldHistory({ key, rows, line }: MissionHistory, observe?: FoldObserver): Mission {
  const [offer, ...laterEvents] = rows.map(parseEventRow);
  if (!offer) throw new Error(`${key} has no events`);
  let mission = applyEvent(undefined, offer);
  for (const nextEvent of [...laterEvents, undefined]) {
    observe?.(mission, nextEvent);
    if (line && !mission.settlement && line.page < (nextEvent?.seq ?? Infinity)) mission = applyPageLine(mission, line);
    if (nextEvent) mission = applyEvent(mission, nextEvent);
  }
  return mission;
}
