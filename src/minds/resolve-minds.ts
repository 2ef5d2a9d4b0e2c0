import type { ConfiguredMind, MindBackend, MindSettings } from './backend.ts';
import type { Mind } from './mind.ts';
import type { Environment, MindHost } from './mind-host.ts';
import { isSameModel } from './model-names.ts';
import { findBackend, getBackendOrDefault, MIND_BACKENDS } from './registry.ts';
import { createSettingError } from './setting-error.ts';

interface RoleSettings {
  doer: MindSettings;
  critic: MindSettings;
  isCriticEnabled: boolean;
}

interface BackendSelection {
  doer: MindBackend | undefined;
  critic: MindBackend | undefined;
  /** One line for each agent that detection found unusable. */
  problems: string[];
  /** The lines of `problems` that name a version that is too old. */
  versionProblems?: string[];
}

interface ModelPair {
  doer: string | null;
  critic: string | null;
}

export interface ResolvedMinds {
  doer: Mind | null;
  critic: Mind | null;
  /** Lines to print at start-up. The first two describe the doer and the critic. */
  notes: string[];
}

/** Returns the back end that `settings` name or imply. Throws if `settings.kind` is not registered. */
function findConfiguredBackend(settings: MindSettings, variableName: string): MindBackend | undefined {
  if (!settings.kind) return MIND_BACKENDS.find((backend) => backend.isImpliedBy?.(settings));
  const backend = findBackend(settings.kind);
  if (backend) return backend;
  const names = MIND_BACKENDS.map(({ name }) => name);
  const expected = `${names.slice(0, -1).join(', ')} or ${names.at(-1)}`;
  throw createSettingError(`${variableName} (${JSON.stringify(settings.kind)}) must be ${expected}.`);
}

const findModelVendor = ({ model = '' }: MindSettings): MindBackend | undefined =>
  MIND_BACKENDS.find(({ detector }) => detector?.isVendorModel(model));

const findVersionProblem = async (backend: MindBackend | undefined, env: Environment) =>
  (await backend?.detector?.getInstallation(env))?.versionProblem ?? null;

async function detectBackends(env: Environment) {
  const [versionProblems, otherProblems] = await Promise.all([
    Promise.all(MIND_BACKENDS.map((backend) => findVersionProblem(backend, env))),
    Promise.all(MIND_BACKENDS.map(({ detector }) => detector?.findProblem(env))),
  ]);
  const results = versionProblems.map((problem, index) => problem ?? otherProblems[index]);
  return {
    available: MIND_BACKENDS.filter((_, index) => results[index] === null),
    problems: results.flatMap((problem) => problem ?? []),
    versionProblems: versionProblems.flatMap((problem) => problem ?? []),
  };
}

async function assertSupportedVersion(backend: MindBackend | undefined, env: Environment): Promise<void> {
  const problem = await findVersionProblem(backend, env);
  if (problem) throw createSettingError(problem);
}

/** Prefers the vendor of `settings.model`, then a back end that the other role does not use. */
function pickBackend(available: readonly MindBackend[], settings: MindSettings, otherBackend: MindBackend | undefined) {
  const vendor = findModelVendor(settings);
  if (vendor && available.includes(vendor)) return vendor;
  return available.find((backend) => backend !== otherBackend) ?? available[0];
}

/** Runs detection only if a role has no configured back end. */
async function selectBackends(settings: RoleSettings, env: Environment): Promise<BackendSelection> {
  const configuredDoer = findConfiguredBackend(settings.doer, 'XMESH_MISSION_MIND');
  const configuredCritic = findConfiguredBackend(settings.critic, 'XMESH_MISSION_MIND_B');
  const configuredBackends = new Set([configuredDoer, settings.isCriticEnabled ? configuredCritic : undefined]);
  await Promise.all([...configuredBackends].map((backend) => assertSupportedVersion(backend, env)));
  if (configuredDoer && !settings.isCriticEnabled) return { doer: configuredDoer, critic: undefined, problems: [] };
  if (configuredDoer && configuredCritic) return { doer: configuredDoer, critic: configuredCritic, problems: [] };

  const { available, ...detection } = await detectBackends(env);
  if (!settings.isCriticEnabled) {
    return { doer: pickBackend(available, settings.doer, undefined), critic: undefined, ...detection };
  }
  const doer =
    configuredDoer ?? pickBackend(available, settings.doer, configuredCritic ?? findModelVendor(settings.critic));
  // A CLI that the operator configured as the doer is assumed to work, so it can also be the critic.
  const fallbackCritic = doer?.detector ? doer : undefined;
  const critic = configuredCritic ?? pickBackend(available, settings.critic, doer) ?? fallbackCritic;
  return { doer, critic, ...detection };
}

/**
 * For one back end in both roles: resolves both models and, if they are equal, gives a different one to a role that
 * has no model setting. Returns null if the back end has no model catalog.
 */
async function pinModels(
  doer: ConfiguredMind,
  critic: ConfiguredMind,
  settings: RoleSettings,
): Promise<ModelPair | null> {
  const catalog = doer.modelCatalog;
  if (!catalog) return null;
  const [doerModel, criticModel] = await Promise.all([
    catalog.resolveModel(doer.model),
    catalog.resolveModel(critic.model),
  ]);
  const resolved = { doer: doerModel, critic: criticModel };
  if (!doerModel || !criticModel || !isSameModel(doerModel, criticModel)) return resolved;
  const isCriticModelSet = settings.critic.model !== undefined;
  if (isCriticModelSet && settings.doer.model !== undefined) return resolved;
  const otherModel = (await catalog.listModels()).find((model) => !isSameModel(model, doerModel)) ?? doerModel;
  return isCriticModelSet ? { ...resolved, doer: otherModel } : { ...resolved, critic: otherModel };
}

function assertIndependent(doer: Mind, critic: Mind): void {
  if (doer.identity !== critic.identity) return;
  const conflict = getBackendOrDefault(doer.kind).describeIdentityConflict(doer);
  throw createSettingError(
    `${conflict}, so the critic would not be independent of the doer`,
    'Give the critic another mind (XMESH_MISSION_MIND_B), model or command, or disable it: XMESH_MISSION_CRITIC=0.',
  );
}

function formatMind({ kind, model }: Mind): string {
  if (model) return `${kind} (${model})`;
  return getBackendOrDefault(kind).detector ? `${kind} (its default model)` : kind;
}

function formatRoles(doer: Mind | null, critic: Mind | null, isCriticEnabled: boolean): string[] {
  const noCritic = `none${isCriticEnabled ? '' : ' (XMESH_MISSION_CRITIC=0)'}, so no critic approves a delivery`;
  return [
    `doer: ${doer ? formatMind(doer) : 'none, so every mission books root-cause (no-mind)'}`,
    `critic: ${critic ? formatMind(critic) : noCritic}`,
  ];
}

/** Creates this host's doer and critic. Throws a `ServiceError` if the settings are invalid or not independent. */
export async function resolveMinds({
  settings,
  ...host
}: MindHost & { settings: RoleSettings }): Promise<ResolvedMinds> {
  const backends = await selectBackends(settings, host.env);
  const credentialFiles = MIND_BACKENDS.flatMap((backend) => backend.listCredentialFiles?.(host.env) ?? []);
  const shared = { host, credentialFiles };
  const configuredDoer = backends.doer?.configure({ ...shared, settings: settings.doer, variableSuffix: '' });
  const configuredCritic = backends.critic?.configure({ ...shared, settings: settings.critic, variableSuffix: '_B' });
  const pinnedModels =
    configuredDoer && configuredCritic && backends.doer === backends.critic
      ? await pinModels(configuredDoer, configuredCritic, settings)
      : null;
  const doer = configuredDoer?.createMind(pinnedModels ? pinnedModels.doer : configuredDoer.model) ?? null;
  const critic = configuredCritic?.createMind(pinnedModels ? pinnedModels.critic : configuredCritic.model) ?? null;
  if (doer && critic) assertIndependent(doer, critic);

  const notes = formatRoles(doer, critic, settings.isCriticEnabled);
  if (pinnedModels) {
    notes.push(
      'One vendor has both roles, on two pinned models. XMESH_MISSION_MODEL and XMESH_MISSION_MODEL_B choose others.',
    );
  }
  if (!doer || (!critic && settings.isCriticEnabled)) {
    const variableName = `XMESH_MISSION_COMMAND${doer ? '_B' : ''}`;
    notes.push(`To add an agent, fix one of these or set ${variableName} to any other agent's command, then restart:`);
    notes.push(...backends.problems.map((problem) => `  ${problem}`));
  } else notes.push(...(backends.versionProblems ?? []));
  return { doer, critic, notes };
}
