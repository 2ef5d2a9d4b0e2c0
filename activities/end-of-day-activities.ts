import type { Blotter } from '../src/blotter/blotter.ts';
import type { ClaimedCommand, PendingCommands } from '../src/commands/pending-commands.ts';
import { formatPageId } from '../src/domain/events/events.ts';
import {
  assertCommandNotExpired,
  END_OF_DAY_SUBJECT,
  type SignedCommand,
} from '../src/domain/mission/signed-command.ts';
import { type DailyTime, getLatestDueDate } from '../src/domain/settlement/due-date.ts';

/** Each activity returns the id of its page, or null if it wrote none. */
export interface EndOfDayActivities {
  writeRequestedPage(command: SignedCommand): Promise<string | null>;
  writeDuePage(): Promise<string | null>;
}

const toPageNaturalKey = (date: string): string => `page:${date}`;

/** Returns the date whose page is due and not yet written. A day that ended before the blotter was created has no page. */
export async function findMissingPageDate(blotter: Blotter, endOfDayAt: DailyTime): Promise<string | null> {
  const date = getLatestDueDate(Date.now(), endOfDayAt);
  const createdAt = blotter.activeState.registry.founder?.at;
  if (!createdAt || date <= getLatestDueDate(Date.parse(createdAt), endOfDayAt)) return null;
  return (await blotter.queries.findEvent(toPageNaturalKey(date))) ? null : date;
}

export function createEndOfDayActivities(
  blotter: Blotter,
  pendingCommands: PendingCommands,
  endOfDayAt: DailyTime,
): EndOfDayActivities {
  async function commitPage({ command, input }: ClaimedCommand<'end-of-day'>): Promise<number> {
    // Checked before the commit: a page has a transaction to itself, in which any error counts as a database failure.
    assertCommandNotExpired(command, Date.now());
    return blotter.writePage(input.naturalKey, null);
  }

  return {
    async writeRequestedPage(signedCommand) {
      const claimed = pendingCommands.claim('end-of-day', END_OF_DAY_SUBJECT, signedCommand);
      if (!claimed) return null;
      const outcome = commitPage(claimed);
      claimed.reply(outcome);
      // The caller receives the error, and decides whether to retry.
      return outcome.then(formatPageId, () => null);
    },
    async writeDuePage() {
      const date = await findMissingPageDate(blotter, endOfDayAt);
      return date && formatPageId(await blotter.writePage(toPageNaturalKey(date), date));
    },
  };
}
