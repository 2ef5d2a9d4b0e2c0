import { empty, join, type Sql, sqltag as sql } from '@prisma/client/runtime/client';
import type { EventBody } from '../../domain/events/events.ts';
import { toEventPayload } from '../../domain/events/mission-reducer.ts';
import type { MissionListName } from '../../domain/events/projection.ts';
import type { Dispatch, Mission } from '../../domain/mission/mission.ts';
import type { DatabaseClient } from '../database/connection.ts';
import type { ModelRow } from '../database/insert-rows.ts';
import type { EvidenceStep } from '../write/transaction.ts';
import type { ActiveStateCache } from './active-state-cache.ts';
import type { BlobCache } from './blob-cache.ts';
import { type DispatchCostTotals, sumDispatchCostsSince } from './dispatch-costs.ts';
import { type MissionFilter, selectFilteredMissions } from './mission-filter.ts';
import { type StoredEvent, selectEvent, selectEvents, selectMission, selectMissionsBySeq } from './select-rows.ts';

/** Selects up to `limit` items whose seq is less than `before`, newest first. */
export type SeqRange = { limit: number; before: number };
const MAX_SEQ = 2 ** 31 - 1;
export const createNewestRange = (limit: number): SeqRange => ({ limit, before: MAX_SEQ });

const PROVISIONAL_BREAK_SEQS = sql`SELECT "seq" FROM "Provisional" p WHERE "outcome" = 'break' AND "queues" AND NOT EXISTS
  (SELECT 1 FROM "Provisional" r WHERE r."parent" = p."key" AND r."outcome" <> 'no-counterparty')`;

const buildOptionalClause = <Value>(value: Value | undefined, buildClause: (value: Value) => Sql): Sql =>
  value ? buildClause(value) : empty;

/** Read-only queries. Each uses an index or a small projection, so its cost does not grow with the blotter. */
export interface BlotterQueries {
  findMission(key: string): Promise<Mission | undefined>;
  listMissions(filter: MissionFilter, range: SeqRange): Promise<Mission[]>;
  listMissionsInList(list: MissionListName, range: SeqRange): Promise<Mission[]>;
  /** `since` applies to the lists that record a time: `attention` and `applied`. */
  countMissionsInList(list: MissionListName, since?: string): Promise<number>;
  /** `since` is an ISO 8601 lower bound on the booking time. */
  listMissionsNeedingAttention(since: string, limit: number): Promise<Mission[]>;
  /** The missions that were landed or merged at or after `since`, and not undone. */
  listAppliedMissions(since: string, limit: number): Promise<Mission[]>;
  /** Excludes breaks with a replay that has an outcome, since the next page will not queue them. */
  listProvisionalBreaks(limit: number): Promise<Mission[]>;
  countProvisionalBreaks(): Promise<number>;
  /** Sums the dispatches that ended at or after `since`. Its cost grows with their number only. */
  sumDispatchCosts(since: string): Promise<DispatchCostTotals>;
  findEvent(naturalKey: string): Promise<StoredEvent | undefined>;
  findEventBySeq(seq: number): Promise<StoredEvent | undefined>;
  /** Returns the events of mission `key`, oldest first. */
  listMissionEvents(key: string): Promise<StoredEvent[]>;
  listEventsByKind(kind: EventBody['kind'], range: SeqRange): Promise<StoredEvent[]>;
  listEventsAfter(seq: number, limit: number, kinds?: readonly EventBody['kind'][]): Promise<StoredEvent[]>;
  /** Builds each ledger entry from its `dispatch-opened`, `session` and `dispatch-closed` events. */
  listDispatches(range: SeqRange): Promise<(Dispatch & { task: string | null })[]>;
  listPageLines(page: number, range: SeqRange, filter?: 'matched in a standing room'): Promise<ModelRow<'PageLine'>[]>;
  /** Returns the evidence steps of mission `key` whose number is greater than `after` (default 0). */
  listSteps(key: string, after?: number): Promise<EvidenceStep[]>;
  /** Returns the evidence steps of all missions whose row id is greater than `id`. */
  listStepsAfter(id: number, limit: number): Promise<ModelRow<'Step'>[]>;
  /** Throws if no blob has this hash. */
  getBlob(hash: string): Promise<Uint8Array>;
  /** Returns a blob decoded as UTF-8. */
  getBlobText(hash: string): Promise<string>;
  /** Returns the counters whose name starts with `family`. `subject` has the remaining segments of the name. */
  listCounters(family: string): Promise<{ subject: string[]; value: number }[]>;
  /** Returns the stored response to the idempotent request `id`. */
  findResponse(id: string): Promise<ModelRow<'Answer'> | null>;
  /** Returns the seq of the last event that the consumer `name` has processed. */
  getCursor(name: string): Promise<number | undefined>;
  listLeases(): Promise<ModelRow<'Lease'>[]>;
}

export function createBlotterQueries(
  db: DatabaseClient,
  activeState: ActiveStateCache,
  blobs: BlobCache,
): BlotterQueries {
  const listEventsByKind = (kind: EventBody['kind'], { limit, before }: SeqRange) =>
    selectEvents(db, sql`WHERE "kind" = ${kind} AND "seq" < ${before} ORDER BY "seq" DESC LIMIT ${limit}`);

  async function getBlob(hash: string): Promise<Uint8Array> {
    const content = blobs.get(hash) ?? (await db.blob.findUnique({ where: { hash } }))?.content;
    if (!content) throw new Error(`Blob ${hash} is not in the blotter.`);
    blobs.add(hash, content);
    return content;
  }

  return {
    findMission: async (key: string): Promise<Mission | undefined> =>
      activeState.active.get(key) ?? selectMission(db, key),

    listMissions: (filter: MissionFilter, range: SeqRange) => selectFilteredMissions(db, filter, range),

    listMissionsInList: (list: MissionListName, { limit, before }: SeqRange) =>
      selectMissionsBySeq(
        db,
        sql`SELECT "seq" FROM "Listing" WHERE "list" = ${list} AND "seq" < ${before} ORDER BY "seq" DESC LIMIT ${limit}`,
      ),

    countMissionsInList: (list: MissionListName, since?: string) =>
      db.listing.count({ where: { list, ...(since && { at: { gte: since } }) } }),

    listMissionsNeedingAttention: (since: string, limit: number) =>
      selectMissionsBySeq(
        db,
        sql`SELECT "seq" FROM "Listing" WHERE "list" = 'attention' AND "at" >= ${since} ORDER BY "at" DESC LIMIT ${limit}`,
      ),

    listAppliedMissions: (since: string, limit: number) =>
      selectMissionsBySeq(
        db,
        sql`SELECT "seq" FROM "Listing" WHERE "list" = 'applied' AND "at" >= ${since} ORDER BY "at" DESC LIMIT ${limit}`,
      ),

    listProvisionalBreaks: (limit: number) =>
      selectMissionsBySeq(db, sql`${PROVISIONAL_BREAK_SEQS} ORDER BY "seq" DESC LIMIT ${limit}`),

    async countProvisionalBreaks() {
      const [row] = await db.$queryRaw<
        { count: bigint }[]
      >`SELECT COUNT(*) AS "count" FROM (${PROVISIONAL_BREAK_SEQS}) b`;
      return Number(row?.count ?? 0);
    },

    sumDispatchCosts: (since: string) => sumDispatchCostsSince(db, since),

    findEvent: (naturalKey: string) => selectEvent(db, naturalKey),
    findEventBySeq: async (seq: number): Promise<StoredEvent | undefined> =>
      (await selectEvents(db, sql`WHERE "seq" = ${seq}`))[0],
    listMissionEvents: (key: string) => selectEvents(db, sql`WHERE "mission" = ${key} ORDER BY "seq"`),
    listEventsByKind,
    listEventsAfter: (seq: number, limit: number, kinds?: readonly EventBody['kind'][]) =>
      selectEvents(
        db,
        sql`WHERE "seq" > ${seq} ${buildOptionalClause(kinds, (eventKinds) => sql`AND "kind" IN (${join([...eventKinds])})`)} ORDER BY "seq" LIMIT ${limit}`,
      ),

    async listDispatches(range: SeqRange): Promise<(Dispatch & { task: string | null })[]> {
      const openedEvents = await listEventsByKind('dispatch-opened', range);
      if (openedEvents.length === 0) return [];
      const keys = openedEvents.flatMap(({ seq }) => [`session:${seq}`, `dispatch-closed:${seq}`]);
      const relatedEvents = await selectEvents(db, sql`WHERE "naturalKey" IN (${join(keys)})`);
      const bodies = new Map(relatedEvents.map(({ naturalKey, body }) => [naturalKey, body]));
      return openedEvents.flatMap(({ seq, at, mission, body }) => {
        if (body.kind !== 'dispatch-opened') return [];
        const sessionEvent = bodies.get(`session:${seq}`);
        const closedEvent = bodies.get(`dispatch-closed:${seq}`);
        const closing = closedEvent?.kind === 'dispatch-closed' ? toEventPayload(closedEvent) : null;
        const reportedSession = sessionEvent?.kind === 'session' ? sessionEvent.session : null;
        const session = closing ? closing.session : reportedSession;
        return { ...toEventPayload(body), id: seq, at, task: mission, session, closing };
      });
    },

    listPageLines: (page: number, { limit, before }: SeqRange, filter?: 'matched in a standing room') =>
      db.pageLine.findMany({
        where: { page, seq: { lt: before }, ...(filter && { outcome: 'matched', room: { not: null } }) },
        orderBy: { seq: 'desc' },
        take: limit,
      }),

    listSteps: (key: string, after = 0) =>
      db.$queryRaw<
        EvidenceStep[]
      >`SELECT "n", "at", "text" FROM "Step" WHERE "mission" = ${key} AND "n" > ${after} ORDER BY "n"`,
    listStepsAfter: (id: number, limit: number) =>
      db.step.findMany({ where: { id: { gt: id } }, orderBy: { id: 'asc' }, take: limit }),

    getBlob,
    getBlobText: async (hash: string): Promise<string> => new TextDecoder().decode(await getBlob(hash)),

    async listCounters(family: string): Promise<{ subject: string[]; value: number }[]> {
      const rows = await db.tally.findMany({ where: { name: { startsWith: `${family}|` } }, orderBy: { name: 'asc' } });
      return rows.map(({ name, value }) => ({ subject: name.split('|').slice(1), value }));
    },

    findResponse: (id: string) => db.answer.findUnique({ where: { id } }),
    getCursor: async (name: string) => (await db.cursor.findUnique({ where: { name } }))?.seq,
    listLeases: () => db.lease.findMany(),
  };
}
