import { join } from '@prisma/client/runtime/client';
import { getErrorMessage } from '../../../common/errors.ts';
import { computeEvidenceHash } from '../../../domain/events/hash-chain.ts';
import { DOER_ROLE, type Mission } from '../../../domain/mission/mission.ts';
import type { DatabaseClient } from '../../database/connection.ts';
import { foldHistory, groupBy, type MissionHistory, scanHistories } from '../../read/mission-histories.ts';
import type { FaultReporter } from './faults.ts';
import { findInvariantViolation, findPageViolation } from './invariants.ts';
import { createProjectionCheck, type FoldedMission } from './projections.ts';

type StepRow = { mission: string; n: number; text: string };

/**
 * Folds every mission, checks its history against the invariants and its projections against the fold, and returns the
 * mission count.
 */
export async function checkMissions(
  db: DatabaseClient,
  chain: { missionEvents: number; pages: number[] },
  reportFault: FaultReporter,
  { checkProjections }: { checkProjections: boolean },
) {
  const projections = checkProjections ? createProjectionCheck(db, reportFault) : null;
  const counts = { missions: 0, events: 0, lines: 0, steps: 0 };
  for await (const batch of scanHistories(db)) {
    const steps = await db.$queryRaw<StepRow[]>`SELECT "mission", "n", "text" FROM "Step"
      WHERE "mission" IN (${join(batch.map(({ key }) => key))}) ORDER BY "mission", "n"`;
    const stepsByMission = groupBy(steps, ({ mission }) => mission);
    const reducedMissions = batch.flatMap((history) => checkHistory(history, chain.pages, reportFault) ?? []);
    for (const { mission } of reducedMissions) {
      if (!matchesBookedEvidence(mission, stepsByMission.get(mission.key) ?? []))
        reportFault(`the evidence of ${mission.key} does not match the hash in its booking`);
    }
    await projections?.checkBatch(reducedMissions);
    counts.missions += batch.length;
    counts.steps += steps.length;
    for (const { rows, line } of batch) {
      counts.events += rows.length;
      if (line) counts.lines += 1;
    }
  }
  await projections?.checkTotals();
  if (counts.events < chain.missionEvents) reportFault('some events belong to a mission that was never offered');
  if (counts.lines < (await db.pageLine.count()))
    reportFault('some page lines belong to a mission that was never offered');
  if (counts.steps < (await db.step.count())) reportFault('some evidence belongs to a mission that was never offered');
  return counts.missions;
}

function checkHistory(
  history: MissionHistory,
  pages: readonly number[],
  reportFault: FaultReporter,
): FoldedMission | null {
  const { key, line } = history;
  let afterLastEvent: Mission | undefined;
  try {
    const mission = foldHistory(history, (before, nextEvent) => {
      afterLastEvent = before;
      const pageViolation = findPageViolation(before, nextEvent?.seq ?? Infinity, line, pages);
      if (pageViolation) reportFault(`${key}: ${pageViolation}`);
      const violation =
        nextEvent && findInvariantViolation(before, nextEvent, line !== undefined && line.page < nextEvent.seq);
      if (violation) reportFault(`${key}, event ${nextEvent.seq}: ${violation}`);
    });
    return { mission, afterLastEvent: afterLastEvent ?? mission };
  } catch (error) {
    reportFault(`the events of ${key} cannot be folded: ${getErrorMessage(error)}`);
    return null;
  }
}

function matchesBookedEvidence({ booking, dispatches }: Mission, steps: readonly StepRow[]): boolean {
  if (!booking?.evidence) return true;
  // A disconnected host may store its doer's last steps after another host has booked the mission.
  const mayHaveLateSteps = dispatches.some(
    ({ seat: role, closing }) => role === DOER_ROLE && closing?.result === 'interrupted',
  );
  return (
    computeEvidenceHash(mayHaveLateSteps ? steps.slice(0, booking.evidence.steps) : steps) === booking.evidence.hash
  );
}
