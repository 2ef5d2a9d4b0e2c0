// The seeded fault run: npm run chaos -- --seed N. Exits 0 if every check passes, 1 if one fails, 2 if it could not run.
import { writeFileSync } from 'node:fs';
import { Command, InvalidArgumentError, Option } from 'commander';
import { runChaos } from './run.ts';
import { SABOTAGES } from './sabotage.ts';

const MAX_VIOLATIONS_PRINTED = 5;

const createIntegerParser = (minimum, maximum) => (text) => {
  if (/^\d+$/.test(text) && Number(text) >= minimum && Number(text) <= maximum) return Number(text);
  throw new InvalidArgumentError(`Expected an integer from ${minimum} to ${maximum}.`);
};

const program = new Command('npm run chaos --')
  .description('Runs scripted missions while processes are killed at random, and then checks every invariant.')
  .option('--seed <N>', 'fixes the missions and faults, though not their timing', createIntegerParser(0, 2 ** 32), 1)
  .option('--missions <M>', 'missions to offer', createIntegerParser(1, 20_000), 1000)
  .option('--kills <K>', 'faults to inject', createIntegerParser(1, 2000), 100)
  .option('--cluster', 'use PostgreSQL and three workers in network namespaces (Linux, as root)')
  .addOption(
    new Option('--sabotage <invariant>', 'violate this invariant deliberately').choices(Object.keys(SABOTAGES)),
  )
  .option('--log <file>', "write the services' logs here")
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();
const options = program.opts();
const sabotage = SABOTAGES[options.sabotage];
if (options.cluster) {
  const { clusterSkipReason: clusterMissing } = await import('../../helpers/cluster/cluster.ts');
  if (clusterMissing) program.error(`--cluster cannot run here: ${clusterMissing}`);
  if (sabotage?.needsSqlite)
    program.error(`--sabotage ${options.sabotage} edits the SQLite file, so it cannot be combined with --cluster.`);
}

function printReport({ missions, acknowledged, faultCounts, retryCount, violations }) {
  const closedDispatches = missions.flatMap(({ events }) => events.filter(({ kind }) => kind === 'dispatch-closed'));
  const interruptedCount = closedDispatches.filter(({ result }) => result === 'interrupted').length;
  const faultLines = Object.entries(faultCounts).map(([name, count]) => `${count} × ${name}`);
  const rulingCount = [...acknowledged.rulings.values()].flat().length;
  console.log(`\n${faultLines.join('\n')}

${missions.length} missions, ${rulingCount} rulings, ${acknowledged.replays.size} replays, \
${acknowledged.withdrawals.size} withdrawals, ${acknowledged.pages.length} ends of day
${closedDispatches.length} dispatches, ${interruptedCount} of them interrupted by faults; ${retryCount} requests retried\n`);
  for (const [name, messages] of Object.entries(violations)) {
    console.log(messages.length === 0 ? `passed  ${name}` : `FAILED  ${name} (${messages.length})`);
    for (const message of messages.slice(0, MAX_VIOLATIONS_PRINTED)) console.log(`          ${message}`);
  }
}

const stopController = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopController.abort());
const formatUptime = () => `${Math.round(process.uptime())} s`;
console.log(
  `Seed ${options.seed}: ${options.missions} missions, ${options.kills} faults. The minds are scripted; all else is real.`,
);
if (sabotage) console.log(`Sabotage of invariant ${options.sabotage}: ${sabotage.description}. This run must fail.`);
try {
  const result = await runChaos({ ...options, stopSignal: stopController.signal }, (line) =>
    console.log(`${formatUptime()}  ${line}`),
  );
  if (options.log) writeFileSync(options.log, result.logs.join('\n'));
  printReport(result);
  const hasPassed = Object.values(result.violations).flat().length === 0;
  console.log(`\n${hasPassed ? 'Passed' : 'FAILED'} in ${formatUptime()}.`);
  process.exit(hasPassed ? 0 : 1);
} catch (error) {
  console.error(stopController.signal.aborted ? 'Stopped before the checks.' : error);
  process.exit(2);
}
