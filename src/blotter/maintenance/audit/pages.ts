import { type EventOfKind, formatPageId } from '../../../domain/events/events.ts';
import type { DatabaseClient } from '../../database/connection.ts';
import { hashPageLines } from '../../write/end-of-day-page.ts';
import type { FaultReporter } from './faults.ts';

/** Checks a page's lines against the hash and counts in its signed event. */
export async function checkPage(
  db: DatabaseClient,
  page: number,
  body: EventOfKind<'page'>,
  reportFault: FaultReporter,
): Promise<void> {
  if ((await hashPageLines(db, page)) !== body.linesHash)
    reportFault(`the lines of ${formatPageId(page)} do not match its hash`);
  const groups = await db.$queryRaw<{ outcome: string; lines: bigint }[]>`SELECT "outcome", COUNT(*) AS "lines"
    FROM "PageLine" WHERE "page" = ${page} GROUP BY "outcome"`;
  const expectedCounts = { matched: body.matched, break: body.breaks, 'no-counterparty': body.noCounterparty };
  for (const [outcome, expectedCount] of Object.entries(expectedCounts)) {
    const lineCount = Number(groups.find((group) => group.outcome === outcome)?.lines ?? 0);
    if (lineCount !== expectedCount)
      reportFault(`${formatPageId(page)} counts ${expectedCount} as ${outcome}, and has ${lineCount} such lines`);
  }
}

/** Returns the first page seq greater than `seq`. `pages` must be in ascending order. */
export function findNextPage(pages: readonly number[], seq: number): number | undefined {
  let low = 0;
  let high = pages.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((pages[middle] ?? Infinity) > seq) high = middle;
    else low = middle + 1;
  }
  return pages[low];
}
