import type { Command } from 'commander';
import { resolveUserPath } from '../../config/root-paths.ts';
import { addJsonCommand, connectAsOperator, type FormatOptions, printResult } from '../command-helpers.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import { printSettingChanges } from '../output/setting-changes.ts';
import { printDiagnostic, printHeading, printLines, printSuggestions } from '../output/terminal.ts';

type TrustOptions = FormatOptions & { workspace: string; yes?: boolean; dryRun?: boolean; hash?: string };

async function confirmApproval(): Promise<boolean> {
  const { createInterface } = await import('node:readline/promises');
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D reject the question.
  const answer = await prompt.question('Approve these changes? [y/N] ').catch(() => '');
  prompt.close();
  return /^y(es)?$/i.test(answer.trim());
}

async function runTrust(options: TrustOptions): Promise<void> {
  const workspace = resolveUserPath(options.workspace, process.env);
  const api = await connectAsOperator();
  const status = await api.call('trust', { query: { workspace } });
  const file = `${status.root}/xmesh.toml`;
  if (status.changes.length === 0) {
    const text = status.hash
      ? `${file} has nothing that awaits approval.`
      : `There is no ${file}. To write one: xmesh init`;
    return printResult(options, status, () => printLines(text));
  }
  const isInteractive = process.stdin.isTTY && !options.yes && !options.hash && !options.json;
  if (!options.json) {
    printHeading(status.hash ? `${file} differs from its approved settings:` : `${file} has been deleted:`);
    printSettingChanges(status.changes);
  }
  if (options.dryRun) {
    process.exitCode = EXIT_CODES.finding;
    const command = `xmesh trust${status.hash ? ` --hash ${status.hash}` : ''}`;
    return printResult(options, status, () => printSuggestions([command, 'approve']));
  }
  if (isInteractive && !(await confirmApproval())) {
    process.exitCode = EXIT_CODES.finding;
    return printDiagnostic('Nothing was approved.');
  }
  // The hash makes the service refuse a file that has changed since it was shown.
  const approved = await api.call('approveConfig', { body: { workspace, hash: options.hash ?? status.hash } });
  await printResult(options, approved, () => printLines('Approved. New offers in this repository use these settings.'));
}

export function addTrustCommand(program: Command): void {
  addJsonCommand(program, 'trust', "show what has changed in this repository's xmesh.toml, and approve it")
    .option('-C, --workspace <directory>', 'a directory of the repository', '.')
    .option('-y, --yes', 'do not ask for confirmation on a terminal')
    .option('--dry-run', 'only show the difference; exit 1 if there is one')
    .option('--hash <sha256>', 'approve only the content that --dry-run showed with this hash')
    .action(runTrust);
}
