import { createBudgetAccount, getAccountId } from '../budget/budget.ts';
import type { BudgetAccount, EventPayload } from '../events/events.ts';
import {
  DOER_ROLE,
  findSlotAssignment,
  hasDoerWorked,
  isAgentTriggered,
  isDeepReport,
  type Mission,
} from '../mission/mission.ts';
import { listPendingReviewers } from '../settlement/review.ts';
import { type BudgetTracker, type BudgetTrackerInput, createBudgetTracker } from './budget-tracker.ts';
import {
  getMissionDoerKind,
  isCoordinatorHost,
  isIndependentCritic,
  listEligibleDoerHosts,
  type SchedulableHost,
  selectDoerKind,
} from './host-selection.ts';
import { createSlotPool, type SlotPool } from './slot-pool.ts';
import { createWorkspaceLockTable } from './workspace-locks.ts';

const REVIEW_START_TIMEOUT_MS = 24 * 60 * 60 * 1000;

/** `holder` names the operation, as in "the merge of mission-3f9a1c". */
export type WorkspaceLock = { directory: string; holder: string };

export interface SchedulerInput extends BudgetTrackerInput {
  /** The missions that are open or under review, in offer order. */
  missions: readonly Mission[];
  hosts: readonly SchedulableHost[];
  /** By pause id. */
  pauses: ReadonlyMap<string, EventPayload<'pause'>>;
  /** The accounts whose budget is recorded as tripped, by account id. */
  tripped: ReadonlyMap<string, BudgetAccount>;
  /** Directories that a merge or an undo is modifying. No mission starts in place in one that overlaps. */
  workspaceLocks?: Iterable<WorkspaceLock>;
}

/** `reason` completes "waiting for …". With `deferred`, the mission's status is `deferred` instead of `offered`. */
export type WaitStatus = { reason: string; deferred: boolean; untilMs: number | null };

type NewSlotAssignment = { key: string; role: string; host: string; account: BudgetAccount | null };

export interface SchedulerDecision {
  assignments: NewSlotAssignment[];
  /** Why a mission or its review has not started, by mission key. A mission with no entry waits only for a slot. */
  waits: Map<string, WaitStatus>;
  /** By account id: the accounts whose budget holds a mission, or held one and still would. */
  heldAccounts: Map<string, BudgetAccount & { untilMs: number }>;
  /** The roles that no installed mind can run. */
  unassignable: { key: string; role: string; reason: string }[];
  /** The earliest time at which the schedule can change without a new event. */
  nextRunAtMs: number | null;
}

/** Decides which missions and reviews start. One assignment takes the workspace lock, slot and reservation together. */
export function computeSchedule(input: SchedulerInput): SchedulerDecision {
  const decision: SchedulerDecision = {
    assignments: [],
    waits: new Map(),
    heldAccounts: new Map(),
    unassignable: [],
    nextRunAtMs: null,
  };
  const slotPool = createSlotPool(input);
  scheduleDoers(input, slotPool, decision);
  scheduleReviewers(input, slotPool, decision);
  return decision;
}

function requestRunAt(decision: SchedulerDecision, atMs: number | null): void {
  if (atMs !== null) decision.nextRunAtMs = Math.min(decision.nextRunAtMs ?? atMs, atMs);
}

function recordWait(
  decision: SchedulerDecision,
  key: string,
  reason: string,
  deferral?: { untilMs: number | null },
): void {
  decision.waits.set(key, { reason, deferred: deferral !== undefined, untilMs: deferral?.untilMs ?? null });
  requestRunAt(decision, deferral?.untilMs ?? null);
}

/** Also requests a pass for the end of each pause, when another of `eligibleHosts` becomes available. */
function selectHost(
  slotPool: SlotPool,
  decision: SchedulerDecision,
  eligibleHosts: readonly SchedulableHost[],
  role: string,
): SchedulableHost | undefined {
  for (const host of eligibleHosts) requestRunAt(decision, slotPool.findHostPause(host, role)?.untilMs ?? null);
  return slotPool.findLeastBusyHost(eligibleHosts, role);
}

function assignSlot(slotPool: SlotPool, decision: SchedulerDecision, assignment: NewSlotAssignment): void {
  slotPool.occupySlot(assignment.host, assignment.role);
  decision.assignments.push(assignment);
}

/** A coordinator with no slots expects workers, so a missing mind may still become available. */
const isWorkerOnlyDeployment = (hosts: readonly SchedulableHost[]): boolean =>
  hosts.some((host) => isCoordinatorHost(host) && host.slots === 0);

const isInPlaceFill = (mission: Mission): boolean => mission.offer.isolation === 'none' && !isDeepReport(mission);

const hasStarted = (mission: Mission): boolean =>
  findSlotAssignment(mission, DOER_ROLE) !== undefined || mission.ending !== null || hasDoerWorked(mission);

/** Whether a change in its workspace would now be attributed to its doer. */
export const isHoldingWorkspace = (mission: Mission): boolean =>
  !mission.booking && isInPlaceFill(mission) && hasStarted(mission);

/** Any host can create a per-mission directory, until the mission or its predecessor has worked in it. */
function describeRequiredHost({ offer, accept, unblocked }: Mission, kind: string): string {
  const canRunAnywhere = offer.place === 'own' && !accept && !unblocked;
  return `a host that has the ${kind} mind${canRunAnywhere ? '' : ` and the workspace ${offer.workspace}`}`;
}

function scheduleDoers(input: SchedulerInput, slotPool: SlotPool, decision: SchedulerDecision): void {
  const defaultKind = selectDoerKind(input.hosts, input.missions);
  const budgetTracker = createBudgetTracker(input);
  const lockTable = createWorkspaceLockTable();
  for (const { directory, holder } of input.workspaceLocks ?? []) lockTable.acquire(directory, holder);
  const startedMissions: Mission[] = [];
  const newMissions: Mission[] = [];
  for (const mission of input.missions) {
    if (mission.booking) continue;
    if (isHoldingWorkspace(mission)) lockTable.acquire(mission.offer.workspace, mission.key);
    if (findSlotAssignment(mission, DOER_ROLE)) continue;
    if (hasStarted(mission)) startedMissions.push(mission);
    else newMissions.push(mission);
  }

  for (const mission of [...startedMissions, ...newMissions]) {
    const { key, offer, ending } = mission;
    const kind = getMissionDoerKind(mission, input.hosts, defaultKind);
    const capableHosts = listEligibleDoerHosts(mission, input.hosts, kind);
    const eligibleHosts = hasStarted(mission) ? capableHosts : capableHosts.filter(({ lowDisk }) => !lowDisk);
    if (ending) {
      // Only the booking remains, which launches no agent.
      const retry = mission.bookingRetry;
      if (retry && retry.atMs > input.nowMs) {
        recordWait(decision, key, `another attempt to book its files (${retry.reason})`, { untilMs: retry.atMs });
      } else if (eligibleHosts[0])
        assignSlot(slotPool, decision, { key, role: DOER_ROLE, host: eligibleHosts[0].id, account: null });
      else recordWait(decision, key, 'the host that filled it');
      continue;
    }
    if (offer.after && !mission.unblocked) {
      recordWait(decision, key, `${offer.after} to match`);
      continue;
    }
    if (kind === undefined) {
      if (isWorkerOnlyDeployment(input.hosts)) recordWait(decision, key, 'a worker that has a doer');
      else decision.unassignable.push({ key, role: DOER_ROLE, reason: 'no agent is installed to fill it' });
      continue;
    }

    const account =
      isAgentTriggered(mission) && !mission.account ? createBudgetAccount(offer.room, offer.by, kind) : null;
    const untilMs = account && budgetTracker.getHeldUntilMs(account, offer.by);
    if (account && untilMs !== null) {
      decision.heldAccounts.set(getAccountId(account), { ...account, untilMs });
      recordWait(decision, key, `the loop budget of ${account.pair.join(' and ')} in ${account.channel}`, { untilMs });
      continue;
    }
    const [firstHost] = capableHosts;
    if (firstHost && eligibleHosts.length === 0) {
      recordWait(decision, key, `${firstHost.lowDisk} on ${firstHost.name}`);
      continue;
    }
    const pause = slotPool.findBlockingPause(eligibleHosts, DOER_ROLE);
    if (pause) {
      recordWait(decision, key, pause.reason, pause);
      continue;
    }
    const hasSandbox = input.hosts.some((host) => host.doer && host.sandbox);
    if (eligibleHosts.length === 0)
      recordWait(decision, key, hasSandbox ? describeRequiredHost(mission, kind) : 'a host that has a sandbox');
    if (!slotPool.hasFreeSlot(DOER_ROLE)) continue;

    if (isInPlaceFill(mission) && !hasDoerWorked(mission)) {
      const holder = lockTable.findHolder(offer.workspace);
      lockTable.acquire(offer.workspace, key);
      if (holder) {
        recordWait(decision, key, `its workspace, which ${holder} has first`);
        continue;
      }
    }
    const host = selectHost(slotPool, decision, eligibleHosts, DOER_ROLE);
    if (!host) continue;
    assignSlot(slotPool, decision, { key, role: DOER_ROLE, host: host.id, account });
    if (account) budgetTracker.reserveBudget(account, offer.by);
  }
  retainTrippedAccounts(input, budgetTracker, decision, defaultKind);
}

/** Keeps an account tripped after its held mission is abandoned or released, so the log and webhook do not flap. */
function retainTrippedAccounts(
  { tripped, hosts }: SchedulerInput,
  budgetTracker: BudgetTracker,
  decision: SchedulerDecision,
  defaultKind: string | undefined,
): void {
  const startedAccountIds = new Set(
    decision.assignments.flatMap(({ account }) => (account ? getAccountId(account) : [])),
  );
  const knownKinds = [defaultKind, ...hosts.map((host) => host.doer?.kind)];
  for (const [id, { channel, pair }] of tripped) {
    if (decision.heldAccounts.has(id) || startedAccountIds.has(id)) continue;
    // The pair may have tripped under an earlier doer kind.
    const mind = knownKinds.find((kind) => kind !== undefined && pair.includes(kind));
    const untilMs = budgetTracker.getHeldUntilMs({ channel, pair }, pair[0] === mind ? pair[1] : pair[0]);
    if (untilMs !== null) decision.heldAccounts.set(id, { channel, pair, untilMs });
    requestRunAt(decision, untilMs);
  }
}

function scheduleReviewers(
  { missions, hosts, nowMs }: SchedulerInput,
  slotPool: SlotPool,
  decision: SchedulerDecision,
): void {
  for (const mission of missions) {
    const { key, round } = mission;
    if (!round) continue;
    const independentHosts = hosts.filter((host) => isIndependentCritic(host, mission));
    const eligibleHosts = independentHosts.filter((host) => host.open && host.slots > 0 && host.sandbox);
    const startDeadlineMs = Date.parse(round.at) + REVIEW_START_TIMEOUT_MS;
    for (const role of listPendingReviewers(mission)) {
      if (findSlotAssignment(mission, role)) continue;
      const host = selectHost(slotPool, decision, eligibleHosts, role);
      if (host) {
        assignSlot(slotPool, decision, { key, role, host: host.id, account: null });
      } else if (independentHosts.length === 0 && !isWorkerOnlyDeployment(hosts)) {
        decision.unassignable.push({ key, role, reason: 'no independent critic is installed' });
      } else if (nowMs >= startDeadlineMs) {
        decision.unassignable.push({ key, role, reason: 'no reviewer could start within a day' });
      } else {
        const pause = slotPool.findBlockingPause(eligibleHosts, role);
        if (pause || eligibleHosts.length === 0) recordWait(decision, key, pause?.reason ?? 'a host that has a critic');
        requestRunAt(decision, startDeadlineMs);
      }
    }
  }
}
