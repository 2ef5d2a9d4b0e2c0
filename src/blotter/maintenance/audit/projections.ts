import { isDeepStrictEqual } from 'node:util';
import { join } from '@prisma/client/runtime/client';
import { computeCounters, computeProvisionalLine, MISSION_LIST_NAMES } from '../../../domain/events/projection.ts';
import type { Mission } from '../../../domain/mission/mission.ts';
import type { DatabaseClient } from '../../database/connection.ts';
import type { Listing, Mission as MissionRow, Provisional, Word } from '../../generated/sqlite/client.ts';
import { groupBy } from '../../read/mission-histories.ts';
import { toWordRows } from '../../read/search.ts';
import { toListingRows, toMissionRow } from '../../write/projections.ts';
import type { FaultReporter } from './faults.ts';

/** `afterLastEvent` may lack the settlement that `mission` has, because end of day does not update `Mission` rows. */
export type FoldedMission = { mission: Mission; afterLastEvent: Mission };

const REBUILD_HINT = '(`xmesh verify --rebuild` rebuilds it)';

/** Compares the projections with the fold: per batch of missions, and then by table totals. */
export function createProjectionCheck(db: DatabaseClient, reportFault: FaultReporter) {
  const expectedCounters = new Map<string, number>();
  const comparedRowCounts = { Mission: 0, Word: 0, Provisional: 0, Listing: 0 };

  function compareRows(
    table: keyof typeof comparedRowCounts,
    { key }: Mission,
    stored: object[] = [],
    ...acceptedRowSets: object[][]
  ): void {
    comparedRowCounts[table] += stored.length;
    if (!acceptedRowSets.some((rows) => isDeepStrictEqual(stored, rows)))
      reportFault(`the projection ${table} differs from the events of ${key} ${REBUILD_HINT}`);
  }

  async function checkBatch(batch: readonly FoldedMission[]): Promise<void> {
    if (batch.length === 0) return;
    const seqs = join(batch.map(({ mission }) => mission.seq));
    const groupBySeq = <Row extends { seq: number }>(rows: Row[]) => groupBy(rows, ({ seq }) => seq);
    const missions = groupBySeq(await db.$queryRaw<MissionRow[]>`SELECT * FROM "Mission" WHERE "seq" IN (${seqs})`);
    const words = groupBySeq(
      await db.$queryRaw<Word[]>`SELECT * FROM "Word" WHERE "seq" IN (${seqs}) ORDER BY "seq", "word"`,
    );
    const provisionals = groupBySeq(
      await db.$queryRaw<Provisional[]>`SELECT * FROM "Provisional" WHERE "seq" IN (${seqs})`,
    );
    const listings = groupBySeq(
      await db.$queryRaw<Listing[]>`SELECT * FROM "Listing"
        WHERE "list" IN (${join([...MISSION_LIST_NAMES])}) AND "seq" IN (${seqs}) ORDER BY "list"`,
    );
    for (const { mission, afterLastEvent } of batch) {
      const { seq } = mission;
      const provisional = computeProvisionalLine(mission);
      const expectedListings = toListingRows(mission).sort((left, right) => left.list.localeCompare(right.list));
      compareRows('Mission', mission, missions.get(seq), [toMissionRow(afterLastEvent)], [toMissionRow(mission)]);
      compareRows('Word', mission, words.get(seq), toWordRows(mission));
      compareRows('Provisional', mission, provisionals.get(seq), provisional ? [provisional] : []);
      compareRows('Listing', mission, listings.get(seq), expectedListings);
      for (const [name, value] of Object.entries(computeCounters(mission)))
        expectedCounters.set(name, (expectedCounters.get(name) ?? 0) + value);
    }
  }

  async function checkTotals(): Promise<void> {
    const counts = {
      Mission: await db.mission.count(),
      Word: await db.word.count(),
      Provisional: await db.provisional.count(),
      Listing: await db.listing.count(),
    };
    for (const table of ['Mission', 'Word', 'Provisional', 'Listing'] as const) {
      if (counts[table] !== comparedRowCounts[table])
        reportFault(`the projection ${table} has rows that no events account for ${REBUILD_HINT}`);
    }
    const stored = new Map((await db.tally.findMany()).map(({ name, value }) => [name, value]));
    for (const name of new Set([...stored.keys(), ...expectedCounters.keys()])) {
      const actual = stored.get(name) ?? 0;
      const expected = expectedCounters.get(name) ?? 0;
      if (actual !== expected)
        reportFault(`the projection Tally has ${actual} for ${name}; expected ${expected} ${REBUILD_HINT}`);
    }
  }

  return { checkBatch, checkTotals };
}
