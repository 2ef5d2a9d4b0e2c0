import { isSubstantive } from '../../domain/criteria/criteria.ts';
import { CONFIG_FILE_NAME } from '../../domain/mission/repository-config.ts';
import { callAsOperator, type FormatOptions, printResult } from '../command-helpers.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import { formatCheckLines } from '../output/checks.ts';
import { printSettingChanges } from '../output/setting-changes.ts';
import {
  type CommandSuggestion,
  printDiagnostic,
  printHeading,
  printLines,
  printSection,
  printSuggestions,
} from '../output/terminal.ts';
import { findTrustStatus, gradeInterruptibly, loadLocalOffer, resolveWorkspaceDirectory } from './local-workspace.ts';

const NO_CHECK_FINDING = `${CONFIG_FILE_NAME} has no substantive check. Add the test command under \`checks\`.`;

/**
 * Approves the file if it has `generatedHash` and drops no approved setting. `changes` are those that it approved.
 * `isApproved` is null if no service could say.
 */
async function approveGeneratedFile(workspace: string, generatedHash: string | null) {
  const status = await findTrustStatus(workspace);
  if (!status) return { isApproved: null, changes: [] };
  const isGenerated = generatedHash !== null && status.hash === generatedHash;
  if (!isGenerated || status.changes.some(({ removed }) => removed.length > 0)) {
    return { isApproved: status.changes.length === 0, changes: [] };
  }
  const { changes } = await callAsOperator('approveConfig', { body: { workspace, hash: generatedHash } });
  return { isApproved: true, changes };
}

/** Writes the repository's `xmesh.toml` if it has none, and tries its checks as a mission would. */
export async function runInit(options: FormatOptions & { workspace: string }): Promise<void> {
  const [{ createConfigFile }, { findConfigRoot }, { findInPlaceReason, gradeCheckout, gradeWorktree }] =
    await Promise.all([
      import('../../commands/init/create-config-file.ts'),
      import('../../commands/missions/repository-settings.ts'),
      import('../../commands/repository/local-grading.ts'),
    ]);
  const workspace = resolveWorkspaceDirectory(options.workspace);
  const root = findConfigRoot(workspace);
  const generatedHash = await createConfigFile(root, process.env);
  const { isApproved, changes } = await approveGeneratedFile(workspace, generatedHash);
  if (!options.json) {
    const file = `${root}/${CONFIG_FILE_NAME}`;
    printHeading(
      generatedHash
        ? `Wrote ${file}${changes.length > 0 ? ', and approved:' : '.'}`
        : `${file} exists, and is unchanged.`,
    );
    printSettingChanges(changes);
  }

  const { offer, warnings } = await loadLocalOffer(root, [], generatedHash);
  const inPlaceReason = await findInPlaceReason(offer);
  if (inPlaceReason) warnings.push(`Missions in ${root} fill in place, so the checks run there: ${inPlaceReason}.`);
  printDiagnostic(...warnings.map((warning) => `Warning: ${warning}`));
  if (offer.checks.length > 0 && !inPlaceReason) printDiagnostic('Running the checks in a worktree…');
  const { checks, findings } =
    offer.checks.length > 0
      ? await gradeInterruptibly(offer, inPlaceReason ? gradeCheckout : gradeWorktree)
      : { checks: [], findings: [] as string[] };
  if (!checks.some(isSubstantive)) findings.push(NO_CHECK_FINDING);

  const ok = findings.length === 0 && checks.every(({ passed }) => passed);
  const suggestions: CommandSuggestion[] = [];
  if (!isApproved) {
    suggestions.push([
      'xmesh trust',
      `approve these settings${isApproved === null ? ', once the service is running' : ''}`,
    ]);
  }
  if (ok) suggestions.push(['xmesh offer "<work>" --wait', 'offer a mission; it gets these checks']);
  else suggestions.push(['xmesh init', 'try again'], ['xmesh check', 'compare with the checkout']);
  const result = { ok, root, created: generatedHash !== null, approved: isApproved, checks, findings, warnings };
  await printResult(options, result, () => {
    printLines(...formatCheckLines(checks, root));
    printSection('Missing', findings);
    printSuggestions(...suggestions);
  });
  if (!ok) process.exitCode = EXIT_CODES.finding;
}
