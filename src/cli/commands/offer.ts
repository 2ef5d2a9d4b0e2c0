import type { Command } from 'commander';
import { ServiceError } from '../../common/errors.ts';
import { expandHome } from '../../common/paths/home-path.ts';
import { getHomeDirectory, resolveUserPath } from '../../config/root-paths.ts';
import { normalizeMissionKey } from '../../contract/client.ts';
import type { ApiCaller } from '../../contract/connection.ts';
import type { RequestBody, ResponseBody } from '../../contract/schemas.ts';
import {
  addJsonCommand,
  connectAsOperator,
  type FormatOptions,
  parseNumberOption,
  printResult,
} from '../command-helpers.ts';
import {
  addCheckLabel,
  addCriteriaOptions,
  appendOptionValue,
  type CriteriaOptions,
  readCriteria,
  readTextInput,
} from '../criteria-input.ts';
import { printMission, printMissionStatus } from '../output/mission.ts';
import { printDiagnostic } from '../output/terminal.ts';
import { addWaitOptions, isWaitRequested, type WaitOptions, waitAndPrintOutcome } from '../wait-options.ts';

type OfferFields = Pick<RequestBody<'offer'>, 'maxUsd' | 'isolation' | 'after' | 'revisions' | 'protect' | 'allow'>;
type OfferOptions = OfferFields &
  CriteriaOptions &
  WaitOptions & { intent?: string; workspace?: string; hiddenCheck?: string[] };

const addOfferOptions = (command: Command): Command =>
  addWaitOptions(addCriteriaOptions(command))
    .option('--hidden-check <clause>', 'a clause that no doer or reviewer can read (repeatable)', appendOptionValue)
    .option('-C, --workspace <directory>', 'where to work')
    .option('--isolation <kind>', 'worktree (the default in a git repository) or none, to fill in place')
    .option('--max-usd <dollars>', 'stop the doer once it has cost more', parseNumberOption)
    .option('--after <key>', "start from that mission's result, once it matches", normalizeMissionKey)
    .option('--revisions <count>', 'replay a delivery that would break, up to 5 times', parseNumberOption)
    .option('--protect <glob>', 'paths that the doer must not change (repeatable)', appendOptionValue)
    .option(
      '--allow <rule>',
      'waive an objection of the harness: no-change, test-changes (repeatable)',
      appendOptionValue,
    );

/** Leaves each omitted option undefined, so that a replay inherits that field. */
async function buildOfferBody(options: OfferOptions): Promise<RequestBody<'replay'>> {
  const { intent, criteriaFile = [], workspace, maxUsd, isolation, after, revisions, protect, allow } = options;
  if (intent === '-' && criteriaFile.includes('-')) {
    const hint = 'Put the CHECK clauses in the intent, or give the criteria in a file.';
    throw new ServiceError('invalid', 'bad-file', 'Standard input cannot be both the intent and the criteria.', hint);
  }
  const criteria = await readCriteria(options);
  return {
    intent: intent === '-' ? await readTextInput('-') : intent,
    criteria: criteria.length > 0 ? criteria : undefined,
    hiddenCriteria: options.hiddenCheck?.map(addCheckLabel),
    workspace: workspace && resolveUserPath(workspace, process.env),
    maxUsd,
    isolation,
    after,
    revisions,
    protect: protect?.map((glob) => expandHome(glob, getHomeDirectory(process.env))),
    allow,
  };
}

async function printOfferResult(api: ApiCaller, offered: ResponseBody<'offer'>, options: WaitOptions): Promise<void> {
  printDiagnostic(...offered.warnings.map((warning) => `Warning: ${warning}`));
  if (isWaitRequested(options)) await waitAndPrintOutcome(api, offered.key, options);
  else await printResult(options, offered, printMission);
}

export function addOfferCommands(program: Command): void {
  addOfferOptions(addJsonCommand(program, 'offer <intent...>', 'offer a mission in this directory'))
    .addHelpText(
      'after',
      `
An intent of - is read from standard input. "xmesh check --help" gives the grammar of clauses.

Example:
  xmesh offer "Fix the retry backoff" --check "run npm test" --revisions 2 --wait`,
    )
    .action(async (words: string[], options: OfferOptions) => {
      const fields = await buildOfferBody({ ...options, intent: words.join(' ') });
      // With `after`, the service defaults to the workspace of that mission.
      const workspace = fields.workspace || (fields.after ? undefined : process.cwd());
      const api = await connectAsOperator();
      const body = { ...fields, intent: fields.intent ?? '', workspace };
      await printOfferResult(api, await api.call('offer', { body }), options);
    });

  addOfferOptions(addJsonCommand(program, 'replay <key>', 'try a booked mission again, with any changes'))
    .option('--intent <text>', 'the work, if it changes')
    .option('-m, --message <text>', 'feedback: what to change in its delivery. - reads standard input')
    .action(async (id: string, options: OfferOptions & { message?: string }) => {
      const feedback = options.message === '-' ? await readTextInput('-') : options.message;
      const body = { ...(await buildOfferBody(options)), feedback };
      const api = await connectAsOperator();
      await printOfferResult(api, await api.call('replay', { id, body }), options);
    });

  addJsonCommand(program, 'abandon <key>', 'withdraw an open mission, and stop its agent')
    .option('--reason <text>', 'why, for the blotter')
    .action(async (id: string, options: FormatOptions & { reason?: string }) => {
      const api = await connectAsOperator();
      await printResult(
        options,
        await api.call('abandon', { id, body: { reason: options.reason } }),
        printMissionStatus,
      );
    });

  for (const [usage, route, description] of [
    ['release <key>', 'release', 'start a mission that its budget defers'],
    ['review <key>', 'reviewAgain', 'run an absent review again'],
  ] as const) {
    addWaitOptions(addJsonCommand(program, usage, description)).action(async (id: string, options: WaitOptions) => {
      const api = await connectAsOperator();
      const mission = await api.call(route, { id });
      if (isWaitRequested(options)) await waitAndPrintOutcome(api, mission.key, options);
      else await printResult(options, mission, printMissionStatus);
    });
  }
}
