import { type Client, ScheduleAlreadyRunning, type ScheduleOptions } from '@temporalio/client';
import type { DailyTime } from '../../domain/settlement/due-date.ts';
import type { TemporalNames } from './names.ts';

/**
 * At a daylight saving change, Temporal skips a skipped hour and fires twice in a repeated one. The schedule therefore
 * fires at `hour` and an hour later, and the page's natural key makes the second firing a no-op.
 */
export function createDailyScheduleSpec({ hour, minute, timeZone }: DailyTime): ScheduleOptions['spec'] {
  return { calendars: [{ hour: [hour, (hour + 1) % 24], minute }], timezone: timeZone };
}

export async function upsertEndOfDaySchedule(client: Client, names: TemporalNames, time: DailyTime): Promise<void> {
  const scheduleId = names.formatWorkflowId('end-of-day');
  const definition = {
    spec: createDailyScheduleSpec(time),
    action: { type: 'startWorkflow', workflowType: 'endOfDay', workflowId: scheduleId, taskQueue: names.queue },
    policies: { overlap: 'BUFFER_ONE', catchupWindow: '1 day' },
  } as const;
  try {
    await client.schedule.create({ scheduleId, ...definition });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    await client.schedule.getHandle(scheduleId).update(({ state }) => ({ ...definition, state }));
  }
}
