import { getErrorMessage } from '../common/errors.ts';
import { type Check, formatClause, type GradedCheck } from '../domain/criteria/criteria.ts';
import {
  type CheckEvidence,
  type CheckRun,
  compareTests,
  type DeliveryEvidence,
  truncateNames,
} from '../domain/proof/objections.ts';
import type { DeliveredTree, Reversions } from '../workspace/delivered-tree.ts';
import type { EnvironmentRequest } from '../workspace/environment/environment-request.ts';
import type { Trial } from '../workspace/trial.ts';
import type { Baseline } from './baselines.ts';
import { gradeTrial, listFileCheckPaths, type TreeGrade } from './grade-tree.ts';
import { splitTestChanges, type TestChange } from './test-changes/split-test-changes.ts';

/** What all the runs of one mission's checks have in common. */
export interface ProofJob {
  workspace: string;
  checks: readonly Check[];
  request: EnvironmentRequest;
}

export interface ProvenDelivery extends TreeGrade, Omit<DeliveryEvidence, 'hasChanges' | 'checks'> {
  checkEvidence: CheckEvidence[];
  /** The comparisons that failed to run, each with its cause. */
  problems: string[];
}

export const listRunChecks = <Item extends Check>(checks: readonly Item[]) =>
  checks.filter((check): check is Item & { kind: 'run' } => check.kind === 'run');

function toCheckRuns({ checks, testReports }: TreeGrade): CheckRun[] {
  return listRunChecks(checks).map(({ command, passed, flaky, environmentProblem }) => ({
    passed: flaky || environmentProblem ? null : passed,
    report: testReports.get(command) ?? null,
  }));
}

/** Runs only the `run` checks on a tree that is not the delivery. */
export async function gradeComparisonTrial(trial: Trial, { workspace, checks, request }: ProofJob): Promise<Baseline> {
  const { observer } = request.commandOptions;
  const observeComparison: typeof observer = observer && (({ command }) => observer({ phase: 'comparison', command }));
  const commandOptions = { ...request.commandOptions, observer: observeComparison };
  const grade = await gradeTrial(trial, workspace, listRunChecks(checks), { ...request, commandOptions }, 'comparison');
  return { runs: toCheckRuns(grade), isBuilt: grade.hasBuild && !grade.buildFailure };
}

const toResult = (run: CheckRun | undefined): 'passed' | 'failed' | null =>
  run?.passed == null ? null : run.passed ? 'passed' : 'failed';

function annotateCheck(
  check: GradedCheck,
  { isHidden, delivery, base, originalTests, newTestsOnBase }: CheckEvidence,
): GradedCheck {
  const [originalResult, newTestsResult] = [toResult(originalTests), toResult(newTestsOnBase)];
  const failingNames =
    originalResult === 'failed' && !isHidden ? truncateNames(originalTests?.report?.failed ?? []) : [];
  const tests = base && !isHidden && compareTests(base, delivery);
  return {
    ...check,
    baseline: toResult(base),
    ...(originalResult && { originalTests: originalResult }),
    ...(failingNames.length > 0 && { failingOriginalTests: failingNames }),
    ...(newTestsResult && { newTestsOnBase: newTestsResult }),
    ...(tests && { tests }),
  };
}

/** The reversions that give the delivered code the base's tests, and those that give the base's code the new tests. */
function planVariants({ changes }: DeliveredTree, testChanges: readonly TestChange[]): [Reversions, Reversions] {
  const withOriginalTests = new Map(
    testChanges.map(({ path, mixed }) => [path, mixed?.withOriginalTests ?? 'base'] as const),
  );
  const baseWithNewTests = new Map<string, Buffer | 'base'>(changes.map(({ path }) => [path, 'base']));
  for (const { path, mixed } of testChanges) {
    if (mixed) baseWithNewTests.set(path, mixed.baseWithNewTests);
    else baseWithNewTests.delete(path);
  }
  return [withOriginalTests, baseWithNewTests];
}

function findTestChanges(tree: DeliveredTree, { checks, request: { config } }: ProofJob): Promise<TestChange[]> {
  // A hidden command is left out, since the list of test files would reveal the script that it runs.
  const checkCommands = listRunChecks(checks).flatMap(({ command, isHidden }) => (isHidden ? [] : command));
  const commands = [...checkCommands, ...[config.setup, config.build].flatMap((command) => command || [])];
  return splitTestChanges({ ...tree, changes: [...tree.changes], commands, testPathGlobs: config.testPaths ?? [] });
}

/** A build that works on the base and fails on the delivery fails its checks, even if it was only inferred. */
function failOnBrokenBuild({ checks, buildFailure }: TreeGrade, baseline: Baseline | null): GradedCheck[] {
  if (!buildFailure || !baseline?.isBuilt) return checks;
  return checks.map((check) =>
    check.kind === 'run' && check.passed ? { ...check, ...buildFailure, passed: false } : check,
  );
}

/**
 * Grades the delivered `tree`, and compares it with its baseline. If the doer changed tests, also grades the new
 * code with the base's tests, and the base's code with the new tests. `onGraded` runs before the delivery's trial is
 * removed.
 */
export async function proveDelivery(
  tree: DeliveredTree,
  loadBaseline: () => Promise<Baseline>,
  job: ProofJob,
  onGraded?: (trial: Trial, grade: TreeGrade) => Promise<void>,
): Promise<ProvenDelivery> {
  const { workspace, checks, request } = job;
  const problems: string[] = [];
  const recordProblem = (comparison: string) => (error: unknown) => {
    request.commandOptions.signal?.throwIfAborted();
    problems.push(`${comparison} did not run: ${request.commandOptions.redact(getErrorMessage(error))}.`);
    return null;
  };
  const options = { request, checkedPaths: listFileCheckPaths(checks, workspace) };
  const grade = await tree.withTrial(new Map(), options, async (trial) => {
    const trialGrade = await gradeTrial(trial, workspace, checks, request, 'delivery');
    await onGraded?.(trial, trialGrade);
    return trialGrade;
  });
  const baseline = await loadBaseline().catch(recordProblem('The checks on the base'));
  const gradedChecks = failOnBrokenBuild(grade, baseline);
  const deliveryRuns = toCheckRuns({ ...grade, checks: gradedChecks });
  const testChanges = await findTestChanges(tree, job);

  async function gradeVariant(reversions: Reversions, name: string): Promise<CheckRun[]> {
    if (testChanges.length === 0 || !deliveryRuns.some(({ passed }) => passed)) return [];
    // A change to tests alone makes one variant the delivery, and the other the base.
    if (reversions.size === 0) return deliveryRuns;
    if (baseline && tree.changes.every(({ path }) => reversions.get(path) === 'base')) return baseline.runs;
    const variant = tree.withTrial(reversions, options, (trial) => gradeComparisonTrial(trial, job));
    return (await variant.catch(recordProblem(name)))?.runs ?? [];
  }
  const [withOriginalTests, baseWithNewTests] = planVariants(tree, testChanges);
  const originalRuns = await gradeVariant(withOriginalTests, "The base's tests on the new code");
  const newTestRuns = await gradeVariant(baseWithNewTests, "The new tests on the base's code");

  const evidenceByCheck = new Map<GradedCheck, CheckEvidence>();
  for (const [index, check] of listRunChecks(gradedChecks).entries()) {
    evidenceByCheck.set(check, {
      label: check.isHidden ? 'a hidden check' : `\`${formatClause(check, workspace)}\``,
      isHidden: check.isHidden === true,
      delivery: deliveryRuns[index] ?? { passed: null, report: null },
      base: baseline?.runs[index],
      originalTests: originalRuns[index],
      newTestsOnBase: newTestRuns[index],
    });
  }
  const annotatedChecks = gradedChecks.map((check) => {
    const evidence = evidenceByCheck.get(check);
    return evidence ? annotateCheck(check, evidence) : check;
  });
  return { ...grade, checks: annotatedChecks, checkEvidence: [...evidenceByCheck.values()], testChanges, problems };
}
