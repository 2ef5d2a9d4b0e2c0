import type { WorkEnvironment } from '../sandbox/launch-request.ts';
import type { EnvironmentRequest } from './environment/environment-request.ts';
import type { SetupFailure } from './environment/run-setup.ts';

/** A tree on which the build and the checks run. What they write there is discarded. */
export interface Trial {
  /** The host's path of the workspace's counterpart. */
  directory: string;
  /** The current environment. The methods of `worktree` extend it. */
  getEnvironment(): WorkEnvironment;
  setupFailure: SetupFailure | null;
  buildCommand: string | null;
  /** Absent in place, where the tree has all of the user's ignored files. */
  worktree?: {
    checkoutRoot: string;
    /** The checkout's ignored paths that the worktree does not have, relative to `checkoutRoot`. */
    omittedPaths: readonly string[];
    /** With a `buildCommand`, the worktree starts with no build output. This adds what the build did not create. */
    provideRemainingOutput(): Promise<void>;
    /** Adds `paths`, which are among `omittedPaths`. */
    provideOmittedPaths(paths: readonly string[]): Promise<void>;
  };
}

export type TrialOptions = { request: EnvironmentRequest; checkedPaths: readonly string[] };
