import { formatPathList } from '../../common/paths/path-list.ts';
import { findFailingStep } from '../../domain/landing/bisect.ts';
import type { LandingState } from '../../domain/landing/landing-state.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { formatBytes } from '../../filesystem/path-encoding.ts';
import type { LandingSession, MissionChange } from '../../workspace/landing/landing-session.ts';
import { type CombinedTester, formatFailures } from './combined-checks.ts';

/** `predecessor` is the key of a mission that must land first. `mergedPredecessor` may be uncommitted. */
export type BatchEntry = { mission: Mission; predecessor: string | null; mergedPredecessor: Mission | null };
/** Why a mission does not land in this batch. With `isRepairable`, a replay on the new tip can mend it. */
export type Rejection = { state: LandingState; reason: string; isRepairable: boolean };

export interface BatchPlan {
  /** In order. Together they pass every check. */
  steps: { mission: Mission; commit: string }[];
  /** Those whose change the tip or the steps already have. */
  emptyMissions: Mission[];
  rejections: Map<Mission, Rejection>;
}

export const toMissionChange = ({ key, offer, accept, booking }: Mission): MissionChange => ({
  key,
  base: offer.origin ?? accept?.base ?? '',
  commit: booking?.commit ?? '',
});

/** Keeps the order of the offers, except that a mission follows its predecessor, which may be a later replay. */
function orderEntries(entries: readonly BatchEntry[]): BatchEntry[] {
  const entriesByKey = new Map(entries.map((entry) => [entry.mission.key, entry]));
  const orderedEntries: BatchEntry[] = [];
  const visitEntry = (entry: BatchEntry | undefined) => {
    if (!entry || !entriesByKey.delete(entry.mission.key)) return;
    visitEntry(entriesByKey.get(entry.predecessor ?? ''));
    orderedEntries.push(entry);
  };
  for (const entry of entries.toSorted((left, right) => left.mission.seq - right.mission.seq)) visitEntry(entry);
  return orderedEntries;
}

const toCommitRejection = (paths: readonly string[]): Rejection => ({
  state: 'needs-commit',
  reason: `it needs your uncommitted changes to be committed: ${formatBytes(formatPathList(paths))}`,
  isRepairable: false,
});

/** Applies each of `entries` in turn, after the steps that `plan` has. */
async function extendPlan(session: LandingSession, plan: BatchPlan, entries: readonly BatchEntry[]): Promise<void> {
  const { steps, emptyMissions, rejections } = plan;
  const isIncluded = (key: string) =>
    [...steps.map(({ mission }) => mission), ...emptyMissions].some((mission) => mission.key === key);
  for (const { mission, predecessor, mergedPredecessor } of entries) {
    if (predecessor !== null && !isIncluded(predecessor)) {
      rejections.set(mission, { state: 'queued', reason: `it waits for ${predecessor} to land`, isRepairable: false });
      continue;
    }
    const predecessorResult =
      mergedPredecessor && (await session.apply(session.tip, toMissionChange(mergedPredecessor)));
    if (predecessorResult?.kind === 'needs-commit') {
      rejections.set(mission, toCommitRejection(predecessorResult.paths));
      continue;
    }
    const result = await session.apply(steps.at(-1)?.commit ?? session.tip, toMissionChange(mission));
    if (result.kind === 'applied') steps.push({ mission, commit: result.commit });
    else if (result.kind === 'empty') emptyMissions.push(mission);
    else if (result.kind === 'needs-commit') rejections.set(mission, toCommitRejection(result.paths));
    else {
      const reason = `it conflicts with the branch in ${formatBytes(formatPathList(result.paths))}`;
      rejections.set(mission, { state: 'conflict', reason, isRepairable: true });
    }
  }
}

/**
 * Selects the missions that land together. The whole batch is tested once. If it fails, a bisection finds the mission
 * that breaks it, and the later ones are applied again without it.
 */
export async function planBatch(
  session: LandingSession,
  entries: readonly BatchEntry[],
  testCombination: CombinedTester,
  reportProgress: (text: string) => void,
): Promise<BatchPlan> {
  const orderedEntries = orderEntries(entries);
  const plan: BatchPlan = { steps: [], emptyMissions: [], rejections: new Map() };
  let runCount = 0;
  async function testPrefix(length: number) {
    const steps = plan.steps.slice(0, length);
    reportProgress(`testing ${length} of ${plan.steps.length} mission(s) together (run ${++runCount})`);
    const tree = session.toTrialTree('', steps.at(-1)?.commit ?? session.tip);
    const failures = await testCombination(
      tree,
      steps.map(({ mission }) => mission),
    );
    return failures.length > 0 ? failures : null;
  }

  /** Returns null unless the step, which follows those of `plan`, passes with the uncommitted edits of its offer. */
  async function findCommitRejection({ mission, commit }: BatchPlan['steps'][number]): Promise<Rejection | null> {
    const edited = await session.addUncommittedEdits(commit, toMissionChange(mission));
    if (!edited) return null;
    reportProgress(`testing ${mission.key} with your uncommitted edits (run ${++runCount})`);
    const missions = [...plan.steps.map((step) => step.mission), mission];
    const failures = await testCombination(session.toTrialTree('', edited.commit), missions);
    return failures.length === 0 ? toCommitRejection(edited.paths) : null;
  }

  for (let remainingEntries = orderedEntries; ; ) {
    const passingCount = plan.steps.length;
    await extendPlan(session, plan, remainingEntries);
    const failingStep = await findFailingStep(plan.steps.length, passingCount, testPrefix);
    const [rejectedStep] = failingStep ? plan.steps.splice(failingStep.index) : [];
    if (!failingStep || !rejectedStep) return plan;
    // A later mission may have conflicted only with the rejected one.
    remainingEntries = orderedEntries.slice(
      orderedEntries.findIndex(({ mission }) => mission === rejectedStep.mission) + 1,
    );
    const remainingMissions = new Set(remainingEntries.map(({ mission }) => mission));
    for (const mission of remainingMissions) plan.rejections.delete(mission);
    plan.emptyMissions = plan.emptyMissions.filter((mission) => !remainingMissions.has(mission));
    // The outcome depends on which missions share the batch, so the rest stay queued for the next one.
    if (plan.steps.length > 0 && failingStep.failure.every(({ isInSomeBase }) => isInSomeBase)) return plan;
    const rejection: Rejection = (await findCommitRejection(rejectedStep)) ?? {
      state: 'checks-failed',
      reason: `the checks fail with it on the branch:\n${formatFailures(failingStep.failure, false)}`,
      isRepairable: failingStep.failure.some(({ check }) => !check.environmentProblem),
    };
    plan.rejections.set(rejectedStep.mission, rejection);
  }
}
