import type { Cost } from '../domain/budget/cost.ts';
import type { EventPayload } from '../domain/events/events.ts';
import type { WorkEnvironment } from '../sandbox/launch-request.ts';

/** The name of a back end in `registry.ts`, as stored in events. */
export type MindKind = EventPayload<'accept'>['mind']['kind'];

/** An agent that is ready to run jobs, created by a `MindBackend`. */
export interface Mind {
  kind: MindKind;
  model: string | null;
  /** Equal for two minds that are not independent. Contains no secret. */
  identity: string;
  /** Never rejects. Resolves only after the agent and all its descendant processes have exited. */
  run(job: MindJob): Promise<MindRun>;
}

export interface MindJob {
  role: 'doer' | 'critic' | 'lens' | 'analyst' | 'probe';
  mission: string;
  /** Identifies the agent's process tree, so that it can be killed after a crash. */
  tag: string;
  /** The host's path of the working directory. A sandboxed process sees it at `environment.cwd`. */
  cwd: string;
  /** A doer's working copy. Without it, `cwd` is used as it is. */
  environment?: WorkEnvironment;
  /** The user's own workspace, of which `cwd` may be a copy. Its deny rules apply. By default it is `cwd`. */
  workspace?: string;
  /** An additional directory that a reviewer or an analyst may read. */
  context?: string;
  /** The instructions that do not change from one mission to the next. */
  systemPrompt: string;
  prompt: string;
  retry: boolean;
  /** The session to resume. `spent` is the cost that its earlier dispatches reported. */
  resume: { session: string; spent: Cost } | null;
  maxUsd: number | null;
  capabilities: readonly string[];
  /** For a reviewer: the models that filled the mission. */
  doerModels?: readonly string[];
  signal: AbortSignal;
  isHostDraining?(): boolean;
  /** Receives one evidence step, redacted and truncated. */
  onStep(text: string): void;
  onSession(id: string): void;
  /** Receives this dispatch's cumulative cost. */
  onUsage(total: Cost): void;
  onActivity(): void;
}

export interface MindRun {
  ending: RunEnding;
  cost: Cost;
  session: string | null;
  /** The models that served the run, else the configured model. */
  models: string[];
  /** The final message, redacted and truncated. */
  text: string;
  review: { verdict: 'approve' | 'object' | 'unable'; reason: string } | null;
  /** The missing capability, if the sandbox denied the agent's last step. */
  lastDenial: string | null;
  /** Set if no process was spawned. */
  unspawned?: true;
}

export type RunEnding =
  | { kind: 'completed' }
  | { kind: 'blocked'; capability: string; reason: string }
  /** `MindJob.signal` aborted before the agent reported a result. */
  | { kind: 'stopped' }
  | { kind: 'failed'; reason: string; retryable: boolean }
  | { kind: 'login-failed'; reason: string }
  | { kind: 'over-budget' }
  /** `resetsAt` is in epoch milliseconds. */
  | { kind: 'rate-limited'; resetsAt: number | null }
  | { kind: 'resume-rejected' }
  /** No process was spawned. */
  | { kind: 'refused'; reason: string };

export const isReviewer = ({ role }: Pick<MindJob, 'role'>): boolean => role === 'critic' || role === 'lens';
