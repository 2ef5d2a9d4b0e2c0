import type { Command } from 'commander';
import type { ApiCaller } from '../contract/connection.ts';
import { type FormatOptions, parseNumberOption, printResult } from './command-helpers.ts';
import { getMissionExitCode } from './exit-codes.ts';
import { watchMission } from './mission-progress.ts';
import { printMission } from './output/mission.ts';

export type WaitOptions = FormatOptions & { wait?: boolean; timeout?: number };

export const addWaitOptions = (command: Command): Command =>
  command
    .option('-w, --wait', 'show progress until it is reviewed, and exit by its outcome')
    .option('--timeout <seconds>', 'wait, but no longer than this; the mission goes on', parseNumberOption);

export const isWaitRequested = ({ wait, timeout }: WaitOptions): boolean => Boolean(wait) || timeout !== undefined;

export async function waitAndPrintOutcome(api: ApiCaller, key: string, options: WaitOptions): Promise<void> {
  const mission = await watchMission(api, key, options.timeout);
  await printResult(options, mission, printMission);
  process.exitCode = getMissionExitCode(mission);
}
