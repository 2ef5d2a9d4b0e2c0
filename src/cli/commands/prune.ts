import type { Command } from 'commander';
import { formatByteCount } from '../../common/text/byte-count.ts';
import type { ResponseBody } from '../../contract/schemas.ts';
import { addJsonCommand, callAsOperator, type FormatOptions, printResult } from '../command-helpers.ts';
import { formatTable, printHeading, printSection, printSuggestions } from '../output/terminal.ts';

function printPruneResult({ dryRun, removed, freedBytes, warnings }: ResponseBody<'prune'>): void {
  const summary = `${dryRun ? 'Would free' : 'Freed'} ${formatByteCount(freedBytes)}: ${removed.length} item(s).`;
  printHeading(removed.length > 0 ? summary : 'Nothing to remove.');
  const rows = removed.map(({ kind, byteCount, name }) => [
    kind,
    byteCount > 0 ? formatByteCount(byteCount) : null,
    name,
  ]);
  printSection(dryRun ? 'Would remove' : 'Removed', formatTable(rows));
  printSection('Not removed', warnings);
  if (dryRun && removed.length > 0) printSuggestions(['xmesh prune', 'remove them']);
}

export function addPruneCommand(program: Command): void {
  addJsonCommand(program, 'prune', "remove landed missions' branches, and expired undo data and caches")
    .option('--dry-run', 'list what it would remove, and remove nothing')
    .action(async (options: FormatOptions & { dryRun?: boolean }) =>
      printResult(options, await callAsOperator('prune', { body: { dryRun: options.dryRun } }), printPruneResult),
    );
}
