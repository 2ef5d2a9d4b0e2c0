import { isMissionFinished } from '../contract/mission-status.ts';
import type { MissionView } from '../contract/mission-view.ts';
import type { ResponseBody } from '../contract/schemas.ts';

// What the calling agent can do next. Each step names a tool, or says to tell the user.

const formatWaitCall = (key: string | null): string => `mesh_status {"key": "${key}", "wait": 45}`;

/** An agent can replay only what an agent offered. */
const formatReplayStep = ({ key, trigger }: MissionView): string =>
  trigger === 'agent'
    ? `To try again: mesh_mission {"replay": "${key}"}, with \`feedback\` to say what must change.`
    : 'Only the user can replay it.';

function formatRecoveryStep(mission: MissionView): string {
  if (mission.cause === 'environment' || mission.checks.some(({ environmentProblem }) => environmentProblem))
    return 'A replay fails in the same way until the environment is repaired, so tell the user.';
  if (mission.cause === 'capability' && !mission.card)
    return 'Only the user can grant its approval card, so tell them.';
  return formatReplayStep(mission);
}

function formatDeliveryStep(mission: MissionView): string {
  const { key, landing, isolation, branch, mergedAt, undoneAt, provisional, ruling } = mission;
  if (landing?.state === 'landed') return `It has landed as the commit ${landing.commit}.`;
  if (landing?.state === 'queued') return 'It is queued to land. Nothing is left to do.';
  if (landing && landing.state !== 'ready') return `It could not land (${landing.state}), so tell the user.`;
  if (undoneAt && !landing) return 'The user has undone it.';
  if (isolation === 'none' || (mergedAt && !landing)) return 'Its changes are in the workspace.';
  const location = branch ? `is on the branch ${branch}` : 'depends on uncommitted files, so it has no branch';
  const isAccepted = provisional?.outcome === 'matched' || ruling?.verdict === 'validated';
  const state = isAccepted ? 'it is ready to land' : 'no reviewer has approved it';
  return `The work ${location}. Read it with mesh_status {"key": "${key}", "include": ["diff"]}, and tell the user that ${state}.`;
}

export function formatNextStep(mission: MissionView): string {
  const { key, replay, provisional, branch, status, ruling } = mission;
  if (!isMissionFinished(mission)) return `Follow it with ${formatWaitCall(key)}. Do not offer it again.`;
  if (mission.purpose === 'deep') return `Read the report with mesh_rca {"key": "${mission.parent}"}.`;
  if (replay) return `It goes on as ${replay}: ${formatWaitCall(replay)}`;
  if (status === 'withdrawn')
    return `${branch ? `What it left is on the branch ${branch}. ` : ''}${formatReplayStep(mission)}`;
  const hasFailed = ruling
    ? ruling.verdict === 'dismissed'
    : provisional?.outcome === 'break' || status === 'root-cause';
  if (hasFailed || mission.queued) return `mesh_rca {"key": "${key}"} says why. ${formatRecoveryStep(mission)}`;
  return formatDeliveryStep(mission);
}

export function formatRootCauseNextStep({ fill, deep }: ResponseBody<'rootCause'>): string {
  if (deep && ['offered', 'deferred', 'filling'].includes(deep.status))
    return `Wait for the deep report with ${formatWaitCall(deep.key)}, then call mesh_rca again.`;
  return fill.replay || !isMissionFinished(fill) ? formatNextStep(fill) : formatRecoveryStep(fill);
}

export function formatBreaksNextStep(entryCount: number): string {
  if (entryCount === 0) return 'Nothing waits for the user.';
  return 'mesh_rca {"key": …} says why one broke, and mesh_mission {"replay": …} tries one of yours again. Only the user can rule on a break or grant a card.';
}

export const OVERVIEW_NEXT_STEP = 'mesh_status {"key": …} reads one mission, and mesh_mission offers one.';
