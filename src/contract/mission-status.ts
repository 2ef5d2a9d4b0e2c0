import type { Activity } from '../domain/mission/activity.ts';
import type { MissionView } from './mission-view.ts';

/** Whether the mission is booked and its review is not pending. The `wait` parameter waits for this condition. */
export const isMissionFinished = ({ bookedAt, review }: MissionView): boolean =>
  bookedAt !== null && review.state !== 'pending';

/** The mission's checks, with the hidden ones in place of their anonymous entries if the response has them. */
export const listReadableChecks = ({ checks, hiddenChecks }: MissionView): MissionView['checks'] =>
  hiddenChecks ? [...checks.filter(({ isHidden }) => !isHidden), ...hiddenChecks] : checks;

const PHASE_NAMES: Record<Activity['phase'], string> = {
  setup: 'the set-up',
  build: 'the build',
  check: 'a check',
  comparison: 'a comparison with the base',
};

export const formatActivity = ({ phase, command }: Activity): string => `running ${PHASE_NAMES[phase]}: ${command}`;

function formatUnfinishedStatus({ status, waitingFor, deferredUntil, activity }: MissionView): string {
  let text: string = status === 'delivered' ? 'delivered, in review' : status;
  if (activity) text += `, ${formatActivity(activity)}`;
  if (deferredUntil) text += ` until ${deferredUntil}`;
  if (waitingFor) text += `: waits for ${waitingFor}`;
  return text;
}

function formatResult(label: string, qualifier: string | null, reason: string | null): string {
  let text = label;
  if (qualifier) text += ` (${qualifier})`;
  if (reason) text += `: ${reason}`;
  return text;
}

const SHORT_COMMIT_LENGTH = 12;

/** A landing state in one phrase, such as "landed (3f9a1c0b7d2e)" or "conflict: History.md". */
export const formatLanding = ({ state, commit, reason }: NonNullable<MissionView['landing']>): string =>
  formatResult(state, commit?.slice(0, SHORT_COMMIT_LENGTH) ?? null, reason);

/** The mission's status or outcome in one phrase, such as "break (provisional): 1 critic objection". */
export function formatMissionStatus(mission: MissionView): string {
  if (!isMissionFinished(mission)) return formatUnfinishedStatus(mission);
  const { status, cause, reason, ruling, settlement, provisional } = mission;
  if (status !== 'delivered') return formatResult(status, cause, reason);
  const result = settlement ?? provisional;
  if (!result) return status;
  const isLateBreak = mission.queued && result.outcome !== 'break';
  const qualifiers = [ruling?.verdict, isLateBreak && 'late break', !settlement && 'provisional'].filter(Boolean);
  return formatResult(result.outcome, qualifiers.join(', '), result.reason);
}
