import { z } from 'zod';
import { NAME_SEPARATOR, type RunnerParser, type RunRecorder, type TestStatus } from '../run-recorder.ts';

const STATUSES: Record<string, TestStatus> = { pass: 'passed', fail: 'failed', skip: 'skipped' };
/** A test's own output can precede it on the line. */
const RESULT = /--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$/;
const PACKAGE_RESULT = /^(ok {2}|FAIL)\t(\S+)/;

export function createGoParser(run: RunRecorder): RunnerParser {
  let isVerbose = false;
  let hasPassLine = false;
  return {
    addLine(line) {
      if (line.startsWith('=== RUN ')) {
        run.markRunning();
        isVerbose = true;
        hasPassLine = false;
      }
      if (line.endsWith('PASS')) hasPassLine = true;
      const [, outcome, name] = line.endsWith('s)') ? (RESULT.exec(line) ?? []) : [];
      const status = outcome && STATUSES[outcome.toLowerCase()];
      if (name && status) run.record(status, name);
      const [, verdict, packagePath] = PACKAGE_RESULT.exec(line) ?? [];
      if (!packagePath) return;
      // `go test` prints `ok` for a test binary that exits with status 0 before its own `PASS`.
      if (isVerbose && verdict !== 'FAIL' && !hasPassLine) run.abort(packagePath + NAME_SEPARATOR);
      // Without `-v`, only failures are printed. Their number would fall when they are fixed.
      else run.commit(isVerbose ? run.executedCount : 0, packagePath + NAME_SEPARATOR);
      isVerbose = false;
    },
  };
}

const eventSchema = z.object({ Action: z.string(), Package: z.string(), Test: z.string().optional() });

function parseEvent(line: string): z.infer<typeof eventSchema> | undefined {
  try {
    return eventSchema.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}

/** Reads `go test -json`, where the events of several packages are interleaved. */
export function createGoJsonParser(run: RunRecorder): RunnerParser {
  let unfinishedCount = 0;
  return {
    addLine(line) {
      const event = /^\{"Time":"[^"]*","Action":"(?:run|pass|fail|skip)"/.test(line) && parseEvent(line);
      if (!event) return;
      const status = STATUSES[event.Action];
      if (event.Test) unfinishedCount += status ? -1 : 1;
      if (event.Test && status) run.record(status, event.Package + NAME_SEPARATOR + event.Test);
      run.commit(run.executedCount);
    },
    flush() {
      if (unfinishedCount > 0) run.markIncomplete();
    },
  };
}
