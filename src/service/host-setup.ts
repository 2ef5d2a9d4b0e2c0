import { mkdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { ExecutionHost } from '../../activities/execution/execution-host.ts';
import { openBlotter } from '../blotter/blotter.ts';
import { acquireAdvisoryLock } from '../blotter/database/advisory-lock.ts';
import type { DatabaseLocation } from '../blotter/database/connection.ts';
import { LiveOutput } from '../commands/command-output/live-output.ts';
import { registerNode } from '../commands/context.ts';
import { getLayersDirectory, getScratchDirectory } from '../commands/missions/workspace-location.ts';
import type { CleanupStack } from '../common/cleanup-stack.ts';
import { ServiceError } from '../common/errors.ts';
import type { ServiceLogger } from '../common/logger.ts';
import { createRedactor, listEnvironmentSecrets, type Redactor } from '../common/redaction.ts';
import { packageFiles } from '../config/package-files.ts';
import type { Settings } from '../config/settings.ts';
import { type LockedTeamRoot, lockTeamRoot } from '../config/team-root.ts';
import { appendToolsToPath } from '../config/tools.ts';
import type { EventOfKind } from '../domain/events/events.ts';
import { sha256 } from '../domain/events/hash-chain.ts';
import { toEventPayload } from '../domain/events/mission-reducer.ts';
import { removeTree } from '../filesystem/file-operations.ts';
import { checkGitVersion } from '../git/git-version.ts';
import { createBaselineCache } from '../grading/baselines.ts';
import { openMesh } from '../mesh/mesh.ts';
import type { Mind } from '../minds/mind.ts';
import { resolveMinds } from '../minds/resolve-minds.ts';
import { killProcessesByTag } from '../process/supervise.ts';
import { openSandbox } from '../sandbox/sandbox.ts';
import { revokeHostSlots } from '../scheduler/slot-revocation.ts';
import { createWorkingCopies } from '../workspace/working-copies.ts';
import { LEASE_GRACE_PERIOD_MS } from './cluster/lease-timing.ts';
import { createLogger } from './logger.ts';
import { bindRootToDatabase } from './maintenance/database-binding.ts';

/** What a coordinator or a worker needs before it opens anything else. */
export interface ProcessContext {
  /** `desk` is the coordinator. */
  role: 'desk' | 'worker';
  settings: Settings;
  /** The environment, with the tools cache on its PATH. */
  env: NodeJS.ProcessEnv;
  /** The team root, which this process has locked. */
  root: LockedTeamRoot;
  redact: Redactor;
  log: ServiceLogger;
  /** The prefix of the tag of every child process. */
  tag: string;
}

interface OpenedHost {
  host: ExecutionHost;
  /** Lines for the start-up banner, about the minds, the sandbox and git. */
  notes: string[];
  /** Resolves with an error if another process takes this one's database lock. */
  lockLost: Promise<unknown>;
}

/** Holds the baselines, undo data, snapshots and journals of working copies. */
export const getStoreDirectory = (root: LockedTeamRoot): string => join(root.state, 'workspaces');

const getDatabaseLocation = ({ settings: { databaseUrl }, root }: ProcessContext): DatabaseLocation =>
  databaseUrl ? { provider: 'postgresql', url: databaseUrl } : { provider: 'sqlite', file: root.files.blotter };

/** Locks the team root, and creates the redactor and the logger. */
export function initializeProcess(
  env: NodeJS.ProcessEnv,
  settings: Settings,
  role: ProcessContext['role'],
  cleanup: CleanupStack,
): ProcessContext {
  const root = lockTeamRoot(env, role);
  cleanup.add(root.release);
  const redact = createRedactor([...listEnvironmentSecrets(env), ...Object.values(root.passcodes ?? {})]);
  return {
    role,
    settings,
    env: { ...env, PATH: appendToolsToPath(env) },
    root,
    redact,
    log: createLogger(redact),
    // Derived from the path, since a copy of a root has the same team id.
    tag: sha256(root.state).slice(0, 16),
  };
}

const LOCK_CONFLICTS = {
  desk: {
    message: 'Another xmesh is already running on this database.',
    remedy: 'Stop it, or join it with `xmesh worker`.',
  },
  worker: {
    message: 'A worker with a copy of this root is already running.',
    remedy: 'Start each worker on an empty XMESH_TEAM_ROOT.',
  },
};

/** Ensures that a shared database has one coordinator, and one process for each worker identity. */
async function acquireDatabaseLock(context: ProcessContext, nodeId: string, cleanup: CleanupStack) {
  const { role, settings } = context;
  const location = getDatabaseLocation(context);
  if (location.provider === 'sqlite') return { lockLost: new Promise<never>(() => {}) };
  const lockTimeoutMs = settings.leaseMs + LEASE_GRACE_PERIOD_MS;
  const { message, remedy } = LOCK_CONFLICTS[role];
  const hint = `${remedy} If its host has just failed, try again in ${Math.ceil(lockTimeoutMs / 1000)} seconds.`;
  const conflictError = new ServiceError('conflict', 'post-taken', message, hint);
  const lock = await acquireAdvisoryLock(location, role === 'desk' ? role : nodeId, lockTimeoutMs);
  if (!lock) throw conflictError;
  cleanup.add(lock.release);
  return { lockLost: lock.lost.then(() => conflictError) };
}

type HostLifecycle = Pick<ExecutionHost, 'stopping' | 'holdsLease' | 'isDraining'>;

/** Opens everything that a host needs to run agents. No agent of an earlier process on this root is alive afterwards. */
export async function openHost(
  context: ProcessContext,
  cleanup: CleanupStack,
  lifecycle: HostLifecycle,
): Promise<OpenedHost> {
  const { role, settings, env, root, redact, log } = context;
  const tag = `${context.tag}/agent/`;
  const gitCheck = checkGitVersion();
  const mesh = openMesh({ participants: root.participants, log });
  cleanup.add(mesh.close);
  const { identity } = mesh.getNode(role === 'desk' ? 'operator' : 'worker');

  const storeDirectory = getStoreDirectory(root);
  const temporaryDirectory = join(storeDirectory, 'tmp');
  const scratchDirectory = getScratchDirectory({ missionsDirectory: root.missions });
  const layersDirectory = getLayersDirectory({ missionsDirectory: root.missions });
  const [sandbox, orphanCount] = await Promise.all([
    openSandbox({
      enabled: settings.sandbox,
      stateTrees: [root.state, root.participants],
      env,
      temporaryDirectory,
      mindPaths: settings.mindPaths,
      // A hidden check may be running in one of these.
      concealedDirectories: [scratchDirectory, layersDirectory],
    }),
    killProcessesByTag(tag),
  ]);
  if (orphanCount > 0) log.warn({ orphans: orphanCount }, 'killed agent processes orphaned by a crash');
  const { doer, critic, notes } = await resolveMinds({ settings: settings.minds, env, sandbox, redact });
  if (sandbox.state !== 'on') notes.push(`sandbox: ${sandbox.state}. ${sandbox.remedy}`);

  const location = getDatabaseLocation(context);
  if (role === 'desk') await bindRootToDatabase(location, root.files.blotter);
  const blotter = await openBlotter({
    location,
    prismaDirectory: packageFiles.migrations,
    signer: identity,
    budgetWindowMs: settings.budgetWindowMs,
    log,
  });
  cleanup.add(blotter.close);
  const { lockLost } = await acquireDatabaseLock(context, identity.nodeId, cleanup);

  const host: ExecutionHost = {
    ...lifecycle,
    blotter,
    mesh,
    identity,
    sandbox,
    workingCopies: createWorkingCopies({
      storeDirectory,
      scratchDirectory,
      layersDirectory,
      redact,
      isClustered: blotter.isShared,
    }),
    missionsDirectory: root.missions,
    outputDirectory: root.files.commandOutput,
    liveOutput: new LiveOutput(),
    workspace: settings.workspace,
    processTag: tag,
    redact,
    log,
    doer,
    critic,
    baselines: createBaselineCache(),
    engine: `${hostname()}:${process.pid}`,
  };
  const git = await gitCheck;
  if (git.remedy) notes.push(`git: ${git.version}. ${git.remedy}`);
  await Promise.all([scratchDirectory, temporaryDirectory].map(removeTree));
  for (const directory of [scratchDirectory, layersDirectory]) mkdirSync(directory, { recursive: true, mode: 0o700 });
  return { host, notes, lockLost };
}

const describeMind = (mind: Mind | null) => mind && { kind: mind.kind, model: mind.model, identity: mind.identity };

/** Records this host's capabilities on the blotter, and revokes its previous process's slots. `team` is null on a worker. */
export function registerHost(host: ExecutionHost, { slots, leaseMs }: Settings, team: string | null): Promise<void> {
  const { identity, workspace, sandbox } = host;
  const body: EventOfKind<'host'> = {
    kind: 'host',
    name: team ? hostname() : `${hostname()}/${identity.nodeId.slice(-6)}`,
    publicKey: identity.publicKey,
    team,
    slots,
    leaseMs,
    doer: describeMind(host.doer),
    critic: describeMind(host.critic),
    workspace,
    sandbox: sandbox.state !== 'missing',
    version: packageFiles.version,
  };
  return host.blotter.commit(async (transaction) => {
    const registeredHost = transaction.registry.hosts.get(identity.nodeId);
    const isUnchanged =
      JSON.stringify(registeredHost) === JSON.stringify({ ...toEventPayload(body), id: identity.nodeId });
    if (!isUnchanged) transaction.append(null, body);
    registerNode(transaction, identity);
    await revokeHostSlots(host, transaction, identity.nodeId, 'its host was restarted');
  });
}
