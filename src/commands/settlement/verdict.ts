import type { BlotterTransaction } from '../../blotter/write/transaction.ts';
import { ServiceError } from '../../common/errors.ts';
import type { EventPayload } from '../../domain/events/events.ts';
import { getMissionRoom, isDelivery, type Mission } from '../../domain/mission/mission.ts';
import type { Caller } from '../../domain/mission/offer.ts';
import { assertReviewableAgain } from '../../domain/settlement/preconditions.ts';
import { isJudgeVerdict, listPendingReviewers } from '../../domain/settlement/review.ts';
import { createMissionBlock, readJudgeVerdict } from '../../mesh/blocks/mission-blocks.ts';
import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import { type CoordinatorContext, getMissionOrThrow, type HostContext, registerNode } from '../context.ts';
import { storeCurrentHarness } from '../missions/current-harness.ts';

export type ReviewerVerdict = Pick<EventPayload<'verdict'>, 'verdict' | 'reason'>;

/** Records the verdict or absence of `role` in the current round. Does nothing unless that role is pending. */
export function recordVerdict(
  { mesh }: HostContext,
  transaction: BlotterTransaction,
  mission: Mission,
  role: string,
  { verdict, reason }: ReviewerVerdict,
): void {
  if (!mission.round || !listPendingReviewers(mission).includes(role)) return;
  const { key, round } = mission;
  const { identity } = mesh.getNode(role.replace(':', '-'));
  registerNode(transaction, identity);
  const block =
    verdict === 'approve' || verdict === 'object'
      ? createMissionBlock(identity, {
          step: 'verdict',
          mission: key,
          room: getMissionRoom(mission),
          at: transaction.nowMs,
          parents: [mission.block],
          focus: mission.offer.intent,
          issue: reason,
          commitment: verdict,
          data: { verdict, reason },
          nonce: `round ${round.n}`,
        })
      : null;
  const body = {
    kind: 'verdict',
    seat: role,
    round: round.n,
    reviewer: identity.nodeId,
    verdict,
    reason,
    late: false,
    block,
  } as const;
  transaction.append(key, body, `verdict:${key}:${round.n}:${role}`);
}

function assertMayDeliverVerdict({ registry }: BlotterTransaction, { name, role }: Caller): void {
  const isJudgeName = [...registry.nodes.values()].some(
    (node) => node.role === 'judge' && node.name.toLowerCase() === name,
  );
  if (role === 'operator' || (isJudgeName && registry.credentials.has(name))) return;
  throw new ServiceError(
    'forbidden',
    'operator-only',
    `Delivering a verdict requires role "operator" or a judge's credential; credential "${name}" has role "${role}".`,
    "An operator can mint an agent's credential with the judge's registered name: xmesh credentials mint <name>",
  );
}

/** Records a judge's signed verdict, as late if the mission is settled. Only a node's first verdict is recorded. */
export function recordJudgeVerdict(
  coordinator: CoordinatorContext,
  { caller }: CallerRequest,
  key: string,
  record: unknown,
): Promise<void> {
  return coordinator.blotter.commit(async (transaction) => {
    assertMayDeliverVerdict(transaction, caller);
    const mission = await getMissionOrThrow(transaction, key);
    if (!isDelivery(mission)) {
      throw new ServiceError(
        'invalid',
        'no-completion',
        `${key} has no completion record to judge.`,
        'Judge a delivered mission.',
      );
    }
    const findJudge = (nodeId: string) => {
      const node = transaction.registry.nodes.get(nodeId);
      return node?.role === 'judge' ? node : undefined;
    };
    const { block, nodeId, verdict, reason } = readJudgeVerdict(record, {
      judge: findJudge,
      completionKey: mission.block,
      room: getMissionRoom(mission),
    });
    if (
      mission.verdicts.some((existingVerdict) => isJudgeVerdict(existingVerdict) && existingVerdict.reviewer === nodeId)
    )
      return;
    const judgeRole = `judge:${findJudge(nodeId)?.name}`;
    const late = mission.settlement !== null;
    const body = {
      kind: 'verdict',
      seat: judgeRole,
      round: mission.round?.n ?? 1,
      reviewer: nodeId,
      verdict,
      late,
      block,
    } as const;
    transaction.append(key, { ...body, reason: coordinator.redact(reason) }, `verdict:${key}:${nodeId}`);
  });
}

export function requestReviewAgain(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  key: string,
): Promise<void> {
  return coordinator.blotter.commit(async (transaction) => {
    if (await findEventByIdempotencyKey(transaction, request)) return;
    const mission = await getMissionOrThrow(transaction, key);
    assertReviewableAgain(mission);
    const { reviewers } = storeCurrentHarness(coordinator, transaction, mission.accept?.mind.kind ?? 'command');
    if (reviewers.length === 0) {
      throw new ServiceError(
        'conflict',
        'unstaffed',
        'No critic is staffed: XMESH_MISSION_CRITIC is off.',
        'Start xmesh with XMESH_MISSION_CRITIC=1.',
      );
    }
    transaction.append(key, { kind: 'review-again', by: request.caller.name, reviewers }, request.id);
  });
}
