import {
  formatLanding,
  formatMissionStatus,
  isMissionFinished,
  listReadableChecks,
} from '../../contract/mission-status.ts';
import type { MissionView } from '../../contract/mission-view.ts';
import { NO_CHECK_FIXED_NOTICE } from '../../domain/proof/check-transition.ts';
import { listProofNotes } from '../../domain/proof/proof-notes.ts';
import { findHarnessObjection, HARNESS_ROLE } from '../../domain/settlement/review.ts';
import { createReplaySuggestion, listBreakSuggestions } from './breaks-queue.ts';
import { listLandingSuggestions } from './landing-suggestions.ts';
import {
  type CommandSuggestion,
  collapseWhitespace,
  formatAge,
  formatHangingIndent,
  formatUsd,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from './terminal.ts';

const MAX_FILES_SHOWN = 20;

function listDeliverySuggestions(mission: MissionView): CommandSuggestion[] {
  const { key, ruling, settlement, provisional, isolation, changed, parent, mergedAt, undoneAt } = mission;
  const outcome = (settlement ?? provisional)?.outcome;
  const isAccepted = ruling ? ruling.verdict === 'validated' : outcome === 'matched';
  const suggestions: CommandSuggestion[] = [];
  if ((changed.length > 0 || parent !== null) && !mergedAt) {
    suggestions.push([`xmesh diff ${key}`, 'see what it changed']);
  }
  suggestions.push(...listLandingSuggestions(mission));
  const isLandedOrQueued = mission.landing?.state === 'landed' || mission.landing?.state === 'queued';
  if (isAccepted && isolation === 'worktree' && !mergedAt && !isLandedOrQueued) {
    suggestions.push([`xmesh merge ${key}`, 'bring it into your checkout']);
  }
  if (outcome === 'break' && !isAccepted) suggestions.push([`xmesh rca ${key}`, 'read why it broke']);
  const failedIndex = mission.checks.findIndex(({ passed, outputLog }) => !passed && outputLog);
  if (failedIndex >= 0)
    suggestions.push([`xmesh logs ${key} --check ${failedIndex + 1}`, "read the check's whole output"]);
  if (outcome === 'no-counterparty' && !settlement) {
    suggestions.push([`xmesh review ${key}`, 'run the absent review again']);
  }
  if (mission.queued) suggestions.push(...listBreakSuggestions(key));
  else if (!isAccepted && !mission.replay) suggestions.push(createReplaySuggestion(key));
  if (!isAccepted && isolation === 'none' && changed.length > 0 && !undoneAt) {
    suggestions.push([`xmesh undo ${key}`, 'restore the files']);
  }
  if (!settlement) suggestions.push(['xmesh eod', 'settle it now']);
  return suggestions;
}

function listMissionSuggestions(mission: MissionView): CommandSuggestion[] {
  const { key, status, cause, replay, parent } = mission;
  if (!isMissionFinished(mission)) {
    const isDeferredByBudget = status === 'deferred' && mission.trigger === 'agent';
    const releaseSuggestions: CommandSuggestion[] = isDeferredByBudget
      ? [[`xmesh release ${key}`, "lift its budget's hold"]]
      : [];
    const outputSuggestions: CommandSuggestion[] = mission.activity
      ? [[`xmesh logs -f ${key}`, 'follow its output']]
      : [];
    return [...releaseSuggestions, ...outputSuggestions, [`xmesh status ${key} --wait`, 'follow it to its outcome']];
  }
  if (mission.purpose === 'deep') return [[`xmesh rca ${parent}`, 'read the report']];
  const replaySuggestions: CommandSuggestion[] = replay ? [[`xmesh status ${replay}`, 'its replay']] : [];
  if (status === 'delivered') return [...replaySuggestions, ...listDeliverySuggestions(mission)];
  if (replay) return replaySuggestions;
  if (cause === 'capability') return [['xmesh approve', 'see what it asks for']];
  if (cause === 'conflict') return [[`xmesh replay ${key} --check <clause>`, 'try again with corrected criteria']];
  if (cause === 'no-mind') return [['xmesh doctor', 'see how to add an agent']];
  const retrySuggestion = createReplaySuggestion(key);
  if (cause === 'environment') return [[`xmesh replay ${key}`, 'try again, once the environment is repaired']];
  if (mission.doer) return [[`xmesh logs ${key}`, 'see what its doer did'], retrySuggestion];
  return mission.after
    ? [[`xmesh status ${mission.after}`, 'it starts only once this matches'], retrySuggestion]
    : [retrySuggestion];
}

function formatWorkspace({ workspace, isolation, branch, mergedAt, undoneAt }: MissionView): string {
  const parts = [workspace];
  if (isolation === 'none') parts.push('in place');
  else parts.push(branch ? `on the branch ${branch}` : 'in a worktree');
  if (mergedAt) parts.push('merged');
  if (undoneAt) parts.push('undone');
  return parts.join(', ');
}

function formatMissionFields(mission: MissionView): string[] {
  const { doer, cost, reviewCost, settlement, ruling, bookedAt } = mission;
  const fields = {
    intent: mission.intent,
    feedback: mission.feedback.map(({ by, text }) => `${by}: ${text}`).join('\n'),
    workspace: formatWorkspace(mission),
    offered: `${formatAge(mission.offeredAt)} by ${mission.by}${mission.label ? ` (${mission.label})` : ''}`,
    parent: mission.parent,
    after: mission.after,
    doer: doer && `${doer.mind}${doer.model ? ` (${doer.model})` : ''} on ${doer.host}`,
    running: mission.activity && `${mission.activity.command} (started ${formatAge(mission.activity.since)})`,
    summary: mission.summary,
    cost: bookedAt && `fill ${formatUsd(cost.usd)}, review ${formatUsd(reviewCost.usd)}`,
    landing: mission.landing && formatLanding(mission.landing),
    page: settlement && `${settlement.page}, ${settlement.paid ? 'paid' : 'not paid'}`,
    ruling: ruling && `${ruling.verdict} by ${ruling.by}${ruling.note ? `: ${ruling.note}` : ''}`,
  };
  return Object.entries(fields).flatMap(([name, value]) =>
    value ? formatHangingIndent(`  ${name.padEnd(11)}`, value) : [],
  );
}

export const formatFileLines = (paths: string[]): string[] => [
  ...paths.slice(0, MAX_FILES_SHOWN).map(collapseWhitespace),
  ...(paths.length > MAX_FILES_SHOWN ? [`and ${paths.length - MAX_FILES_SHOWN} more`] : []),
];

/** Omits the harness's objection, which `printHarnessObjection` prints. */
export const formatVerdictLines = (verdicts: MissionView['review']['verdicts']): string[] =>
  verdicts
    .filter(({ seat }) => seat !== HARNESS_ROLE)
    .map(({ seat, verdict, reason, late }) =>
      formatHangingIndent(`${seat}: ${verdict}${late ? ' (late)' : ''}  `, reason),
    );

export function printMissionHeading(mission: MissionView): void {
  printHeading(`${mission.key}  ${collapseWhitespace(formatMissionStatus(mission))}`);
  if (mission.noCheckFixed) printLines(`  ${NO_CHECK_FIXED_NOTICE}`);
}

export function printHarnessObjection({ review }: MissionView): void {
  const objection = findHarnessObjection(review.verdicts);
  if (objection) printSection('The harness objects', [objection]);
}

export async function printChecksAndProof(mission: MissionView): Promise<void> {
  const { workspace, proof } = mission;
  // Imported lazily: the criteria module loads zod, which the list commands do not need.
  const { formatCheckLines } = await import('./checks.ts');
  printSection('Checks', formatCheckLines(listReadableChecks(mission), workspace));
  printSection(
    'Proof',
    listProofNotes(proof).map(({ label, text }) => formatHangingIndent(`${label}: `, text)),
  );
}

/** Prints the mission's status and the suggested commands, after a command that changed it. */
export function printMissionStatus(mission: MissionView): void {
  printMissionHeading(mission);
  printSuggestions(...listMissionSuggestions(mission));
}

export async function printMission(mission: MissionView): Promise<void> {
  printMissionHeading(mission);
  printLines(...formatMissionFields(mission));
  printHarnessObjection(mission);
  await printChecksAndProof(mission);
  printSection('Review', formatVerdictLines(mission.review.verdicts));
  printSection(mission.parent ? 'Changed in this try' : 'Changed', formatFileLines(mission.changed));
  printSuggestions(...listMissionSuggestions(mission));
}
