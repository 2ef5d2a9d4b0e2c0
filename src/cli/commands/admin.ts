import type { Command } from 'commander';
import type { RequestBody, RequestQuery, ResponseBody } from '../../contract/schemas.ts';
import {
  addJsonCommand,
  addPagingOptions,
  callAsOperator,
  type FormatOptions,
  type PagingOptions,
  parseNumberOption,
  printNextCursor,
  printResult,
} from '../command-helpers.ts';
import {
  formatAge,
  formatHangingIndent,
  formatTable,
  formatUsd,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from '../output/terminal.ts';

/** Adds `list` as the default subcommand of `group`. */
function addListCommand<Route extends 'credentials' | 'rooms' | 'grants'>(
  group: Command,
  route: Route,
  printText: (response: ResponseBody<Route>) => void,
): void {
  addPagingOptions(addJsonCommand(group, 'list', 'list them (the default)', true)).action(
    async (options: FormatOptions & PagingOptions) => {
      const query = { limit: options.limit, cursor: options.cursor } as RequestQuery<Route>;
      await printResult(options, await callAsOperator(route, { query }), printText);
    },
  );
}

function printCredentials({ credentials, next }: ResponseBody<'credentials'>): void {
  const rows = credentials.map(({ name, role, budgetUsd, at }) => [
    name,
    role,
    budgetUsd === null ? 'default' : formatUsd(budgetUsd),
    formatAge(at),
  ]);
  printLines(
    ...(rows.length > 0 ? formatTable([['NAME', 'ROLE', 'BUDGET', 'MINTED'], ...rows]) : ['No named credentials.']),
  );
  printNextCursor(next);
  printSuggestions(['xmesh credentials mint <name>', 'give an agent a passcode and a budget of its own']);
}

function addCredentialCommands(credentials: Command): void {
  addListCommand(credentials, 'credentials', printCredentials);

  addJsonCommand(credentials, 'mint <name>', 'create a credential, and show its passcode once')
    .aliases(['add', 'create'])
    .option('--role <role>', 'agent or operator', 'agent')
    .option('--budget-usd <dollars>', 'its loop budget', parseNumberOption)
    .action(async (name: string, { role, budgetUsd, ...format }: FormatOptions & RequestBody<'mintCredential'>) => {
      const response = await callAsOperator('mintCredential', { body: { name, role, budgetUsd } });
      await printResult(format, response, (minted) => {
        printHeading(`Minted ${minted.name}, an ${minted.role}. Its passcode is shown only this once:`);
        printLines(`  XMESH_PASSCODE=${minted.passcode}`);
        printSuggestions([`xmesh credentials revoke ${minted.name}`, 'revoke it and its sessions']);
      });
    });

  addJsonCommand(credentials, 'revoke <name>', 'revoke a credential and its sessions').action(
    async (id: string, options: FormatOptions) =>
      printResult(options, await callAsOperator('revokeCredential', { id }), ({ name }) =>
        printLines(`Revoked ${name}.`),
      ),
  );
}

function printRooms({ rooms, next }: ResponseBody<'rooms'>): void {
  printHeading(`${rooms.length} standing room(s)`);
  for (const { name, charter, lessonCount, lessons } of rooms) {
    const lessonLines = lessons.map(({ mission, text }) => formatHangingIndent(`${mission}  `, text));
    printSection(`${name}, with ${lessonCount} lesson(s)`, [charter, ...lessonLines]);
  }
  printNextCursor(next);
  printSuggestions(['xmesh rooms open <name> "<charter>"', 'host the offers that fit a charter, and learn from them']);
}

function addRoomCommands(rooms: Command): void {
  addListCommand(rooms, 'rooms', printRooms);

  addJsonCommand(rooms, 'open <name> <charter...>', 'open a standing room').action(
    async (name: string, words: string[], options: FormatOptions) => {
      const response = await callAsOperator('openRoom', { body: { name, charter: words.join(' ') } });
      await printResult(options, response, (room) =>
        printLines(`Opened ${room.name}. It hosts the offers that fit its charter.`),
      );
    },
  );
}

function printGrants({ grants, next }: ResponseBody<'grants'>): void {
  printHeading(`${grants.length} standing grant(s)`);
  if (!grants[0]) return;
  const rows = grants.map(({ id, by, capability, workspace }) => [id, by, capability, workspace]);
  printLines(...formatTable([['ID', 'BY', 'CAPABILITY', 'WORKSPACE'], ...rows]));
  printNextCursor(next);
  printSuggestions([`xmesh grants revoke ${grants[0].id}`, 'new missions there no longer get it']);
}

function addGrantCommands(grants: Command): void {
  addListCommand(grants, 'grants', printGrants);

  addJsonCommand(grants, 'revoke <id>', 'revoke a standing grant').action(async (id: string, options: FormatOptions) =>
    printResult(options, await callAsOperator('revokeGrant', { id }), () => printLines(`Revoked ${id}.`)),
  );
}

export function addMemberCommands(program: Command): void {
  addCredentialCommands(program.command('credentials').description('list, mint and revoke named credentials'));
  addGrantCommands(program.command('grants').description('list and revoke standing grants of a capability'));
  addRoomCommands(program.command('rooms').description('list and open standing rooms'));
}
