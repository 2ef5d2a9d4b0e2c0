import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { resolveUserPath } from '../../config/root-paths.ts';
import type { ApiCaller } from '../../contract/connection.ts';
import type { ResponseBody } from '../../contract/schemas.ts';
import { addJsonCommand, connectAsOperator, type FormatOptions, printResult } from '../command-helpers.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import { printDiagnostic, printHeading, printLines } from '../output/terminal.ts';

type LandingEntry = ResponseBody<'landings'>['missions'][number];
type LandOptions = FormatOptions & { all?: boolean; workspace?: string; wait: boolean };

const POLL_INTERVAL_MS = 100;
// The keys are in a request's URL.
const KEYS_PER_REQUEST = 200;

/** A queued mission with a reason waits for another, which may take as long as a fill. */
const isInProgress = ({ landing }: LandingEntry): boolean => landing?.state === 'queued' && landing.reason === null;

async function waitForLanding(api: ApiCaller, initialEntries: readonly LandingEntry[]): Promise<LandingEntry[]> {
  const entries = new Map(initialEntries.map((entry) => [entry.key, entry]));
  async function refreshEntries(staleEntries: readonly LandingEntry[]): Promise<void> {
    const { missions } = await api.call('landings', { query: { keys: staleEntries.map(({ key }) => key) } });
    for (const entry of missions) entries.set(entry.key, entry);
  }
  let lastProgress: string | null = null;
  for (;;) {
    const pendingEntries = [...entries.values()].filter(isInProgress).slice(0, KEYS_PER_REQUEST);
    if (pendingEntries.length === 0) {
      // A mission that was waiting for its predecessor may have landed with it.
      const waitingEntries = [...entries.values()].filter(({ landing }) => landing?.state === 'queued');
      if (waitingEntries.length > 0) await refreshEntries(waitingEntries.slice(0, KEYS_PER_REQUEST));
      return [...entries.values()];
    }
    const progress = pendingEntries.find((entry) => entry.progress)?.progress;
    if (progress && progress !== lastProgress) printDiagnostic(`${progress}…`);
    lastProgress = progress ?? lastProgress;
    await sleep(POLL_INTERVAL_MS);
    await refreshEntries(pendingEntries);
  }
}

function formatEntry({ key, intent, branch, landing, replay }: LandingEntry): string[] {
  const location = landing?.commit ? ` as ${landing.commit.slice(0, 10)} on ${branch}` : '';
  const hasFailed = landing?.state === 'conflict' || landing?.state === 'checks-failed';
  const details = [
    ...(landing?.reason?.split('\n') ?? []),
    ...(hasFailed && replay
      ? [`It is replayed on the new tip as ${replay}, which lands by itself once it matches.`]
      : []),
    ...(hasFailed && !replay ? [`To try again: xmesh replay ${key} -m "what to change"`] : []),
  ];
  return [
    `${key}  ${landing?.state ?? 'withdrawn from the queue'}${location}  ${intent}`,
    ...details.map((line) => `    ${line}`),
  ];
}

export function addLandCommand(program: Command): void {
  addJsonCommand(program, 'land [keys...]', 'test matched missions together, and commit them to their branch')
    .option('--all', 'every mission that is ready')
    .option('-C, --workspace <directory>', 'with --all, only those of this repository')
    .option('--no-wait', 'return once they are queued')
    .action(async (keys: string[], options: LandOptions) => {
      const api = await connectAsOperator();
      const workspace = options.workspace && resolveUserPath(options.workspace, process.env);
      const response = await api.call('land', { body: { keys, all: options.all, workspace } });
      const missions = options.wait ? await waitForLanding(api, response.missions) : response.missions;
      const landedCount = missions.filter(({ landing }) => landing?.state === 'landed').length;
      await printResult(options, { missions }, () => {
        printLines(...missions.flatMap(formatEntry));
        if (missions.length === 0) printHeading('Nothing is ready to land.');
        else if (options.wait) printHeading(`${landedCount} of ${missions.length} landed.`);
      });
      if (options.wait && landedCount < missions.length) process.exitCode = EXIT_CODES.finding;
    });
}
