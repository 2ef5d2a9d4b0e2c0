import type { Mind, MindKind } from './mind.ts';
import type { Environment, MindHost } from './mind-host.ts';

/**
 * Everything that differs between kinds of mind. Each directory in `backends/` exports one implementation, and
 * `registry.ts` lists them. A back end may import the shared modules of `minds/`, but not another back end.
 */
export interface MindBackend {
  /** The value of `XMESH_MISSION_MIND` that selects this back end. It is stored in events, so it never changes. */
  name: MindKind;
  /** The workspace file whose text is added to a doer's brief. If it is missing, the other one is used. */
  instructionFile: 'AGENTS.md' | 'CLAUDE.md';
  /** The doer's prompt template in `resources/`. Back ends may share one. */
  templateFile: string;
  /**
   * The multiple of the cost cap at which xmesh stops a run whose cost is only estimated from token counts.
   * It is 1 unless the agent enforces `MindJob.maxUsd` itself.
   */
  costEstimateMargin: number;
  /** Lets xmesh select this back end automatically and list it in `xmesh doctor`. Absent if it must be configured. */
  detector?: BackendDetector;
  /** Whether `settings` select this back end although they name no kind. */
  isImpliedBy?(settings: MindSettings): boolean;
  /** The files in which the agent may store a credential. They are hidden from every CLI mind. */
  listCredentialFiles?(env: Environment): string[];
  /** Validates one role's settings. Throws a `ServiceError` that names the variable or file to correct. */
  configure(request: ConfigureMindRequest): ConfiguredMind;
  /** For the start-up error: names the settings that gave the doer and the critic the same `Mind.identity`. */
  describeIdentityConflict(doer: Mind): string;
}

/** Finds a back end's agent on this host. No method calls a model. */
export interface BackendDetector {
  /** Whether `model` is the name or alias of one of this vendor's models. */
  isVendorModel(model: string): boolean;
  /** Returns why the agent cannot be used and how to fix that, or null if it is ready. */
  findProblem(env: Environment): Promise<string | null>;
  /** Returns the executable's path and version; each is null if unknown. `versionProblem` is set if it is too old. */
  getInstallation(
    env: Environment,
  ): Promise<{ path: string | null; version: string | null; versionProblem: string | null }>;
}

/** The `XMESH_MISSION_MIND`, `XMESH_MISSION_MODEL` and `XMESH_MISSION_COMMAND` values of one role. */
export interface MindSettings {
  kind?: string;
  model?: string;
  command?: string;
}

interface ConfigureMindRequest {
  settings: MindSettings;
  /** The suffix of the role's variable names, for error messages: empty for the doer, `_B` for the critic. */
  variableSuffix: '' | '_B';
  host: MindHost;
  /** The result of `listCredentialFiles` for all registered back ends. */
  credentialFiles: readonly string[];
}

/** A back end with valid settings for one role, before its model is final. */
export interface ConfiguredMind {
  /** The model from the settings, else from the agent's own configuration, else null for the agent's default. */
  model: string | null;
  /** Lets xmesh pin two different models when this back end has both roles. */
  modelCatalog?: ModelCatalog;
  createMind(model: string | null): Mind;
}

export interface ModelCatalog {
  /** Resolves a name or alias to a model id; null resolves the agent's default. Returns null if it is unknown. */
  resolveModel(name: string | null): Promise<string | null>;
  /** The models that may be pinned, best first. */
  listModels(): Promise<string[]>;
}
