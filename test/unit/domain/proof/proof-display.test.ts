import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { toMissionView, toQueueEntry } from '../../../../api/views.ts';
import { printBreaksQueue } from '../../../../src/cli/output/breaks-queue.ts';
import { printMission } from '../../../../src/cli/output/mission.ts';
import { buildAnalystPrompt, buildReviewPrompt } from '../../../../src/domain/harness/prompts.ts';
import { getCheckTransition } from '../../../../src/domain/proof/check-transition.ts';
import { analyzeRootCause, describeMissionFailure } from '../../../../src/domain/settlement/root-cause.ts';
import { formatBreaks, formatMission, formatRootCause } from '../../../../src/mcp/result-format.ts';
import {
  applyEvents,
  buildBookedMission,
  buildCheckResult,
  buildVerdictEvent,
} from '../../../helpers/mission-builders.ts';

const EMPTY_PROOF = { changedTestPaths: [], notRun: null, waived: [], undelivered: null };
const HOSTILE_NAME = 'adds (f)\nINJECTED\u001b[2J';
const LONG_OBJECTION = `Fewer tests ran: ${'name, '.repeat(200)}end.`;
const API_CONTEXT = {
  coordinator: { blotter: { activeState: { registry: { hosts: new Map() } } } },
  getRunUrl: () => null,
};

const buildRunCheck = (passed, baseline, fields = {}) => ({
  kind: 'run',
  command: 'make',
  substantive: true,
  passed,
  reason: passed ? null : 'the command exited 2',
  baseline,
  ...fields,
});

function buildReviewedMission(checks, proof: unknown = EMPTY_PROOF, harnessObjection: string | null = null) {
  const mission = buildBookedMission({ checks });
  mission.booking.proof = proof;
  const objections = harnessObjection ? [buildVerdictEvent('harness', 'object', { reason: harnessObjection })] : [];
  return applyEvents(mission, ...objections, buildVerdictEvent('critic', 'approve'));
}

async function captureOutput(print) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  await print();
  return write.mock.calls.map(([text]) => text).join('');
}

const toReviewInput = ({ booking, verdicts }) => ({
  ...{ intent: 'work', criteria: '', workspace: '/work', files: [], diff: '', steps: [], summary: '' },
  ...{ template: '', constitution: '', rubric: '', lens: null, reason: '', objections: [] },
  checks: booking.checks,
  proof: booking.proof,
  harnessObjection: verdicts.find(({ seat }) => seat === 'harness')?.reason ?? null,
});
const toView = (mission) => toMissionView(API_CONTEXT, mission);
const toQueue = (mission) => ({ breaks: [toQueueEntry(mission, 'the reason')], attention: [], approvals: [] });

const MISSION_FORMATTERS = {
  'xmesh status': (mission) => captureOutput(() => printMission(toView(mission))),
  mesh_status: (mission) => formatMission(toView(mission)),
  mesh_rca: (mission) => formatRootCause({ fill: toView(mission), implicated: analyzeRootCause(mission, []) }),
  "the critic's prompt": (mission) => buildReviewPrompt(toReviewInput(mission)).prompt,
  "the analyst's prompt": (mission) => buildAnalystPrompt(toReviewInput(mission)).prompt,
};
const QUEUE_FORMATTERS = {
  'xmesh breaks': (mission) => captureOutput(() => printBreaksQueue(toQueue(mission))),
  mesh_breaks: (mission) => formatBreaks(toQueue(mission)),
};

const objectedMission = buildReviewedMission(
  [
    buildRunCheck(true, 'failed', {
      tests: {
        runner: 'go',
        baseCount: 12,
        deliveredCount: 11,
        missing: [],
        skipped: [HOSTILE_NAME],
        endedEarly: false,
      },
      originalTests: 'failed',
      failingOriginalTests: [HOSTILE_NAME],
    }),
    buildRunCheck(true, 'passed', { command: 'make lint', newTestsOnBase: 'passed' }),
    buildRunCheck(false, 'passed'),
  ],
  {
    changedTestPaths: [`test/${HOSTILE_NAME}`],
    notRun: 'This host has no overlay.',
    waived: [{ allowance: 'test-changes', reason: 'A test was removed.' }],
    undelivered: { paths: ['lib/a.js'], count: 3, savedTo: '/state/undelivered' },
  },
  LONG_OBJECTION,
);

test.for([
  ['fixed', buildRunCheck(true, 'failed')],
  ['still passing', buildRunCheck(true, 'passed')],
  ['regressed', buildRunCheck(false, 'passed')],
  ['still failing', buildRunCheck(false, 'failed')],
  ['flaky', buildRunCheck(false, 'passed', { flaky: true })],
  [null, buildRunCheck(true, null)],
  [null, buildRunCheck(false, 'passed', { environmentProblem: 'no disk' })],
])('getCheckTransition returns %s for %j', ([expectedTransition, check]) => {
  expect(getCheckTransition(check)).toBe(expectedTransition);
});

describe.for(Object.entries({ ...MISSION_FORMATTERS, "a replay's brief": describeMissionFailure }))(
  '%s',
  ([, format]) => {
    test("has the harness's whole objection before the checks", async () => {
      expect((await format(objectedMission)).split('CHECK:')[0]).toContain(LONG_OBJECTION);
    });

    test('has each transition, the test counts and every note of the proof', async () => {
      const text = await format(objectedMission);
      const expectedTexts = [
        ...['(fixed)', '(still passing)', '(regressed)', '12 on the base -> 11 now', 'Waived by allow test-changes'],
        ...['lib/a.js', 'and 2 more', '/state/undelivered', 'This host has no overlay.'],
      ];
      expect(expectedTexts.filter((expectedText) => !text.includes(expectedText))).toEqual([]);
    });

    test("escapes the control characters of a test's name", async () => {
      expect(await format(objectedMission)).toMatch(/adds \(f\)\\+nINJECTED\\+u001b/);
    });
  },
);

test.for(Object.entries(QUEUE_FORMATTERS))('%s has the whole objection, then the counts', async ([, format]) => {
  const [, textAfterObjection] = (await format(objectedMission)).split(LONG_OBJECTION);
  expect(textAfterObjection).toContain('checks: 1 regressed, 1 fixed, 1 still passing');
});

test.for(Object.entries(MISSION_FORMATTERS))('%s says that a match fixed no check', async ([, format]) => {
  expect(await format(buildReviewedMission([buildRunCheck(true, 'passed')]))).toContain('No check went from failing');
});

test.for([
  ['every check passed on the base', ['passed'], EMPTY_PROOF, true],
  ['a check was flaky on the base', ['passed', null], EMPTY_PROOF, true],
  ['a check was fixed', ['passed', 'failed'], EMPTY_PROOF, false],
  ['a check was not run on the base', ['passed', null], { ...EMPTY_PROOF, notRun: 'no overlay' }, false],
  ['the booking has no proof', [undefined], null, false],
])('computes noCheckFixed when %s', ([, baselines, proof, expected]) => {
  const checks = baselines.map((baseline) => buildRunCheck(true, baseline));
  expect(toView(buildReviewedMission(checks, proof)).noCheckFixed).toBe(expected);
});

test('noCheckFixed is false if a file check has no baseline', () => {
  expect(toView(buildReviewedMission([buildCheckResult(true)])).noCheckFixed).toBe(false);
});

test('the view of a booking with no proof has null for baseline and proof', () => {
  expect(toView(applyEvents(buildBookedMission(), buildVerdictEvent('critic', 'approve')))).toMatchObject({
    checks: [{ baseline: null }],
    proof: null,
  });
});

describe("the critic's prompt", () => {
  const { prompt } = buildReviewPrompt(toReviewInput(objectedMission));

  test('requires an answer to each kind of evidence, whatever the rubric', () => {
    expect(prompt).toMatch(
      /MUST address.*1\. Changed expectations.*adds.*2\. New tests.*make lint.*3\. Changed tests.*test\/adds.*4\. Comparisons.*no overlay/s,
    );
  });

  test('has test names and paths only inside the untrusted tags', () => {
    expect(prompt.replace(/<(untrusted-\w+)>\n.*?\n<\/\1>/gs, '')).not.toMatch(/INJECTED|lib\/a\.js|Fewer tests/);
  });

  test('requires nothing of a fix that changed no tests', () => {
    const input = toReviewInput(buildReviewedMission([buildRunCheck(true, 'failed')]));
    expect(buildReviewPrompt(input).prompt).not.toContain('must address');
  });
});

test.for([
  ['artefact', 'it passes on the base', buildRunCheck(false, 'passed', { couldNotStart: true })],
  ['artefact', 'it also fails on the base', buildRunCheck(false, 'failed')],
  ['criteria', 'it also fails on the base', buildRunCheck(false, 'failed', { couldNotStart: true })],
  ['criteria', 'It is flaky', buildRunCheck(false, 'passed', { flaky: true })],
])('rca implicates %s with the evidence %j', ([resource, evidence, check]) => {
  expect(analyzeRootCause(buildReviewedMission([check]), [])).toEqual({
    resource,
    evidence: [expect.stringContaining(evidence)],
  });
});

test("rca finds no citation of the constitution in the harness's objection", () => {
  const mission = buildReviewedMission([buildRunCheck(true, 'failed')], EMPTY_PROOF, `Skipped: ${HOSTILE_NAME}`);
  expect(analyzeRootCause(mission, ['f']).resource).toBe('artefact');
});
