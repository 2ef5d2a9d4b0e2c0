import { formatClause, type GradedCheck } from '../criteria/criteria.ts';
import { describeOriginalTests, formatQuotedNames } from '../proof/proof-notes.ts';
import { formatSection, joinParagraphs, type ReviewInput, wrapUntrustedText } from './review-input.ts';

// These instructions are not in the rubric, so that they also apply when an operator overrides it.

const CRITIC_INSTRUCTIONS =
  'The harness measured each point below, and cannot decide it. Your `reason` MUST address every one: say why it is ' +
  'sound, or object. None is a defect in itself.';
const LENS_INSTRUCTIONS =
  'The harness measured each point below, and cannot decide it. Your `reason` MUST address every one that bears on ' +
  'your lens. None is a defect in itself.';

function listQuestions({ checks, workspace, proof }: ReviewInput): [question: string, evidence: string][] {
  const passedChecks = checks.filter(({ passed }) => passed);
  const formatCheck = (check: GradedCheck) => formatClause(check, workspace);
  return [
    [
      "Changed expectations. The base's tests fail on the new code. Does the request call for each change of behaviour?",
      passedChecks
        .filter(({ originalTests }) => originalTests === 'failed')
        .map((check) => `${formatCheck(check)}\n${describeOriginalTests(check)}`)
        .join('\n'),
    ],
    [
      "New tests that already pass on the base's code. They cannot show that the change works. What does show it?",
      passedChecks
        .filter(({ newTestsOnBase }) => newTestsOnBase === 'passed')
        .map(formatCheck)
        .join('\n'),
    ],
    [
      'Changed tests, fixtures, runner configuration or scripts. Does any of these changes weaken a check?',
      formatQuotedNames(proof?.changedTestPaths ?? []),
    ],
    ['Comparisons that were not run. Does the diff show what they would have found?', proof?.notRun ?? ''],
  ];
}

/** The prompt section with the evidence that a reviewer must address. Empty if there is none. */
export function formatReviewQuestions(input: ReviewInput, isLens: boolean): string {
  const questions = listQuestions(input)
    .filter(([, evidence]) => evidence)
    .map(([question, evidence], index) => `${index + 1}. ${question}\n\n${wrapUntrustedText(evidence)}`);
  if (questions.length === 0) return '';
  const instructions = isLens ? LENS_INSTRUCTIONS : CRITIC_INSTRUCTIONS;
  return formatSection('Evidence that you must address', joinParagraphs(instructions, ...questions));
}
