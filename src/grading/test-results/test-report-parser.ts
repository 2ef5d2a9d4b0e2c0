import type { TestReport } from '../../domain/proof/test-report.ts';
import { createPrefixSplitter } from './output-prefixes.ts';
import { ReportTotals, type RunnerParser, RunRecorder } from './run-recorder.ts';
import { createCargoParser } from './runners/cargo.ts';
import { createGoJsonParser, createGoParser } from './runners/go.ts';
import { createJestParser } from './runners/jest.ts';
import { createMochaParser } from './runners/mocha.ts';
import { createNodeSpecParser, createNodeTapParser } from './runners/node-test.ts';
import { createPytestParser } from './runners/pytest.ts';
import { createUnittestParser } from './runners/unittest.ts';
import { createVitestParser } from './runners/vitest.ts';

export { getRunnerVariables } from './runner-variables.ts';

/** Every parser reads every line. Of the runs with no summary, the first one here claims the lines that they share. */
const RUNNER_PARSERS: [runner: string, createParser: (run: RunRecorder) => RunnerParser][] = [
  ['node:test', createNodeTapParser],
  ['node:test', createNodeSpecParser],
  ['vitest', createVitestParser],
  ['jest', createJestParser],
  ['mocha', createMochaParser],
  ['pytest', createPytestParser],
  ['unittest', createUnittestParser],
  ['go', createGoParser],
  ['go', createGoJsonParser],
  ['cargo', createCargoParser],
];

/** A longer line is truncated in the middle, since a result is at its start or its end. */
const MAX_LINE_LENGTH = 1000;

/** Parses the output of one task: the whole command, or one package of a workspace. */
function createTaskParser(totals: ReportTotals): Required<RunnerParser> {
  const discardUncertainRuns = () => {
    for (const { run } of entries) run.discardIfUncertain();
  };
  const entries = RUNNER_PARSERS.map(([runner, createParser]): { run: RunRecorder; parser: RunnerParser } => {
    const run = new RunRecorder(runner, totals, discardUncertainRuns);
    return { run, parser: createParser(run) };
  });
  return {
    addLine(line) {
      for (const { parser } of entries) parser.addLine(line);
    },
    flush() {
      for (const { parser } of entries) parser.flush?.();
      for (const { run } of entries) run.abortIfRunning();
    },
  };
}

/** Parses a command's merged stdout and stderr, without colour codes. `finish` returns null if it shows no runner. */
export function createTestReportParser(): { addLine(line: string): void; finish(): TestReport | null } {
  const totals = new ReportTotals();
  const splitPrefix = createPrefixSplitter();
  const taskParsers = new Map<string, Required<RunnerParser>>();
  return {
    addLine(line) {
      const isLong = line.length > MAX_LINE_LENGTH;
      const boundedLine = isLong ? line.slice(0, MAX_LINE_LENGTH / 2) + line.slice(-MAX_LINE_LENGTH / 2) : line;
      const { prefix, text } = splitPrefix(boundedLine.trimEnd());
      const parser = taskParsers.get(prefix) ?? createTaskParser(totals);
      taskParsers.set(prefix, parser);
      parser.addLine(text);
    },
    finish() {
      for (const parser of taskParsers.values()) parser.flush();
      taskParsers.clear();
      return totals.toReport();
    },
  };
}
