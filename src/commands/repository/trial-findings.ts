import { relative } from 'node:path';
import { isPathWithin } from '../../common/paths/containment.ts';
import { formatPathList } from '../../common/paths/path-list.ts';
import { formatClause, type GradedCheck } from '../../domain/criteria/criteria.ts';
import type { TreeGrade } from '../../grading/grade-tree.ts';

/** What a trial's checkout has. `omittedPaths` are its ignored paths that a worktree lacks, relative to `root`. */
export type TrialCheckout = { root: string; workspace: string; omittedPaths: readonly string[] };

const MISSING_PROGRAM =
  /^(?:\S*sh|\S*env): (?:(?:line )?\d+: )?['‘]?([^\s:'’]+)['’]?: (?:(?:command )?not found|No such file)/m;
const COPY_FIX = 'List what it needs under `copy` in xmesh.toml';

function findCause(check: GradedCheck, passesInCheckout: boolean, { root, omittedPaths }: TrialCheckout) {
  if (check.environmentProblem) return check.environmentProblem;
  if (check.kind !== 'run') {
    const path = relative(root, check.path);
    const isOmitted = omittedPaths.some((omittedPath) => isPathWithin(omittedPath, path));
    if (isOmitted) return `git ignores ${path}, so a mission does not have it. ${COPY_FIX}`;
  }
  const program = MISSING_PROGRAM.exec(check.output ?? '')?.[1];
  if (program) return `the program ${program} is not found. Install it, or add its directory to PATH`;
  if (!passesInCheckout) return null;
  const summary = 'it passes in the checkout, and fails in a worktree';
  if (omittedPaths.length === 0) return summary;
  return `${summary}, which lacks these ignored files: ${formatPathList(omittedPaths)}. ${COPY_FIX}`;
}

/**
 * Says what a worktree lacked for each failed check of `trial`. With `checkoutChecks`, the grades of the same checks
 * in the checkout, it covers only those that passed there.
 */
export function listTrialFindings(
  trial: TreeGrade,
  checkout: TrialCheckout,
  checkoutChecks?: readonly GradedCheck[],
): string[] {
  const findings = trial.checks.flatMap((check, index) => {
    const passesInCheckout = checkoutChecks?.[index]?.passed === true;
    if (check.passed || (checkoutChecks && !passesInCheckout)) return [];
    const cause = findCause(check, passesInCheckout, checkout);
    return cause ? `${formatClause(check, checkout.workspace)}: ${cause}.` : [];
  });
  if (!trial.deniedHost) return findings;
  return [...findings, `The set-up was denied ${trial.deniedHost}. Add it to \`allowed_hosts\`, and run: xmesh trust`];
}
