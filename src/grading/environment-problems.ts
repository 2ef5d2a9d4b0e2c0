import { basename, join } from 'node:path';
import { formatPathList } from '../common/paths/path-list.ts';
import type { GradedCheck } from '../domain/criteria/criteria.ts';
import { tryLstat } from '../filesystem/file-operations.ts';
import type { Trial } from '../workspace/trial.ts';
import { type GradeOptions, gradeChecks } from './grade-checks.ts';

type TrialWorktree = NonNullable<Trial['worktree']>;

const LOCAL_SETTINGS_FILE = /^\.env|\.env$|(^|[._-])(local|secrets?|config|settings)[._-]/i;
const MAX_SUSPECTED_PATHS = 20;

/** The omitted paths that the failure names, and the files that look like local settings. */
function listSuspectedPaths({ omittedPaths, checkoutRoot }: TrialWorktree, failureText: string): string[] {
  const words = new Set(failureText.split(/[^\p{L}\p{N}._-]+/u));
  const isSettingsFile = (path: string) =>
    LOCAL_SETTINGS_FILE.test(basename(path)) &&
    !path.includes('.claude/') &&
    tryLstat(join(checkoutRoot, path))?.isFile();
  return omittedPaths.filter((path) => words.has(basename(path)) || isSettingsFile(path)).slice(0, MAX_SUSPECTED_PATHS);
}

/**
 * Runs each failed `run` check again with the checkout's ignored files that it may lack, and names them if it then
 * passes. The check still fails. The output of that run is discarded, since those files may hold secrets.
 */
export async function diagnoseOmittedFiles(
  checks: readonly GradedCheck[],
  trial: TrialWorktree,
  getOptions: () => GradeOptions,
): Promise<GradedCheck[]> {
  const failedChecks = checks.flatMap((check) =>
    check.kind === 'run' &&
    !check.passed &&
    !check.flaky &&
    !check.isHidden &&
    !check.environmentProblem &&
    !check.reason?.includes('timed out')
      ? check
      : [],
  );
  const failureText = failedChecks.map(({ command, output }) => `${command} ${output}`).join(' ');
  const suspectedPaths = failedChecks.length > 0 ? listSuspectedPaths(trial, failureText) : [];
  if (suspectedPaths.length === 0) return [...checks];
  await trial.provideOmittedPaths(suspectedPaths);
  const repeatedChecks = await gradeChecks(failedChecks, {
    ...getOptions(),
    observer: undefined,
    testReports: undefined,
  });
  const environmentProblem = `it passes with ignored files that a mission does not have: ${formatPathList(suspectedPaths)}. List them under \`copy\` in xmesh.toml`;
  const explainedChecks = new Set<GradedCheck>(failedChecks.filter((_, index) => repeatedChecks[index]?.passed));
  return checks.map((check) => (explainedChecks.has(check) ? { ...check, environmentProblem } : check));
}
