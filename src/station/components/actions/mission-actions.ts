import type { MissionView } from '../../../contract/mission-view.ts';
import type { RequestBody, ResponseBody } from '../../../contract/schemas.ts';
import { callApi } from '../../api/session.ts';
import { formatCount } from '../../lib/format.ts';
import { getMissionHref } from '../../lib/location.ts';
import { showToast } from '../shell/toast.tsx';
import type { StationAction } from './action-buttons.tsx';

// The service validates every action. The conditions here only hide the buttons of actions that it would reject.

const NO_VERDICT_STATES: MissionView['review']['state'][] = [
  'silent',
  'unavailable',
  'unreadable',
  'unable',
  'unstaffed',
];

const TIMELINE_NOTE_HINT = 'optional, shown on the timeline';

/** The mission fields that an action needs. A queue entry has both before the mission has loaded. */
type ActionTarget = Pick<MissionView, 'key' | 'decisionTag'>;

const RULING_LABELS = {
  validated: {
    label: 'Validate',
    shortcut: 'v',
    tone: 'success',
    consequence: 'The work stands, and its doer is paid.',
  },
  dismissed: {
    label: 'Dismiss',
    shortcut: 'd',
    tone: 'danger',
    consequence: 'The work is rejected, and its doer is not paid.',
  },
} as const;

/** Omits `currentVerdict`, since repeating it would record nothing. */
function listRulingActions(
  { key: id, decisionTag }: ActionTarget,
  currentVerdict?: RequestBody<'rule'>['verdict'],
): StationAction[] {
  return (['validated', 'dismissed'] as const)
    .filter((verdict) => verdict !== currentVerdict)
    .map((verdict) => ({
      ...RULING_LABELS[verdict],
      noteHint: 'optional, kept with the ruling',
      async run({ note, idempotencyKey }) {
        await callApi('rule', { id, idempotencyKey, body: { verdict, note, ifDecisionTag: decisionTag } });
        showToast(`${id} is ${verdict}.`, getMissionHref(id));
      },
    }));
}

const createReplayAction = ({ key: id, decisionTag }: ActionTarget): StationAction => ({
  label: 'Replay',
  shortcut: 'r',
  consequence: 'A new mission tries again, and its doer is told what failed.',
  noteHint: "optional, added to the new mission's criteria",
  async run({ note, idempotencyKey }) {
    const changes = note ? { criteria: `${(await callApi('mission', { id })).criteria}\n${note}`.trim() } : {};
    const body = { ...changes, ifDecisionTag: decisionTag };
    const { key, warnings } = await callApi('replay', { id, idempotencyKey, body });
    showToast(`${id} is replayed as ${key}.`, getMissionHref(key), warnings);
  },
});

const createAbandonAction = (id: string): StationAction => ({
  label: 'Abandon',
  tone: 'danger',
  consequence: 'Its agent is stopped, and the mission books as withdrawn.',
  noteHint: 'optional, kept as the reason',
  async run({ note, idempotencyKey }) {
    await callApi('abandon', { id, idempotencyKey, body: { reason: note || null } });
    showToast(`${id} is withdrawn.`);
  },
});

const createReleaseAction = (id: string): StationAction => ({
  label: 'Release',
  consequence: 'The budget no longer holds this mission.',
  noteHint: TIMELINE_NOTE_HINT,
  run: ({ note, idempotencyKey }) =>
    callApi('release', { id, idempotencyKey, body: { note } }).then(() => showToast(`${id} is released.`)),
});

const createReviewAgainAction = (id: string): StationAction => ({
  label: 'Review again',
  consequence: 'The review that gave no verdict runs again, on the same delivery.',
  noteHint: TIMELINE_NOTE_HINT,
  run: ({ note, idempotencyKey }) =>
    callApi('reviewAgain', { id, idempotencyKey, body: { note } }).then(() => showToast(`${id} is in review again.`)),
});

const createDeepReportAction = (id: string): StationAction => ({
  label: 'Deep report',
  consequence: 'A read-only mission looks into why this one did not settle. It costs what a mission costs.',
  noteHint: TIMELINE_NOTE_HINT,
  async run({ note, idempotencyKey }) {
    const { key, warnings } = await callApi('deepReport', { id, idempotencyKey, body: { note } });
    showToast(`${key} is looking into it.`, getMissionHref(key), warnings);
  },
});

const createMergeAction = (id: string, workspace: string): StationAction => ({
  label: 'Merge',
  shortcut: 'm',
  tone: 'primary',
  consequence: `Its changes are brought into ${workspace}.`,
  noteHint: TIMELINE_NOTE_HINT,
  async run({ note, idempotencyKey }) {
    const { merged, warnings } = await callApi('merge', { id, idempotencyKey, body: { note } });
    showToast(`Merged ${formatCount(merged.length, 'file')}.`, undefined, warnings);
  },
});

/** Lists the actions that remove a mission from the breaks list or the attention list. */
export function listResolutionActions(mission: MissionView, isOperator: boolean): StationAction[] {
  const { key, status, settlement, review, queued, ruling } = mission;
  if (!mission.bookedAt || mission.purpose === 'deep') return [];
  const isRulable = queued || (settlement !== null && settlement.outcome !== 'no-counterparty');
  const isUnreviewed = status === 'delivered' && !settlement && NO_VERDICT_STATES.includes(review.state);
  return [
    ...(isOperator && isRulable ? listRulingActions(mission, queued ? undefined : ruling?.verdict) : []),
    ...(isOperator && isUnreviewed ? [createReviewAgainAction(key)] : []),
    ...(isOperator || mission.trigger === 'agent' ? [createReplayAction(mission)] : []),
  ];
}

export function listMissionActions(mission: MissionView, isOperator: boolean): StationAction[] {
  const { key, ruling, queued } = mission;
  if (!mission.bookedAt) {
    return [
      ...(isOperator && mission.status === 'deferred' && mission.trigger === 'agent' ? [createReleaseAction(key)] : []),
      ...(isOperator || mission.trigger === 'agent' ? [createAbandonAction(key)] : []),
    ];
  }
  const isMatchedOrValidated =
    !queued && (ruling ? ruling.verdict === 'validated' : mission.provisional?.outcome === 'matched');
  return [
    ...(isOperator && isMatchedOrValidated && mission.isolation === 'worktree' && !mission.mergedAt
      ? [createMergeAction(key, mission.workspace)]
      : []),
    ...listResolutionActions(mission, isOperator),
    ...(!isMatchedOrValidated && mission.purpose !== 'deep' ? [createDeepReportAction(key)] : []),
  ];
}

/** Lists an operator's resolution actions for a queue entry whose mission has not loaded. */
export const listResolutionActionsBeforeLoad = (target: ActionTarget, isRulable: boolean): StationAction[] => [
  ...(isRulable ? listRulingActions(target) : []),
  createReplayAction(target),
];

/** Lists an operator's actions that have a shortcut, for a mission screen that has not loaded. */
export const listActionsBeforeLoad = (target: ActionTarget): StationAction[] => [
  ...listResolutionActionsBeforeLoad(target, true),
  createMergeAction(target.key, 'its workspace'),
];

export function listCardActions(
  { id, capability, workspace }: ResponseBody<'approvals'>['approvals'][number],
  ifDecisionTag: string,
): StationAction[] {
  const createDecisionRunner =
    (decision: RequestBody<'decideCard'>): StationAction['run'] =>
    async ({ note, idempotencyKey }) => {
      const body = { ...decision, note, ifDecisionTag };
      const { replay: key } = await callApi('decideCard', { id, idempotencyKey, body });
      showToast(key ? `Granted. ${key} tries again.` : 'Denied.', key ? getMissionHref(key) : undefined);
    };
  return [
    {
      label: 'Grant',
      shortcut: 'g',
      tone: 'success',
      consequence: `The mission is replayed with ${capability} allowed.`,
      noteHint: TIMELINE_NOTE_HINT,
      run: createDecisionRunner({ decision: 'granted' }),
    },
    {
      label: 'Grant always',
      shortcut: ':always',
      consequence: `The mission is replayed, and every later mission in ${workspace} is allowed ${capability}.`,
      noteHint: TIMELINE_NOTE_HINT,
      run: createDecisionRunner({ decision: 'granted', standing: true }),
    },
    {
      label: 'Deny',
      shortcut: 'd',
      tone: 'danger',
      consequence: 'The card is closed, and nothing is replayed.',
      noteHint: TIMELINE_NOTE_HINT,
      run: createDecisionRunner({ decision: 'denied' }),
    },
  ];
}
