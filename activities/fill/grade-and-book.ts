import { bookMission, createEmptyGradingResult, type GradingResult } from '../../src/commands/missions/booking.ts';
import { concealHiddenResults } from '../../src/commands/missions/hidden-checks.ts';
import { getMissionWorkingCopy } from '../../src/commands/missions/workspace-location.ts';
import { getErrorMessage } from '../../src/common/errors.ts';
import { truncateMiddle } from '../../src/common/text/truncate.ts';
import { computeEvidenceHash } from '../../src/domain/events/hash-chain.ts';
import { formatLandingMessage } from '../../src/domain/landing/landing-message.ts';
import { toHostCapability } from '../../src/domain/mission/capability.ts';
import { isDeepReport, type Mission } from '../../src/domain/mission/mission.ts';
import { listProtectedGlobs } from '../../src/domain/mission/protected-paths.ts';
import { CRITIC_ROLE } from '../../src/domain/settlement/review.ts';
import { commitWithRetry, type ExecutionHost, isDatabaseError } from '../execution/execution-host.ts';
import { findJobMission, type Job } from '../execution/job.ts';
import { listCheckedPaths } from './doer-assignment.ts';
import { gradeDelivery, saveUnfinishedEdits } from './grade-delivery.ts';

// A snapshot up to this size is committed with its booking. A larger one is committed earlier, in batches.
const MAX_BUFFERED_BYTES = 8 * 1024 * 1024;
const FIRST_RETRY_DELAY_MS = 1000;
const MAX_RETRY_DELAY_MS = 5 * 60_000;
/** About one day in total. */
const MAX_BOOKING_RETRIES = 300;
const MAX_CAUSE_LENGTH = 1000;

type MissionEnding = NonNullable<Mission['ending']>;

/**
 * Collects the changed files for any ending, grades those of a completion, and books the mission. A crash repeats
 * only this step. If collection fails, the working copy is kept and the scheduler retries later.
 */
export async function gradeAndBook(
  host: ExecutionHost,
  job: Job,
  mission: Mission,
  ending: MissionEnding,
): Promise<void> {
  const steps = await host.blotter.queries.listSteps(job.key);
  let gradingResult: GradingResult = {
    ...createEmptyGradingResult(mission),
    evidence: { steps: steps.length, hash: computeEvidenceHash(steps) },
  };
  let outcome = ending;
  let proofObjections: string[] = [];
  const snapshot = createSnapshotBuffer(host);
  try {
    const { deniedHost, objections, ...result } = await collectAndGrade(host, job, mission, snapshot);
    gradingResult = { ...gradingResult, ...result };
    proofObjections = objections ?? [];
    if (deniedHost && ending.kind === 'completion') outcome = { ...ending, lastDenial: toHostCapability(deniedHost) };
  } catch (error) {
    if (isDatabaseError(error)) throw error;
    if (host.stopping.aborted || (job.signal.aborted && job.signal.reason !== 'withdrawn')) return;
    const cause = truncateMiddle(host.redact(getErrorMessage(error)), MAX_CAUSE_LENGTH);
    host.log.error({ mission: job.key, reason: cause }, "could not book a mission's files");
    const retryDelayMs = getBookingRetryDelayMs(mission);
    if (retryDelayMs !== null) return scheduleBookingRetry(host, job, cause, retryDelayMs);
    const reason = `its files could not be booked, and are kept in ${mission.accept?.dir}: ${cause}`;
    outcome =
      ending.kind === 'completion'
        ? { kind: 'failure', cause: 'failed', reason, capability: null }
        : { ...ending, reason: `${ending.reason}; ${reason}` };
  }
  await commitWithRetry(host, (transaction) => {
    const currentMission = findJobMission(transaction, job);
    if (!currentMission) return;
    for (const [hash, content] of snapshot.bufferedBlobs) transaction.storeBlob(content, hash);
    const diff = gradingResult.diff ? transaction.storeBlob(gradingResult.diff) : null;
    const concealedResults = concealHiddenResults(transaction, currentMission, gradingResult.checks);
    bookMission(
      host,
      transaction,
      currentMission,
      outcome,
      { ...gradingResult, ...concealedResults, diff },
      proofObjections,
    );
    transaction.markWorkflowNotified(job.key);
  });
}

/** Returns null if no retry is left. A withdrawal is never retried, because the caller of abandon is waiting. */
function getBookingRetryDelayMs({ ending, bookingRetry }: Mission): number | null {
  const failureCount = bookingRetry?.failureCount ?? 0;
  if (ending?.kind === 'withdrawal' || failureCount >= MAX_BOOKING_RETRIES) return null;
  return Math.min(FIRST_RETRY_DELAY_MS * 2 ** failureCount, MAX_RETRY_DELAY_MS);
}

function scheduleBookingRetry(host: ExecutionHost, job: Job, reason: string, delayMs: number): Promise<void> {
  return commitWithRetry(host, (transaction) => {
    if (!findJobMission(transaction, job)) return;
    const slotId = job.slot.id;
    transaction.append(
      job.key,
      { kind: 'recall', grant: slotId, reason, retryBookingAtMs: transaction.nowMs + delayMs },
      `recall:${slotId}`,
    );
  });
}

/** Buffers the contents of a snapshot's files until they are committed. */
interface SnapshotBuffer {
  /** Contents that are not committed yet, by hash. */
  bufferedBlobs: Map<string, Uint8Array>;
  storeContent(hash: string, content: Uint8Array): Promise<void>;
}

function createSnapshotBuffer(host: ExecutionHost): SnapshotBuffer {
  const bufferedBlobs = new Map<string, Uint8Array>();
  let bufferedBytes = 0;
  async function storeContent(hash: string, content: Uint8Array): Promise<void> {
    bufferedBlobs.set(hash, content);
    bufferedBytes += content.length;
    if (bufferedBytes < MAX_BUFFERED_BYTES) return;
    const batch = [...bufferedBlobs];
    bufferedBlobs.clear();
    bufferedBytes = 0;
    await commitWithRetry(host, (transaction) =>
      batch.map(([blobHash, blob]) => transaction.storeBlob(blob, blobHash)),
    );
  }
  return { bufferedBlobs, storeContent };
}

/** In the result, `diff` is the diff's text, not yet its blob hash. */
async function collectAndGrade(
  host: ExecutionHost,
  job: Job,
  mission: Mission,
  { storeContent, bufferedBlobs }: SnapshotBuffer,
): Promise<Partial<GradingResult & { objections: string[]; deniedHost: string | null }>> {
  const { offer, accept, ending } = mission;
  if (accept?.host !== host.identity.nodeId || isDeepReport(mission)) return {};
  const changes = await host.workingCopies.collectChanges(getMissionWorkingCopy(host, mission, accept.base), {
    checked: listCheckedPaths(mission),
    protect: listProtectedGlobs(offer),
    addedByEarlierTries: offer.inherited.flatMap(({ path, original }) => (original === null ? path : [])),
    storeBlob: storeContent,
    commitMessage: formatLandingMessage(
      mission,
      host.critic ? host.mesh.getNode(CRITIC_ROLE).identity.nodeId : undefined,
    ),
  });
  if (ending?.kind !== 'completion')
    return { ...changes, ...(await saveUnfinishedEdits(host, mission, changes.commit)) };
  return { ...changes, ...(await gradeDelivery(host, job, mission, { ...changes, bufferedBlobs })) };
}
