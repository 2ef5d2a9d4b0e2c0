import type { BlotterTransaction, EvidenceStep } from '../../src/blotter/write/transaction.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';

const FLUSH_DELAY_MS = 200;

/** Numbers a doer's steps and commits them in batches, so that the log is readable while the doer runs. */
export function openEvidenceLog({ blotter }: ExecutionHost, key: string, priorStepCount: number) {
  let bufferedSteps: EvidenceStep[] = [];
  let stepCount = priorStepCount;
  let timer: NodeJS.Timeout | undefined;

  async function flushSteps(): Promise<void> {
    const steps = [...bufferedSteps];
    try {
      await blotter.commit((transaction) => transaction.appendSteps(key, steps));
      bufferedSteps = bufferedSteps.slice(steps.length);
    } catch {
      // The steps stay in the buffer for the next flush or for `close`.
    }
    timer = bufferedSteps.length > 0 && timer ? setTimeout(flushSteps, FLUSH_DELAY_MS) : undefined;
  }

  return {
    add(text: string): void {
      stepCount += 1;
      // PostgreSQL's text type cannot store NUL.
      bufferedSteps.push({
        n: stepCount,
        at: new Date().toISOString(),
        text: text.replaceAll('\0', '\u2400').toWellFormed(),
      });
      timer ??= setTimeout(flushSteps, FLUSH_DELAY_MS);
    },
    close(transaction: BlotterTransaction): void {
      clearTimeout(timer);
      timer = undefined;
      transaction.appendSteps(key, bufferedSteps);
    },
  };
}
