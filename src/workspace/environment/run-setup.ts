import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import { parseCapabilities } from '../../domain/mission/capability.ts';
import { removeTree } from '../../filesystem/file-operations.ts';
import type { ExtendedRepository } from '../../git/checkout.ts';
import { splitPaths } from '../../git/git-runner.ts';
import { checkOutWorktree } from '../../git/worktree-checkout.ts';
import { runSandboxedCommand } from '../../sandbox/run-command.ts';
import { buildWorktreeEnvironment, type EnvironmentRequest } from './environment-request.ts';
import { providePaths } from './provide-paths.ts';
import type { ProvidedPath } from './provided-paths.ts';
import { openSetupLayers, type SetupLayer, SHARED_OWNER } from './setup-layers.ts';
import { createIndexGitRunner, type SetupPlan } from './setup-plan.ts';

export const setupFailureSchema = z.object({
  /** Names the command, and why it failed. */
  reason: z.string(),
  output: z.string(),
  /** The first host that the proxy refused. */
  deniedHost: z.string().nullable(),
  /** False if the tree's own files may be the cause. */
  isEnvironmental: z.boolean(),
  /** See `SetupPlan.isRequired`. */
  isRequired: z.boolean(),
});
export type SetupFailure = z.infer<typeof setupFailureSchema>;

export class SetupError extends Error {
  readonly deniedHost: string | null;

  constructor({ reason, output, deniedHost }: SetupFailure) {
    super(`${reason}\n${output}`.trim());
    this.deniedHost = deniedHost;
  }
}

interface SetupJob {
  repository: ExtendedRepository;
  commit: string;
  plan: SetupPlan;
  checkoutPaths: readonly ProvidedPath[];
  request: EnvironmentRequest;
}
type SetupOutcome = { layer: SetupLayer | null; failure: SetupFailure | null };

/** A set-up that is not required is not tried again for this long after a failure. */
const FAILURE_MEMORY_MS = 10 * 60_000;

/** Runs set-ups, each in a worktree of its own under `scratchDirectory`, and keeps their results in `layersDirectory`. */
export function createSetupRunner({
  layersDirectory,
  scratchDirectory,
}: Record<'layersDirectory' | 'scratchDirectory', string>) {
  const runExclusively = createKeyedMutex();
  const recentFailures = new LRUCache<string, SetupFailure>({ max: 100, ttl: FAILURE_MEMORY_MS });

  async function runInWorktree(job: SetupJob, metadataDirectory: string): Promise<SetupOutcome> {
    const { repository, commit, plan, checkoutPaths, request } = job;
    const { capabilities, isUserTree, commandOptions } = request;
    const directory = join(metadataDirectory, 'tree');
    const indexPath = join(metadataDirectory, 'index');
    await checkOutWorktree(repository, { directory, indexPath }, commit);
    const target = { repository, directory, metadataDirectory, sandbox: commandOptions.sandbox };
    const inputPaths = checkoutPaths.filter(({ kind }) => kind !== 'output');
    const { overlays, providedPaths } = await providePaths(target, inputPaths, {});
    const layout = { checkoutRoot: repository.root, workspace: repository.root, directory, overlays, cacheLayers: [] };
    const cacheDirectory = join(metadataDirectory, 'caches');
    const environment = { ...buildWorktreeEnvironment(layout, request), cacheOutputDirectory: cacheDirectory };
    const {
      reason,
      output = '',
      couldNotStart,
      deniedHosts,
    } = await runSandboxedCommand(
      { phase: 'setup', command: plan.command, hasHostNetwork: parseCapabilities(capabilities).network },
      environment,
      commandOptions,
    );
    commandOptions.signal?.throwIfAborted();
    if (reason !== null) {
      const denial = deniedHosts.length > 0 ? `, after it was denied ${deniedHosts.join(', ')}` : '';
      const failure = {
        reason: `the set-up \`${plan.command}\` failed: ${reason}${denial}`,
        output,
        deniedHost: deniedHosts[0] ?? null,
        isEnvironmental: isUserTree || !plan.isRequired || couldNotStart === true || deniedHosts.length > 0,
        isRequired: plan.isRequired,
      };
      return { layer: null, failure };
    }
    const listing = await createIndexGitRunner({ repository, directory, indexPath })([
      'ls-files',
      '-z',
      '--others',
      '--directory',
    ]);
    const untrackedPaths = splitPaths(listing).map((path) => path.replace(/\/$/, ''));
    const result = {
      directory,
      setupRoot: environment.mountPath,
      untrackedPaths,
      providedPaths,
      overlays,
      cacheDirectory,
    };
    const owner = isUserTree ? SHARED_OWNER : commit;
    return {
      layer: await openSetupLayers(layersDirectory, repository).save(plan.fingerprint, owner, result),
      failure: null,
    };
  }

  async function findOrRunSetup(job: SetupJob): Promise<SetupOutcome> {
    const { repository, commit, plan, request } = job;
    request.commandOptions.signal?.throwIfAborted();
    const layer = openSetupLayers(layersDirectory, repository).find(plan.fingerprint, commit, request.ancestors);
    const failureKey = JSON.stringify([
      repository.root,
      plan.fingerprint,
      request.config.allowedHosts,
      request.capabilities,
    ]);
    const recentFailure = layer || plan.isRequired ? undefined : recentFailures.get(failureKey);
    if (layer || recentFailure) return { layer, failure: recentFailure ?? null };
    const metadataDirectory = join(scratchDirectory, `setup-${randomUUID()}`);
    mkdirSync(metadataDirectory, { recursive: true, mode: 0o700 });
    const outcome = await runInWorktree(job, metadataDirectory).finally(() => removeTree(metadataDirectory));
    if (outcome.failure && request.isUserTree) recentFailures.set(failureKey, outcome.failure);
    return outcome;
  }

  /** Returns the result of the tree's set-up, which runs unless an equal one has. Rejects if the signal aborts. */
  return async function resolveSetup(job: SetupJob): Promise<SetupOutcome> {
    const { signal } = job.request.commandOptions;
    let hasStarted = false;
    const outcome = runExclusively(`${job.repository.root} ${job.plan.fingerprint}`, () => {
      hasStarted = true;
      return findOrRunSetup(job);
    });
    // A job that only waits for another's set-up ends at once. One that runs it waits for its processes to exit.
    if (signal) await Promise.race([outcome, once(signal, 'abort')]);
    if (!hasStarted) signal?.throwIfAborted();
    return outcome;
  };
}
