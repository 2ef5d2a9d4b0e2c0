import { type Command, InvalidArgumentError } from 'commander';
import { type ApiCaller, discoverService } from '../contract/connection.ts';
import { printJson, printLines } from './output/terminal.ts';

// Options and output that the subcommands share.

export type FormatOptions = { json?: boolean };
export type PagingOptions = { limit?: number; cursor?: string };

export async function connectAsOperator(): Promise<ApiCaller> {
  const { passcode, createCaller } = await discoverService(process.env, 'passcode');
  return createCaller(passcode);
}

/** Connects and makes one call, for a subcommand that needs no other. */
export const callAsOperator: ApiCaller['call'] = async (name, options) => {
  const api = await connectAsOperator();
  return api.call(name, options);
};

export const addJsonCommand = (parent: Command, usage: string, description: string, isDefault = false): Command =>
  parent.command(usage, { isDefault }).description(description).option('--json', 'print the response as JSON');

/** Prints `result` as JSON with `--json`, and otherwise with `printText`. */
export const printResult = async <Result>(
  { json }: FormatOptions,
  result: Result,
  printText: (result: Result) => unknown,
) => {
  await (json ? printJson(result) : printText(result));
};

export function parseNumberOption(text: string): number {
  if (!/^\$?\d*\.?\d+$/.test(text.trim())) throw new InvalidArgumentError('Expected a number, such as 2 or 0.5.');
  return Number(text.replace('$', ''));
}

export const addPagingOptions = (command: Command): Command =>
  command
    .option('-n, --limit <count>', 'the maximum number of items', parseNumberOption)
    .option('--cursor <cursor>', 'continue from the cursor of an earlier response');

export function printNextCursor(nextCursor: string | null): void {
  if (nextCursor) printLines(`  There are older ones: add --cursor ${nextCursor}`);
}
