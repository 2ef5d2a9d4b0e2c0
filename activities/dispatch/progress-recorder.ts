import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import type { EventOfKind } from '../../src/domain/events/events.ts';
import type { Dispatch } from '../../src/domain/mission/mission.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';

// A shorter run needs no `usage` event, because its `dispatch-closed` event has the cost.
const USAGE_EVENT_DELAY_MS = 1000;
// A `usage` event is appended only when the cost has grown by this factor, so a dispatch has at most a few dozen.
const USAGE_GROWTH_FACTOR = 1.25;

/** Records the session id and the cost of an open dispatch, so that they survive a crash. */
export function createProgressRecorder({ blotter }: ExecutionHost, key: string, dispatchId: number) {
  let reportedMicroUsd = 0;
  let recordedMicroUsd = 0;
  let timer: NodeJS.Timeout | undefined;

  function appendIfOpen(
    body: EventOfKind<'session' | 'usage'>,
    shouldAppend: (entry: Dispatch) => boolean,
    naturalKey?: string,
  ): void {
    const appendEvent = (transaction: BlotterTransaction) => {
      const entry = transaction.getCachedMission(key)?.dispatches.find(({ id }) => id === dispatchId);
      if (entry && !entry.closing && shouldAppend(entry)) transaction.append(key, body, naturalKey);
    };
    blotter.commit(appendEvent).catch(() => {
      // Best effort: closing the ledger entry records the same values.
    });
  }

  function appendUsageEvent(): void {
    timer = undefined;
    recordedMicroUsd = reportedMicroUsd;
    appendIfOpen({ kind: 'usage', dispatch: dispatchId, microUsd: reportedMicroUsd }, () => true);
  }

  return {
    session: (session: string) =>
      appendIfOpen(
        { kind: 'session', dispatch: dispatchId, session },
        (entry) => !entry.session,
        `session:${dispatchId}`,
      ),
    recordSpend(microUsd: number): void {
      reportedMicroUsd = Math.max(reportedMicroUsd, microUsd);
      if (reportedMicroUsd > recordedMicroUsd * USAGE_GROWTH_FACTOR)
        timer ??= setTimeout(appendUsageEvent, USAGE_EVENT_DELAY_MS);
    },
    /** Returns the highest cost that the agent reported, in micro-USD. */
    close(): number {
      clearTimeout(timer);
      return reportedMicroUsd;
    },
  };
}
