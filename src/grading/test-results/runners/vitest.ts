import type { RunnerParser, RunRecorder } from '../run-recorder.ts';
import { sumCounts } from '../summary-counts.ts';

const START = /^ RUN {2}v\d/;
/** The verbose reporter's line. The default reporter lists only some tests, and without their suites. */
const RESULT = /^ ([✓×↓□]) (\S.*? > .*?)(?: \d+ms)?(?: \((?:retry|repeat) x\d+\))?$/;
const FAILURE = /^ FAIL {2}(\S.*? > .*)/;
const SUMMARY = /^ +Tests {2}(\d+ .*|no tests)$|^No test files found, exiting/;

export function createVitestParser(run: RunRecorder): RunnerParser {
  return {
    addLine(line) {
      if (START.test(line)) run.start();
      const [, symbol, name] = RESULT.exec(line) ?? [];
      if (name) run.record(symbol === '✓' ? 'passed' : symbol === '×' ? 'failed' : 'skipped', name);
      const failedName = FAILURE.exec(line)?.[1];
      if (failedName) run.recordOnce('failed', failedName);
      if (SUMMARY.test(line)) run.commit(sumCounts(line, ['passed', 'failed']));
    },
  };
}
