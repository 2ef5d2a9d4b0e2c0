import type { EventPayload, Outcome } from '../events/events.ts';
import { isReviewed } from '../settlement/review.ts';
import { DOER_ROLE, findSlotAssignment, isDeepReport, type Mission } from './mission.ts';

export type MissionStage = 'offered' | 'filling' | 'reviewing' | 'awaiting-eod' | 'settled';

/** A slot that the scheduler has assigned to the mission's doer or to one of its reviewers. */
export interface AssignedSlot {
  /** The seq of its `grant` event. */
  id: number;
  role: string;
  /** The task queue of the host that has the slot. */
  taskQueue: string;
  /** The duration of a reviewer's settle window. It does not apply to the doer. */
  settleMs: number;
}

/** The result of a mission's workflow run. */
export interface MissionResult {
  /** Null before settlement, and for a deep report, which is on no page. */
  outcome: Outcome | null;
  reason: string | null;
  /** The latest ruling. Its note is omitted, because the Temporal UI has no login. */
  ruling: Pick<EventPayload<'ruling'>, 'verdict' | 'by'> | null;
}

/** The part of a mission that its workflow needs. It is stored in the run's history, so it is small and has no free text. */
export interface MissionState extends MissionResult {
  /** The seq of the mission's latest event. */
  version: number;
  stage: MissionStage;
  slots: AssignedSlot[];
}

/** The state for a key that is not on the blotter. The coordinator did not start such a run, which therefore ends. */
export const UNKNOWN_MISSION_STATE: MissionState = {
  version: 0,
  stage: 'settled',
  slots: [],
  outcome: null,
  reason: null,
  ruling: null,
};

export function getMissionStage(mission: Mission): MissionStage {
  if (!mission.booking) return findSlotAssignment(mission, DOER_ROLE) ? 'filling' : 'offered';
  if (!isReviewed(mission)) return 'reviewing';
  return mission.settlement || isDeepReport(mission) ? 'settled' : 'awaiting-eod';
}

export function toMissionState(mission: Mission, getTaskQueue: (hostId: string) => string): MissionState {
  const { version, grants, settlement, ruling } = mission;
  return {
    version,
    stage: getMissionStage(mission),
    slots: grants.map(({ id, seat, host, limits }) => ({
      id,
      role: seat,
      taskQueue: getTaskQueue(host),
      settleMs: limits.settleMs,
    })),
    outcome: settlement?.outcome ?? null,
    reason: settlement?.reason ?? null,
    ruling: ruling && { verdict: ruling.verdict, by: ruling.by },
  };
}
