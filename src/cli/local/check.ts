import { ServiceError } from '../../common/errors.ts';
import { isSubstantive, listAbsoluteCheckPaths, parseChecks } from '../../domain/criteria/criteria.ts';
import { assertUnambiguousCriteria, listCriteriaWarnings } from '../../domain/criteria/criteria-lint.ts';
import { type FormatOptions, printResult } from '../command-helpers.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import { formatCheckLines } from '../output/checks.ts';
import { printDiagnostic, printHeading, printLines, printSection } from '../output/terminal.ts';
import { gradeInterruptibly, loadLocalOffer, resolveWorkspaceDirectory } from './local-workspace.ts';

type CheckOptions = FormatOptions & { workspace: string; inPlace?: boolean };

/** Grades the criteria in `options.workspace` as a mission would, with no service, agent or booking. */
export async function runCheck(texts: string[], options: CheckOptions): Promise<void> {
  const [{ findWorkspaceAliases }, { findInPlaceReason, gradeCheckout, gradeCheckoutAndWorktree }] = await Promise.all([
    import('../../commands/missions/workspace-location.ts'),
    import('../../commands/repository/local-grading.ts'),
  ]);
  const workspace = resolveWorkspaceDirectory(options.workspace);
  const parsed = parseChecks(texts, workspace, findWorkspaceAliases(listAbsoluteCheckPaths(texts), workspace));
  assertUnambiguousCriteria(texts);
  const { offer, warnings: configWarnings } = await loadLocalOffer(workspace, parsed.checks);
  const warnings = [...listCriteriaWarnings(texts), ...configWarnings];
  printDiagnostic(...warnings.map((warning) => `Warning: ${warning}`));
  if (offer.checks.length === 0) {
    const hint = 'Give one, as in xmesh check "CHECK: run npm test", or a file of them with -f.';
    throw new ServiceError('invalid', 'no-checks', 'The criteria contain no CHECK clause.', hint);
  }
  const fillsInPlace = options.inPlace || parsed.namesAbsolutePath || (await findInPlaceReason(offer)) !== null;
  const { checks, findings } = await gradeInterruptibly(offer, fillsInPlace ? gradeCheckout : gradeCheckoutAndWorktree);

  const passedCount = checks.filter((check) => check.passed).length;
  const hasSubstantiveCheck = checks.some(isSubstantive);
  const ok = passedCount === checks.length && hasSubstantiveCheck && findings.length === 0;
  await printResult(options, { ok, workspace, checks, findings, warnings }, () => {
    printLines(...formatCheckLines(checks, workspace));
    printHeading(`${passedCount}/${checks.length} checks pass.`);
    if (!hasSubstantiveCheck)
      printLines('None is substantive, so a mission would break. Add a contains or a run clause.');
    printSection('A mission in a worktree would fail', findings);
  });
  if (!ok) process.exitCode = EXIT_CODES.finding;
}
