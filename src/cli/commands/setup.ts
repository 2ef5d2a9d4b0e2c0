import type { Command } from 'commander';
import { addJsonCommand, callAsOperator, type FormatOptions, printResult } from '../command-helpers.ts';
import { MCP_CLIENTS, printMcpConfig } from '../local/mcp-config.ts';
import { runForegroundService } from '../local/serve.ts';
import { printDiagnostic, printLines } from '../output/terminal.ts';

export function addSetupCommands(program: Command): void {
  program
    .command('start')
    .alias('serve')
    .description('run the service in the foreground, as xmesh alone does')
    .action(() => runForegroundService('coordinator'));

  program
    .command('demo')
    .description('see three missions settle, with scripted agents and no account')
    .action(async () => {
      const { runDemo } = await import('../demo/run-demo.ts');
      await runDemo();
    });

  addJsonCommand(program, 'init', "write this repository's xmesh.toml, and try its checks in a worktree")
    .option('-C, --workspace <directory>', 'a directory of the repository', '.')
    .action(async (options: FormatOptions & { workspace: string }) => {
      const { runInit } = await import('../local/init.ts');
      await runInit(options);
    });

  addJsonCommand(program, 'doctor', 'check what missions need, and print how to fix each problem').action(
    async (options: FormatOptions) => {
      const { runDoctor } = await import('../local/doctor.ts');
      await runDoctor(options);
    },
  );

  addJsonCommand(program, 'mcp-config', 'print the MCP settings for Claude Code, Codex and Cursor')
    .argument('[client]', `print only that of one: ${MCP_CLIENTS.join(', ')}`)
    .action(printMcpConfig);

  addJsonCommand(program, 'station', 'print a fresh link that signs you in to the Station').action(
    async (options: FormatOptions) =>
      printResult(options, await callAsOperator('stationLink'), ({ url }) => {
        printLines(url);
        printDiagnostic("It works once, for an hour, on the service's own machine.");
      }),
  );

  program
    .command('worker')
    .description("add this host's doer and critic slots to a coordinator")
    .action(() => runForegroundService('worker'));
}
