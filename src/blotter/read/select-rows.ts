import { type Sql, sqltag as sql } from '@prisma/client/runtime/client';
import type { BlotterEvent, EventBody, Outcome } from '../../domain/events/events.ts';
import { applySettlement } from '../../domain/events/mission-reducer.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { DatabaseClient, DatabaseProvider } from '../database/connection.ts';
import type { Event as EventRow } from '../generated/sqlite/client.ts';

export type StoredEvent = BlotterEvent & { hash: string; signature: string };

export const parseEventRow = ({ kind: _kind, body, ...row }: EventRow): StoredEvent => ({
  ...row,
  body: JSON.parse(body) as EventBody,
});

type MissionWithLineRow = {
  state: string;
  page: number | null;
  outcome: Outcome;
  reason: string | null;
  payee: string | null;
};

function parseMissionRow({ state, page, outcome, reason, payee }: MissionWithLineRow): Mission {
  const mission = JSON.parse(state) as Mission;
  // End of day inserts only `PageLine` rows, so the stored `state` may predate the mission's settlement.
  if (page === null || mission.settlement) return mission;
  return applySettlement(mission, { page: Number(page), outcome, reason, paid: payee !== null });
}

/** `clauses` is the SQL after the FROM clause, in which the `Mission` table has the alias `m`. */
export async function selectMissions(db: DatabaseClient, clauses: Sql): Promise<Mission[]> {
  const rows = await db.$queryRaw<MissionWithLineRow[]>`SELECT m."state", l."page", l."outcome", l."reason", l."payee"
    FROM "Mission" m LEFT JOIN "PageLine" l ON l."seq" = m."seq" ${clauses}`;
  return rows.map(parseMissionRow);
}

/** Selects the missions whose seq the subquery `seqs` returns, newest first. */
export const selectMissionsBySeq = (db: DatabaseClient, seqs: Sql): Promise<Mission[]> =>
  selectMissions(db, sql`WHERE m."seq" IN (${seqs}) ORDER BY m."seq" DESC`);

export const selectMission = async (db: DatabaseClient, key: string): Promise<Mission | undefined> =>
  (await selectMissions(db, sql`WHERE m."key" = ${key}`))[0];

export const selectEvents = async (db: DatabaseClient, clauses: Sql): Promise<StoredEvent[]> =>
  (await db.$queryRaw<EventRow[]>`SELECT * FROM "Event" ${clauses}`).map(parseEventRow);

export const selectEvent = async (db: DatabaseClient, naturalKey: string): Promise<StoredEvent | undefined> =>
  (await selectEvents(db, sql`WHERE "naturalKey" = ${naturalKey}`))[0];

export async function hasTable(db: DatabaseClient, provider: DatabaseProvider, table: string): Promise<boolean> {
  const rows = await (provider === 'sqlite'
    ? db.$queryRaw<unknown[]>`SELECT 1 FROM "sqlite_master" WHERE "name" = ${table}`
    : db.$queryRaw<unknown[]>`SELECT 1 WHERE to_regclass(${`"${table}"`}) IS NOT NULL`);
  return rows.length > 0;
}
