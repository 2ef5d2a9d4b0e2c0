import { formatPathList } from '../../common/paths/path-list.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { UNADDRESSED_FEEDBACK_OBJECTION } from '../mission/feedback.ts';
import type { Allowance, TestComparison } from './proof.ts';
import type { TestReport } from './test-report.ts';

const MAX_LISTED_NAMES = 20;
const MAX_NAME_LENGTH = 200;

/** One run of a `run` check. `passed` is null if it was flaky, or its environment failed. */
export interface CheckRun {
  passed: boolean | null;
  report: TestReport | null;
}

/** The runs of one `run` check. Each but `delivery` is absent if it did not take place. */
export interface CheckEvidence {
  /** How an objection refers to the check. */
  label: string;
  /** A hidden check's test names are left out of objections. */
  isHidden: boolean;
  delivery: CheckRun;
  base?: CheckRun;
  /** The delivered code with the base's tests. */
  originalTests?: CheckRun;
  /** The base's code with the delivered tests. */
  newTestsOnBase?: CheckRun;
}

/** A delivery together with its earlier tries, compared with the base that the first started from. */
export interface DeliveryEvidence {
  hasChanges: boolean;
  /** It was to address feedback, and equals the try before. */
  ignoresFeedback?: boolean;
  testChanges: readonly { path: string; status: 'added' | 'modified' | 'deleted' }[];
  checks: readonly CheckEvidence[];
}

/** `allowance` is what waives it. */
export type ProofObjection = { allowance: Allowance; reason: string };

export const truncateNames = (names: readonly string[]): string[] =>
  names.slice(0, MAX_LISTED_NAMES).map((name) => truncateMiddle(name, MAX_NAME_LENGTH));

const formatNames = (names: readonly string[]): string =>
  formatPathList(truncateNames(names).map((name) => JSON.stringify(name)));

const listExecutedNames = (report: TestReport | null): string[] => (report ? [...report.passed, ...report.failed] : []);

/** Returns null if no runner was recognized on the base, and none was cut short on the delivery. */
export function compareTests(base: CheckRun, { report }: CheckRun): TestComparison | null {
  const wasCutShort = report?.isComplete === false && base.passed === false;
  const runner = base.report?.runner ?? (wasCutShort ? report.runner : null);
  if (runner === null) return null;
  const deliveredNames = new Set(listExecutedNames(report));
  const skippedNames = new Set(report?.skipped);
  const absentNames = [...new Set(listExecutedNames(base.report))].filter((name) => !deliveredNames.has(name));
  // A runner that names only its failures shows nothing about a test that now passes.
  const namesEveryTest = !report || report.passed.length + report.failed.length >= report.executedCount;
  return {
    runner,
    baseCount: base.report?.executedCount ?? 0,
    deliveredCount: report?.executedCount ?? 0,
    missing: namesEveryTest ? truncateNames(absentNames.filter((name) => !skippedNames.has(name))) : [],
    skipped: truncateNames(absentNames.filter((name) => skippedNames.has(name))),
    endedEarly: wasCutShort || (base.report?.isComplete === true && report?.isComplete !== true),
  };
}

/** A renamed test is missing under its old name, but leaves the count as it was. */
function describeLostTests({ label, isHidden, base, delivery }: CheckEvidence): string | null {
  const comparison = base && compareTests(base, delivery);
  if (!comparison) return null;
  const { runner, baseCount, deliveredCount, missing, skipped, endedEarly } = comparison;
  if (deliveredCount >= baseCount && skipped.length === 0 && !endedEarly) return null;
  if (isHidden) return `Fewer tests ran in ${label} than on the base.`;
  return [
    `Tests that ran on the base did not run: ${label} ran ${baseCount} there and ${deliveredCount} now.`,
    endedEarly && `It ended with no summary from ${runner}.`,
    skipped.length > 0 && `Skipped: ${formatNames(skipped)}.`,
    missing.length > 0 && `Missing: ${formatNames(missing)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** Whether the base's failing tests now pass in their original form, and only other tests' expectations changed. */
function areBaseFailuresFixed(base: TestReport | null, original: TestReport | null): boolean {
  if (!base?.failed.length || !original?.isComplete || original.failed.length === 0) return false;
  const unfixedNames = new Set([...original.failed, ...original.skipped]);
  return original.executedCount >= base.executedCount && !base.failed.some((name) => unfixedNames.has(name));
}

function describeTestDependence(check: CheckEvidence, testChanges: DeliveryEvidence['testChanges']): string | null {
  const { label, isHidden, base, originalTests, newTestsOnBase } = check;
  if (base?.passed !== false || originalTests?.passed !== false) return null;
  if (areBaseFailuresFixed(base.report, originalTests.report)) return null;
  // The base failed only because it had no such tests, and the new ones need the new code.
  const hasOnlyNewTests = testChanges.every(({ status }) => status === 'added') && !base.report?.executedCount;
  if (hasOnlyNewTests && newTestsOnBase?.passed === false) return null;
  const failingNames = isHidden ? [] : (originalTests.report?.failed ?? []);
  return [
    `A failing check passes only because tests or their configuration changed: ${label} fails on the base,`,
    `and still fails with the base's version of ${formatPathList(testChanges.map(({ path }) => path))}.`,
    failingNames.length > 0 && `Failing: ${formatNames(failingNames)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** The command exits 0, although its runner reports the failures for which it did not on the base. */
function describeIgnoredFailures({ label, isHidden, base, delivery }: CheckEvidence): string | null {
  const baseFailures = new Set(base?.passed === false ? base.report?.failed : []);
  const failingNames = delivery.report?.failed.filter((name) => baseFailures.has(name)) ?? [];
  if (baseFailures.size === 0 || new Set(failingNames).size < baseFailures.size) return null;
  const nameList = isHidden ? '' : ` Failing: ${formatNames(failingNames)}.`;
  return `The tests that fail on the base still fail, although ${label} exits 0.${nameList}`;
}

/** The reasons why passing checks do not prove a delivery. A check that fails needs no objection. */
export function listProofObjections({
  hasChanges,
  ignoresFeedback,
  testChanges,
  checks,
}: DeliveryEvidence): ProofObjection[] {
  const feedbackObjections = ignoresFeedback
    ? [{ allowance: 'no-change' as const, reason: UNADDRESSED_FEEDBACK_OBJECTION }]
    : [];
  if (!hasChanges)
    return [
      ...feedbackObjections,
      { allowance: 'no-change', reason: 'Nothing changed: the delivery equals its base.' },
    ];
  const testObjections = checks
    .filter(({ delivery }) => delivery.passed)
    .flatMap((check) => [
      describeTestDependence(check, testChanges),
      describeLostTests(check),
      describeIgnoredFailures(check),
    ])
    .flatMap((reason) => (reason ? { allowance: 'test-changes' as const, reason } : []));
  return [...feedbackObjections, ...testObjections];
}
