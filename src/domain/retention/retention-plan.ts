import { getMissionLists, getMissionOutcome } from '../events/projection.ts';
import { getLanding, isApplied, isSuperseded } from '../landing/landing-state.ts';
import type { Mission } from '../mission/mission.ts';
import { isMissionActive } from '../settlement/matching.ts';

/** Whether `mission` is open, ready or queued to land, or waits for a person. */
function isUnresolved(mission: Mission): boolean {
  const isProvisionalBreak = !mission.settlement && getMissionOutcome(mission) === 'break' && !isSuperseded(mission);
  return isMissionActive(mission) || isProvisionalBreak || getMissionLists(mission).some((list) => list !== 'applied');
}

/** The fields of a mission that clean-up reads. It holds one record for every mission in memory. */
export function toRetentionRecord(mission: Mission) {
  const { key, offer, accept, unblocked, booking, landing, mergedAt } = mission;
  const landed = getLanding(mission)?.state === 'landed' ? (landing ?? null) : null;
  const seedCommits = [offer.seed?.base, offer.seed?.commit];
  return {
    key,
    workspace: offer.workspace,
    targetBranch: offer.targetBranch ?? null,
    parent: offer.parent,
    after: offer.after,
    isUnresolved: isUnresolved(mission),
    isSuperseded: isSuperseded(mission),
    landed,
    appliedAt: isApplied(mission) ? (landed?.at ?? mergedAt) : null,
    bookedCommit: booking?.commit ?? null,
    commits: [offer.base, offer.origin, unblocked?.base, accept?.base, booking?.commit, ...seedCommits].flatMap(
      (commit) => commit ?? [],
    ),
    outputHashes: (booking?.checks ?? []).flatMap(({ outputLog }) => outputLog?.hash ?? []),
  };
}
export type RetentionRecord = ReturnType<typeof toRetentionRecord>;

/** A landed mission, and those of its tries, itself included, whose refs nothing else needs. */
export type LandedTries = {
  landed: NonNullable<RetentionRecord['landed']>;
  workspace: string;
  tries: RetentionRecord[];
};

export interface RetentionPlan {
  records: ReadonlyMap<string, RetentionRecord>;
  /** The unresolved missions, with all their earlier tries and predecessors. Nothing of theirs is removed. */
  protectedRecords: ReadonlySet<RetentionRecord>;
  landedTries: LandedTries[];
  /** The commits of every mission but those that were landed or merged before the cutoff, and their earlier tries. */
  retainedCommits: string[];
}

/** `cutoff` is the ISO 8601 time before which data has expired. */
export function planRetention(allRecords: readonly RetentionRecord[], cutoff: string): RetentionPlan {
  const records = new Map(allRecords.map((record) => [record.key, record]));
  const protectedRecords = new Set(allRecords.filter((record) => record.isUnresolved));
  // Iteration also visits the entries that it adds.
  for (const { parent, after } of protectedRecords) {
    for (const ancestor of [parent, after].flatMap((key) => records.get(key ?? '') ?? []))
      protectedRecords.add(ancestor);
  }

  function listReleasedTries(record: RetentionRecord): RetentionRecord[] {
    if (protectedRecords.has(record)) return [];
    const parent = records.get(record.parent ?? '');
    const isEarlierTry = parent?.isSuperseded && parent.workspace === record.workspace && !parent.appliedAt;
    return [record, ...(isEarlierTry ? listReleasedTries(parent) : [])];
  }

  const expiredRecords = new Set(
    allRecords.filter(({ appliedAt }) => appliedAt && appliedAt < cutoff).flatMap(listReleasedTries),
  );
  return {
    records,
    protectedRecords,
    landedTries: allRecords.flatMap((record) =>
      record.landed ? { landed: record.landed, workspace: record.workspace, tries: listReleasedTries(record) } : [],
    ),
    retainedCommits: [...new Set(allRecords.flatMap((record) => (expiredRecords.has(record) ? [] : record.commits)))],
  };
}
