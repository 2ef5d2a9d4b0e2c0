import type { Command } from 'commander';
import { resolveUserPath } from '../../config/root-paths.ts';
import { addJsonCommand, type FormatOptions, printResult } from '../command-helpers.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import {
  printDiagnostic,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
  quoteShellWord,
} from '../output/terminal.ts';

// These commands open the root directly, so they need no running service.
const importMaintenance = () => import('../../service/maintenance/maintenance.ts');

async function runVerify({
  checkpoint,
  rebuild,
  ...format
}: FormatOptions & { checkpoint?: string; rebuild?: boolean }) {
  const { verifyRoot, rebuildRoot } = await importMaintenance();
  if (rebuild) printDiagnostic(`Rebuilt the projections of ${(await rebuildRoot(process.env)).missions} mission(s).`);
  const report = await verifyRoot(process.env, { checkpoint });
  await printResult(format, report, ({ intact, events, missions, pages, faults }) => {
    const counts = `${events} event(s), ${missions} mission(s), ${pages} page(s)`;
    printHeading(`The blotter is ${intact ? 'intact' : 'damaged'}: ${counts}.`);
    printSection('Faults', faults);
    if (!report.projectionsChecked)
      printDiagnostic('The projections are of an older version and were not checked; the next start rebuilds them.');
    if (!intact && !rebuild)
      printSuggestions(['xmesh verify --rebuild', 'on a stopped root, repairs projections but not events']);
  });
  if (!report.intact) process.exitCode = EXIT_CODES.finding;
}

export function addBlotterCommands(program: Command): void {
  addJsonCommand(program, 'verify', "check the blotter's chain, signatures and projections")
    .option('--checkpoint <checkpoint>', "a page's checkpoint, stored outside the root, to detect truncation")
    .option('--rebuild', 'first rebuild the projections from the events, on a stopped root')
    .action(runVerify);

  addJsonCommand(program, 'backup <directory>', 'take a consistent copy of the root, running or not').action(
    async (directory: string, options: FormatOptions) => {
      const maintenance = await importMaintenance();
      const backup = await maintenance.backupRoot(process.env, resolveUserPath(directory, process.env));
      await printResult(options, backup, ({ destination, events, notes }) => {
        printHeading(`Copied ${events} event(s) to ${destination}`);
        printLines(...notes);
        printSuggestions([`XMESH_TEAM_ROOT=${quoteShellWord(destination)} xmesh verify`, 'check the copy']);
      });
    },
  );

  addJsonCommand(program, 'move', "move a stopped root's SQLite blotter to XMESH_DATABASE_URL").action(
    async (options: FormatOptions) => {
      const maintenance = await importMaintenance();
      await printResult(options, await maintenance.moveRoot(process.env), ({ events, missions }) => {
        printHeading(`Moved and verified ${events} event(s) of ${missions} mission(s).`);
        printSuggestions(['xmesh', 'start it, with XMESH_DATABASE_URL still set']);
      });
    },
  );
}
