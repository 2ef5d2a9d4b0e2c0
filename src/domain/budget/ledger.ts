import type { EventOfKind, EventPayload } from '../events/events.ts';
import { type Dispatch, DOER_ROLE, isAgentTriggered, type Mission } from '../mission/mission.ts';
import { FLAT_ESTIMATE_MICRO_USD } from './budget.ts';
import { type Cost, sumCosts, toMicroUsd, UNKNOWN_COST, ZERO_COST } from './cost.ts';

export const MAX_ATTEMPTS = 3;
// Bounds the restarts of a doer that repeatedly crashes its host.
export const MAX_INTERRUPTIONS = 30;

export type DispatchResult = Omit<EventPayload<'dispatch-closed'>, 'dispatch' | 'charge'>;

/** The dispatches of `role` in the current round. */
export const listRoleDispatches = (mission: Mission, role: string): Dispatch[] =>
  mission.dispatches.filter((entry) => entry.seat === role && (role === DOER_ROLE || entry.round === mission.round?.n));

export const countDispatchesWithResult = (dispatches: readonly Dispatch[], result: DispatchResult['result']): number =>
  dispatches.filter(({ closing }) => closing?.result === result).length;

export const sumRunningMs = (dispatches: readonly Dispatch[]): number =>
  dispatches.reduce((total, { closing }) => total + (closing?.runningMs ?? 0), 0);

export const sumMeteredMicroUsd = (dispatches: readonly Dispatch[]): number =>
  dispatches.reduce((total, { closing }) => total + (closing?.meteredMicroUsd ?? 0), 0);

const sumDispatchCosts = (dispatches: readonly Dispatch[]): Cost =>
  sumCosts(dispatches.map(({ closing }) => closing?.cost ?? UNKNOWN_COST));

export const getFillCost = (mission: Mission): Cost =>
  mission.booking?.cost ?? sumDispatchCosts(mission.dispatches.filter(({ seat }) => seat === DOER_ROLE));
export const getReviewCost = (mission: Mission): Cost =>
  sumDispatchCosts(mission.dispatches.filter(({ seat }) => seat !== DOER_ROLE));

/** A reviewer's share of what remains of `agentMaxUsd`. Null (no cap) for an operator's mission or review round. */
export function computeReviewerCapMicroUsd(mission: Mission, role: string): number | null {
  const { offer, round } = mission;
  if (!isAgentTriggered(mission) || round?.n !== 1) return null;
  const remainingMicroUsd = toMicroUsd(offer.agentMaxUsd) - sumMeteredMicroUsd(listRoleDispatches(mission, DOER_ROLE));
  return Math.floor(remainingMicroUsd / round.reviewers.length) - sumMeteredMicroUsd(listRoleDispatches(mission, role));
}

/** The session that a retry on `host` resumes, and the cost that this session has already reported. */
export function findResumableSession(
  dispatches: readonly Dispatch[],
  host: string,
): { session: string; spent: Cost } | null {
  const lastDispatch = dispatches.findLast(({ closing }) => closing?.result !== 'refused');
  if (!lastDispatch?.session || lastDispatch.host !== host) return null;
  const reported = dispatches.filter(
    ({ session, closing }) => session === lastDispatch.session && closing?.cost.input != null,
  );
  return { session: lastDispatch.session, spent: sumDispatchCosts(reported) };
}

/** Builds the `dispatch-closed` event. For an agent-triggered mission, it charges the mission's budget account. */
export function buildDispatchClosedEvent(
  mission: Mission | null,
  dispatch: number,
  dispatchResult: DispatchResult,
): EventOfKind<'dispatch-closed'> {
  const isRefused = dispatchResult.result === 'refused';
  const cost = isRefused ? ZERO_COST : dispatchResult.cost;
  const account = mission && isAgentTriggered(mission) && !isRefused ? mission.account : null;
  const isRejectedBeforeWork = dispatchResult.result === 'turned-away' && !dispatchResult.worked;
  const microUsd = dispatchResult.meteredMicroUsd ?? (isRejectedBeforeWork ? 0 : FLAT_ESTIMATE_MICRO_USD);
  const charge = account && microUsd > 0 ? { ...account, microUsd } : null;
  return { kind: 'dispatch-closed', dispatch, ...dispatchResult, cost, charge };
}

/** The result of a dispatch whose job was lost. Its cost is unknown; only its last reported usage is known. */
export const buildInterruptedDispatchResult = (
  { session, reportedMicroUsd }: Dispatch,
  reason: string,
  runningMs: number,
): DispatchResult => ({
  result: 'interrupted',
  reason,
  cost: UNKNOWN_COST,
  session,
  models: [],
  runningMs,
  worked: true,
  meteredMicroUsd: reportedMicroUsd ?? null,
});

/** The public ledger entry: a projection of the `dispatch-opened` and `dispatch-closed` events. */
export function toLedgerEntry(
  task: string | null,
  { adapter, at, engine, model, role, round, session, closing }: Dispatch,
) {
  const cost = closing?.cost ?? UNKNOWN_COST;
  return {
    adapter,
    at,
    cost_usd: cost.usd,
    engine,
    failed: closing !== null && closing.result !== 'completed' && closing.result !== 'refused',
    model: closing?.models.at(-1) ?? model,
    refused: closing?.result === 'refused',
    role,
    round,
    session,
    task,
    tokens_in: cost.input,
    tokens_out: cost.output,
  };
}
