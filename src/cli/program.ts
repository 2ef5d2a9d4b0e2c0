import { Command } from 'commander';
import { version } from '../../package.json';
import { addMemberCommands } from './commands/admin.ts';
import { addBlotterCommands } from './commands/blotter.ts';
import { addCheckoutCommands } from './commands/checkout.ts';
import { addLandCommand } from './commands/land.ts';
import { addLogsCommand } from './commands/logs.ts';
import { addOfferCommands } from './commands/offer.ts';
import { addPruneCommand } from './commands/prune.ts';
import { addReportCommands } from './commands/reports.ts';
import { addSettlementCommands } from './commands/settlement.ts';
import { addSetupCommands } from './commands/setup.ts';
import { addStatusCommand } from './commands/status.ts';
import { addTrustCommand } from './commands/trust.ts';
import { EXIT_CODES, EXIT_CODES_HELP } from './exit-codes.ts';
import { escapeControlCharacters } from './output/terminal.ts';

const COMMAND_GROUPS: Record<string, ((program: Command) => void)[]> = {
  'Missions:': [addOfferCommands, addStatusCommand, addLogsCommand],
  'Your checkout:': [addLandCommand, addTrustCommand, addCheckoutCommands],
  'Settlement:': [addSettlementCommands, addReportCommands],
  'The deployment:': [addSetupCommands, addMemberCommands, addBlotterCommands, addPruneCommand],
};

export function createProgram(): Command {
  const program = new Command('xmesh')
    .description(
      'Settles coding-agent work: booked at once, reviewed by an independent critic, matched at end of day.\n\n' +
        'With no command, xmesh runs the service in the foreground.\nNew here? Try: xmesh demo',
    )
    .version(version)
    .enablePositionalOptions()
    .configureHelp({
      subcommandTerm: (command) => `${command.name()} ${command.usage().replace('[options]', '').trim()}`,
    })
    .configureOutput({ writeErr: (text) => process.stderr.write(escapeControlCharacters(text)) })
    .showHelpAfterError('Add --help for the usage.')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT_CODES.ok : EXIT_CODES.badInput))
    .addHelpText('after', EXIT_CODES_HELP);
  for (const [title, registrars] of Object.entries(COMMAND_GROUPS)) {
    program.commandsGroup(title);
    for (const registerCommands of registrars) registerCommands(program);
  }
  return program;
}
