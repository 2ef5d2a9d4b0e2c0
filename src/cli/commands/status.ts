import type { Command } from 'commander';
import { ServiceError } from '../../common/errors.ts';
import { truncateToFirstLine } from '../../common/text/truncate.ts';
import { resolveUserPath } from '../../config/root-paths.ts';
import type { ApiCaller } from '../../contract/connection.ts';
import { formatMissionStatus } from '../../contract/mission-status.ts';
import type { MissionView } from '../../contract/mission-view.ts';
import type { RequestQuery, ResponseBody } from '../../contract/schemas.ts';
import {
  addJsonCommand,
  addPagingOptions,
  connectAsOperator,
  type PagingOptions,
  printNextCursor,
  printResult,
} from '../command-helpers.ts';
import { listQueueSuggestions, printApprovalCards, printBreaksQueue } from '../output/breaks-queue.ts';
import { listDeploymentProblems } from '../output/deployment-problems.ts';
import { listLandingSuggestions } from '../output/landing-suggestions.ts';
import { printMission } from '../output/mission.ts';
import {
  type CommandSuggestion,
  formatAge,
  formatTable,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from '../output/terminal.ts';
import { addWaitOptions, isWaitRequested, type WaitOptions, waitAndPrintOutcome } from '../wait-options.ts';

const DEFAULT_MISSION_LIMIT = 20;
const QUEUE_QUERY = { limit: 5 };

type FilterOptions = PagingOptions &
  Partial<Record<'status' | 'by' | 'search' | 'landing' | 'outcome' | 'repository', string>>;

function printMissionList({ commissions, next }: ResponseBody<'missions'>): void {
  const formatStage = (mission: MissionView) =>
    formatMissionStatus({ ...mission, deferredUntil: null }).split(':', 1)[0] ?? '';
  const hasLanding = commissions.some(({ landing }) => landing);
  const toLandingCells = (cell: string | null) => (hasLanding ? [cell] : []);
  const header = ['KEY', 'OFFERED', 'BY', 'STANDING', ...toLandingCells('LANDING'), 'INTENT'];
  const rows = commissions.map((mission) => [
    mission.key,
    formatAge(mission.offeredAt),
    mission.by,
    formatStage(mission),
    ...toLandingCells(mission.landing?.state ?? null),
    truncateToFirstLine(mission.intent),
  ]);
  printSection('Missions', rows.length > 0 ? formatTable([header, ...rows]) : ['None.']);
  printNextCursor(next);
}

function listOldestReadySuggestions({ commissions }: ResponseBody<'missions'>): CommandSuggestion[] {
  const mission = commissions.findLast(({ landing }) => landing?.state === 'ready');
  return mission ? listLandingSuggestions(mission) : [];
}

async function printOverview(api: ApiCaller, query: Partial<RequestQuery<'missions'>>): Promise<void> {
  const [missions, queue, cards, deployment] = await Promise.all([
    api.call('missions', { query }),
    api.call('breaks', { query: QUEUE_QUERY }),
    api.call('approvals', { query: QUEUE_QUERY }),
    api.call('desk'),
  ]);
  const problems = listDeploymentProblems(deployment);
  const lists = [problems, queue.breaks, queue.attention, cards.approvals];
  printHeading(lists.some((list) => list.length > 0) ? 'Needs your attention' : 'Nothing needs your attention.');
  printSection('Deployment', problems);
  printBreaksQueue(queue);
  printApprovalCards(cards);
  if (lists.some((list) => list.length >= QUEUE_QUERY.limit))
    printLines('', 'These are the newest. For all: xmesh breaks');
  printMissionList(missions);
  const counts = Object.entries(deployment.counts).flatMap(([status, count]) =>
    count > 0 ? `${count} ${status}` : [],
  );
  printLines(
    '',
    `${counts.join(', ') || 'No missions yet'}. End of day is at ${deployment.endOfDay.at} ${deployment.endOfDay.timeZone}.`,
  );
  const suggestions = [...listQueueSuggestions(queue), ...listOldestReadySuggestions(missions)];
  const [newest] = missions.commissions;
  if (suggestions.length > 0) printSuggestions(...suggestions);
  else if (newest) printSuggestions([`xmesh status ${newest.key}`, 'read the newest']);
  else printSuggestions(['xmesh offer "Fix the failing test" --check "run npm test" --wait', 'hand over some work']);
}

async function runStatus(id: string | undefined, options: FilterOptions & WaitOptions): Promise<void> {
  if (id === undefined && isWaitRequested(options)) {
    throw new ServiceError(
      'invalid',
      'no-key',
      '--wait and --timeout require a mission key.',
      'Give its key: xmesh status <key> --wait',
    );
  }
  const api = await connectAsOperator();
  if (id !== undefined && isWaitRequested(options)) return waitAndPrintOutcome(api, id, options);
  if (id !== undefined) return printResult(options, await api.call('mission', { id }), printMission);

  const {
    limit = options.json ? undefined : DEFAULT_MISSION_LIMIT,
    cursor,
    status,
    by,
    search,
    landing,
    outcome,
  } = options;
  const repository = options.repository && resolveUserPath(options.repository.trim(), process.env);
  const filter = { cursor, status, by, landing, outcome, repository, q: search };
  const query = { ...filter, limit };
  if (options.json || Object.values(filter).some(Boolean)) {
    return printResult(options, await api.call('missions', { query }), printMissionList);
  }
  return printOverview(api, query);
}

export function addStatusCommand(program: Command): void {
  addWaitOptions(
    addPagingOptions(
      addJsonCommand(program, 'status [key]', 'what needs attention and the newest missions, or one mission'),
    ),
  )
    .option('--status <status>', 'only those offered, deferred, filling, delivered, root-cause or withdrawn')
    .option('--landing <state>', 'only those ready, queued, landed, conflict, checks-failed or needs-commit')
    .option('--outcome <outcome>', 'only those matched, break or no-counterparty, provisionally or settled')
    .option('--repository <path>', 'only those whose workspace is at or under this directory, such as .')
    .option('--by <credential>', 'only those that this credential offered')
    .option('--search <words>', 'only those with these words in the key or the intent')
    .action(runStatus);
}
