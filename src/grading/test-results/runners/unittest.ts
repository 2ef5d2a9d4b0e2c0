import type { RunnerParser, RunRecorder } from '../run-recorder.ts';

const DESCRIPTION = /^(FAIL: |ERROR: )?(\w+) \((\w+\.[\w.]+)\)( \.\.\.|$| [[(])/;
/** With `-v`, the outcome follows the description, or the test's docstring or own output on a later line. */
const OUTCOME = /(?:^| \.\.\. )(ok|FAIL|ERROR|skipped ['"].*|expected failure|unexpected success)$/;
const FIXTURE_METHOD = /^(?:setUp|tearDown)(?:Class|Module)$/;
const RUN_COUNT = /^Ran (\d+) tests? in [\d.]+s$/;
const VERDICT = /^(?:OK|FAILED|NO TESTS RAN)(?: \(.*\))?$/;

export function createUnittestParser(run: RunRecorder): RunnerParser {
  let currentName: string | null = null;
  let ranCount: number | null = null;
  /** The loader reports a module that it cannot import as one test. */
  let importErrorCount = 0;

  function addDescription([, failureLabel, method = '', qualifier = '', suffix]: RegExpExecArray): void {
    // Before Python 3.11, the qualifier ends at the class.
    const name = qualifier.endsWith(`.${method}`) ? qualifier : `${qualifier}.${method}`;
    currentName = null;
    if (suffix === ' ...') run.markRunning();
    if (name.startsWith('unittest.loader.')) importErrorCount += failureLabel ? 1 : 0;
    else if (FIXTURE_METHOD.test(method)) return;
    else if (failureLabel) run.recordOnce('failed', name);
    else currentName = name;
  }

  return {
    addLine(line) {
      const description = DESCRIPTION.exec(line);
      if (description) addDescription(description);
      const outcome = currentName && OUTCOME.exec(line)?.[1];
      if (currentName && outcome) {
        run.record(
          outcome === 'ok' ? 'passed' : /^(skipped|expected)/.test(outcome) ? 'skipped' : 'failed',
          currentName,
        );
        currentName = null;
      }
      const count = RUN_COUNT.exec(line)?.[1];
      if (count) ranCount = Number(count);
      if (ranCount === null || !VERDICT.test(line)) return;
      const skipCounts = [...line.matchAll(/(?:skipped|expected failures)=(\d+)/g)].map((match) => Number(match[1]));
      const excludedCount = skipCounts.reduce((total, skipCount) => total + skipCount, importErrorCount);
      run.commit(Math.max(0, ranCount - excludedCount));
      ranCount = null;
      importErrorCount = 0;
    },
  };
}
