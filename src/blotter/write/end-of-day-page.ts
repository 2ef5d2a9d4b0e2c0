import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Outcome } from '../../domain/events/events.ts';
import { createPageLinesHasher } from '../../domain/events/hash-chain.ts';
import { formatCounterName } from '../../domain/events/projection.ts';
import { listCoveredAncestors } from '../../domain/settlement/supersession.ts';
import type { DatabaseClient } from '../database/connection.ts';
import type { PageLine } from '../generated/sqlite/client.ts';
import { loadAncestors } from './ancestors.ts';
import { incrementCounters } from './projections.ts';
import type { BlotterTransaction } from './transaction.ts';

// `hashPageLines` yields to the event loop after each batch of this many lines.
const LINES_PER_BATCH = 2000;

type OutcomeGroup = { outcome: Outcome; payee: string | null; critic: string | null; lines: bigint };

/**
 * Settles every booking that has a provisional outcome, with set-based statements, and returns the page's seq. It
 * executes SQL directly, so it must be committed with `exclusive`. A repeated `naturalKey` returns the existing page's
 * seq.
 */
export async function writePage(
  transaction: BlotterTransaction,
  naturalKey: string,
  date: string | null,
): Promise<number> {
  const existingPage = await transaction.findEvent(naturalKey);
  if (existingPage) return existingPage.seq;
  const { db, nextSeq: page } = transaction;

  const groups = await db.$queryRaw<OutcomeGroup[]>`SELECT "outcome", "payee", "critic", COUNT(*) AS "lines"
    FROM "Provisional" GROUP BY "outcome", "payee", "critic"`;
  const countLines = (predicate: (group: OutcomeGroup) => boolean) =>
    groups.filter(predicate).reduce((sum, { lines }) => sum + Number(lines), 0);
  const descendants = await db.provisional.findMany({
    where: { parent: { not: null }, outcome: { not: 'no-counterparty' } },
    select: { key: true },
  });

  await db.$executeRaw`INSERT INTO "PageLine" ("seq", "page", "key", "outcome", "reason", "payee", "room")
    SELECT "seq", CAST(${page} AS INTEGER), "key", "outcome", "reason", "payee", "room" FROM "Provisional" ORDER BY "seq"`;
  await db.$executeRaw`INSERT INTO "Listing" ("list", "seq", "at") SELECT 'queue', "seq", '' FROM "Provisional" WHERE "queues"`;
  await db.$executeRaw`DELETE FROM "Provisional"`;
  for (const { payee, lines } of groups)
    if (payee) await incrementCounters(db, [[formatCounterName('authority', payee), Number(lines)]]);

  const body = {
    kind: 'page',
    date,
    matched: countLines(({ outcome }) => outcome === 'matched'),
    breaks: countLines(({ outcome }) => outcome === 'break'),
    noCounterparty: countLines(({ outcome }) => outcome === 'no-counterparty'),
    pending: transaction.listActiveMissions().filter(({ booking }) => booking).length,
    warning: formatAbsentCriticWarning(
      countLines(({ critic }) => critic === 'absent'),
      countLines(({ critic }) => critic !== null),
    ),
    linesHash: await hashPageLines(db, page),
  } as const;
  transaction.append(null, body, naturalKey);
  for (const { key } of descendants) await supersedeAncestors(transaction, key);
  return page;
}

function formatAbsentCriticWarning(absentCount: number, reviewableCount: number): string | null {
  if (absentCount === 0) return null;
  return absentCount === reviewableCount
    ? `CRITICS WERE STAFFED AND GAVE NO VERDICTS: none of ${absentCount} delivered mission(s) had its critic's review.`
    : `Critics were staffed and gave no verdict on ${absentCount} of ${reviewableCount} deliveries.`;
}

export async function hashPageLines(db: DatabaseClient, page: number): Promise<string> {
  const hash = createPageLinesHasher();
  for (let afterSeq = 0; ; await yieldToEventLoop()) {
    const lines = await db.$queryRaw<PageLine[]>`SELECT "seq", "key", "outcome", "reason", "payee" FROM "PageLine"
      WHERE "page" = ${page} AND "seq" > ${afterSeq} ORDER BY "seq" LIMIT ${LINES_PER_BATCH}`;
    const lastLine = lines.at(-1);
    if (!lastLine) return hash.digest();
    hash.add(lines);
    afterSeq = lastLine.seq;
  }
}

/**
 * A descendant that matches, or breaks and replaces them in the queue, supersedes the ancestors' breaks whose offers it
 * covers.
 */
async function supersedeAncestors(transaction: BlotterTransaction, descendant: string): Promise<void> {
  const mission = await transaction.findMission(descendant);
  if (!mission) return;
  for (const ancestor of listCoveredAncestors(mission.offer, await loadAncestors(transaction, mission.offer.parent))) {
    const isUnresolved = ancestor.settlement ? ancestor.queued && ancestor.replay : !ancestor.cleared;
    if (isUnresolved) transaction.append(ancestor.key, { kind: 'superseded', descendant });
  }
}
