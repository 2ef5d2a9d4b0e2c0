import { formatPathList } from '../../common/paths/path-list.ts';
import type { GradedCheck } from '../../domain/criteria/criteria.ts';
import type { Offer } from '../../domain/mission/offer.ts';
import { type DeliveryEvidence, listProofObjections } from '../../domain/proof/objections.ts';
import type { Proof } from '../../domain/proof/proof.ts';
import { formatBytes } from '../../filesystem/path-encoding.ts';
import type { SavedFiles } from '../../workspace/worktree/undelivered-files.ts';

const MAX_LISTED_PATHS = 100;

/** `objections` are the reasons of the harness's verdict. */
export type DeliveryProof = { checks: GradedCheck[]; proof: Proof; objections: string[] };

interface ProofInput {
  checks: readonly GradedCheck[];
  /** Null for a mission that did not complete. */
  evidence: DeliveryEvidence | null;
  /** The comparisons that did not run. */
  problems: readonly string[];
  savedFiles: SavedFiles | null;
}

/** Applies the harness's rules to a delivery, less those that its offer waives. */
export function buildDeliveryProof(
  { allow = [] }: Offer,
  redact: (text: string) => string,
  { checks, evidence, problems, savedFiles }: ProofInput,
): DeliveryProof {
  const formatPaths = (paths: readonly string[] = []) => paths.map((path) => redact(formatBytes(path)));
  const [ignoredPaths, submodulePaths] = [
    formatPaths(savedFiles?.ignoredPaths),
    formatPaths(savedFiles?.submodulePaths),
  ];
  const describeSaved = (paths: readonly string[]) => `${formatPathList(paths)} (saved in ${savedFiles?.directory})`;
  const ignoredNote =
    ignoredPaths.length > 0 ? ` Files that git ignores are not delivered: ${describeSaved(ignoredPaths)}.` : '';
  const ruleObjections = (evidence ? listProofObjections(evidence) : []).map(({ allowance, reason }) => ({
    allowance,
    reason: redact(formatBytes(reason)) + (allowance === 'no-change' ? ignoredNote : ''),
  }));
  const undeliveredPaths = [...submodulePaths, ...ignoredPaths];
  const firstFailure = checks.find(
    ({ passed, isHidden, environmentProblem }) => passed === false && !isHidden && !environmentProblem,
  );
  return {
    checks: checks.map((check) =>
      check === firstFailure && ignoredNote ? { ...check, reason: `${check.reason}.${ignoredNote}` } : check,
    ),
    proof: {
      changedTestPaths: formatPaths(evidence?.testChanges.slice(0, MAX_LISTED_PATHS).map(({ path }) => path)),
      notRun: problems.join(' ') || null,
      waived: ruleObjections.filter(({ allowance }) => allow.includes(allowance)),
      undelivered: savedFiles && {
        paths: undeliveredPaths.slice(0, MAX_LISTED_PATHS),
        count: undeliveredPaths.length,
        savedTo: savedFiles.directory,
      },
    },
    objections: [
      ...(submodulePaths.length > 0
        ? [`Edits inside a submodule cannot be delivered: ${describeSaved(submodulePaths)}.`]
        : []),
      ...ruleObjections.flatMap(({ allowance, reason }) => (allow.includes(allowance) ? [] : reason)),
    ],
  };
}
