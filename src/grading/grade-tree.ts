import { relative } from 'node:path';
import { type Check, type GradedCheck, toUngradedCheck } from '../domain/criteria/criteria.ts';
import type { TestReport } from '../domain/proof/test-report.ts';
import type { WorkEnvironment } from '../sandbox/launch-request.ts';
import { type CommandResult, runSandboxedCommand } from '../sandbox/run-command.ts';
import type { EnvironmentRequest } from '../workspace/environment/environment-request.ts';
import { createInPlaceTrial } from '../workspace/in-place/delivered-workspace.ts';
import type { Trial } from '../workspace/trial.ts';
import type { WorkingCopies } from '../workspace/working-copies.ts';
import type { TrialTree } from '../workspace/worktree/trial-worktree.ts';
import { diagnoseOmittedFiles } from './environment-problems.ts';
import { type GradeOptions, gradeChecks } from './grade-checks.ts';

type BlockingFailure = Pick<GradedCheck, 'reason' | 'output' | 'outputLog' | 'environmentProblem'>;

/** The graded checks of one tree. */
export interface TreeGrade {
  checks: GradedCheck[];
  /** A host that its failed set-up was refused. */
  deniedHost: string | null;
  hasBuild: boolean;
  buildFailure: BlockingFailure | null;
  /** By command. Empty for a `verification`. */
  testReports: ReadonlyMap<string, TestReport>;
}

/**
 * A `delivery` and a `comparison` with it count their tests and repeat a failed command. A `verification`, as before a
 * merge, does neither. A failure is diagnosed except in a `comparison`.
 */
type GradingPurpose = 'delivery' | 'comparison' | 'verification';

const isFailedRunCheck = ({ kind, passed }: GradedCheck): boolean => kind === 'run' && !passed;

/** The paths that file checks name, relative to `workspace`. */
export const listFileCheckPaths = (checks: readonly Check[], workspace: string): string[] =>
  checks.flatMap((check) => (check.kind === 'run' ? [] : relative(workspace, check.path)));

/** Fails every `run` check with `failure`, and grades the file checks. */
async function gradeBlockedChecks(checks: readonly Check[], failure: BlockingFailure, options: GradeOptions) {
  const fileResults = await gradeChecks(
    checks.filter(({ kind }) => kind !== 'run'),
    options,
  );
  return checks.flatMap((check): GradedCheck | [] =>
    check.kind === 'run' ? { ...toUngradedCheck(check), ...failure, passed: false } : (fileResults.shift() ?? []),
  );
}

/** Runs the build from the top of the tree. Returns null if it succeeds. */
async function runBuild(command: string, environment: WorkEnvironment, { commandOptions }: EnvironmentRequest) {
  const result: CommandResult = await runSandboxedCommand({ phase: 'build', command }, environment, commandOptions);
  commandOptions.signal?.throwIfAborted();
  if (result.reason === null) return null;
  const { output, outputLog, environmentProblem } = result;
  const reason = `the build \`${command}\` failed: ${result.reason}`;
  return { reason, output, ...(outputLog && { outputLog }), ...(environmentProblem && { environmentProblem }) };
}

/** Builds and grades the tree of `trial`. */
export async function gradeTrial(
  trial: Trial,
  workspace: string,
  checks: readonly Check[],
  request: EnvironmentRequest,
  purpose: GradingPurpose,
): Promise<TreeGrade> {
  const { setupFailure, buildCommand, directory, worktree } = trial;
  const testReports = new Map<string, TestReport>();
  const getOptions = (): GradeOptions => ({
    ...request.commandOptions,
    workspace,
    directory,
    environment: trial.getEnvironment(),
    runTimeoutMs: request.commandOptions.timeoutMs,
    ...(purpose !== 'verification' && { testReports }),
  });
  const common = { deniedHost: setupFailure?.deniedHost ?? null, hasBuild: buildCommand !== null, testReports };
  if (setupFailure?.isRequired) {
    const { reason, output, isEnvironmental } = setupFailure;
    const failure = { reason, output, ...(isEnvironmental && { environmentProblem: reason }) };
    return { ...common, checks: await gradeBlockedChecks(checks, failure, getOptions()), buildFailure: failure };
  }
  const rootEnvironment = { ...trial.getEnvironment(), cwd: trial.getEnvironment().mountPath };
  const buildFailure = buildCommand === null ? null : await runBuild(buildCommand, rootEnvironment, request);
  if (buildFailure === null) await worktree?.provideRemainingOutput();
  // After a build that was only inferred, a worktree's checks still run: it has no stale output for them to pass on.
  const isBlocked = buildFailure !== null && (Boolean(request.config.build) || !worktree);
  const gradedChecks = isBlocked
    ? await gradeBlockedChecks(checks, buildFailure, getOptions())
    : await gradeChecks(checks, getOptions());
  const annotatedChecks = gradedChecks.map((check) => {
    if (!isFailedRunCheck(check)) return check;
    const environmentProblem = setupFailure?.reason ?? buildFailure?.environmentProblem ?? check.environmentProblem;
    const isAfterFailedBuild = buildFailure !== null && !isBlocked;
    return {
      ...check,
      ...(environmentProblem && { environmentProblem }),
      ...(isAfterFailedBuild && {
        reason: `${check.reason}, after ${buildFailure.reason}`,
        output: `${buildFailure.output?.slice(-1000)}\n${check.output}`.trim(),
      }),
    };
  });
  const isDiagnosed = worktree && !buildFailure && purpose !== 'comparison';
  const finalChecks = isDiagnosed ? await diagnoseOmittedFiles(annotatedChecks, worktree, getOptions) : annotatedChecks;
  return { ...common, checks: finalChecks, buildFailure };
}

/** Runs the set-up, the build and `checks` on the files of `tree` alone, in a worktree that is then removed. */
export function gradeInTrialWorktree(
  workingCopies: WorkingCopies,
  tree: TrialTree,
  checks: readonly Check[],
  request: EnvironmentRequest,
): Promise<TreeGrade> {
  const options = { request, checkedPaths: listFileCheckPaths(checks, tree.workspace) };
  return workingCopies.withTrialWorktree(tree, options, (trial) =>
    gradeTrial(trial, tree.workspace, checks, request, 'verification'),
  );
}

/** Runs the build and `checks` in a workspace that was filled in place. Its own dependencies apply, with no set-up. */
export async function gradeInPlace(
  environment: WorkEnvironment,
  workspace: string,
  checks: readonly Check[],
  request: EnvironmentRequest,
  purpose: GradingPurpose = 'verification',
): Promise<TreeGrade> {
  return gradeTrial(await createInPlaceTrial(environment, request), workspace, checks, request, purpose);
}
