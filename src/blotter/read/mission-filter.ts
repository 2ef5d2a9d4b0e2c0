import { join, raw, type Sql, sqltag as sql } from '@prisma/client/runtime/client';
import type { Mission } from '../../domain/mission/mission.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { toDirectoryWord, tokenizeText } from './search.ts';
import { selectMissions, selectMissionsBySeq } from './select-rows.ts';

// Above this many index matches, scanning the newest missions is faster than sorting the matches.
const MAX_INDEX_MATCHES = 2000;
const FILTER_COLUMNS = ['landing', 'outcome', 'status', 'by'] as const;

export type MissionFilter = Partial<Record<(typeof FILTER_COLUMNS)[number], string>> & {
  /** Prefixes of words in the key or the intent. */
  q?: string;
  /** A normalized absolute path that is, or contains, the workspace. */
  repository?: string;
};

/** `seqs` selects the matching missions from an index. `condition` tests the mission `m`. */
type IndexedCondition = { seqs: Sql; condition: Sql };

// PostgreSQL's `text` type cannot store NUL or a lone surrogate.
const normalizeValue = (value: string): string => value.toLowerCase().replaceAll('\0', ' ').toWellFormed();

const buildColumnConditions = (filter: MissionFilter): IndexedCondition[] =>
  FILTER_COLUMNS.flatMap((column) => {
    const value = filter[column];
    if (!value) return [];
    const comparison = sql`${raw(`"${column}"`)} = ${normalizeValue(value)}`;
    return { seqs: sql`SELECT "seq" FROM "Mission" WHERE ${comparison}`, condition: sql`m.${comparison}` };
  });

function buildWordCondition(word: string): IndexedCondition {
  const prefix = Buffer.from(word);
  return {
    seqs: sql`SELECT "seq" FROM "Word" WHERE "word" >= ${prefix} AND "word" < ${Buffer.from([...prefix, 0xff])}`,
    condition: sql`m."search" LIKE ${`% ${word}%`}`,
  };
}

function buildDirectoryCondition(directory: string): IndexedCondition {
  const seqs = sql`SELECT "seq" FROM "Word" WHERE "word" = ${Buffer.from(toDirectoryWord(directory))}`;
  return { seqs, condition: sql`EXISTS (${seqs} AND "seq" = m."seq")` };
}

/** The seqs of the first of `conditions` that has at most `MAX_INDEX_MATCHES` index entries. */
async function findSelectiveSeqs(db: DatabaseClient, conditions: readonly IndexedCondition[]): Promise<Sql | null> {
  for (const { seqs } of conditions) {
    const overflowRows = await db.$queryRaw<unknown[]>`${seqs} LIMIT 1 OFFSET ${MAX_INDEX_MATCHES}`;
    if (overflowRows.length === 0) return sql`SELECT DISTINCT "seq" FROM (${seqs}) s`;
  }
  return null;
}

/** Selects up to `limit` missions that match every field of `filter` and whose seq is less than `before`, newest first. */
export async function selectFilteredMissions(
  db: DatabaseClient,
  filter: MissionFilter,
  { limit, before }: { limit: number; before: number },
): Promise<Mission[]> {
  const words = tokenizeText(filter.q ?? '').map(buildWordCondition);
  const directories =
    filter.repository && filter.repository !== '/' ? [buildDirectoryCondition(filter.repository)] : [];
  const conditions = [...words, ...buildColumnConditions(filter), ...directories];
  const where = join([sql`m."seq" < ${before}`, ...conditions.map(({ condition }) => condition)], ' AND ');
  // The index of one column or of one directory is already in seq order.
  const isOrdered = conditions.length === 1 && words.length === 0;
  const seqs = (isOrdered ? null : await findSelectiveSeqs(db, conditions)) ?? directories[0]?.seqs;
  if (!seqs) return selectMissions(db, sql`WHERE ${where} ORDER BY m."seq" DESC LIMIT ${limit}`);
  // SQLite keeps the left table of a CROSS JOIN in the outer loop.
  return selectMissionsBySeq(
    db,
    sql`SELECT d."seq" FROM (${seqs}) d CROSS JOIN "Mission" m
      WHERE m."seq" = d."seq" AND d."seq" < ${before} AND ${where} ORDER BY d."seq" DESC LIMIT ${limit}`,
  );
}
