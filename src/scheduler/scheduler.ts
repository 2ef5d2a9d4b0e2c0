import type { BlotterTransaction } from '../blotter/write/transaction.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../commands/context.ts';
import { bookUnfilledMission } from '../commands/missions/booking.ts';
import { storeCurrentHarness } from '../commands/missions/current-harness.ts';
import { recordVerdict } from '../commands/settlement/verdict.ts';
import { ServiceError } from '../common/errors.ts';
import { doPathsOverlap } from '../common/paths/containment.ts';
import { toMicroUsd } from '../domain/budget/cost.ts';
import type { BlotterEvent, EventBody } from '../domain/events/events.ts';
import type { Registry } from '../domain/events/registry.ts';
import { DOER_ROLE, hasDoerWorked, isAgentTriggered, type Mission } from '../domain/mission/mission.ts';
import {
  computeSchedule,
  isHoldingWorkspace,
  type SchedulerDecision,
  type WaitStatus,
  type WorkspaceLock,
} from '../domain/scheduling/compute-schedule.ts';
import { advanceSuccessors } from './successors.ts';

const RETRY_DELAY_MS = 500;
// Timers are suspended while the host sleeps, so a longer delay is split into several passes.
const MAX_TIMER_DELAY_MS = 60_000;
// Event kinds that cannot change the result of `computeSchedule`.
const SCHEDULE_NEUTRAL_KINDS = new Set<EventBody['kind']>([
  'accept',
  'dispatch-opened',
  'session',
  'usage',
  'activity',
  'completion',
  'failure',
  'node',
]);

/** `lost`: the host's lease has expired. `closed`: it accepts no new work, or has not yet sent a heartbeat. */
export type HostState = 'open' | 'closed' | 'lost';
export type HostStateLookup = (host: string) => HostState;

/** Applies the decisions of `computeSchedule` to the blotter. */
export interface Scheduler {
  /**
   * Runs `operation` while no mission can start in place in `lock.directory`. Throws `workspace-busy` if a mission
   * already holds that directory.
   */
  withWorkspaceLock<Result>(lock: WorkspaceLock, operation: () => Promise<Result>): Promise<Result>;
  /** Runs a scheduling pass now. Never rejects: a failed pass is retried after RETRY_DELAY_MS. */
  requestPass(): Promise<void>;
  /** Why mission `key` was waiting in the latest pass. Undefined if it waits only for a slot, or not at all. */
  getWaitStatus(key: string): WaitStatus | undefined;
  stop(): void;
}

export const getBudgetLimitMicroUsd = (
  { budget }: CoordinatorContext,
  { credentials }: Registry,
  credential: string,
): number => toMicroUsd(credentials.get(credential)?.budgetUsd ?? budget.usd);

export const listHostsWithState = ({ hosts }: Registry, getHostState: HostStateLookup) =>
  [...hosts.values()].map((host) => ({
    ...host,
    open: getHostState(host.id) === 'open',
    recoverable: getHostState(host.id) !== 'lost',
  }));

const toIsoString = (epochMs: number | null): string | null =>
  epochMs === null ? null : new Date(epochMs).toISOString();

/**
 * Runs a scheduling pass at the end of each commit that can affect the schedule, so that a slot assignment shares one
 * fsync with the event that freed the slot.
 */
export function startScheduler(coordinator: CoordinatorContext, getHostState: HostStateLookup): Scheduler {
  let waits = new Map<string, WaitStatus>();
  let timer: NodeJS.Timeout | undefined;
  let isPassRequested = true;
  let isStopped = false;
  const workspaceLocks = new Set<WorkspaceLock>();

  function schedulePass(delayMs: number): void {
    clearTimeout(timer);
    if (!isStopped) timer = setTimeout(requestPass, Math.min(Math.max(delayMs, 0), MAX_TIMER_DELAY_MS));
  }

  function requestPass(): Promise<void> {
    isPassRequested = true;
    // An empty commit runs the pre-commit hook, which runs the pass.
    return coordinator.blotter.commit(() => {}).catch(() => schedulePass(RETRY_DELAY_MS));
  }

  async function runPassBeforeCommit(
    transaction: BlotterTransaction,
    missedEvents: readonly BlotterEvent[],
  ): Promise<void> {
    const affectsSchedule = ({ body }: BlotterEvent) =>
      !SCHEDULE_NEUTRAL_KINDS.has(body.kind) && (body.kind !== 'dispatch-closed' || body.charge);
    if (
      isStopped ||
      !(isPassRequested || transaction.events.some(affectsSchedule) || missedEvents.some(affectsSchedule))
    )
      return;
    isPassRequested = false;
    try {
      const decision = await transaction.runWithSavepoint(() =>
        runSchedulingPass(coordinator, transaction, getHostState, workspaceLocks),
      );
      waits = decision.waits;
      if (decision.unassignable.length > 0) schedulePass(0);
      else if (decision.nextRunAtMs !== null) schedulePass(decision.nextRunAtMs - Date.now());
    } catch (error) {
      coordinator.log.error({ error }, 'scheduling pass failed');
      schedulePass(RETRY_DELAY_MS);
    }
  }

  /** Acquires `lock` inside a commit, as slots are, so a mission either already holds the directory or waits for it. */
  async function withWorkspaceLock<Result>(lock: WorkspaceLock, operation: () => Promise<Result>): Promise<Result> {
    try {
      await coordinator.blotter.commit((transaction) => {
        const holder = transaction
          .listActiveMissions()
          .find((mission) => isHoldingWorkspace(mission) && doPathsOverlap(mission.offer.workspace, lock.directory));
        if (holder) {
          const message = `${holder.key} is filling in place in ${holder.offer.workspace}.`;
          throw new ServiceError('conflict', 'workspace-busy', message, 'Wait until it is booked, or abandon it.');
        }
        workspaceLocks.add(lock);
      });
      return await operation();
    } finally {
      if (workspaceLocks.delete(lock)) await requestPass();
    }
  }

  coordinator.blotter.setPreCommitHook(runPassBeforeCommit);
  return {
    withWorkspaceLock,
    requestPass,
    getWaitStatus: (key: string) => waits.get(key),
    stop(): void {
      isStopped = true;
      clearTimeout(timer);
    },
  };
}

async function runSchedulingPass(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  getHostState: HostStateLookup,
  workspaceLocks: ReadonlySet<WorkspaceLock>,
): Promise<SchedulerDecision> {
  const initialSeq = transaction.nextSeq;
  let missions = transaction.listActiveMissions();
  for (const mission of missions) {
    const { ending, booking, grants, accept } = mission;
    if (ending?.kind !== 'withdrawal' || booking || grants.length > 0) continue;
    if (!accept || !hasDoerWorked(mission) || getHostState(accept.host) === 'lost')
      bookUnfilledMission(coordinator, transaction, mission, ending);
  }
  await advanceSuccessors(coordinator, transaction, missions);
  if (transaction.nextSeq > initialSeq) missions = transaction.listActiveMissions();
  // The successors of a withdrawn mission are withdrawn in the next pass.
  if (withdrawRevokedMissions(coordinator, transaction, missions))
    return runSchedulingPass(coordinator, transaction, getHostState, workspaceLocks);

  const { registry } = transaction;
  const decision = computeSchedule({
    missions,
    hosts: listHostsWithState(registry, getHostState),
    pauses: registry.pauses,
    tripped: registry.tripped,
    workspaceLocks,
    listCharges: (account) => transaction.listCharges(account),
    getLimitMicroUsd: (credential) => getBudgetLimitMicroUsd(coordinator, registry, credential),
    windowMs: coordinator.budget.windowMs,
    nowMs: transaction.nowMs,
  });
  for (const { key, role, host, account } of decision.assignments) {
    const kind = registry.hosts.get(host)?.doer?.kind;
    const needsHarness = role === DOER_ROLE && kind !== undefined;
    const harness = needsHarness
      ? (transaction.getCachedMission(key)?.accept?.harness ?? storeCurrentHarness(coordinator, transaction, kind))
      : null;
    transaction.append(key, { kind: 'grant', seat: role, host, harness, account, limits: coordinator.limits });
  }
  for (const { key, role, reason } of decision.unassignable) {
    const mission = await getMissionOrThrow(transaction, key);
    if (role === DOER_ROLE) {
      bookUnfilledMission(coordinator, transaction, mission, {
        kind: 'failure',
        cause: 'no-mind',
        reason,
        capability: null,
      });
    } else {
      recordVerdict(coordinator, transaction, mission, role, { verdict: 'unavailable', reason });
    }
  }
  recordDeferrals(transaction, missions, decision);
  recordBudgetTrips(transaction, decision);
  return decision;
}

/** Withdraws the unstarted missions of revoked credentials, including revisions. Returns whether it withdrew any. */
function withdrawRevokedMissions(
  coordinator: CoordinatorContext,
  transaction: BlotterTransaction,
  missions: readonly Mission[],
): boolean {
  const initialSeq = transaction.nextSeq;
  for (const mission of missions) {
    const by = transaction.registry.revokedBy.get(mission.offer.by);
    if (!by || !isAgentTriggered(mission) || mission.account || mission.ending) continue;
    const reason = `the credential ${mission.offer.by} was revoked before it started`;
    bookUnfilledMission(coordinator, transaction, mission, { kind: 'withdrawal', by, reason });
  }
  return transaction.nextSeq > initialSeq;
}

/** Records only transitions into and out of deferral, because `untilMs` changes with every charge. */
function recordDeferrals(
  transaction: BlotterTransaction,
  missions: readonly Mission[],
  { waits }: SchedulerDecision,
): void {
  for (const { key, deferral } of missions) {
    const wait = waits.get(key);
    if (wait?.deferred && !deferral) {
      transaction.append(key, {
        kind: 'deferral',
        deferral: { reason: wait.reason, until: toIsoString(wait.untilMs) },
      });
    } else if (!wait?.deferred && deferral && transaction.getCachedMission(key)?.deferral) {
      transaction.append(key, { kind: 'deferral', deferral: null });
    }
  }
}

function recordBudgetTrips(transaction: BlotterTransaction, { heldAccounts }: SchedulerDecision): void {
  const { tripped } = transaction.registry;
  for (const [id, { channel, pair, untilMs }] of heldAccounts) {
    if (!tripped.has(id))
      transaction.append(null, { kind: 'budget', channel, pair, tripped: true, until: toIsoString(untilMs) });
  }
  for (const [id, { channel, pair }] of tripped) {
    if (!heldAccounts.has(id)) transaction.append(null, { kind: 'budget', channel, pair, tripped: false, until: null });
  }
}
