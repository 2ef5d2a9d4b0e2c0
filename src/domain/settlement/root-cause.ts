import { truncateMiddle } from '../../common/text/truncate.ts';
import { formatClause, type GradedCheck } from '../criteria/criteria.ts';
import { listCheckDetails } from '../criteria/environment-problem.ts';
import type { Mission, Verdict } from '../mission/mission.ts';
import { appendTransition, type CheckTransition, getCheckTransition } from '../proof/check-transition.ts';
import { formatProofNote, listComparisonNotes, listProofNotes } from '../proof/proof-notes.ts';
import { matchBooking } from './matching.ts';
import { deduplicateObjections, HARNESS_ROLE, isJudgeVerdict, listLateObjections, summarizeReview } from './review.ts';

type RootCauseFinding = {
  resource: 'criteria' | 'artefact' | 'environment' | 'constitution' | 'rubric';
  evidence: string;
};

export const listObjections = (mission: Mission): Verdict[] =>
  deduplicateObjections([...summarizeReview(mission).objections, ...listLateObjections(mission)]);

/** The clause letters that `text` cites. "file(s)" is not a citation, nor is an enumeration (a), (b). */
export function listCitedClauses(text: string, letters: readonly string[]): string[] {
  const namedMatches = [...text.matchAll(/\b(?:clause|constitution)s?\W{1,3}([a-z])(?:\)|(?=[,.;:]|$)|(?<!a)\b)/gi)];
  const bareMatches = [...text.matchAll(/(?<![\w)])\(([a-z])\)/gi)];
  const extractLetters = (matches: RegExpExecArray[]) => matches.map(([, letter = '']) => letter.toLowerCase());
  const isList = extractLetters(bareMatches).join('').startsWith('ab');
  const cited = [...extractLetters(namedMatches), ...(isList ? [] : extractLetters(bareMatches))];
  return [...new Set(cited)].filter((letter) => letters.includes(letter));
}

const TRANSITION_EXPLANATIONS: Partial<Record<CheckTransition, string>> = {
  regressed: 'It regressed: it passes on the base.',
  flaky: 'It is flaky: it passed when it was run again.',
  'still failing': 'It is still failing: it also fails on the base.',
};

/** The clause of a failed check, with its reason and its comparison with the base. */
function describeCheckFailure(check: GradedCheck, workspace: string): string {
  const transition = getCheckTransition(check);
  const explanation = check.environmentProblem ?? (transition && TRANSITION_EXPLANATIONS[transition]);
  return `${formatClause(check, workspace)} failed: ${check.reason}${explanation ? `. ${explanation}` : ''}`;
}

function getImplicatedResource(check: GradedCheck): RootCauseFinding['resource'] {
  if (check.environmentProblem) return 'environment';
  const transition = getCheckTransition(check);
  // A command that started on the base is sound, even if it cannot start on the delivery.
  if (transition === 'regressed') return 'artefact';
  return transition === 'flaky' || check.couldNotStart ? 'criteria' : 'artefact';
}

function listCheckFindings({ booking, offer }: Mission): RootCauseFinding[] {
  if (booking?.cause === 'environment') return [{ resource: 'environment', evidence: booking.reason ?? '' }];
  if (booking?.cause === 'conflict') return [{ resource: 'criteria', evidence: booking.reason ?? '' }];
  if (booking?.status !== 'delivered') return [];
  const findings = booking.checks
    .filter((check) => !check.passed)
    .map((check) => ({
      resource: getImplicatedResource(check),
      evidence: describeCheckFailure(check, offer.workspace),
    }));
  if (!booking.checks.some((check) => check.substantive)) {
    findings.push({ resource: 'criteria', evidence: 'the criteria have no substantive check' });
  }
  return findings;
}

function listReviewFindings(mission: Mission, letters: readonly string[]): RootCauseFinding[] {
  const { ruling, verdicts, settlement } = mission;
  const findings = listObjections(mission).map(({ seat, reason, at }): RootCauseFinding => {
    if (ruling?.verdict === 'validated' && ruling.at >= at && seat !== HARNESS_ROLE) {
      return { resource: 'rubric', evidence: `${ruling.by} overruled the objection by ${seat}: ${reason}` };
    }
    // The harness cites no clause, but a test name that it quotes can resemble a citation.
    const cited = listCitedClauses(reason, seat === HARNESS_ROLE ? [] : letters).map((letter) => `(${letter})`);
    return cited.length > 0
      ? { resource: 'constitution', evidence: `${seat} cites ${cited.join(', ')}: ${reason}` }
      : { resource: 'artefact', evidence: `${seat} objects: ${reason}` };
  });
  if (summarizeReview(mission).split > 0) {
    const judgeVerdicts = verdicts
      .filter((verdict) => isJudgeVerdict(verdict) && !verdict.late)
      .map(({ seat, verdict }) => `${seat} ${verdict}s`);
    findings.push({ resource: 'rubric', evidence: `the judges split: ${judgeVerdicts.join(', ')}` });
  }
  if (findings.length === 0 && ruling?.verdict === 'dismissed' && settlement?.outcome === 'matched') {
    const note = ruling.note ? `: ${ruling.note}` : '';
    findings.push({ resource: 'rubric', evidence: `${ruling.by} dismissed a fill that its reviewers approved${note}` });
  }
  return findings;
}

/** Identifies the resource that caused a break. `letters` label the clauses of the mission's constitution. */
export function analyzeRootCause(mission: Mission, letters: readonly string[]) {
  const findings = [...listCheckFindings(mission), ...listReviewFindings(mission, letters)];
  const [resource, conflictingResource] = new Set(findings.map((finding) => finding.resource));
  if (!resource) {
    const evidence = [matchBooking(mission)?.reason ?? 'it matched, so nothing broke', mission.booking?.reason].flatMap(
      (line) => line ?? [],
    );
    return { resource: 'unclear' as const, evidence };
  }
  if (conflictingResource)
    return {
      resource: 'unclear' as const,
      evidence: findings.map((finding) => `${finding.resource}: ${finding.evidence}`),
    };
  return { resource, evidence: findings.map(({ evidence }) => evidence) };
}

function formatCheckForReplay(check: GradedCheck, workspace: string): string {
  const result = appendTransition(`${formatClause(check, workspace)} ${check.passed ? 'passed' : 'failed'}`, check);
  const details = [...(check.passed ? [] : listCheckDetails(check)), ...listComparisonNotes(check)];
  return details.length > 0 ? `${result}: ${details.join('\n')}` : result;
}

/** Describes why `mission` failed, for the prompt of its replay's doer. */
export function describeMissionFailure(mission: Mission): string | null {
  const { booking, offer, ruling } = mission;
  const checks = booking?.checks ?? [];
  const formatCheck = (check: GradedCheck) => formatCheckForReplay(check, offer.workspace);
  const formatObjection = ({ seat, reason }: Verdict) => `Objection by ${seat}: ${reason}`;
  const objections = listObjections(mission);
  const failureLines = [
    ...objections.filter(({ seat }) => seat === HARNESS_ROLE).map(formatObjection),
    matchBooking(mission)?.reason,
    booking?.reason,
    ...checks.filter(({ passed }) => passed === false).map(formatCheck),
    ...objections.filter(({ seat }) => seat !== HARNESS_ROLE).map(formatObjection),
    ruling && `A person ruled it ${ruling.verdict}${ruling.note ? `: ${ruling.note}` : '.'}`,
  ].flatMap((line) => line ?? []);
  if (failureLines.length === 0) return null;
  const proofLines = [
    ...checks.filter((check) => check.passed && getCheckTransition(check)).map(formatCheck),
    ...listProofNotes(booking?.proof).map(formatProofNote),
  ];
  // Truncated separately, so that many passing checks cannot displace an objection.
  return [truncateMiddle(failureLines.join('\n'), 16_000), truncateMiddle(proofLines.join('\n'), 4000)]
    .filter(Boolean)
    .join('\n');
}
