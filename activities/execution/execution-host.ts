import pRetry from 'p-retry';
import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import type { HostContext } from '../../src/commands/context.ts';
import { ServiceError } from '../../src/common/errors.ts';
import type { BaselineCache } from '../../src/grading/baselines.ts';
import type { Mind } from '../../src/minds/mind.ts';

const COMMIT_RETRY_DELAY_MS = 500;

/** A process that runs agents: the coordinator, or a worker. */
export interface ExecutionHost extends HostContext {
  doer: Mind | null;
  critic: Mind | null;
  baselines: BaselineCache;
  /** `<hostname>:<pid>`. */
  engine: string;
  /** Returns false while the coordinator may reassign this host's missions. */
  holdsLease(): boolean;
  /** Returns true once a worker has received a stop signal and is finishing its running jobs. */
  isDraining?(): boolean;
  /** Aborted when the process is stopping. */
  stopping: AbortSignal;
}

const isBlotterUnavailable = (error: unknown): boolean =>
  error instanceof ServiceError && error.code === 'blotter-unavailable';

/** A database error is not caused by the mission, so it must never end one: the activity is retried. */
export const isDatabaseError = (error: unknown): boolean =>
  isBlotterUnavailable(error) || (error instanceof Error && /^(PrismaClient|DriverAdapterError)/.test(error.name));

/** Rejects if the database caused `error`. A driver's errors have no distinctive name, so a query also probes it. */
export async function rethrowIfDatabaseError(host: ExecutionHost, error: unknown): Promise<void> {
  if (isDatabaseError(error)) throw error;
  await host.blotter.queries.listLeases();
}

/** Commits `work`, retrying while the disk is full or the database is down. `work` must be safe to repeat. */
export function commitWithRetry<Result>(
  host: ExecutionHost,
  work: (transaction: BlotterTransaction) => Result | Promise<Result>,
): Promise<Result> {
  return pRetry(() => host.blotter.commit(work), {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: COMMIT_RETRY_DELAY_MS,
    factor: 1,
    shouldRetry: ({ error }) => isBlotterUnavailable(error) && !host.stopping.aborted,
  });
}
