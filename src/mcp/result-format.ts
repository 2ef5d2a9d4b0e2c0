import { truncateMiddle } from '../common/text/truncate.ts';
import { formatMissionStatus, listReadableChecks } from '../contract/mission-status.ts';
import type { MissionView } from '../contract/mission-view.ts';
import type { ResponseBody } from '../contract/schemas.ts';
import { formatClause, type GradedCheck } from '../domain/criteria/criteria.ts';
import {
  appendTransition,
  formatTransitionCounts,
  getCheckTransition,
  NO_CHECK_FIXED_NOTICE,
} from '../domain/proof/check-transition.ts';
import { listComparisonNotes, listProofNotes } from '../domain/proof/proof-notes.ts';
import { findHarnessObjection, HARNESS_ROLE } from '../domain/settlement/review.ts';
import { formatNextStep } from './next-step.ts';
import { truncateList } from './truncate-result.ts';

// The text content of each tool result. Text from other agents is quoted, so that the caller treats it as data.

const MAX_QUOTE_LENGTH = 400;

const quoteText = (text: string): string => JSON.stringify(truncateMiddle(text, MAX_QUOTE_LENGTH));

function formatCheck(check: GradedCheck, workspace: string): string {
  const { passed, reason, environmentProblem } = check;
  const result = appendTransition(
    `${passed ? 'Passed' : 'Failed'} ${quoteText(formatClause(check, workspace))}`,
    check,
  );
  const comparisonNotes = listComparisonNotes(check);
  return [
    passed ? result : `${result}: ${quoteText(reason ?? '')}`,
    !passed && check.output && `Output: ${quoteText(check.output)}`,
    environmentProblem && `The environment caused it: ${quoteText(environmentProblem)}`,
    comparisonNotes.length > 0 && `Against the base: ${comparisonNotes.map(quoteText).join(', ')}`,
  ]
    .filter(Boolean)
    .join('. ');
}

/** The harness's objection is never truncated. */
const listHarnessObjectionLines = (objection: string | null): string[] =>
  objection ? [`Objection by ${HARNESS_ROLE}: ${JSON.stringify(objection)}`] : [];

/** The mission's status, then the harness's objection. */
const listHeadingLines = (mission: MissionView): string[] => [
  `${mission.key}: ${truncateMiddle(formatMissionStatus(mission), MAX_QUOTE_LENGTH)}`,
  ...listHarnessObjectionLines(findHarnessObjection(mission.review.verdicts)),
  ...(mission.noCheckFixed ? [NO_CHECK_FIXED_NOTICE] : []),
];

/** The failed checks, the passed ones that were compared with the base, and the notes of the proof. */
function listProofLines(mission: MissionView): string[] {
  const { workspace, proof } = mission;
  const checks = listReadableChecks(mission);
  const failedChecks = checks.filter(({ passed }) => passed === false);
  const comparedChecks = checks.filter((check) => check.passed && getCheckTransition(check));
  return [
    ...truncateList([...failedChecks, ...comparedChecks].map((check) => formatCheck(check, workspace))),
    ...truncateList(listProofNotes(proof).map(({ label, text }) => `${label}: ${quoteText(text)}`)),
  ];
}

/** A queue entry's reason, with the counts of its checks and the harness's objection. */
function formatQueueReason(entry: Omit<ResponseBody<'breaks'>['attention'][number], 'kind'>): string {
  const counts = formatTransitionCounts(entry.checkTransitions);
  const reason = `${quoteText(entry.reason)}${counts && ` (checks: ${counts})`}`;
  return [...listHarnessObjectionLines(entry.harnessObjection), reason].join('; ');
}

export function formatMission(mission: MissionView & { warnings?: string[] }): string {
  const { workspace, isolation, checks, review, changed, warnings = [] } = mission;
  const objections = review.verdicts.filter(({ seat, verdict }) => verdict === 'object' && seat !== HARNESS_ROLE);
  return [
    ...listHeadingLines(mission),
    `${isolation === 'worktree' ? 'In a worktree of' : 'In place in'} ${workspace}, with ${checks.length} check(s).`,
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...listProofLines(mission),
    ...truncateList(objections.map(({ seat, reason }) => `Objection by ${seat}: ${quoteText(reason)}`)),
    changed.length > 0 && `Changed: ${truncateList(changed.map(quoteText)).join(', ')}`,
    mission.landing && `Landing: ${mission.landing.state}`,
    formatNextStep(mission),
  ]
    .filter(Boolean)
    .join('\n');
}

export const formatMissionList = (entries: { key: string; standing: string; intent: string }[]): string =>
  entries.map(({ key, standing, intent }) => `${key} ${quoteText(intent)}: ${standing}`).join('\n') ||
  'No mission has been offered.';

export function formatBreaks({
  breaks,
  attention,
  approvals,
}: ResponseBody<'breaks'> & ResponseBody<'approvals'>): string {
  return [
    `${breaks.length} break(s), ${attention.length} needing attention, ${approvals.length} approval card(s).`,
    ...truncateList(
      breaks.map((entry) => `${entry.late ? 'Late break' : 'Break'} ${entry.key}: ${formatQueueReason(entry)}`),
    ),
    ...truncateList(attention.map((entry) => `Attention ${entry.key} (${entry.kind}): ${formatQueueReason(entry)}`)),
    ...truncateList(
      approvals.map(
        ({ id, key, capability, access }) =>
          `Card ${id}: ${key} asks for ${quoteText(capability)}${access ? ` (${access})` : ''}`,
      ),
    ),
  ].join('\n');
}

function formatDeepReport({ status, answer }: NonNullable<ResponseBody<'rootCause'>['deep']>): string {
  if (answer) return quoteText(answer);
  const isFinished = ['delivered', 'root-cause', 'withdrawn'].includes(status);
  return isFinished ? 'it ended with no answer' : 'wait for it with mesh_status, then call mesh_rca again';
}

export function formatRootCause({ fill, implicated, deep }: ResponseBody<'rootCause'>): string {
  return [
    ...listHeadingLines(fill),
    `Implicated: ${implicated.resource}`,
    ...truncateList(implicated.evidence.map((line) => `Evidence: ${quoteText(line)}`)),
    ...listProofLines(fill),
    ...(deep ? [`Deep report ${deep.key} (${deep.status}): ${formatDeepReport(deep)}`] : []),
  ].join('\n');
}
