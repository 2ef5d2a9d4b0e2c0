import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { getErrorLastLine, ServiceError } from '../../common/errors.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import {
  acquireWriteLock,
  connectToDatabase,
  type DatabaseClient,
  type DatabaseLocation,
} from '../database/connection.ts';
import type { PrismaClient } from '../generated/sqlite/client.ts';
import { declareProjectionVersion } from '../maintenance/projection-version.ts';
import type { ActiveStateCache, BlotterCommit } from '../read/active-state-cache.ts';
import type { BlobCache } from '../read/blob-cache.ts';
import { BlotterTransaction, type EventSigner } from './transaction.ts';

const MAX_BATCH_SIZE = 200;
const MAX_QUEUE_LENGTH = 20_000;

type TransactionCallback = (transaction: BlotterTransaction) => unknown;
type WriteJob = {
  work: TransactionCallback;
  exclusive: boolean;
  resolve(result: unknown): void;
  reject(error: unknown): void;
};
/** Runs at the end of every transaction. `missedEvents` are those that other hosts committed since its last run. */
export type PreCommitHook = (transaction: BlotterTransaction, missedEvents: BlotterCommit['events']) => Promise<void>;

type WriterDependencies = {
  location: DatabaseLocation;
  activeState: ActiveStateCache;
  signer: EventSigner;
  blobs: BlobCache;
  log: ServiceLogger;
  onCommit(commit: BlotterCommit): void;
};

/** The only writer to the blotter. Jobs run sequentially, and queued jobs are batched into one transaction. */
export class BlotterWriter {
  preCommitHook: PreCommitHook | null = null;
  /** Whether the last non-empty transaction was committed. */
  isHealthy = true;
  private client: PrismaClient | null = null;
  private readonly queue: WriteJob[] = [];
  private drainPromise: Promise<void> | null = null;
  private isClosed = false;
  private missedEvents: BlotterCommit['events'] = [];

  constructor(private readonly dependencies: WriterDependencies) {}

  /** Resolves once the events of `work` are durable. Set `exclusive` if `work` executes SQL writes itself. */
  commit<Result>(
    work: (transaction: BlotterTransaction) => Result | Promise<Result>,
    { exclusive = false } = {},
  ): Promise<Result> {
    if (this.isClosed) return Promise.reject(createUnavailableError('xmesh is stopping'));
    if (this.queue.length >= MAX_QUEUE_LENGTH)
      return Promise.reject(createUnavailableError(`the write queue is at its limit of ${MAX_QUEUE_LENGTH} jobs`));
    return new Promise((resolve, reject) => {
      this.queue.push({ work, exclusive, resolve, reject });
      this.drainPromise ??= this.drainQueue();
    });
  }

  /**
   * The client stays private, because on SQLite's single connection any other query would join the open transaction.
   */
  async runTransaction<Result>(work: (db: DatabaseClient) => Promise<Result>, timeoutMs?: number): Promise<Result> {
    this.client ??= await connectToDatabase(this.dependencies.location, 'write');
    return this.client.$transaction(work, { timeout: timeoutMs });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.drainPromise;
    await this.client?.$disconnect();
  }

  private async drainQueue(): Promise<void> {
    do {
      await yieldToEventLoop();
      await this.commitBatch(this.takeNextBatch());
    } while (this.queue.length > 0);
    this.drainPromise = null;
  }

  /** Dequeues either one exclusive job, or up to `MAX_BATCH_SIZE` jobs that precede the first exclusive one. */
  private takeNextBatch(): WriteJob[] {
    const exclusiveIndex = this.queue.findIndex(({ exclusive }) => exclusive);
    if (exclusiveIndex === 0) return this.queue.splice(0, 1);
    return this.queue.splice(0, exclusiveIndex === -1 ? MAX_BATCH_SIZE : Math.min(exclusiveIndex, MAX_BATCH_SIZE));
  }

  private async commitBatch(batch: WriteJob[]): Promise<void> {
    const { log, blobs } = this.dependencies;
    try {
      const {
        commit,
        transaction,
        settlers: settleCallbacks,
      } = await this.runTransaction((db) => this.executeBatch(db, batch));
      if (!this.isHealthy && !transaction.isEmpty) log.info({}, 'the blotter accepts writes again');
      this.isHealthy ||= !transaction.isEmpty;
      this.missedEvents = [];
      for (const [hash, content] of transaction.blobs) blobs.add(hash, content);
      this.publishCommit(commit);
      for (const settleJob of settleCallbacks) settleJob();
    } catch (error) {
      const cause = getErrorLastLine(error);
      if (this.isHealthy) log.error({ cause }, 'the blotter refuses writes');
      this.isHealthy = false;
      // A connection that failed may have been left inside its transaction.
      const { client } = this;
      this.client = null;
      await client?.$disconnect().catch(() => {
        // The client is discarded, and the jobs are rejected with the original error.
      });
      for (const { reject } of batch) reject(createUnavailableError(cause, { cause: error }));
    }
  }

  private async executeBatch(db: DatabaseClient, batch: WriteJob[]) {
    const { location, activeState, signer, blobs } = this.dependencies;
    await acquireWriteLock(db, location.provider);
    await declareProjectionVersion(db, location.provider);
    if (location.provider === 'postgresql' || !this.isHealthy) {
      const missedCommit = await activeState.loadMissedCommit(db);
      this.missedEvents = [...this.missedEvents, ...missedCommit.events];
      this.publishCommit(missedCommit);
    }
    const transaction = new BlotterTransaction(db, activeState, signer, (hash) => blobs.has(hash));
    const settleCallbacks: (() => void)[] = [];
    for (const { work, exclusive, resolve, reject } of batch) {
      try {
        const result = await transaction.runWithSavepoint(work);
        settleCallbacks.push(() => resolve(result));
      } catch (error) {
        // Rows that an exclusive job wrote directly can be reverted only by rolling back the whole transaction.
        if (exclusive) throw error;
        settleCallbacks.push(() => reject(error));
      }
    }
    await this.preCommitHook?.(transaction, this.missedEvents);
    return { commit: await transaction.flush(), transaction, settlers: settleCallbacks };
  }

  private publishCommit(commit: BlotterCommit): void {
    if (commit.events.length === 0 && commit.lastStepId === this.dependencies.activeState.lastStepId) return;
    this.dependencies.activeState.applyCommit(commit);
    this.dependencies.onCommit(commit);
  }
}

const createUnavailableError = (reason: string, options?: { cause: unknown }) =>
  new ServiceError(
    'unavailable',
    'blotter-unavailable',
    `The blotter could not record the transaction: ${reason}`,
    'Free some disk space, or check that the database is running and not locked. Then repeat the request with the same Idempotency-Key.',
    options,
  );
