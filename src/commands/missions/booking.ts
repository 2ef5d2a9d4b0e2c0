import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { truncateMiddle } from '../../common/text/truncate.ts';
import { getFillCost } from '../../domain/budget/ledger.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { getMissionRoom, isDeepReport, type Mission } from '../../domain/mission/mission.ts';
import { listUngradedChecks } from '../../domain/mission/offer.ts';
import { listChangedProtectedPaths } from '../../domain/mission/protected-paths.ts';
import { HARNESS_ROLE } from '../../domain/settlement/review.ts';
import { createMissionBlock } from '../../mesh/blocks/mission-blocks.ts';
import type { HostContext } from '../context.ts';

export type GradingResult = Pick<
  EventPayload<'booking'>,
  'checks' | 'hiddenResults' | 'files' | 'diff' | 'evidence' | 'commit' | 'branch' | 'proof'
>;
type MissionEnding = NonNullable<Mission['ending']>;

/** A completion, a failure and a withdrawal share this natural key, so that whichever is recorded first wins. */
export const getEndingNaturalKey = (key: string): string => `ending:${key}`;

export const createEmptyGradingResult = ({ offer }: Mission): GradingResult => ({
  checks: listUngradedChecks(offer),
  files: [],
  diff: null,
  evidence: null,
  commit: null,
  branch: null,
});

function getBookingStatus(
  ending: MissionEnding,
  { checks }: GradingResult,
): Pick<EventPayload<'booking'>, 'status' | 'cause' | 'reason' | 'capability'> {
  switch (ending.kind) {
    case 'withdrawal':
      return { status: 'withdrawn', cause: null, reason: ending.reason, capability: null };
    case 'failure':
      return { status: 'root-cause', cause: ending.cause, reason: ending.reason, capability: ending.capability };
    case 'completion': {
      const capability = ending.lastDenial;
      // If every check passed despite the denial, the denial does not affect the status.
      if (!capability || checks.every((check) => check.passed)) {
        return { status: 'delivered', cause: null, reason: null, capability: null };
      }
      return {
        status: 'root-cause',
        cause: 'capability',
        reason: `it stopped when it was denied ${capability}`,
        capability,
      };
    }
  }
}

/** Books a mission that has ended, with the harness's objection to a delivery if it has one. Does nothing if it is already booked (invariant 1). */
export function bookMission(
  host: HostContext,
  transaction: BlotterTransaction,
  mission: Mission,
  ending: MissionEnding,
  grading: GradingResult,
  proofObjections: readonly string[] = [],
): void {
  const { key, offer } = mission;
  if (mission.booking) return;
  const status = getBookingStatus(ending, grading);
  const isDelivered = ending.kind === 'completion' && status.status === 'delivered' && !isDeepReport(mission);
  const block = isDelivered ? buildCompletionBlock(host, transaction, mission, ending.summary, grading) : null;
  const stamp = mission.accept?.harness.stamp ?? null;
  transaction.append(
    key,
    { kind: 'booking', ...status, ...grading, cost: getFillCost(mission), stamp, block },
    `booking:${key}`,
  );

  if (!isDelivered) return;
  const protectedPaths = listChangedProtectedPaths(offer, grading.files);
  const protectObjections =
    protectedPaths.length > 0 ? [`Protected paths were changed: ${protectedPaths.join(', ')}`] : [];
  const reason = truncateMiddle([...protectObjections, ...proofObjections].join('\n'), 4000);
  if (reason === '') return;
  const objection = { seat: HARNESS_ROLE, round: 1, reviewer: host.identity.nodeId, reason, late: false, block: null };
  transaction.append(key, { kind: 'verdict', verdict: 'object', ...objection }, `verdict:${key}:${HARNESS_ROLE}`);
}

function buildCompletionBlock(
  { mesh }: HostContext,
  transaction: BlotterTransaction,
  mission: Mission,
  summary: string,
  grading: GradingResult,
) {
  const { checks, files, diff, evidence, commit } = grading;
  const passedCount = checks.filter((check) => check.passed).length;
  return createMissionBlock(mesh.getNode('doer').identity, {
    step: 'completion',
    mission: mission.key,
    room: getMissionRoom(mission),
    at: transaction.nowMs,
    parents: [mission.block],
    focus: mission.offer.intent,
    issue: summary,
    commitment: `${passedCount}/${checks.length} checks passing`,
    data: {
      passed: passedCount,
      checks: checks.length,
      snapshot: sha256(JSON.stringify(files)),
      diff,
      evidence: evidence?.hash,
      commit,
    },
  });
}

/** Ends and books a mission that changed no files, or whose files no host can access. */
export function bookUnfilledMission(
  host: HostContext,
  transaction: BlotterTransaction,
  mission: Mission,
  ending: MissionEnding,
): void {
  if (!mission.ending) transaction.append(mission.key, ending, getEndingNaturalKey(mission.key));
  bookMission(host, transaction, mission, mission.ending ?? ending, createEmptyGradingResult(mission));
}
