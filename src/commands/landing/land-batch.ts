import { setTimeout as sleep } from 'node:timers/promises';
import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { formatLandingMessage } from '../../domain/landing/landing-message.ts';
import { findActiveLanding, getLanding, isApplied, type Landing } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { LandingSession } from '../../workspace/landing/landing-session.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { createLandingReplay } from '../missions/landing-replay.ts';
import { recoverCheckouts } from '../repository/checkout-recovery.ts';
import { createCombinedTester } from './combined-checks.ts';
import type { LandingTarget } from './landing-target.ts';
import { findPendingPredecessor, findPredecessor } from './lineage.ts';
import { type BatchEntry, type BatchPlan, planBatch, type Rejection, toMissionChange } from './plan-batch.ts';

/** A mission that still fails to land after this many replays goes to attention. */
const MAX_LANDING_REPLAYS = 2;
const MAX_REASON_LENGTH = 16_000;
const LOCK_RETRY_DELAY_MS = 1000;

export interface BatchContext extends LandingTarget {
  coordinator: CoordinatorContext;
  scheduler: Pick<Scheduler, 'withWorkspaceLock'>;
  signal: AbortSignal;
  reportProgress(text: string): void;
}

const getLandingAuthor = ({ landing, offer }: Mission): string => landing?.by ?? offer.landingTry?.by ?? offer.by;

/** Appends the mission's new landing state, unless it has that state already. */
export function appendLanding(
  transaction: BlotterTransaction,
  mission: Mission,
  branch: string,
  update: Partial<Landing> & Pick<Landing, 'state'>,
): void {
  const { state, commit = null } = update;
  const reason = update.reason ? truncateMiddle(update.reason, MAX_REASON_LENGTH) : null;
  if (mission.landing?.state === 'landed' || (mission.landing?.state === state && mission.landing.reason === reason))
    return;
  transaction.append(mission.key, { kind: 'landing', state, by: getLandingAuthor(mission), branch, commit, reason });
}

function recordLanded({ coordinator, branch }: BatchContext, commitsByKey: ReadonlyMap<string, string>) {
  return coordinator.blotter.commit(async (transaction) => {
    for (const [key, commit] of commitsByKey)
      appendLanding(transaction, await getMissionOrThrow(transaction, key), branch, { state: 'landed', commit });
  });
}

async function recordRejection({ coordinator, branch }: BatchContext, key: string, rejection: Rejection, tip: string) {
  const mission = await getMissionOrThrow(coordinator.blotter.queries, key);
  if (getLanding(mission)?.state !== 'queued') return;
  const { state, isRepairable } = rejection;
  const appendRejection = async (transaction: BlotterTransaction, reason = rejection.reason) =>
    appendLanding(transaction, await getMissionOrThrow(transaction, key), branch, {
      state,
      reason: coordinator.redact(reason),
    });
  const commitRejection = (reason?: string) =>
    coordinator.blotter.commit((transaction) => appendRejection(transaction, reason));
  if (!isRepairable || (mission.offer.landingTry?.n ?? 0) >= MAX_LANDING_REPLAYS) return commitRejection();
  await createLandingReplay(coordinator, mission, {
    tip,
    failure: `It could not land: ${rejection.reason}`,
    by: getLandingAuthor(mission),
    onCommit: (transaction) => appendRejection(transaction),
  }).catch((error: unknown) =>
    commitRejection(`${rejection.reason}\nIt could not be replayed: ${getErrorMessage(error)}`),
  );
}

/** Returns the new commits, or null if the plan is out of date. Waits while a mission fills in place in the checkout. */
async function publishPlan(
  context: BatchContext,
  session: LandingSession,
  { steps, emptyMissions }: BatchPlan,
): Promise<string[] | null> {
  const { coordinator, scheduler, repository, branch, signal, reportProgress } = context;
  if (steps.length === 0) return [];
  const publishSteps = async () => {
    // A ruling or feedback may have withdrawn a mission while the checks ran.
    const missions = await Promise.all(
      [...steps.map(({ mission }) => mission), ...emptyMissions].map(({ key }) =>
        getMissionOrThrow(coordinator.blotter.queries, key),
      ),
    );
    if (missions.some((mission) => getLanding(mission)?.state !== 'queued')) return null;
    reportProgress(`committing ${steps.length} mission(s) to ${branch}`);
    const result = await session.publish(
      steps.map(({ mission, commit }) => ({ key: mission.key, commit, message: formatLandingMessage(mission) })),
    );
    return result.kind === 'landed' ? result.commits : null;
  };
  for (;;) {
    signal.throwIfAborted();
    try {
      return await scheduler.withWorkspaceLock(
        { directory: repository.root, holder: `the landing on ${branch}` },
        publishSteps,
      );
    } catch (error) {
      if (!(error instanceof ServiceError && error.code === 'workspace-busy')) throw error;
      reportProgress(`waiting: ${error.message}`);
      await sleep(LOCK_RETRY_DELAY_MS, undefined, { signal });
    }
  }
}

async function loadBatchEntry(coordinator: CoordinatorContext, mission: Mission): Promise<BatchEntry> {
  const predecessor = await findPredecessor(coordinator, mission);
  return {
    mission,
    predecessor: (await findPendingPredecessor(coordinator, mission))?.key ?? null,
    mergedPredecessor: predecessor && isApplied(predecessor) && !findActiveLanding(predecessor) ? predecessor : null,
  };
}

async function landInSession(
  context: BatchContext,
  session: LandingSession,
  missions: readonly Mission[],
): Promise<void> {
  const { coordinator, repository, branch, signal, reportProgress } = context;
  // The branch is the record of what has landed: a crash may have come between its update and the blotter's.
  const earlierCommits = await session.findLandedCommits(missions.map(toMissionChange));
  if (earlierCommits.size > 0) return recordLanded(context, earlierCommits);

  const entries = await Promise.all(missions.map((mission) => loadBatchEntry(coordinator, mission)));
  const target = session.toTrialTree(repository.root, session.tip);
  const tester = createCombinedTester(coordinator, { root: repository.root, branch, target, signal });
  const plan = await planBatch(session, entries, tester, reportProgress);
  // A signal to the whole process tree can fail a check before this process sees it.
  if (plan.rejections.size > 0) await sleep(500, undefined, { signal });
  const commits = await publishPlan(context, session, plan);
  if (commits === null) return;
  const tip = commits.at(-1) ?? session.tip;
  const landedCommits = [
    ...plan.steps.map(({ mission }, index) => [mission.key, commits[index] ?? tip] as const),
    ...plan.emptyMissions.map(({ key }) => [key, tip] as const),
  ];
  await recordLanded(context, new Map(landedCommits));
  for (const [{ key }, rejection] of plan.rejections) await recordRejection(context, key, rejection, tip);
}

/** Tests and lands `missions`, and records each result. Those that it leaves queued need another call. */
export async function landBatch(context: BatchContext, missions: readonly Mission[]): Promise<void> {
  const { coordinator, repository, branch } = context;
  await recoverCheckouts(coordinator);
  await coordinator.workingCopies.assertCanCommit(repository.root);
  await coordinator.workingCopies.withLandingSession({ root: repository.root, branch }, (session) =>
    landInSession(context, session, missions),
  );
}
