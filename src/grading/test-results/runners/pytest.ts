import type { RunnerParser, RunRecorder, TestStatus } from '../run-recorder.ts';
import { sumCounts } from '../summary-counts.ts';

/** An expected failure is a skip: it cannot fail the run. */
const STATUSES: Record<string, TestStatus> = {
  PASSED: 'passed',
  XPASS: 'passed',
  FAILED: 'failed',
  SKIPPED: 'skipped',
  XFAIL: 'skipped',
};
const OUTCOME = `(?<outcome>${Object.keys(STATUSES).join('|')})`;
const NODE_ID = String.raw`(?<name>[^\s:[][^:]*::[^\s[]+(?:\[.*?\])?)`;
const RESULT_PATTERNS = [
  // The short summary, and `-v` with xdist.
  new RegExp(String.raw`^(?:\[gw\d+\] (?:\[[ \d%/]+\] )?)?${OUTCOME} ${NODE_ID}(?: - .*)?$`),
  // `-v`.
  new RegExp(String.raw`^${NODE_ID} (?:<- \S+ )?${OUTCOME}(?: |$)`),
];
const START = /^=+ test session starts =+$/;
const PROGRESS = /^(?:\S+ )?([.FEsxX]+) +\[ *(\d+)%\]$/;
const SUMMARY =
  /^(?:=+ )?(?:no tests ran|(?:\d+ [a-z ]+, )*\d+ [a-z ]+) in [\d.]+(?:s| seconds)(?: \([\d:]+\))?(?: =+)?$/;
/** Excludes other programs' lines of that form, such as `3 files checked in 0.1s`. */
const SUMMARY_LABEL = /no tests ran|\d (?:x?passed|x?failed|skipped|deselected|errors?|warnings?)\b/;
const INTERRUPTION = /^!+ (?:_pytest\.outcomes\.Exit|KeyboardInterrupt)/;

export function createPytestParser(run: RunRecorder): RunnerParser {
  let progressCount = 0;
  let hasFullProgress = false;
  let failedSubtestCount = 0;
  function commit(executedCount: number): void {
    run.commit(executedCount);
    progressCount = 0;
    hasFullProgress = false;
    failedSubtestCount = 0;
  }
  /** `-qq` prints no summary, so its progress characters are counted. */
  function flush(): void {
    if (hasFullProgress) commit(progressCount);
  }
  return {
    flush,
    addLine(line) {
      const [, characters, percentage] = line.endsWith('%]') ? (PROGRESS.exec(line) ?? []) : [];
      if (characters) {
        flush();
        run.markRunning();
        progressCount += characters.replace(/[Esx]/g, '').length;
        hasFullProgress = percentage === '100';
      } else if (line.startsWith('SUBFAILED')) {
        failedSubtestCount += 1;
      } else if (line.includes('::')) {
        const { outcome = '', name } = RESULT_PATTERNS.map((pattern) => pattern.exec(line)).find(Boolean)?.groups ?? {};
        const status = STATUSES[outcome];
        if (name && status) run.recordOnce(status, name);
      } else if (START.test(line)) {
        flush();
        run.start();
      } else if (SUMMARY.test(line) && SUMMARY_LABEL.test(line)) {
        // The summary counts each failed subtest besides its test.
        commit(sumCounts(line, ['passed', 'failed', 'xpassed']) - failedSubtestCount);
      } else if (line.startsWith('ImportError while loading conftest')) {
        commit(0);
      } else if (INTERRUPTION.test(line)) {
        run.markIncomplete();
      }
    },
  };
}
