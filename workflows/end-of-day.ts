import { proxyActivities } from '@temporalio/workflow';
import type { EndOfDayActivities } from '../activities/end-of-day-activities.ts';
import type { SignedCommand } from '../src/domain/mission/signed-command.ts';

const { writeRequestedPage, writeDuePage } = proxyActivities<EndOfDayActivities>({
  startToCloseTimeout: '10 minutes',
  retry: { initialInterval: '1 second', maximumInterval: '1 minute' },
});

/** Writes a page for `command`, or without one, today's page if it is due. Returns its id, or null if none was written. */
export async function endOfDay(command?: SignedCommand): Promise<string | null> {
  return command ? writeRequestedPage(command) : writeDuePage();
}
