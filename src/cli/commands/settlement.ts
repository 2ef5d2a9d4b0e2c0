import type { Command } from 'commander';
import { ServiceError } from '../../common/errors.ts';
import type { RequestBody, ResponseBody } from '../../contract/schemas.ts';
import {
  addJsonCommand,
  addPagingOptions,
  connectAsOperator,
  type FormatOptions,
  type PagingOptions,
  printNextCursor,
  printResult,
} from '../command-helpers.ts';
import { listQueueSuggestions, printApprovalCards, printBreaksQueue } from '../output/breaks-queue.ts';
import { printMissionStatus } from '../output/mission.ts';
import {
  type CommandSuggestion,
  formatTable,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from '../output/terminal.ts';

function printPage(page: ResponseBody<'page'>): void {
  const { id, matched, breaks, noCounterparty, pending, checkpoint } = page;
  printHeading(
    `${id}: ${matched} matched, ${breaks} break(s), ${noCounterparty} with no counterparty, ${pending} pending`,
  );
  if (page.warning) printHeading(`Warning: ${page.warning}`);
  if (page.note) printLines(`Note by ${page.note.by}: ${page.note.text}`);
  printLines(`Checkpoint, to keep elsewhere: ${checkpoint}`);
}

function printPageList({ pages, next }: ResponseBody<'pages'>): void {
  const rows = pages.map((page) => [page.id, page.at, page.matched, page.breaks, page.noCounterparty, page.pending]);
  const columns = ['PAGE', 'AT', 'MATCHED', 'BREAKS', 'NO COUNTERPARTY', 'PENDING'];
  printLines(...(rows.length > 0 ? formatTable([columns, ...rows]) : ['No pages.']));
  printNextCursor(next);
  printSuggestions(pages[0] ? [`xmesh eod ${pages[0].id}`, 'read its lines'] : ['xmesh eod', 'run end of day']);
}

async function runEndOfDay(
  id: string | undefined,
  options: FormatOptions & PagingOptions & { list?: boolean },
): Promise<void> {
  const api = await connectAsOperator();
  const query = { limit: options.limit, cursor: options.cursor };
  if (options.list) return printResult(options, await api.call('pages', { query }), printPageList);
  const page = await (id === undefined ? api.call('endOfDay') : api.call('page', { id }));
  return printResult(options, page, async () => {
    const { lines, next } = await api.call('pageLines', { id: page.id, query });
    printPage(page);
    printSection(
      'Lines',
      formatTable(lines.map(({ key, outcome, paid, reason }) => [key, outcome, paid ? 'paid' : reason])),
    );
    if (next) printLines(`  There are more: xmesh eod ${page.id} --cursor ${next}`);
    printSuggestions(page.breaks > 0 ? ['xmesh breaks', 'rule on them'] : ['xmesh status', 'see the board']);
  });
}

function listCardSuggestions({ approvals: [card] }: ResponseBody<'approvals'>): CommandSuggestion[] {
  if (!card) return [];
  return [
    [`xmesh approve ${card.id}`, 'grant it, and replay the mission'],
    [`xmesh approve ${card.id} --deny`, 'close the card'],
  ];
}

async function runBreaks({ limit, cursor, ...format }: FormatOptions & PagingOptions): Promise<void> {
  const api = await connectAsOperator();
  await printResult(format, await api.call('breaks', { query: { limit, cursor } }), async (queue) => {
    const cards = await api.call('approvals');
    printHeading(
      queue.breaks.length > 0 ? `${queue.breaks.length}${queue.next ? '+' : ''} break(s) to rule on` : 'No breaks.',
    );
    printBreaksQueue(queue);
    printNextCursor(queue.next);
    printApprovalCards(cards);
    printSuggestions(...listQueueSuggestions(queue), ...listCardSuggestions(cards));
  });
}

async function runApprove(
  id: string | undefined,
  options: FormatOptions & PagingOptions & { deny?: boolean; standing?: boolean },
) {
  const api = await connectAsOperator();
  if (id === undefined) {
    if (options.deny || options.standing) {
      throw new ServiceError(
        'invalid',
        'no-card',
        '--deny and --standing require a card id.',
        '`xmesh approve` lists the open cards.',
      );
    }
    const query = { limit: options.limit, cursor: options.cursor };
    return printResult(options, await api.call('approvals', { query }), (cards) => {
      printHeading(`${cards.approvals.length} open approval card(s)`);
      printApprovalCards(cards);
      printNextCursor(cards.next);
      printSuggestions(...listCardSuggestions(cards));
    });
  }
  const body = { decision: options.deny ? 'denied' : 'granted', standing: options.standing } as const;
  return printResult(options, await api.call('decideCard', { id, body }), ({ replay }) => {
    printHeading(replay ? `Granted. The mission goes on as ${replay}.` : 'Denied. The card is closed.');
    printSuggestions(replay ? [`xmesh status ${replay} --wait`, 'follow it'] : ['xmesh breaks', 'see what else waits']);
  });
}

export function addSettlementCommands(program: Command): void {
  addPagingOptions(addJsonCommand(program, 'eod [page]', 'run end of day, or read a page'))
    .option('--list', 'list the pages, and run nothing')
    .action(runEndOfDay);

  addPagingOptions(addJsonCommand(program, 'breaks', 'the breaks queue, attention and approval cards')).action(
    runBreaks,
  );

  addJsonCommand(program, 'rule <key>', 'rule on a break or a matched booking')
    .argument('<verdict>', 'validated (overrule the counterparty, and pay) or dismissed (uphold it)')
    .option('-m, --note <text>', 'why, for the blotter')
    .action(async (id: string, verdict: RequestBody<'rule'>['verdict'], options: FormatOptions & { note?: string }) => {
      const api = await connectAsOperator();
      await printResult(
        options,
        await api.call('rule', { id, body: { verdict, note: options.note } }),
        printMissionStatus,
      );
    });

  addPagingOptions(addJsonCommand(program, 'approve [card]', 'grant an approval card, or list the open ones'))
    .option('--deny', 'close the card, and grant nothing')
    .option('--standing', 'grant it to every mission in that workspace')
    .action(runApprove);
}
