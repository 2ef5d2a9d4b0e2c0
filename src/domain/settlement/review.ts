import { isDelivery, type Mission, type Verdict } from '../mission/mission.ts';

export const CRITIC_ROLE = 'critic';
/** The role that objects to a change of a protected path, and to a delivery that its checks do not prove. */
export const HARNESS_ROLE = 'harness';
export const isJudgeVerdict = ({ seat: role }: Verdict): boolean => role.startsWith('judge:');

/** The reason of the harness's own objection, or null if it has none. */
export const findHarnessObjection = (verdicts: readonly Pick<Verdict, 'seat' | 'reason'>[]): string | null =>
  verdicts.find(({ seat: role }) => role === HARNESS_ROLE)?.reason ?? null;

export type ReviewSummary = {
  state: 'pending' | 'approved' | 'objected' | 'unstaffed' | Exclude<Verdict['verdict'], 'approve' | 'object'>;
  approvals: number;
  objections: Verdict[];
  /** The number of judges if their verdicts differ; otherwise 0. */
  split: number;
};

const findCurrentVerdict = (mission: Mission, role: string): Verdict | undefined =>
  mission.verdicts.find((verdict) => verdict.seat === role && verdict.round === mission.round?.n);

/** The reviewer roles that have no verdict in the current round. */
export const listPendingReviewers = (mission: Mission): string[] =>
  (mission.round?.reviewers ?? []).map(({ seat: role }) => role).filter((role) => !findCurrentVerdict(mission, role));

export const findCriticVerdict = (mission: Mission): Verdict | undefined => findCurrentVerdict(mission, CRITIC_ROLE);

const deduplicateBy = <Item>(items: Item[], getKey: (item: Item) => string): Item[] => {
  const seen = new Set<string>();
  return items.filter((item) => {
    const key = getKey(item);
    if (seen.has(key)) return false;
    seen.add(key);
    return true;
  });
};

/** Objections whose text differs only in whitespace or Unicode form count once. */
export const deduplicateObjections = (objections: Verdict[]): Verdict[] =>
  deduplicateBy(objections, ({ reason }) => reason.normalize().trim().replace(/\s+/g, ' '));

/** Aggregates the verdicts that count at settlement. An absence never counts as an approval (invariant 3). */
export function summarizeReview(mission: Mission): ReviewSummary {
  if (!isDelivery(mission)) {
    return { state: mission.booking ? 'unstaffed' : 'pending', approvals: 0, objections: [], split: 0 };
  }
  const validVerdicts = deduplicateBy(
    mission.verdicts.filter(
      ({ verdict, late, reviewer }) =>
        (verdict === 'approve' || verdict === 'object') && !late && reviewer !== mission.accept?.doer,
    ),
    ({ reviewer }) => reviewer,
  );
  const judgeVerdicts = validVerdicts.filter(isJudgeVerdict);
  const split = new Set(judgeVerdicts.map(({ verdict }) => verdict)).size > 1 ? judgeVerdicts.length : 0;
  const countedVerdicts = split ? validVerdicts.filter((verdict) => !isJudgeVerdict(verdict)) : validVerdicts;
  const approvals = countedVerdicts.filter(({ verdict }) => verdict === 'approve').length;
  const objections = deduplicateObjections(countedVerdicts.filter(({ verdict }) => verdict === 'object'));
  return { state: getReviewState(mission, approvals, objections.length), approvals, objections, split };
}

function getReviewState(mission: Mission, approvalCount: number, objectionCount: number): ReviewSummary['state'] {
  if (listPendingReviewers(mission).length > 0) return 'pending';
  if (objectionCount > 0) return 'objected';
  if (approvalCount > 0) return 'approved';
  const criticVerdict = findCriticVerdict(mission)?.verdict;
  if (criticVerdict === undefined) return 'unstaffed';
  // A critic's verdict is excluded above only if it came from the doer's own node.
  return criticVerdict === 'approve' || criticVerdict === 'object' ? 'unavailable' : criticVerdict;
}

/** Whether `mission` is booked and has no pending reviewer. */
export const isReviewed = (mission: Mission): boolean =>
  mission.booking !== null && listPendingReviewers(mission).length === 0;

export const isReviewAbsent = (state: ReviewSummary['state']): boolean =>
  state !== 'pending' && state !== 'approved' && state !== 'objected';

export const listLateObjections = (mission: Mission): Verdict[] =>
  mission.verdicts.filter(({ late, verdict }) => late && verdict === 'object');
