import type { RunnerParser, RunRecorder, TestStatus } from '../run-recorder.ts';
import { SuiteStack } from '../suite-stack.ts';

// Only tests without subtests count, since the spec reporter prints a suite and a parent test alike.

/** node:test reports a file as one test if the file reported none, as after `process.exit(0)` or a syntax error. */
const isFileEntry = (indent: number, title: string): boolean =>
  indent === 0 && /^(\/.*|\S+)\.[cm]?[jt]sx?$/.test(title);

const TAP_SUBTEST = /^( *)# Subtest: (.*)/;
const TAP_RESULT = /^( *)(not )?ok \d+ - (.*?)( # (?:SKIP|TODO).*)?$/;
const unescapeTapTitle = (title: string): string => title.replace(/\\([\\#])/g, '$1');

export function createNodeTapParser(run: RunRecorder): RunnerParser {
  const suites = new SuiteStack();
  let hasHeader = false;
  let previousIndent = 0;
  let isInDiagnostics = false;
  /** The last result. The diagnostics that follow it say whether it is an empty suite. */
  let pending: { status: TestStatus; name: string } | null = null;
  function flush(): void {
    if (pending) run.record(pending.status, pending.name);
    pending = null;
  }
  return {
    flush,
    addLine(line) {
      if (line === 'TAP version 13') {
        flush();
        run.abortIfRunning();
        hasHeader = true;
        isInDiagnostics = false;
      }
      if (!hasHeader) return;
      const diagnostic = line.slice(previousIndent + 2);
      if (isInDiagnostics || diagnostic === '---') {
        if (diagnostic === "type: 'suite'") pending = null;
        isInDiagnostics = diagnostic !== '...';
        return;
      }
      flush();
      const subtest = TAP_SUBTEST.exec(line);
      const result = TAP_RESULT.exec(line);
      if (subtest) {
        run.markRunning();
        suites.open(subtest[1]?.length ?? 0, unescapeTapTitle(subtest[2] ?? ''));
      } else if (result) {
        const [, { length: indent } = '', negation, title = '', directive] = result;
        const status = directive ? 'skipped' : negation ? 'failed' : 'passed';
        const hasSubtests = previousIndent > indent;
        if (!hasSubtests && !isFileEntry(indent, title)) {
          pending = { status, name: suites.qualifyName(indent, unescapeTapTitle(title)) };
        }
        previousIndent = indent;
      } else if (/^# cancelled \d+$/.test(line)) {
        run.commit(run.executedCount);
        hasHeader = false;
      }
    },
  };
}

const SPEC_LINE = /^( *)([▶✔✖﹣⚠]) (.*?)(?: \((\d+(?:\.\d+)?)ms\)( # .*)?)?$/;
const SPEC_COUNT = /^ℹ (pass|fail|cancelled) (\d+)$/;

export function createNodeSpecParser(run: RunRecorder): RunnerParser {
  const suites = new SuiteStack();
  let summaryCount = 0;
  let fileEntryCount = 0;
  let isRepeatedFailure = false;

  function addResult([, { length: indent } = '', symbol, title = '', duration, directive]: RegExpExecArray): void {
    // mocha prints the same symbol, with whole milliseconds.
    if (duration?.includes('.')) run.markProbablyRunning();
    if (symbol === '▶' && !duration) suites.open(indent, title);
    else if (suites.close(indent) === title || !duration) return;
    else if (isFileEntry(indent, title)) fileEntryCount += 1;
    else {
      const status = directive || symbol === '﹣' ? 'skipped' : symbol === '✔' ? 'passed' : 'failed';
      run.record(status, suites.qualifyName(indent, title));
    }
  }

  return {
    addLine(line) {
      const result = isRepeatedFailure ? null : SPEC_LINE.exec(line);
      isRepeatedFailure = line.startsWith('test at ');
      if (result) addResult(result);
      const [, label, count] = SPEC_COUNT.exec(line) ?? [];
      if (count) summaryCount += Number(count);
      if (label !== 'cancelled') return;
      // An empty suite is printed like a test, and is not in the summary's counts.
      run.commit(Math.max(0, Math.min(run.executedCount, summaryCount - fileEntryCount)));
      summaryCount = 0;
      fileEntryCount = 0;
    },
  };
}
