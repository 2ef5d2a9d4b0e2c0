import { z } from 'zod';
import { getMissionWorkingCopy } from '../../src/commands/missions/workspace-location.ts';
import { getErrorMessage } from '../../src/common/errors.ts';
import { hasDoerWorked, type Mission } from '../../src/domain/mission/mission.ts';
import { accumulateChangedFiles } from '../../src/domain/mission/protected-paths.ts';
import type { SnapshotFile } from '../../src/domain/mission/snapshot-file.ts';
import { readJsonRecord, writeJsonRecord } from '../../src/filesystem/file-operations.ts';
import { type Baseline, baselineSchema } from '../../src/grading/baselines.ts';
import { gradeComparisonTrial, listRunChecks, type ProofJob } from '../../src/grading/prove-delivery.ts';
import type { EnvironmentRequest } from '../../src/workspace/environment/environment-request.ts';
import type { WorkspaceChanges } from '../../src/workspace/in-place/delivered-workspace.ts';
import { type ExecutionHost, rethrowIfDatabaseError } from '../execution/execution-host.ts';
import type { Job } from '../execution/job.ts';

/** The shared build caches that a baseline is writing to. An overlay's upper layer has one writer at a time. */
const busyBuildCaches = new Set<string>();
/** The baseline that each job has asked for, and what tells the cache that the job no longer needs it. */
const pendingBaselines = new WeakMap<Job, { result: Promise<Baseline>; abortController: AbortController }>();

/** Lets a run on the user's own tree warm the shared build cache, unless its commands are an agent's or are hidden. */
async function withBaseJob(
  { offer }: Mission,
  proofJob: ProofJob,
  run: (baseJob: ProofJob) => Promise<Baseline>,
): Promise<Baseline> {
  const isUserTree = !offer.after && (offer.isolation === 'worktree' || offer.inherited.length === 0);
  const isTrusted = isUserTree && offer.trigger === 'human' && !proofJob.checks.some(({ isHidden }) => isHidden);
  const runWith = (overrides: Partial<EnvironmentRequest>) =>
    run({ ...proofJob, request: { ...proofJob.request, isUserTree, ancestors: [], ...overrides } });
  const directory = proofJob.request.buildCache?.directory;
  if (!isTrusted || directory === undefined || busyBuildCaches.has(directory)) return runWith({});
  busyBuildCaches.add(directory);
  return runWith({ buildCache: { directory, isWritable: true } }).finally(() => busyBuildCaches.delete(directory));
}

async function loadWorktreeBaseline(
  host: ExecutionHost,
  mission: Mission,
  proofJob: ProofJob,
  commit: string,
  signal: AbortSignal,
) {
  const { workspace, checks, request } = proofJob;
  const fingerprint = await host.workingCopies.computeTrialFingerprint({ workspace, commit }, request);
  const cacheKey = JSON.stringify([workspace, fingerprint, listRunChecks(checks).map(({ command }) => command)]);
  return host.baselines.get(cacheKey, signal, (sharedSignal) => {
    // Other missions may share this run, so it has neither this job's signal nor its observer.
    const commandOptions = {
      ...request.commandOptions,
      signal: sharedSignal,
      observer: undefined,
      tag: `${host.processTag}baseline`,
    };
    return withBaseJob(mission, { ...proofJob, request: { ...request, commandOptions } }, (baseJob) =>
      host.workingCopies.withTrialWorktree(
        { workspace, commit },
        { request: baseJob.request, checkedPaths: [] },
        (trial) => gradeComparisonTrial(trial, baseJob),
      ),
    );
  });
}

/** Starts the checks on the base of the mission's first try, unless `job` has. `base` is that of this try. */
export function startWorktreeBaseline(
  host: ExecutionHost,
  job: Job,
  mission: Mission,
  proofJob: ProofJob,
  base: string,
): Promise<Baseline> {
  const pendingBaseline = pendingBaselines.get(job);
  if (pendingBaseline) return pendingBaseline.result;
  const abortController = new AbortController();
  job.signal.addEventListener('abort', () => abortController.abort(job.signal.reason));
  const result = loadWorktreeBaseline(host, mission, proofJob, mission.offer.origin ?? base, abortController.signal);
  // A mission that does not complete never reads the result.
  result.catch(() => {});
  pendingBaselines.set(job, { result, abortController });
  return result;
}

/** Stops the baseline of `job`, unless another mission is waiting for it. */
export const releaseBaseline = (job: Job): void => pendingBaselines.get(job)?.abortController.abort();

/** The changes of the mission's earlier tries and of `files`. `bufferedBlobs` are not on the blotter yet. */
export function listLineageChanges(
  host: ExecutionHost,
  { offer }: Mission,
  files: readonly SnapshotFile[] = [],
  bufferedBlobs: ReadonlyMap<string, Uint8Array> = new Map(),
): WorkspaceChanges {
  const types = new Map(files.map(({ path, type }) => [path, type]));
  return {
    files: accumulateChangedFiles(offer.inherited, files).map((file) => ({ ...file, type: types.get(file.path) })),
    async readBlob(hash) {
      const content =
        bufferedBlobs.get(hash) ??
        (await host.blotter.queries.getBlob(hash).catch((error: unknown) => rethrowIfDatabaseError(host, error)));
      return content ? Buffer.from(content) : null;
    },
  };
}

/** Runs the checks on the workspace before the doer changes it, with the earlier tries reverted, and saves the result. */
export async function recordInPlaceBaseline(host: ExecutionHost, mission: Mission, proofJob: ProofJob): Promise<void> {
  const workingCopy = getMissionWorkingCopy(host, mission, null);
  const recordPath = host.workingCopies.getCheckBaselinePath(workingCopy);
  if (hasDoerWorked(mission) || readJsonRecord(recordPath, baselineSchema.or(z.string()))) return;
  const tree = await host.workingCopies.openDeliveredWorkspace(
    workingCopy,
    proofJob,
    listLineageChanges(host, mission),
  );
  if (!tree) return;
  const reversions = new Map(tree.changes.map(({ path }) => [path, 'base' as const]));
  const record = await withBaseJob(mission, proofJob, (baseJob) =>
    tree.withTrial(reversions, { request: baseJob.request, checkedPaths: [] }, (trial) =>
      gradeComparisonTrial(trial, baseJob),
    ),
  ).catch(getErrorMessage);
  proofJob.request.commandOptions.signal?.throwIfAborted();
  writeJsonRecord(recordPath, record, { flush: true });
}

/** Rejects with the reason why there is none. */
export async function readInPlaceBaseline(host: ExecutionHost, mission: Mission): Promise<Baseline> {
  const recordPath = host.workingCopies.getCheckBaselinePath(getMissionWorkingCopy(host, mission, null));
  const record = readJsonRecord(recordPath, baselineSchema.or(z.string())) ?? 'its doer started before they could';
  if (typeof record === 'string') throw new Error(record);
  return record;
}
