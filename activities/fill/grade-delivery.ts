import { join, relative } from 'node:path';
import { buildDeliveryProof, type DeliveryProof } from '../../src/commands/missions/delivery-proof.ts';
import { getMissionWorkingCopy, getScratchDirectory } from '../../src/commands/missions/workspace-location.ts';
import type { GradedCheck } from '../../src/domain/criteria/criteria.ts';
import type { Mission } from '../../src/domain/mission/mission.ts';
import type { SnapshotFile } from '../../src/domain/mission/snapshot-file.ts';
import { addFileBaselines } from '../../src/grading/file-baselines.ts';
import { gradeChecks } from '../../src/grading/grade-checks.ts';
import { gradeInPlace, gradeInTrialWorktree } from '../../src/grading/grade-tree.ts';
import { type ProofJob, type ProvenDelivery, proveDelivery } from '../../src/grading/prove-delivery.ts';
import { waitForShutdownSignal } from '../../src/minds/runner/run-agent.ts';
import type { WorkspaceChanges } from '../../src/workspace/in-place/delivered-workspace.ts';
import type { SavedFiles } from '../../src/workspace/worktree/undelivered-files.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';
import type { Job } from '../execution/job.ts';
import { listLineageChanges, readInPlaceBaseline, startWorktreeBaseline } from './mission-baseline.ts';
import { loadProofJob } from './proof-job.ts';

/** What has been collected of a mission's work. `bufferedBlobs` are not on the blotter yet. */
type Snapshot = { files: SnapshotFile[]; commit: string | null; bufferedBlobs: ReadonlyMap<string, Uint8Array> };
type Grade = Pick<ProvenDelivery, 'checks'> & Partial<ProvenDelivery> & { savedFiles?: SavedFiles | null };

const NO_OVERLAY_PROBLEM =
  "The checks did not run on the base, or with the base's tests: the mission filled in place, and this host has no overlay for a throwaway view of it.";

const gradeFileChecks = ({ workspace, checks, request }: ProofJob, directory: string): Promise<GradedCheck[]> =>
  gradeChecks(checks, { ...request.commandOptions, workspace, directory, runTimeoutMs: 0 });

async function gradeWorkspace(
  host: ExecutionHost,
  mission: Mission,
  proofJob: ProofJob,
  changes: WorkspaceChanges,
): Promise<Grade> {
  const { workspace, checks, request } = proofJob;
  const workingCopy = getMissionWorkingCopy(host, mission, null);
  if (!request.hasRunChecks) return { checks: await gradeFileChecks(proofJob, workingCopy.directory) };
  const tree = await host.workingCopies.openDeliveredWorkspace(workingCopy, proofJob, changes);
  if (tree) return proveDelivery(tree, () => readInPlaceBaseline(host, mission), proofJob);
  const environment = host.workingCopies.getInPlaceEnvironment(workingCopy, request, workspace);
  return {
    ...(await gradeInPlace(environment, workspace, checks, request, 'delivery')),
    problems: [NO_OVERLAY_PROBLEM],
  };
}

async function gradeCommit(
  host: ExecutionHost,
  job: Job,
  mission: Mission,
  proofJob: ProofJob,
  commit: string,
): Promise<Grade> {
  const { workingCopies } = host;
  const { workspace, checks, request } = proofJob;
  const { offer, accept } = mission;
  const base = accept?.base ?? commit;
  const workingCopy = getMissionWorkingCopy(host, mission, base);
  if (!request.hasRunChecks) {
    const savedFiles = await workingCopies.saveUndeliveredFiles(workingCopy, commit, null);
    // With no undelivered edit, the doer's own worktree has the commit's files, and needs no checkout.
    if (!savedFiles) return { checks: await gradeFileChecks(proofJob, accept?.dir ?? workingCopy.directory) };
    return { ...(await gradeInTrialWorktree(workingCopies, { workspace, commit }, checks, request)), savedFiles };
  }
  const baseline = startWorktreeBaseline(host, job, mission, proofJob, base);
  const delivery = { workspace, base: offer.origin ?? base, commit };
  let savedFiles: Grade['savedFiles'] = null;
  const grade = await workingCopies.withDeliveredCommit(delivery, (tree) =>
    proveDelivery(
      tree,
      () => baseline,
      proofJob,
      async (trial, { hasBuild, buildFailure, checks: gradedChecks }) => {
        const isRebuilt = hasBuild && !buildFailure && gradedChecks.every(({ passed }) => passed);
        const rebuiltRoot = isRebuilt ? join(trial.directory, relative(tree.prefix, '.')) : null;
        savedFiles = await workingCopies.saveUndeliveredFiles(workingCopy, commit, rebuiltRoot);
      },
    ),
  );
  return { ...grade, savedFiles };
}

/** Whether the doer left the files as it received them. */
async function isUnchangedTry(host: ExecutionHost, mission: Mission, files: SnapshotFile[], commit: string | null) {
  if (!mission.offer.seed || commit === null) return files.every(({ change }) => change === 'unchanged');
  return host.workingCopies.equalsSeed(getMissionWorkingCopy(host, mission, mission.accept?.base ?? null), commit);
}

/** Grades what `snapshot` books, compares it with the base of the mission's first try, and applies the harness's rules. */
export async function gradeDelivery(
  host: ExecutionHost,
  job: Job,
  mission: Mission,
  { files, commit, bufferedBlobs }: Snapshot,
): Promise<DeliveryProof & Pick<Grade, 'deniedHost'>> {
  const { offer } = mission;
  const proofJob = await loadProofJob(host, job, mission);
  const changes = listLineageChanges(host, mission, files, bufferedBlobs);
  if (offer.isolation === 'worktree' && commit === null) throw new Error('its worktree was removed');
  const grade = await (commit
    ? gradeCommit(host, job, mission, proofJob, commit)
    : gradeWorkspace(host, mission, proofJob, changes));
  const { testChanges = [], checkEvidence = [], problems = [], savedFiles = null, deniedHost } = grade;
  // A signal to the whole process tree can end a command before this process sees it. That is no failure of the check.
  if (grade.checks.some(({ kind, passed }) => kind === 'run' && !passed)) await waitForShutdownSignal(job.signal);
  job.signal.throwIfAborted();
  const baselineSource = {
    workspace: offer.workspace,
    bookedFiles: files,
    changes,
    scratchDirectory: getScratchDirectory(host),
  };
  const checks = await addFileBaselines(grade.checks, baselineSource);
  const ignoresFeedback = offer.hasPendingFeedback && (await isUnchangedTry(host, mission, files, commit));
  const evidence = { hasChanges: changes.files.length > 0, ignoresFeedback, testChanges, checks: checkEvidence };
  return { ...buildDeliveryProof(offer, host.redact, { checks, evidence, problems, savedFiles }), deniedHost };
}

/** Saves the edits of a mission that did not complete, where its `commit` does not hold them. */
export async function saveUnfinishedEdits(host: ExecutionHost, mission: Mission, commit: string | null) {
  const workingCopy = getMissionWorkingCopy(host, mission, mission.accept?.base ?? null);
  const savedFiles = commit && (await host.workingCopies.saveUndeliveredFiles(workingCopy, commit, null));
  if (!savedFiles) return {};
  return {
    proof: buildDeliveryProof(mission.offer, host.redact, { checks: [], evidence: null, problems: [], savedFiles })
      .proof,
  };
}
