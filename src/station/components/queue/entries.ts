import type { ResponseBody } from '../../../contract/schemas.ts';

export type QueueEntry = Pick<
  ResponseBody<'breaks'>['breaks'][number],
  'key' | 'intent' | 'reason' | 'bookedAt' | 'decisionTag'
> & {
  status: string;
  isBreak?: boolean;
  card?: ResponseBody<'approvals'>['approvals'][number];
};

/** Builds the queue's three lists. A mission appears only in the first list that contains it. */
export function groupQueueEntries(
  { breaks, attention }: ResponseBody<'breaks'>,
  { approvals }: ResponseBody<'approvals'>,
) {
  const seenKeys = new Set<string>();
  const removeDuplicates = (entries: QueueEntry[]) =>
    entries.filter(({ key }) => {
      const isDuplicate = seenKeys.has(key);
      seenKeys.add(key);
      return !isDuplicate;
    });
  return {
    breaks: removeDuplicates(
      breaks.map((entry) => ({ ...entry, isBreak: true, status: entry.late ? 'late break' : 'break' })),
    ),
    cards: removeDuplicates(approvals.map((card) => ({ ...card, status: 'approval card', card }))),
    attention: removeDuplicates(attention.map((entry) => ({ ...entry, status: entry.kind }))),
  };
}
