import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createTestReportParser, getRunnerVariables } from '../../../src/grading/test-results/test-report-parser.ts';
import { writeFiles } from '../../helpers/workspace-fixture.ts';

const SEEDED = { seed: 1, numRuns: 100 };

/** The output of a real runner, without its stack frames. */
const readFixture = (name: string) =>
  readFileSync(new URL(`../../fixtures/test-results/${name}.txt`, import.meta.url), 'utf8');

function parseOutput(...texts: string[]) {
  const parser = createTestReportParser();
  for (const line of texts.join('\n').split('\n')) parser.addLine(line);
  return parser.finish();
}

const NODE_FIXTURES = ['node20-tap', 'node20-spec', 'node24-tap', 'node24-spec'];
const PYTEST_FAILURES = ['test_a.py::MathTest::test_divides', 'test_b.py::test_text[a - b]'];
const GO_FAILURES = ['example.com/m/a > TestDivides'];
/** Each fixture with its runner, its count of executed tests, and its failures. */
const COMPLETE_RUNS: [string, string, number, string[]][] = [
  ...NODE_FIXTURES.flatMap((name) => [
    [name, 'node:test', 5, ['math > divides']],
    [`${name}-broken`, 'node:test', 1, []],
    [`${name}-exit`, 'node:test', 1, []],
  ]),
  ['vitest-default', 'vitest', 5, ['a.test.js > math > divides']],
  ['vitest-verbose', 'vitest', 5, ['a.test.js > math > divides']],
  ['vitest-exit', 'vitest', 5, ['exit.test.js > math > divides']],
  ['vitest-broken', 'vitest', 1, []],
  ['vitest-none', 'vitest', 0, []],
  ['jest-default', 'jest', 5, ['a.test.js > math > divides']],
  ['jest-verbose', 'jest', 5, ['a.test.js > math > divides']],
  ['jest-broken', 'jest', 1, []],
  ['mocha-spec', 'mocha', 4, ['math > divides']],
  ['mocha-dot', 'mocha', 4, ['math > divides']],
  ['mocha-broken', 'mocha', 0, []],
  ['pnpm-recursive', 'mocha', 8, []],
  ...['default', 'quiet', 'verbose', 'summary', 'xdist'].map((mode) => [
    `pytest-${mode}`,
    'pytest',
    6,
    PYTEST_FAILURES,
  ]),
  ['pytest-broken', 'pytest', 0, []],
  ['unittest-default', 'unittest', 4, ['test_a.MathTest.test_divides']],
  ['unittest-verbose', 'unittest', 4, ['test_a.MathTest.test_divides']],
  ['unittest-broken', 'unittest', 0, []],
  ['go-default', 'go', 0, GO_FAILURES],
  ['go-verbose', 'go', 6, GO_FAILURES],
  ['go-json', 'go', 6, GO_FAILURES],
  ['go-broken', 'go', 1, []],
  ['go-main-exit', 'go', 1, []],
  ['cargo-default', 'cargo', 5, ['src/lib.rs > tests::divides']],
  ['cargo-quiet', 'cargo', 5, ['tests::divides']],
];

describe('recorded output', () => {
  test.each([...COMPLETE_RUNS, ['pytest-very-quiet', 'pytest', 6, PYTEST_FAILURES]])(
    '%s is a complete run of %s with %i tests',
    (name, runner, executedCount, failed) => {
      expect(parseOutput(readFixture(name))).toMatchObject({ runner, executedCount, failed, isComplete: true });
    },
  );

  test.each([
    ['jest-exit', 'jest', 0],
    ['mocha-spec-exit', 'mocha', 2],
    ['mocha-dot-exit', 'mocha', 0],
    ['pytest-exit', 'pytest', 0],
    ['pytest-stop', 'pytest', 2],
    ['unittest-verbose-exit', 'unittest', 1],
    ['go-exit', 'go', 2],
    ['cargo-exit', 'cargo', 3],
  ])('%s is an incomplete run of %s', (name, runner, executedCount) => {
    expect(parseOutput(readFixture(name))).toMatchObject({ runner, executedCount, isComplete: false });
  });

  test.each([
    ...NODE_FIXTURES.map((name) => [name, 'math > nested > handles # and (2 ms)', 'math > rounds']),
    ['mocha-spec', 'math > nested > handles # and (2 ms)', 'math > rounds'],
    ['jest-verbose', 'a.test.js > math > nested > handles # and (2 ms)', 'a.test.js > math > rounds'],
    ['vitest-verbose', 'a.test.js > math > nested > handles # and (2 ms)', 'a.test.js > math > rounds'],
    ['pytest-verbose', 'test_b.py::test_text[c]', 'test_a.py::MathTest::test_known'],
    ['pytest-xdist', 'test_b.py::test_text[c]', 'test_a.py::MathTest::test_rounds'],
    ['unittest-verbose', 'test_a.MathTest.test_documented', 'test_a.MathTest.test_rounds'],
    ['go-verbose', 'example.com/m/a > TestTable/first_case', 'example.com/m/a > TestRounds'],
    ['go-json', 'example.com/m/a > TestTable/first_case', 'example.com/m/a > TestRounds'],
    ['cargo-default', 'src/lib.rs - one', 'src/lib.rs > tests::rounds'],
  ])('%s names every test, with no duration or line number', (name, passedName, skippedName) => {
    const { passed, failed, skipped, executedCount } = parseOutput(readFixture(name));
    expect(passed).toContain(passedName);
    expect(skipped).toContain(skippedName);
    expect(passed.length + failed.length).toBe(executedCount);
  });

  test.each([
    ['node24-tap', '# tests'],
    ['node24-spec', 'ℹ tests'],
    ['vitest-verbose', ' Test Files'],
    ['jest-verbose', 'Test Suites:'],
  ])('%s is incomplete without its summary', (name, summaryStart) => {
    const report = parseOutput(readFixture(name).split(summaryStart)[0]);
    expect(report).toMatchObject({
      runner: parseOutput(readFixture(name)).runner,
      executedCount: 5,
      isComplete: false,
    });
  });
});

describe('counts that would fall when a failure is fixed', () => {
  test('a failed mocha hook is no test', () => {
    const output =
      '\n\n  a\n    ✔ b\n    1) "after all" hook for "b"\n\n\n  1 passing (2ms)\n  1 failing\n\n  1) a\n       "after all" hook for "b":';
    expect(parseOutput(output)).toMatchObject({ executedCount: 1, failed: [] });
  });

  test('a failed pytest subtest is no further test', () => {
    const output =
      'SUBFAILED(i=1) t.py::test_a - assert 1 == 0\nFAILED t.py::test_a - contains 1 failed subtest\n2 failed, 1 subtests passed in 0.1s';
    expect(parseOutput(output)).toMatchObject({ executedCount: 1, failed: ['t.py::test_a'] });
  });
});

test.each([
  '',
  '✔ No problems\n  ✔ built',
  'PASS lint\nok\nOK',
  '3 files checked in 0.1s',
  '  2 failing',
  'pytest-quiet-exit',
])('output %j shows no runner', (output) => {
  expect(parseOutput(output.startsWith('pytest') ? readFixture(output) : output)).toBeNull();
});

const completeOutputs = fc.array(fc.constantFrom(...COMPLETE_RUNS.map(([name]) => name)), {
  minLength: 1,
  maxLength: 4,
});

function expectSumOfReports(report, names: string[]) {
  const parts = names.map((name) => parseOutput(readFixture(name)));
  expect(report.isComplete).toBe(true);
  expect(report.executedCount).toBe(parts.reduce((total, { executedCount }) => total + executedCount, 0));
  expect(report.passed.toSorted()).toEqual(parts.flatMap(({ passed }) => passed).sort());
  expect(report.failed).toHaveLength(parts.flatMap(({ failed }) => failed).length);
}

test('consecutive runs add up', () => {
  const property = fc.property(completeOutputs, (names) =>
    expectSumOfReports(parseOutput(...names.map(readFixture)), names),
  );
  fc.assert(property, { ...SEEDED, numRuns: 500 });
});

test.each([
  ['pnpm', (index) => `packages/p${index} test$ run`, (index) => `packages/p${index} test: `],
  ['Turborepo', (index) => `p${index}:test: cache miss, executing 1a`, (index) => `p${index}:test: `],
  ['yarn', (index) => `[p${index}]: Process started`, (index) => `[p${index}]: `],
])('runs that %s interleaves add up', (_tool, buildHeader, buildPrefix) => {
  const property = fc.property(completeOutputs, (unfilteredNames) => {
    const names = unfilteredNames.map((name) => (name === 'pnpm-recursive' ? 'mocha-spec' : name));
    const lines = names.flatMap((name, index) =>
      [
        buildHeader(index),
        ...readFixture(name)
          .split('\n')
          .map((line) => buildPrefix(index) + line),
      ].map((line, position) => ({ line, position })),
    );
    expectSumOfReports(parseOutput(...lines.sort((a, b) => a.position - b.position).map(({ line }) => line)), names);
  });
  fc.assert(property, { ...SEEDED, numRuns: 30 });
});

test('tests beyond the memory limit are counted and not named', () => {
  const parser = createTestReportParser();
  parser.addLine('=== RUN   Test');
  for (let index = 0; index < 30_000; index += 1) parser.addLine(`--- PASS: Test${index}${'x'.repeat(900)} (0.00s)`);
  for (const line of ['PASS', 'ok  \tm\t1s']) parser.addLine(line);
  const { executedCount, passed } = parser.finish();
  expect(executedCount).toBe(30_000);
  expect(passed.length).toBeLessThan(executedCount);
});

describe('getRunnerVariables', () => {
  function createTree(files) {
    const directory = mkdtempSync(join(tmpdir(), 'xmesh-runner-variables-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    writeFiles(directory, files);
    return directory;
  }

  test("makes go test verbose, and keeps the user's flags last", () => {
    expect(getRunnerVariables(createTree({ 'go.mod': '' }), { GOFLAGS: '-race' })).toEqual({
      GOFLAGS: '-test.v -race',
    });
  });

  test.each(['Makefile', 'scripts/build.sh'])('sets nothing if %s uses GOFLAGS', (path) => {
    expect(getRunnerVariables(createTree({ [path]: 'go build $(GOFLAGS)' }), {})).toEqual({});
  });
});
