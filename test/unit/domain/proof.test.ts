import fc from 'fast-check';
import { expect, test } from 'vitest';
import { listProofObjections } from '../../../src/domain/proof/objections.ts';

const buildRun = (passed, report) => ({
  passed,
  report: report && {
    runner: 'mocha',
    isComplete: true,
    passed: [],
    failed: [],
    skipped: [],
    executedCount: (report.passed?.length ?? 0) + (report.failed?.length ?? 0),
    ...report,
  },
});
const RED_BASE = buildRun(false, { passed: ['a'], failed: ['b'] });
const GREEN_RUN = buildRun(true, { passed: ['a', 'b'] });

const listReasons = (check, testChanges = [{ path: 'test.js', status: 'modified' }]) =>
  listProofObjections({
    hasChanges: true,
    testChanges,
    checks: [{ label: 'the check', isHidden: false, delivery: GREEN_RUN, ...check }],
  }).map(({ reason }) => reason);

test.each([
  ['a fix that passes the original tests', { base: RED_BASE, originalTests: GREEN_RUN }],
  ['changed expectations on a green base', { base: GREEN_RUN, originalTests: RED_BASE }],
  [
    'a fix that also changes another expectation',
    { base: RED_BASE, originalTests: buildRun(false, { passed: ['b'], failed: ['a'] }) },
  ],
  ['a flaky base', { base: { ...RED_BASE, passed: null }, originalTests: RED_BASE }],
  ['a delivery that fails', { base: RED_BASE, delivery: buildRun(false, null), originalTests: RED_BASE }],
  ['output from an unknown runner', { base: buildRun(false, null), delivery: buildRun(true, null) }],
])('there is no objection to %s', (_, check) => {
  expect(listReasons(check)).toEqual([]);
});

test.each([
  ['a forged exit code', { base: RED_BASE, delivery: { ...RED_BASE, passed: true } }, /still fail, although.*"b"/],
  ['a failing test that was edited', { base: RED_BASE, originalTests: RED_BASE }, /only because tests.*test\.js.*"b"/],
  [
    'a removed test',
    { base: GREEN_RUN, delivery: buildRun(true, { passed: ['a'] }) },
    /2 there and 1 now.*Missing: "b"/,
  ],
  [
    'a skip that a new test offsets',
    { base: GREEN_RUN, delivery: buildRun(true, { passed: ['a', 'c'], skipped: ['b'] }) },
    /Skipped: "b"/,
  ],
  ['a runner that prints nothing', { base: GREEN_RUN, delivery: buildRun(true, null) }, /no summary from mocha/],
  [
    'an early exit on a base that crashed',
    { base: buildRun(false, null), delivery: buildRun(true, { isComplete: false }) },
    /no summary/,
  ],
])('the harness objects to %s', (_, check, expectedReason) => {
  expect(listReasons(check)).toEqual([expect.stringMatching(expectedReason)]);
});

test.each([
  [false, 0],
  [true, 1],
])('the first tests of a project pass on the base: %s, which gives %i objections', (passesOnBase, expectedCount) => {
  const noTests = buildRun(false, null);
  const check = { base: noTests, originalTests: noTests, newTestsOnBase: buildRun(passesOnBase, null) };
  expect(listReasons(check, [{ path: 'test.js', status: 'added' }])).toHaveLength(expectedCount);
});

const namesArbitrary = fc.uniqueArray(fc.stringMatching(/^test-[a-z]{4}$/), { minLength: 1, maxLength: 30 });

test('renaming and adding tests is never a loss, and removing one always is', () => {
  const property = fc.property(namesArbitrary, fc.nat(30), fc.nat(5), (names, renamedCount, addedCount) => {
    const base = buildRun(true, { passed: names });
    const renamed = names.map((name, index) => (index < renamedCount ? `${name} renamed` : name));
    const added = Array.from({ length: addedCount }, (_, index) => `added ${index}`);
    expect(listReasons({ base, delivery: buildRun(true, { passed: [...renamed, ...added] }) })).toEqual([]);
    expect(listReasons({ base, delivery: buildRun(true, { passed: renamed.slice(1) }) })).toHaveLength(1);
  });
  fc.assert(property, { seed: 13 });
});

test("an objection about a hidden check has none of its tests' names", () => {
  const property = fc.property(namesArbitrary, (names) => {
    const failingRun = buildRun(false, { failed: names });
    const check = {
      isHidden: true,
      base: failingRun,
      originalTests: failingRun,
      delivery: buildRun(true, { skipped: names }),
    };
    expect(listReasons(check)).toEqual([expect.not.stringContaining('test-'), expect.not.stringContaining('test-')]);
  });
  fc.assert(property, { seed: 13 });
});
