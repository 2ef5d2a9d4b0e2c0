export type DailyTime = { hour: number; minute: number; timeZone: string };

const DAY_MS = 24 * 60 * 60 * 1000;

/**
 * The latest local date whose end-of-day time has passed at `atMs`. Compares wall-clock times, so a time that daylight
 * saving skips is due once the clock passes it, and a time that it repeats returns the same date twice.
 */
export function getLatestDueDate(atMs: number, { hour, minute, timeZone }: DailyTime): string {
  // The sv-SE locale formats dates as ISO 8601.
  const [date = '', time = ''] = new Date(atMs).toLocaleString('sv-SE', { timeZone }).split(' ');
  const dueTime = `${String(hour).padStart(2, '0')}:${String(minute).padStart(2, '0')}`;
  return time >= dueTime ? date : new Date(Date.parse(date) - DAY_MS).toISOString().slice(0, 10);
}
