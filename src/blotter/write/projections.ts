import { isDeepStrictEqual } from 'node:util';
import {
  computeCounters,
  computeProvisionalLine,
  getMissionLists,
  getMissionOutcome,
  MISSION_LIST_NAMES,
  type MissionListName,
} from '../../domain/events/projection.ts';
import { getLanding } from '../../domain/landing/landing-state.ts';
import { getMissionStatus, type Mission } from '../../domain/mission/mission.ts';
import { isMissionActive } from '../../domain/settlement/matching.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { insertRows } from '../database/insert-rows.ts';
import { buildSearchText, toWordRows } from '../read/search.ts';

export type MissionChange = { before: Mission | undefined; after: Mission };

const MUTABLE_COLUMNS = ['status', 'active', 'state', 'landing', 'outcome'];

export const toMissionRow = (mission: Mission) => ({
  seq: mission.seq,
  key: mission.key,
  status: getMissionStatus(mission),
  by: mission.offer.by,
  active: isMissionActive(mission),
  search: buildSearchText(mission),
  state: JSON.stringify(mission),
  landing: getLanding(mission)?.state ?? null,
  outcome: getMissionOutcome(mission),
});

export function toListingRows(mission: Mission) {
  const { booking, landing, mergedAt } = mission;
  const times: Partial<Record<MissionListName, string | null>> = {
    attention: landing?.at ?? booking?.at,
    applied: landing?.state === 'landed' ? landing.at : mergedAt,
  };
  return getMissionLists(mission).map((list) => ({ list, seq: mission.seq, at: times[list] ?? '' }));
}

function toProvisionalRows(mission: Mission) {
  const row = computeProvisionalLine(mission);
  return row ? [row] : [];
}

/** Updates every projection table for the missions in `changes`. */
export async function updateProjections(db: DatabaseClient, changes: readonly MissionChange[]): Promise<void> {
  await insertRows(
    db,
    'Mission',
    changes.map(({ after }) => toMissionRow(after)),
    `ON CONFLICT ("seq") DO UPDATE SET ${MUTABLE_COLUMNS.map((column) => `"${column}" = excluded."${column}"`)}`,
  );
  await insertRows(
    db,
    'Word',
    changes.flatMap(({ before, after }) => (before ? [] : toWordRows(after))),
  );

  const provisionals = diffProjectionRows(changes, toProvisionalRows);
  if (provisionals.staleSeqs.length > 0)
    await db.provisional.deleteMany({ where: { seq: { in: provisionals.staleSeqs } } });
  await insertRows(db, 'Provisional', provisionals.rows);

  const listings = diffProjectionRows(changes, toListingRows);
  if (listings.staleSeqs.length > 0) {
    await db.listing.deleteMany({
      where: { list: { in: [...MISSION_LIST_NAMES] }, seq: { in: listings.staleSeqs } },
    });
  }
  await insertRows(db, 'Listing', listings.rows);

  const deltas = new Map<string, number>();
  const accumulateDeltas = (mission: Mission | undefined, sign: number) => {
    for (const [name, value] of Object.entries(mission ? computeCounters(mission) : {})) {
      deltas.set(name, (deltas.get(name) ?? 0) + sign * value);
    }
  };
  for (const { before, after } of changes) {
    accumulateDeltas(before, -1);
    accumulateDeltas(after, 1);
  }
  await incrementCounters(db, deltas);
}

export function incrementCounters(db: DatabaseClient, deltas: Iterable<[string, number]>): Promise<void> {
  const rows = [...deltas].filter(([, value]) => value !== 0).map(([name, value]) => ({ name, value }));
  return insertRows(
    db,
    'Tally',
    rows,
    'ON CONFLICT ("name") DO UPDATE SET "value" = "Tally"."value" + excluded."value"',
  );
}

/** Returns the seqs of missions whose existing rows must be deleted, and the rows to insert. */
function diffProjectionRows<Row>(changes: readonly MissionChange[], toRows: (mission: Mission) => Row[]) {
  const staleSeqs: number[] = [];
  const rows: Row[] = [];
  for (const { before, after } of changes) {
    const oldRows = before ? toRows(before) : [];
    const newRows = toRows(after);
    if (isDeepStrictEqual(oldRows, newRows)) continue;
    if (oldRows.length > 0) staleSeqs.push(after.seq);
    rows.push(...newRows);
  }
  return { staleSeqs, rows };
}
