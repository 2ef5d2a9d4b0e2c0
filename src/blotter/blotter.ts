import { getErrorLastLine, ServiceError } from '../common/errors.ts';
import type { ServiceLogger } from '../common/logger.ts';
import { connectToDatabase, type DatabaseClient, type DatabaseLocation } from './database/connection.ts';
import type { ModelRow } from './database/insert-rows.ts';
import { describeLocation, MAINTENANCE_TIMEOUT_MS } from './maintenance/maintenance-transaction.ts';
import { acquireStartupLock, upgradeBlotter } from './maintenance/upgrade.ts';
import { ActiveStateCache, type BlotterCommit } from './read/active-state-cache.ts';
import { BlobCache } from './read/blob-cache.ts';
import { type BlotterQueries, createBlotterQueries } from './read/queries.ts';
import { writePage } from './write/end-of-day-page.ts';
import type { BlotterTransaction, EventSigner } from './write/transaction.ts';
import { BlotterWriter, type PreCommitHook } from './write/writer.ts';

const COMMIT_POLL_INTERVAL_MS = 50;

/** One host's connection to the blotter. */
export interface Blotter {
  /** Whether other hosts can write to the same database, which is the case on PostgreSQL. */
  isShared: boolean;
  /** The committed state that scheduling decisions read. */
  activeState: Omit<Readonly<ActiveStateCache>, 'load' | 'loadMissedCommit' | 'applyCommit'>;
  queries: BlotterQueries;
  /** Runs `work` in a write transaction, and resolves with its result once its events are durable. */
  commit<Result>(work: (transaction: BlotterTransaction) => Result | Promise<Result>): Promise<Result>;
  /** Returns false from a failed transaction until the next successful write. */
  isHealthy(): boolean;
  /** Loads the commits of other hosts into the active state. */
  refresh(): Promise<void>;
  /** Writes an end-of-day page and returns its seq. A repeated `naturalKey` returns the existing page's seq. */
  writePage(naturalKey: string, date: string | null): Promise<number>;
  setPreCommitHook(hook: PreCommitHook): void;
  /** Calls `listener` after each durable commit. Returns a function that unsubscribes. */
  subscribe(listener: (commit: BlotterCommit) => void): () => void;
  /** Stores the response to an idempotent request, unless one with the same `id` exists. */
  saveResponse(response: ModelRow<'Answer'>): Promise<void>;
  /** Stores `seq` as the last event that the consumer `name` has processed. */
  saveCursor(name: string, seq: number): Promise<void>;
  /** Increments this host's heartbeat counter. */
  renewLease(draining: boolean): Promise<void>;
  close(): Promise<void>;
}

type OpenBlotterOptions = {
  location: DatabaseLocation;
  prismaDirectory: string;
  signer: EventSigner;
  budgetWindowMs: number;
  log: ServiceLogger;
};

/** Opens the blotter for reading and appending, after upgrading it to this version. */
export async function openBlotter({
  location,
  prismaDirectory,
  signer,
  budgetWindowMs,
  log,
}: OpenBlotterOptions): Promise<Blotter> {
  const activeState = new ActiveStateCache(budgetWindowMs);
  const blobs = new BlobCache();
  const listeners = new Set<(commit: BlotterCommit) => void>();
  function notifyListeners(commit: BlotterCommit): void {
    for (const listener of listeners) {
      try {
        listener(commit);
      } catch (error) {
        log.error({ error }, 'a blotter commit listener failed');
      }
    }
  }
  const writer = new BlotterWriter({ location, activeState, signer, blobs, log, onCommit: notifyListeners });
  try {
    const rebuiltCount = await writer.runTransaction(async (db) => {
      await acquireStartupLock(db, location.provider);
      const missionCount = await upgradeBlotter(db, location.provider, prismaDirectory);
      await activeState.load(db);
      return missionCount;
    }, MAINTENANCE_TIMEOUT_MS);
    if (rebuiltCount) log.info({ missions: rebuiltCount }, 'rebuilt the projections of an older version');
  } catch (error) {
    await writer.close();
    throw error instanceof ServiceError ? error : createOpenError(location, error);
  }
  const reader = await connectToDatabase(location, 'read');
  const isShared = location.provider === 'postgresql';
  // Every transaction starts by loading other hosts' commits, so an empty one refreshes the active state.
  const commitEmpty = () => writer.commit(() => undefined);
  const pollTimer = isShared ? pollForCommits(reader, activeState, signer, commitEmpty) : undefined;
  const upsertRow = <Model extends 'Answer' | 'Cursor' | 'Lease'>(
    model: Model,
    row: ModelRow<Model>,
    onConflict: string,
  ) => writer.commit((transaction) => transaction.upsertRow(model, row, onConflict));

  return {
    isShared,
    activeState,
    queries: createBlotterQueries(reader, activeState, blobs),
    commit: (work) => writer.commit(work),
    isHealthy: () => writer.isHealthy,
    async refresh() {
      if (isShared) await commitEmpty();
    },
    writePage: (naturalKey: string, date: string | null) =>
      writer.commit((transaction) => writePage(transaction, naturalKey, date), { exclusive: true }),
    setPreCommitHook(hook: PreCommitHook): void {
      writer.preCommitHook = hook;
    },
    subscribe(listener: (commit: BlotterCommit) => void): () => void {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },

    saveResponse: (response) => upsertRow('Answer', response, 'ON CONFLICT DO NOTHING'),
    saveCursor: (name: string, seq: number) =>
      upsertRow('Cursor', { name, seq }, 'ON CONFLICT ("name") DO UPDATE SET "seq" = excluded."seq"'),
    renewLease: (draining: boolean) =>
      upsertRow(
        'Lease',
        { host: signer.nodeId, beat: 0, draining },
        'ON CONFLICT ("host") DO UPDATE SET "beat" = ("Lease"."beat" + 1) % 1000000000, "draining" = excluded."draining"',
      ),

    async close(): Promise<void> {
      clearInterval(pollTimer);
      await reader.$disconnect();
      await writer.close();
    },
  };
}

/** Polls for other hosts' commits, and calls `catchUp` when the active state is behind. Returns the timer. */
function pollForCommits(
  reader: DatabaseClient,
  activeState: ActiveStateCache,
  { nodeId }: EventSigner,
  catchUp: () => Promise<unknown>,
) {
  let isPolling = false;
  async function pollOnce(): Promise<void> {
    const [tail] = await reader.$queryRaw<{ seq: number | null; step: number | null }[]>`
      SELECT (SELECT MAX("seq") FROM "Event") AS "seq", (SELECT MAX("id") FROM "Step") AS "step"`;
    // `catchUp` takes the write lock, so new steps trigger it only on the coordinator, which streams them.
    const hasMissedSteps = nodeId === activeState.registry.founder?.node && (tail?.step ?? 0) > activeState.lastStepId;
    if ((tail?.seq ?? 0) > activeState.head.seq || hasMissedSteps) await catchUp();
  }
  return setInterval(async () => {
    if (isPolling) return;
    isPolling = true;
    await pollOnce().catch(() => {
      // The writer reports a database outage; the next poll retries.
    });
    isPolling = false;
  }, COMMIT_POLL_INTERVAL_MS);
}

function createOpenError(location: DatabaseLocation, error: unknown): ServiceError {
  const hint =
    location.provider === 'sqlite'
      ? 'Check the disk, or restore the root from a backup.'
      : 'Check the URL, and that PostgreSQL is running and the database exists.';
  const message = `Cannot open the blotter at ${describeLocation(location)}: ${getErrorLastLine(error)}`;
  return new ServiceError('unavailable', 'blotter-unavailable', message, hint, { cause: error });
}
