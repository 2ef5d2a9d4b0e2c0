import { NAME_SEPARATOR, type RunnerParser, type RunRecorder } from '../run-recorder.ts';
import { SuiteStack } from '../suite-stack.ts';
import { sumCounts } from '../summary-counts.ts';

const FILE_HEADER = /^ ?(?:PASS|FAIL) {1,2}(?:\.\/)?(\S.*?\.[cm]?[jt]sx?)(?: \(\d.*\))?$/;
const LISTED_LINE = /^( {2,})(?:([✓✕]|○ skipped|✎ todo) )?(\S.*?)(?: \(\d+ m?s\))?$/;
const FAILURE = /^ {2}● (?!Console$|Test suite failed to run$)(\S.*)/;
const EXIT_CALL = /^ {2}● {2}process\.exit called with/;
const SUMMARY = /^Tests: +(.*\d total)$|^No tests found, exiting/;

export function createJestParser(run: RunRecorder): RunnerParser {
  const suites = new SuiteStack();
  let file = '';
  /** With `--verbose`, a file's tests follow its header, up to an empty line. */
  let isInListing = false;
  return {
    addLine(line) {
      const headerFile = FILE_HEADER.exec(line)?.[1];
      const failedTitle = file && FAILURE.exec(line)?.[1];
      const listed = isInListing && LISTED_LINE.exec(line);
      isInListing = Boolean(headerFile || (listed && !line.startsWith('  ●')));
      if (headerFile) {
        file = headerFile;
        suites.open(0, file);
        run.markProbablyRunning();
      } else if (failedTitle) {
        run.recordOnce('failed', [file, ...failedTitle.split(' › ')].join(NAME_SEPARATOR));
      } else if (EXIT_CALL.test(line)) {
        run.markRunning();
      } else if (listed) {
        const [, { length: indent } = '', symbol, title = ''] = listed;
        const status = symbol === '✓' ? 'passed' : symbol === '✕' ? 'failed' : 'skipped';
        if (symbol) run.record(status, suites.qualifyName(indent, title));
        else suites.open(indent, title);
      } else if (SUMMARY.test(line)) {
        run.commit(sumCounts(line, ['passed', 'failed']));
        file = '';
      }
    },
  };
}
