import { NAME_SEPARATOR, type RunnerParser, type RunRecorder } from '../run-recorder.ts';
import { SuiteStack } from '../suite-stack.ts';

const LISTED_LINE = /^((?: {2})+)(?:([✔✓-]|\d+\)) )?(?!at .*:\d+\)?$)(\S.*?)(?: \(\d+ms\))?$/;
const DOTS = /^ {2}[.․,!]+$/;
const SUMMARY = /^ {2}(\d+) (?:passing \(\d+\w+\)|(failing))$/;
const FAILURE_HEADER = /^ {2}(\d+)\) (.*)/;
const HOOK_TITLE = /"(?:before|after) (?:all|each)" hook/;
const MAX_TITLE_LINES = 32;

/** Reads the numbered failures after the summary. A title has one line for each suite, and ends with a colon. */
function createFailureListParser(run: RunRecorder, failureCount: number): (line: string) => void {
  let nextNumber = 1;
  let titleParts: string[] = [];
  return (line) => {
    const [, number, firstPart = ''] = FAILURE_HEADER.exec(line) ?? [];
    if (Number(number) === nextNumber && nextNumber <= failureCount) {
      nextNumber += 1;
      titleParts = [firstPart];
    } else if (titleParts.length > 0 && titleParts.length < MAX_TITLE_LINES) titleParts.push(line.trim());
    else return;
    if (!line.endsWith(':')) return;
    const name = titleParts.join(NAME_SEPARATOR).slice(0, -1);
    titleParts = [];
    // The summary counts a failed hook as a test.
    const isHook = HOOK_TITLE.test(name);
    if (!isHook) run.record('failed', name);
    run.commit(isHook ? -1 : 0);
  };
}

export function createMochaParser(run: RunRecorder): RunnerParser {
  const suites = new SuiteStack();
  let emptyLineCount = 0;
  /** A run starts with two empty lines and an indented one. */
  let hasStartLines = false;
  let addFailureLine: ((line: string) => void) | null = null;

  function addListedLine([, { length: indent } = '', symbol, title = '']: RegExpExecArray): void {
    const isPass = symbol === '✔' || symbol === '✓';
    if (isPass) addFailureLine = null;
    if (isPass && hasStartLines) run.markProbablyRunning();
    if (!symbol) suites.open(indent, title);
    else if (isPass) run.record('passed', suites.qualifyName(indent, title));
    else if (symbol === '-' && !addFailureLine) run.record('skipped', suites.qualifyName(indent, title));
  }

  return {
    addLine(line) {
      const followsEmptyLines = emptyLineCount >= 2;
      emptyLineCount = line === '' ? emptyLineCount + 1 : 0;
      const [, count, failing] = SUMMARY.exec(line) ?? [];
      if (count || line.startsWith(' Exception during run: ')) {
        // Other programs print `1 failing` too, so it counts only after `passing`.
        if (failing && !addFailureLine) return;
        run.commit(Number(count ?? 0));
        hasStartLines = false;
        addFailureLine = createFailureListParser(run, failing ? Number(count) : 0);
        return;
      }
      if (followsEmptyLines && /^ {2}\S/.test(line) && !FAILURE_HEADER.test(line)) {
        hasStartLines = true;
        addFailureLine = null;
        if (DOTS.test(line)) run.markProbablyRunning();
      }
      addFailureLine?.(line);
      const listed = LISTED_LINE.exec(line);
      if (listed) addListedLine(listed);
    },
  };
}
