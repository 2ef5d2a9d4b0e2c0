import type { ResponseBody } from '../../contract/schemas.ts';
import { formatTransitionCounts } from '../../domain/proof/check-transition.ts';
import { type CommandSuggestion, formatAge, formatHangingIndent, formatTable, printSection } from './terminal.ts';

export const printApprovalCards = ({ approvals }: ResponseBody<'approvals'>): void =>
  printSection(
    'Approval cards',
    formatTable(
      approvals.map(({ id, key, capability, access, reason }) => [
        id,
        key,
        capability,
        access ? `(${access}) ${reason}` : reason,
      ]),
    ),
  );

type QueueEntry = Omit<ResponseBody<'breaks'>['attention'][number], 'kind'>;

/** Formats each entry as a table row, followed by the harness's objection, its reason and its checks. */
function formatQueueEntries(entries: QueueEntry[]): string[] {
  const rows = formatTable(entries.map(({ key, bookedAt, intent }) => [key, formatAge(bookedAt), intent]));
  return entries.map(({ reason, harnessObjection, checkTransitions }, index) =>
    [
      rows[index],
      harnessObjection && formatHangingIndent('  harness: ', harnessObjection),
      // A table of one cell collapses the reason to one line, and truncates it to the terminal's width.
      `  ${formatTable([[reason]])}`,
      checkTransitions.length > 0 && `  checks: ${formatTransitionCounts(checkTransitions)}`,
    ]
      .filter(Boolean)
      .join('\n'),
  );
}

/** Prints the breaks queue and the attention list, without which an empty queue would hide failed missions. */
export function printBreaksQueue({ breaks, attention }: ResponseBody<'breaks'>): void {
  const breakEntries = breaks.map((entry) => (entry.late ? { ...entry, reason: `late: ${entry.reason}` } : entry));
  const attentionEntries = attention.map((entry) => ({ ...entry, reason: `${entry.kind}: ${entry.reason}` }));
  printSection('Breaks', formatQueueEntries(breakEntries));
  printSection('Attention', formatQueueEntries(attentionEntries));
}

export const createReplaySuggestion = (key: string): CommandSuggestion => [`xmesh replay ${key}`, 'try again'];

export const listBreakSuggestions = (key: string): CommandSuggestion[] => [
  [`xmesh rule ${key} validated`, 'overrule the counterparty, and pay'],
  [`xmesh rule ${key} dismissed`, 'uphold it'],
  createReplaySuggestion(key),
];

export function listQueueSuggestions({
  breaks: [firstBreak],
  attention: [firstAttentionEntry],
}: ResponseBody<'breaks'>): CommandSuggestion[] {
  if (firstBreak)
    return [[`xmesh rca ${firstBreak.key}`, 'read why it broke'], ...listBreakSuggestions(firstBreak.key)];
  return firstAttentionEntry ? [[`xmesh status ${firstAttentionEntry.key}`, 'see what happened']] : [];
}
