import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import { getPauseId } from '../../src/domain/events/registry.ts';
import type { Mind, MindRun } from '../../src/minds/mind.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';

// The pause after a rate limit whose reset time is unknown or in the past.
const DEFAULT_PAUSE_MS = 60_000;
// The longest quota period is one week. A later reset time is capped, and tested by the next dispatch.
const MAX_PAUSE_MS = 8 * 24 * 60 * 60 * 1000;

/**
 * A rate limit or a failed login defers the vendor's other dispatches on this host. A failed-login pause (`until` is
 * null) has priority: only a successful probe ends it, which also shows that no rate limit applies.
 */
export function pauseVendor(
  { identity }: ExecutionHost,
  transaction: BlotterTransaction,
  { kind: vendor }: Mind,
  { ending }: MindRun,
): void {
  const host = identity.nodeId;
  const currentPause = transaction.registry.pauses.get(getPauseId(host, vendor));
  if (currentPause?.until === null) return;
  if (ending.kind === 'login-failed') {
    transaction.append(null, {
      kind: 'pause',
      host,
      vendor,
      reason: `a ${vendor} login that works (${ending.reason})`,
      until: null,
    });
  } else if (ending.kind === 'rate-limited') {
    const untilMs =
      ending.resetsAt !== null && ending.resetsAt > transaction.nowMs
        ? ending.resetsAt
        : transaction.nowMs + DEFAULT_PAUSE_MS;
    const until = new Date(Math.min(untilMs, transaction.nowMs + MAX_PAUSE_MS)).toISOString();
    if (until > (currentPause?.until ?? ''))
      transaction.append(null, { kind: 'pause', host, vendor, reason: `the reset of ${vendor}'s rate limit`, until });
  }
}
