import { NAME_SEPARATOR, type RunnerParser, type RunRecorder } from '../run-recorder.ts';
import { sumCounts } from '../summary-counts.ts';

/** It can follow the unfinished line of a test that exited. */
const TARGET = /(?:^| \.\.\. ) {3,5}(?:Running (?:unittests )?(\S+) \(|Doc-tests )/;
const START = /^running \d+ tests?$/;
const RESULT = /^test (.+?)(?: - should panic)? \.\.\. (ok$|FAILED$|ignored)/;
const QUIET_FAILURE = /^(\S.*) --- FAILED$/;

export function createCargoParser(run: RunRecorder): RunnerParser {
  let targetPrefix = '';
  // The line number of a documentation test changes with any edit above it.
  const qualifyName = (name: string) => targetPrefix + name.replace(/ ?\(line \d+\)/, '');
  return {
    addLine(line) {
      const target = TARGET.exec(line);
      if (target) targetPrefix = target[1] ? target[1] + NAME_SEPARATOR : '';
      if (START.test(line)) run.start();
      const [, name, outcome] = RESULT.exec(line) ?? (line.endsWith('FAILED') ? QUIET_FAILURE.exec(line) : null) ?? [];
      if (name)
        run.record(outcome === 'ok' ? 'passed' : outcome === 'ignored' ? 'skipped' : 'failed', qualifyName(name));
      if (line.startsWith('test result: ')) run.commit(sumCounts(line, ['passed', 'failed']));
      if (/^error: could not compile `[^`]+` \(.*test/.test(line)) run.commit(0);
    },
  };
}
