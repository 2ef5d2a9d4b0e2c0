import { relative, resolve } from 'node:path';
import { rewriteWorkspacePaths } from '../common/text/regexp.ts';
import { type Check, type GradedCheck, toUngradedCheck } from '../domain/criteria/criteria.ts';
import { hasDocumentExtension } from '../domain/criteria/document-status.ts';
import type { TestReport } from '../domain/proof/test-report.ts';
import { listBlockingPaths, lstatWithin } from '../filesystem/file-operations.ts';
import { tryRealPath } from '../filesystem/real-paths.ts';
import { createPlainEnvironment, type WorkEnvironment } from '../sandbox/launch-request.ts';
import { type CommandOptions, runSandboxedCommand } from '../sandbox/run-command.ts';
import { type FileCheck, findUnfinishedReason, gradeFile } from './file-checks.ts';
import { createTestReportParser, getRunnerVariables } from './test-results/test-report-parser.ts';

type RunCheck = Extract<Check, { kind: 'run' }>;

export type GradeOptions = Omit<CommandOptions, 'timeoutMs'> & {
  workspace: string;
  /** The directory that holds the files to grade. A path under `workspace` maps to the same relative path here. */
  directory: string;
  /** What a `run` check sees. By default, `directory` as it is. */
  environment?: WorkEnvironment;
  runTimeoutMs: number;
  /** If set, receives the tests that each command ran, and a command that fails is run once more. */
  testReports?: Map<string, TestReport>;
};

async function runCommand({ command, isHidden }: RunCheck, options: GradeOptions) {
  const { workspace, directory, sandbox, runTimeoutMs, testReports } = options;
  const environment = options.environment ?? createPlainEnvironment(directory, workspace);
  const parser = testReports && createTestReportParser();
  const runnerVariables = parser && getRunnerVariables(directory, { ...process.env, ...environment.variables });
  const { deniedHosts, ...result } = await runSandboxedCommand(
    { phase: 'check', command: sandbox.hasNamespaces ? command : rewriteWorkspacePaths(command, workspace, directory) },
    { ...environment, variables: { ...environment.variables, ...runnerVariables } },
    { ...options, timeoutMs: runTimeoutMs, onLine: parser?.addLine, ...(isHidden && { observer: undefined }) },
  );
  return { ...result, report: parser?.finish() };
}

/** The host sees what a command wrote to an overlay only in its upper layer. */
function locateFile(name: string, { directory, environment, signal }: GradeOptions) {
  const upperDirectory = environment?.upperLayer && tryRealPath(environment.upperLayer.directory);
  const isWritten =
    upperDirectory && (lstatWithin(upperDirectory, name) || listBlockingPaths(upperDirectory, name).length > 0);
  return { directory: isWritten ? upperDirectory : directory, name, signal };
}

/** `grep -q ROLLBACK plan.md` is a keyword check against plan.md, so the unfinished rule applies to it too. */
async function findUnfinishedArgument(command: string, options: GradeOptions): Promise<string | null> {
  const { workspace } = options;
  const words = [...command.matchAll(/"([^"]*)"|'([^']*)'|[^\s"'`;&|()<>=]+/g)].map(
    ([word, doubleQuoted, singleQuoted]) => doubleQuoted ?? singleQuoted ?? word,
  );
  for (const word of new Set(words.filter(hasDocumentExtension))) {
    const reason = await findUnfinishedReason(locateFile(relative(workspace, resolve(workspace, word)), options));
    if (reason !== null) return reason;
  }
  return null;
}

async function gradeRunCheck(check: RunCheck, options: GradeOptions): Promise<GradedCheck> {
  const { report, hasTimedOut, ...result } = await runCommand(check, options);
  if (report) options.testReports?.set(check.command, report);
  const mayBeFlaky = options.testReports && result.reason !== null && !result.couldNotStart && !hasTimedOut;
  if (mayBeFlaky && (await runCommand(check, options)).reason === null) {
    const reason = `it is flaky: ${result.reason}, and passed when it was run again`;
    return { ...toUngradedCheck(check), ...result, passed: false, flaky: true, reason };
  }
  const unfinishedReason = result.couldNotStart ? null : await findUnfinishedArgument(check.command, options);
  const reason = unfinishedReason ?? result.reason;
  return { ...toUngradedCheck(check), ...result, passed: reason === null, reason };
}

/** The checks on `path` that come before the next command, which may change the file. */
function listChecksOnSameFile(path: string, remainingChecks: readonly Check[]): FileCheck[] {
  const nextRunIndex = remainingChecks.findIndex(({ kind }) => kind === 'run');
  return remainingChecks
    .slice(0, nextRunIndex < 0 ? undefined : nextRunIndex)
    .filter((check): check is FileCheck => check.kind !== 'run' && check.path === path);
}

/** Grades in the order written, so that a check may read what an earlier command built. Rejects only when aborted. */
export async function gradeChecks(checks: readonly Check[], callerOptions: GradeOptions): Promise<GradedCheck[]> {
  const options = { ...callerOptions, directory: tryRealPath(callerOptions.directory) ?? callerOptions.directory };
  const { workspace, signal } = options;
  const results = new Map<Check, GradedCheck>();
  for (const [index, check] of checks.entries()) {
    signal?.throwIfAborted();
    if (check.kind === 'run') {
      results.set(check, await gradeRunCheck(check, options));
    } else if (!results.has(check)) {
      const target = locateFile(relative(workspace, check.path), options);
      for (const entry of await gradeFile(listChecksOnSameFile(check.path, checks.slice(index)), target))
        results.set(...entry);
    }
  }
  signal?.throwIfAborted();
  return checks.flatMap((check) => results.get(check) ?? []);
}
