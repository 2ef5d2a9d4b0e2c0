import type { Command } from 'commander';
import type { ResponseBody } from '../../contract/schemas.ts';
import {
  addJsonCommand,
  callAsOperator,
  connectAsOperator,
  type FormatOptions,
  parseNumberOption,
  printResult,
} from '../command-helpers.ts';
import { watchMission } from '../mission-progress.ts';
import { createReplaySuggestion, listBreakSuggestions } from '../output/breaks-queue.ts';
import {
  formatVerdictLines,
  printChecksAndProof,
  printHarnessObjection,
  printMissionHeading,
} from '../output/mission.ts';
import { printReport } from '../output/report.ts';
import {
  formatTable,
  formatUsd,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from '../output/terminal.ts';

const formatPercent = (rate: number): string => `${Math.round(rate * 100)}%`;

async function printRootCause({
  fill,
  objections,
  harness,
  implicated,
  deep,
}: ResponseBody<'rootCause'>): Promise<void> {
  const { key } = fill;
  printMissionHeading(fill);
  if (harness) printLines(`  ${harness.stamp}`);
  printHarnessObjection(fill);
  printSection(
    `Implicated: ${implicated.resource}`,
    implicated.evidence.length > 0 ? implicated.evidence : ['No evidence.'],
  );
  await printChecksAndProof(fill);
  printSection('Objections', formatVerdictLines(objections));
  if (deep) printSection(`Deep report (${deep.key})`, [deep.answer ?? `It has no answer: it is ${deep.status}.`]);
  printSuggestions(
    [`xmesh logs ${key}`, 'read the steps that it cites'],
    ...(fill.queued ? listBreakSuggestions(key) : [createReplaySuggestion(key)]),
  );
}

function printHarnessReport({ current, groups }: ResponseBody<'harness'>): void {
  printHeading(`Now: ${current}`);
  for (const { stamp, matchedRateInterval: interval, ...group } of groups) {
    const rate = `${formatPercent(group.matchedRate)} (${formatPercent(interval.low)} to ${formatPercent(interval.high)})`;
    const rows = [
      ['BOOKINGS', 'MATCHED', 'BREAKS', 'OBJECTIONS', 'APPROVALS', 'RATE (95%)', 'PER MATCH'],
      [
        group.bookings,
        group.matched,
        group.breaks,
        group.objections,
        group.approvals,
        rate,
        formatUsd(group.usdPerMatched),
      ],
    ];
    printSection(stamp === current ? `${stamp} (now)` : stamp, formatTable(rows));
  }
  if (groups.length === 0) printLines('Nothing is booked yet.');
}

function printBudget({ windowMs, pairs }: ResponseBody<'budget'>): void {
  printHeading(
    `What agents spent in the last ${Math.round(windowMs / 60_000)} minutes${pairs.length > 0 ? '' : ': nothing'}`,
  );
  if (pairs.length === 0) return;
  const rows = pairs.map(({ channel, pair, spentUsd, reservedUsd, limitUsd, until }) => [
    channel,
    pair.join(' and '),
    ...[spentUsd, reservedUsd, limitUsd].map(formatUsd),
    until,
  ]);
  printLines(...formatTable([['CHANNEL', 'PAIR', 'SPENT', 'RESERVED', 'LIMIT', 'HELD UNTIL'], ...rows]));
  if (pairs.some(({ until }) => until)) printSuggestions(['xmesh status --status deferred', 'see what is held']);
}

export function addReportCommands(program: Command): void {
  addJsonCommand(program, 'report', 'what is ready, has landed, needs a person or is running, and the cost')
    .option('--since <duration>', 'the period of landings and cost, such as 90m or "2 days" (default: 12h)')
    .option('-n, --limit <count>', 'the maximum number of missions in each list', parseNumberOption)
    .action(async ({ since, limit, ...options }: FormatOptions & { since?: string; limit?: number }) => {
      const api = await connectAsOperator();
      const report = await api.call('report', { query: { since, limit } });
      await printResult(options, report, async () => printReport(report, await api.call('desk')));
    });

  addJsonCommand(program, 'rca <key>', 'why a mission broke')
    .option('--deep', 'have an agent examine it, and wait for the answer')
    .action(async (id: string, options: FormatOptions & { deep?: boolean }) => {
      const api = await connectAsOperator();
      if (options.deep) {
        const deepReport = await api.call('deepReport', { id });
        await watchMission(api, deepReport.key);
      }
      await printResult(options, await api.call('rootCause', { id }), printRootCause);
    });

  addJsonCommand(program, 'harness', 'the blotter grouped by harness stamp').action(async (options: FormatOptions) =>
    printResult(options, await callAsOperator('harness'), printHarnessReport),
  );

  addJsonCommand(program, 'budget', 'spend against the loop budget').action(async (options: FormatOptions) =>
    printResult(options, await callAsOperator('budget'), printBudget),
  );
}
