import type { GradedCheck } from '../criteria/criteria.ts';
import type { Proof, TestComparison } from './proof.ts';

// The wording of a proof, which every client and prompt shares. Each text can contain a doer's test names and paths.

/** `label` is the harness's own text. `text` is untrusted. */
export type ProofNote = { label: string; text: string };

/** Quotes each name, so that a newline or a comma in one cannot imitate other text. */
export function formatQuotedNames(names: readonly string[], totalCount = names.length): string {
  const unlistedCount = totalCount - names.length;
  return names.map((name) => JSON.stringify(name)).join(', ') + (unlistedCount > 0 ? ` and ${unlistedCount} more` : '');
}

function listTestCountNotes({ runner, baseCount, deliveredCount, missing, skipped, endedEarly }: TestComparison) {
  return [
    `Tests run (${runner}): ${baseCount} on the base -> ${deliveredCount} now${endedEarly ? ', and it ended early' : ''}.`,
    skipped.length > 0 && `Now skipped: ${formatQuotedNames(skipped)}.`,
    missing.length > 0 && `Removed or renamed: ${formatQuotedNames(missing)}.`,
  ];
}

export function describeOriginalTests({ originalTests, failingOriginalTests = [] }: GradedCheck): string | undefined {
  if (originalTests !== 'failed') return originalTests && "The base's tests pass on the new code.";
  const names = failingOriginalTests.length > 0 ? `: ${formatQuotedNames(failingOriginalTests)}` : '';
  return `The base's tests fail on the new code${names}.`;
}

const NEW_TESTS_NOTES = {
  passed: "The new tests already pass on the base's code.",
  failed: "The new tests fail on the base's code.",
};

/** One sentence for each comparison of the check's tests with the base's. */
export const listComparisonNotes = (check: GradedCheck): string[] =>
  [
    ...(check.tests ? listTestCountNotes(check.tests) : []),
    describeOriginalTests(check),
    check.newTestsOnBase && NEW_TESTS_NOTES[check.newTestsOnBase],
  ].flatMap((note) => note || []);

/** The waived objections, the undelivered files, the comparisons that did not run, and the changed tests. */
export function listProofNotes(proof: Proof | null | undefined): ProofNote[] {
  if (!proof) return [];
  const { waived, undelivered, notRun, changedTestPaths } = proof;
  return [
    ...waived.map(({ allowance, reason }) => ({ label: `Waived by allow ${allowance}`, text: reason })),
    { label: 'Not delivered', text: undelivered && formatQuotedNames(undelivered.paths, undelivered.count) },
    { label: 'Undelivered files are saved in', text: undelivered?.savedTo },
    { label: 'Not run', text: notRun },
    { label: 'Changed test files', text: formatQuotedNames(changedTestPaths) },
  ].flatMap(({ label, text }) => (text ? { label, text } : []));
}

export const formatProofNote = ({ label, text }: ProofNote): string => `${label}: ${text}`;
