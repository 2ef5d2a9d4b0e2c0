import type { Trial, TrialOptions } from './trial.ts';

/** `path` is relative to the root of a `DeliveredTree`. */
export type DeliveredChange = { path: string; status: 'added' | 'modified' | 'deleted' };

/** The content to give each path instead of its delivered one. `base` is its state on the base, even if absent. */
export type Reversions = ReadonlyMap<string, Buffer | 'base'>;

/** A delivery together with its earlier tries, and the base that the first started from. */
export interface DeliveredTree {
  /** The workspace, relative to the tree's root. */
  prefix: string;
  changes: readonly DeliveredChange[];
  /** Each returns null if the file is absent or cannot be read. */
  readBase(path: string): Promise<Buffer | null>;
  readDelivered(path: string): Promise<Buffer | null>;
  /** Calls `callback` with a throwaway copy of the tree. Rejects if `reversions` cannot be applied. */
  withTrial<Result>(
    reversions: Reversions,
    options: TrialOptions,
    callback: (trial: Trial) => Promise<Result>,
  ): Promise<Result>;
}
