import type { TestReport } from '../../domain/proof/test-report.ts';

export type TestStatus = 'passed' | 'failed' | 'skipped';

/** Reads one runner's output format, and ignores every other line. */
export interface RunnerParser {
  addLine(line: string): void;
  /** Called once, after the last line. */
  flush?(): void;
}

export const NAME_SEPARATOR = ' > ';
/** The memory for the names of one report, in characters. Further tests are counted and not named. */
const MAX_RETAINED_LENGTH = 24_000_000;
const OVERHEAD_PER_NAME = 64;

/** The sum of every run in one command's output. */
export class ReportTotals {
  readonly runners = new Set<string>();
  readonly names: Record<TestStatus, string[]> = { passed: [], failed: [], skipped: [] };
  executedCount = 0;
  isComplete = true;
  retainedLength = 0;

  toReport(): TestReport | null {
    if (this.runners.size === 0) return null;
    const runner = [...this.runners].sort().join(', ');
    return { runner, executedCount: Math.max(0, this.executedCount), isComplete: this.isComplete, ...this.names };
  }
}

/**
 * Holds one runner's results until its summary. Several runners print similar lines, so only the summary shows whose
 * results they were.
 */
export class RunRecorder {
  private results: { status: TestStatus; name: string }[] = [];
  private readonly recordedNames = new Set<string>();
  private retainedLength = 0;
  private startEvidence: 'none' | 'probable' | 'certain' = 'none';
  /** The tests of the current run that were recorded as passed or failed. */
  executedCount = 0;

  constructor(
    private readonly runner: string,
    private readonly totals: ReportTotals,
    private readonly onCommit: () => void,
  ) {}

  /** For a line that the runner prints once, at the start of a run. */
  start(): void {
    if (this.startEvidence === 'certain') this.abort();
    this.clear();
    this.markRunning();
  }

  /** For a line that only this runner prints, at any time in a run. */
  markRunning(): void {
    this.startEvidence = 'certain';
  }

  /** For a line that another runner can print too. That runner's summary cancels it. */
  markProbablyRunning(): void {
    if (this.startEvidence === 'none') this.startEvidence = 'probable';
  }

  record(status: TestStatus, name: string): void {
    if (status !== 'skipped') this.executedCount += 1;
    const length = name.length + OVERHEAD_PER_NAME;
    if (this.totals.retainedLength + length > MAX_RETAINED_LENGTH) return;
    this.totals.retainedLength += length;
    this.retainedLength += length;
    // A substring would keep the whole chunk of output that it is part of in memory.
    const copiedName = Buffer.from(name).toString();
    this.results.push({ status, name: copiedName });
    this.recordedNames.add(copiedName);
  }

  /** For a list that can repeat a test of the current run. */
  recordOnce(status: TestStatus, name: string): void {
    if (!this.recordedNames.has(name)) this.record(status, name);
  }

  /** Adds the current run to the totals, at its summary. */
  commit(executedCount: number, namePrefix = ''): void {
    this.totals.runners.add(this.runner);
    this.totals.executedCount += executedCount;
    for (const { status, name } of this.results) this.totals.names[status].push(namePrefix + name);
    this.totals.retainedLength += namePrefix.length * this.results.length;
    this.retainedLength = 0;
    this.clear();
    this.onCommit();
  }

  markIncomplete(): void {
    this.totals.isComplete = false;
  }

  /** Adds the current run to the totals as one that ended early. */
  abort(namePrefix = ''): void {
    this.markIncomplete();
    this.commit(this.executedCount, namePrefix);
  }

  discardIfUncertain(): void {
    if (this.startEvidence !== 'certain') this.clear();
  }

  abortIfRunning(): void {
    if (this.startEvidence !== 'none') this.abort();
  }

  private clear(): void {
    this.totals.retainedLength -= this.retainedLength;
    this.retainedLength = 0;
    this.results = [];
    if (this.recordedNames.size > 0) this.recordedNames.clear();
    this.executedCount = 0;
    this.startEvidence = 'none';
  }
}
