// npm run bench [-- section …]: measures the built product beside its baselines, and prints a table of ratios.
// npm run bench -- proof [directory of clones]: measures what the harness objects to.
import { cpus } from 'node:os';
import { clusterSkipReason } from '../test/helpers/cluster/cluster.ts';
import { measureGrading } from './grading.ts';
import { measureLanding } from './landing.ts';
import type { ResultRow } from './measure.ts';
import { runProofBenchmark } from './proof/proof-benchmark.ts';
import { measureRooms } from './rooms.ts';
import { measureScale } from './scale.ts';
import { measureStartup } from './startup.ts';
import { measureMemory, measureQueue, measureTrading } from './trading.ts';
import { measureWorkers } from './workers.ts';
import { measureWorkspace } from './workspace.ts';
import { measureWorktrees } from './worktrees.ts';

const SECTIONS = {
  trading: measureTrading,
  scale: measureScale,
  queue: measureQueue,
  memory: measureMemory,
  startup: measureStartup,
  workspace: measureWorkspace,
  worktrees: measureWorktrees,
  landing: measureLanding,
  grading: measureGrading,
  rooms: measureRooms,
  workers: async () =>
    clusterSkipReason ? (console.error(`workers is skipped: ${clusterSkipReason}`) ?? []) : measureWorkers(),
};

const formatNumber = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

function formatRow({ measure, ours, baseline, unit, target, met }: ResultRow): string {
  const formatAmount = (value: number) => `${formatNumber(value)}${unit.startsWith('/') ? '' : ' '}${unit}`;
  const verdict = met === null ? '' : met ? 'met' : '**missed**';
  return `| ${[measure, formatAmount(ours), formatAmount(baseline), `${formatNumber(ours / baseline)}×`, target, verdict].join(' | ')} |`;
}

async function runSections(sectionNames: string[]): Promise<void> {
  const unknownName = sectionNames.find((name) => !Object.hasOwn(SECTIONS, name));
  if (unknownName) {
    console.error(
      `There is no section ${unknownName}. The sections are: ${Object.keys(SECTIONS).join(', ')}; or proof, alone.`,
    );
    process.exit(2);
  }
  console.log('| measure | measured | baseline | ratio | target | |\n|---|---|---|---|---|---|');
  for (const name of sectionNames) for (const row of await SECTIONS[name]()) console.log(formatRow(row));
}

const args = process.argv.slice(2);
console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}. The minds are scripted.\n`);
if (args[0] === 'proof') await runProofBenchmark(args.slice(1));
else await runSections(args.length > 0 ? args : Object.keys(SECTIONS));
