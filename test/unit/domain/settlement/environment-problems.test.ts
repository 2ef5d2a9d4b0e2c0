import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatReviewInput } from '../../../../src/domain/harness/review-input.ts';
import { isRevisionDue, matchBooking } from '../../../../src/domain/settlement/matching.ts';
import { analyzeRootCause, describeMissionFailure } from '../../../../src/domain/settlement/root-cause.ts';
import {
  applyEvents,
  buildBookedMission,
  buildOfferedMission,
  buildVerdictEvent,
} from '../../../helpers/mission-builders.ts';

const PROBLEM = 'It needs .env, which git ignores.';
const FAILED_CHECK = { kind: 'run', command: 'make', substantive: true, passed: false, reason: 'the command exited 2' };
const CHECKS = {
  passed: { ...FAILED_CHECK, passed: true, reason: null },
  artefact: FAILED_CHECK,
  criteria: { ...FAILED_CHECK, couldNotStart: true },
  environment: { ...FAILED_CHECK, couldNotStart: true, environmentProblem: PROBLEM },
};
const checkNameLists = fc.array(fc.constantFrom(...Object.keys(CHECKS)), { minLength: 1, maxLength: 3 });

function buildReviewedMission(checkNames, verdict = 'approve') {
  const checks = checkNames.map((name) => CHECKS[name]);
  const mission = buildBookedMission({ checks, from: buildOfferedMission({ revisions: 1 }) });
  mission.booking.files = [{ path: 'a', change: 'added' }];
  return applyEvents(mission, buildVerdictEvent('critic', verdict));
}

test('rca implicates the resource on which all failed checks agree', () => {
  const property = fc.property(checkNameLists, (names) => {
    const resources = [...new Set(names)].filter((name) => name !== 'passed');
    expect(analyzeRootCause(buildReviewedMission(names), []).resource).toBe(
      resources.length === 1 ? resources[0] : 'unclear',
    );
  });
  fc.assert(property, { seed: 12 });
});

test('a revision is due only for an objection, or a failure that the environment did not cause', () => {
  const property = fc.property(checkNameLists, fc.constantFrom('approve', 'object'), (names, verdict) => {
    const expected = verdict === 'object' || names.includes('artefact') || names.includes('criteria');
    expect(isRevisionDue(buildReviewedMission(names, verdict))).toBe(expected);
  });
  fc.assert(property, { seed: 12 });
});

test('rca implicates the environment for a failed set-up', () => {
  const mission = buildBookedMission({ status: 'root-cause' });
  Object.assign(mission.booking, { cause: 'environment', reason: 'the set-up exited 1' });
  expect(analyzeRootCause(mission, [])).toEqual({ resource: 'environment', evidence: ['the set-up exited 1'] });
});

test("a break's reason counts the environment's failures", () => {
  expect(matchBooking(buildReviewedMission(['passed', 'artefact', 'environment'])).reason).toBe(
    'delivered with 1/3 checks passing; 1 failed because of the environment',
  );
});

test("a replay's brief names the environment problem", () => {
  expect(describeMissionFailure(buildReviewedMission(['environment']))).toContain(`not the delivery: ${PROBLEM}`);
});

test("a reviewer's input names the environment problem", () => {
  const input = {
    intent: '',
    workspace: '/w',
    checks: [CHECKS.environment],
    files: [],
    diff: '',
    steps: [],
    summary: '',
  };
  expect(formatReviewInput(input).text).toContain(`not the delivery: ${PROBLEM}`);
});
