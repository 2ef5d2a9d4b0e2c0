import { expect, test } from 'vitest';
import { getLatestDueDate } from '../../../../src/domain/settlement/due-date.ts';

test.each([
  ['2027-03-01T12:29:59Z', '2027-02-28'],
  ['2027-03-01T12:30:00Z', '2027-03-01'],
  ['2027-03-01T18:40:00Z', '2027-03-01'],
])('with end of day at 18:00 in Asia/Kolkata, the latest due date at %s is %s', (timestamp, expectedDate) => {
  expect(getLatestDueDate(Date.parse(timestamp), { hour: 18, minute: 0, timeZone: 'Asia/Kolkata' })).toBe(expectedDate);
});
