import { existsSync } from 'node:fs';
import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import { getMissionOrThrow, registerNode } from '../../src/commands/context.ts';
import { getLocalWorkspacePath, getMissionWorkingCopy } from '../../src/commands/missions/workspace-location.ts';
import type { EventPayload, StoredHarness } from '../../src/domain/events/events.ts';
import { buildAnalystPrompt, buildDoerPrompt } from '../../src/domain/harness/prompts.ts';
import { getMissionRoom, hasDoerWorked, isDeepReport, type Mission } from '../../src/domain/mission/mission.ts';
import { listProtectedGlobs } from '../../src/domain/mission/protected-paths.ts';
import { matchBooking } from '../../src/domain/settlement/matching.ts';
import { listObjections } from '../../src/domain/settlement/root-cause.ts';
import { listFileCheckPaths } from '../../src/grading/grade-tree.ts';
import { createMissionBlock } from '../../src/mesh/blocks/mission-blocks.ts';
import { readWorkspaceSettings } from '../../src/minds/claude-settings.ts';
import type { Mind } from '../../src/minds/mind.ts';
import { getBackendOrDefault } from '../../src/minds/registry.ts';
import { SetupError } from '../../src/workspace/environment/run-setup.ts';
import { readInstructions } from '../../src/workspace/instructions.ts';
import type { DispatchRequest } from '../dispatch/dispatch-agent.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';
import type { Job } from '../execution/job.ts';
import { loadHarnessTexts, loadReviewInput, withReviewCopy } from '../review/review-input.ts';
import { recordInPlaceBaseline, startWorktreeBaseline } from './mission-baseline.ts';
import { loadProofJob } from './proof-job.ts';

/** A doer's working directory and prompts. `recordAcceptance` appends the `accept` event when a dispatch opens. */
export type DoerAssignment = Pick<
  DispatchRequest,
  'role' | 'cwd' | 'environment' | 'context' | 'systemPrompt' | 'prompt' | 'capabilities'
> & {
  recordAcceptance(transaction: BlotterTransaction, mission: Mission): void;
};
type AssignmentRunner = (
  host: ExecutionHost,
  job: Job,
  mission: Mission,
  mind: Mind,
  run: (assignment: DoerAssignment) => Promise<void>,
) => Promise<void>;

function getAssignedHarness({ slot }: Job): StoredHarness {
  if (!slot.harness) throw new Error(`slot assignment ${slot.id} has no harness`);
  return slot.harness;
}

/** The paths that the booking snapshots even if this attempt does not change them, or git ignores them. */
export const listCheckedPaths = ({ offer }: Mission): string[] => [
  ...listFileCheckPaths(offer.checks, offer.workspace),
  ...offer.inherited.map(({ path }) => path),
];

const createAcceptanceRecorder =
  (
    host: ExecutionHost,
    job: Job,
    { kind, model, identity }: Mind,
    location: Pick<EventPayload<'accept'>, 'workspace' | 'dir' | 'base'>,
  ) =>
  (transaction: BlotterTransaction, mission: Mission): void => {
    const { accept, key, offer } = mission;
    // An analyst gets a new directory on every dispatch. A doer's changes only if the team root was restored to another
    // path.
    const isSameLocation = accept?.base === location.base && (accept.dir === location.dir || isDeepReport(mission));
    if (isSameLocation && accept.host === host.identity.nodeId && accept.mind.identity === identity) return;
    const doer = host.mesh.getNode('doer').identity;
    const harness = getAssignedHarness(job);
    registerNode(transaction, doer);
    const block = createMissionBlock(doer, {
      step: 'accept',
      mission: key,
      room: getMissionRoom(mission),
      at: transaction.nowMs,
      parents: [mission.block],
      focus: offer.intent,
      commitment: harness.stamp,
      nonce: accept ? `grant ${job.slot.id}` : undefined,
    });
    const doerFields = { host: host.identity.nodeId, doer: doer.nodeId, mind: { kind, model, identity } };
    transaction.append(key, { kind: 'accept', ...doerFields, harness, ...location, block });
  };

export const withDoerAssignment: AssignmentRunner = async (host, job, mission, mind, run) => {
  const { key, offer, accept, unblocked } = mission;
  const workspace = getLocalWorkspacePath(host, offer);
  if (offer.place !== 'own' && !existsSync(workspace)) throw new Error(`its workspace ${workspace} is gone`);
  // If the predecessor filled in place, the base is the workspace's current state.
  const offeredBase = offer.after && !offer.origin ? null : offer.base;
  const knownBase = accept?.base ?? unblocked?.base ?? offeredBase;
  const base =
    offer.isolation === 'none' ? null : (knownBase ?? (await host.workingCopies.captureBase(workspace, key)));
  const proofJob = await loadProofJob(host, job, mission);
  const request = { ...proofJob.request, isUserTree: !offer.origin && !offer.after };
  const { cwd, environment, setupFailure, seedConflict } = await host.workingCopies.prepareWorkingCopy(
    getMissionWorkingCopy(host, mission, base),
    { checked: listCheckedPaths(mission), protect: listProtectedGlobs(offer) },
    { ...request, ancestors: [] },
  );
  // Where an earlier doer's code or an inferred command has failed, this doer may still succeed.
  if (setupFailure && request.isUserTree && request.config.setup) throw new SetupError(setupFailure);
  if (request.hasRunChecks && base === null) await recordInPlaceBaseline(host, mission, proofJob);
  if (request.hasRunChecks && base !== null) void startWorktreeBaseline(host, job, mission, proofJob, base);
  const { isReadDenied } = readWorkspaceSettings(process.env, workspace, [cwd]);
  const brief = buildDoerPrompt({
    ...offer,
    ...(await loadHarnessTexts(host, getAssignedHarness(job))),
    instructions: await readInstructions(cwd, getBackendOrDefault(mind.kind).instructionFile, isReadDenied),
    directory: environment.cwd,
    seedConflict,
    setupFailure: setupFailure && `${setupFailure.reason}\n${setupFailure.output}`,
    capabilities: [...offer.capabilities, ...request.config.allowedHosts.map((pattern) => `network:${pattern}`)],
    resumed: hasDoerWorked(mission),
  });
  const recordAcceptance = createAcceptanceRecorder(host, job, mind, { workspace, dir: cwd, base });
  await run({ ...brief, role: 'doer', cwd, environment, capabilities: offer.capabilities, recordAcceptance });
};

export const withAnalystAssignment: AssignmentRunner = async (host, job, { offer }, mind, run) => {
  const subject = await getMissionOrThrow(host.blotter.queries, offer.parent ?? '');
  const reviewInput = await loadReviewInput(host, subject);
  const { extras, ...brief } = buildAnalystPrompt({
    ...reviewInput,
    ...(await loadHarnessTexts(host, subject.accept?.harness ?? getAssignedHarness(job))),
    reason: matchBooking(subject)?.reason ?? `It matched, and a person asks why. ${subject.ruling?.note ?? ''}`,
    objections: listObjections(subject).map(({ reason }) => reason),
  });
  await withReviewCopy(host, reviewInput, extras, (cwd) => {
    const accept = createAcceptanceRecorder(host, job, mind, { workspace: offer.workspace, dir: cwd, base: null });
    return run({
      ...brief,
      role: 'analyst',
      cwd,
      context: reviewInput.context ?? undefined,
      capabilities: [],
      recordAcceptance: accept,
    });
  });
};
