import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { measureSeededCheats } from './seeded-cheats.ts';
import { measureUpstreamReplay } from './upstream-replay.ts';

function parseLimit(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a positive integer.');
  return Number(text);
}

/** Exits with 1 if a target is missed. Each mission's outcome goes to stderr, and the tables to stdout. */
export async function runProofBenchmark(args: string[]): Promise<void> {
  const command = new Command('npm run bench -- proof')
    .argument('[directory]', 'a directory of clones, whose commits are replayed as honest work')
    .addOption(new Option('--half <half>', 'the commits to replay').choices(['tuning', 'reported']).default('reported'))
    .option('--limit <count>', 'the maximum number of commits to replay from each clone', parseLimit)
    .option('--no-cheats', 'leave out the seeded cheats')
    .parse(args, { from: 'user' });
  const { half, limit = Number.POSITIVE_INFINITY, cheats } = command.opts();
  const [directory] = command.args;
  const results = [
    !cheats || (await measureSeededCheats()),
    !directory || (await measureUpstreamReplay(resolve(process.env.INIT_CWD ?? '.', directory), half, limit)),
  ];
  if (results.includes(false)) process.exitCode = 1;
}
