import type { CheckoutEvent, RecordEvent } from '../file-transaction.ts';
import type { TrialTree } from '../worktree/trial-worktree.ts';

/** A mission's whole change: from the base of its first try to its booked commit. */
export type MissionChange = { key: string; base: string; commit: string; isRevert?: boolean };

export type ApplyResult =
  /** `commit` is unsaved, and has `onto` as its parent. */
  | { kind: 'applied'; commit: string }
  /** `onto` already has the whole change. */
  | { kind: 'empty' }
  | { kind: 'conflict'; paths: string[] }
  /** The change depends on the user's uncommitted files, or their uncommitted edits to `paths` are in its way. */
  | { kind: 'needs-commit'; paths: string[] };

/** One commit to land. `commit` came from `apply`, on the commit of the step before or on `tip`. */
export type LandingStep = { key: string; commit: string; message: string };

/** The event of a revert. It is recorded if and only if the branch moves, also after a crash. */
export type UndoRecording = { event: CheckoutEvent; recordEvent: RecordEvent };

export type PublishResult =
  /** `commits` are the new commits of the branch, in the order of the steps. */
  | { kind: 'landed'; commits: string[] }
  /** Nothing changed: the branch is no longer at `tip`, or the user has since edited a file that would change. */
  | { kind: 'stale' };

/** Builds commits on one branch. Nothing reaches the repository or the user's files before `publish`. */
export interface LandingSession {
  /** The branch's commit when the session opened. */
  tip: string;
  /** The commits under `tip` whose trailer names one of `changes`, by key. */
  findLandedCommits(changes: readonly MissionChange[]): Promise<Map<string, string>>;
  /** Applies `change` on `onto`, which is `tip` or a result of this method. Entries added to a changelog are united. */
  apply(onto: string, change: MissionChange): Promise<ApplyResult>;
  /**
   * Adds to `commit`, a result of `apply`, the edits that were uncommitted at the offer of `change`. Returns null if none
   * is still uncommitted. The result is only for a trial.
   */
  addUncommittedEdits(commit: string, change: MissionChange): Promise<{ commit: string; paths: string[] } | null>;
  /** The paths that `commit`, a result of `apply`, changes, relative to `workspace`. */
  listChangedPaths(workspace: string, commit: string): Promise<string[]>;
  /** `commit` is `tip` or a result of `apply`. */
  toTrialTree(workspace: string, commit: string): TrialTree;
  /**
   * Writes the steps with the user's identity and signing, and fast-forwards the branch, with its index and files if it
   * is checked out. After a crash, the branch has all of the steps or none.
   */
  publish(steps: readonly LandingStep[], undo?: UndoRecording): Promise<PublishResult>;
}
