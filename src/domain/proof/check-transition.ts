import type { GradedCheck } from '../criteria/criteria.ts';
import type { Proof } from './proof.ts';

/** How a check's result differs from its result on the base, worst first. */
export const CHECK_TRANSITIONS = ['regressed', 'flaky', 'still failing', 'fixed', 'still passing'] as const;
export type CheckTransition = (typeof CHECK_TRANSITIONS)[number];

export const NO_CHECK_FIXED_NOTICE = 'No check went from failing to passing.';

/** Returns null if the check is ungraded, has no baseline, or failed because of its environment. */
export function getCheckTransition({
  passed,
  baseline,
  flaky,
  environmentProblem,
}: GradedCheck): CheckTransition | null {
  if (flaky) return 'flaky';
  if (passed === null || !baseline || (!passed && environmentProblem)) return null;
  if (baseline === 'passed') return passed ? 'still passing' : 'regressed';
  return passed ? 'fixed' : 'still failing';
}

/** Appends the check's transition in parentheses to `text`, if it has one. */
export function appendTransition(text: string, check: GradedCheck): string {
  const transition = getCheckTransition(check);
  return transition ? `${text} (${transition})` : text;
}

export const listCheckTransitions = (checks: readonly GradedCheck[]): CheckTransition[] =>
  checks.flatMap((check) => getCheckTransition(check) ?? []);

/** Counts each transition, as in "1 regressed, 2 fixed". */
export const formatTransitionCounts = (transitions: readonly CheckTransition[]): string =>
  CHECK_TRANSITIONS.flatMap((transition) => {
    const checkCount = transitions.filter((candidate) => candidate === transition).length;
    return checkCount > 0 ? `${checkCount} ${transition}` : [];
  }).join(', ');

/** Whether every check passes and none failed on the base. False if a check might have, but was not run there. */
export function isPassingWithoutFix(checks: readonly GradedCheck[], proof: Proof | null | undefined): boolean {
  // A `run` check that ran on the base and has no baseline gave no result there, which is not a failure.
  const hasRunOnBase = ({ kind }: GradedCheck) => kind === 'run' && proof?.notRun === null;
  return (
    checks.length > 0 &&
    checks.every((check) => check.passed && (check.baseline ? check.baseline === 'passed' : hasRunOnBase(check)))
  );
}
