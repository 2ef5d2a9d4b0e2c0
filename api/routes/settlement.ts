import { randomUUID } from 'node:crypto';
import type { StoredEvent } from '../../src/blotter/read/select-rows.ts';
import { decideCard, getCardId, revokeStandingGrant } from '../../src/commands/missions/approval-card.ts';
import { recordNote } from '../../src/commands/note.ts';
import { ServiceError } from '../../src/common/errors.ts';
import { routes } from '../../src/contract/routes.ts';
import { formatPageId, type Outcome } from '../../src/domain/events/events.ts';
import { formatCheckpoint } from '../../src/domain/events/hash-chain.ts';
import { toEventPayload } from '../../src/domain/events/mission-reducer.ts';
import type { Registry } from '../../src/domain/events/registry.ts';
import { listActiveStandingGrants } from '../../src/domain/events/standing-grants.ts';
import { buildHarnessGroups } from '../../src/domain/harness/harness-report.ts';
import { describeNetworkAccess } from '../../src/domain/mission/capability.ts';
import type { Mission } from '../../src/domain/mission/mission.ts';
import { END_OF_DAY_SUBJECT } from '../../src/domain/mission/signed-command.ts';
import { selectDoerKind } from '../../src/domain/scheduling/host-selection.ts';
import { matchBooking } from '../../src/domain/settlement/matching.ts';
import { getBreakReason } from '../../src/domain/settlement/preconditions.ts';
import { listHostsWithState } from '../../src/scheduler/scheduler.ts';
import { getAttentionStart, toAttentionItem } from '../attention.ts';
import type { ApiContext, RouteHandlers } from '../context.ts';
import { getSeq, paginateInMemory, readPaginated } from '../pagination.ts';
import { toQueueEntry } from '../views.ts';

function toPageView({ pageNotes }: Registry, event: StoredEvent | undefined, id: string) {
  if (event?.body.kind !== 'page')
    throw new ServiceError('missing', 'no-such-page', `There is no page ${id}.`, 'GET /api/eod lists them.');
  const note = pageNotes.get(event.seq) ?? null;
  return {
    id: formatPageId(event.seq),
    at: event.at,
    ...toEventPayload(event.body),
    note,
    checkpoint: formatCheckpoint(event),
  };
}

function listBreakActions({ key }: Mission) {
  const createAction = (route: 'rule' | 'replay', body: Record<string, string>) => ({
    method: 'POST' as const,
    path: routes[route].path.replace(':key', key),
    body,
  });
  return {
    validated: createAction('rule', { verdict: 'validated' }),
    dismissed: createAction('rule', { verdict: 'dismissed' }),
    replay: createAction('replay', {}),
  };
}

/** The routes for end of day, pages, breaks, approval cards and their reports. */
export function createSettlementHandlers(context: ApiContext) {
  const { coordinator } = context;
  const { queries, activeState } = coordinator.blotter;
  const parsePageSeq = (id: string) => Number(/^page-(\d{1,9})$/.exec(id)?.[1] ?? 0);
  const getPage = async (id: string) =>
    toPageView(activeState.registry, await queries.findEventBySeq(parsePageSeq(id)), id);

  async function listAttentionItems(limit: number) {
    const since = getAttentionStart();
    const [breaks, listedMissions] = await Promise.all([
      queries.listProvisionalBreaks(limit),
      queries.listMissionsNeedingAttention(since, limit),
    ]);
    return [
      ...breaks.map((mission) => ({
        ...toQueueEntry(mission, matchBooking(mission)?.reason),
        kind: 'provisional-break' as const,
      })),
      ...listedMissions.map(toAttentionItem),
    ];
  }

  return {
    async endOfDay({ request, body }) {
      const input = { naturalKey: request.id ?? `page:${randomUUID()}` };
      const seq = await context.sendCommand({ action: 'end-of-day', subject: END_OF_DAY_SUBJECT, request, input });
      await recordNote(coordinator, request, { action: 'end-of-day', page: seq }, body.note);
      await context.waitForRoomsConsumer();
      return getPage(formatPageId(seq));
    },
    page: ({ id }) => getPage(id),
    async pages({ query }) {
      const { items, next } = await readPaginated(query, (slice) => queries.listEventsByKind('page', slice), getSeq);
      return { pages: items.map((event) => toPageView(activeState.registry, event, '')), next };
    },
    async pageLines({ id, query }) {
      await getPage(id);
      const { items, next } = await readPaginated(
        query,
        (slice) => queries.listPageLines(parsePageSeq(id), slice),
        getSeq,
      );
      const lines = items.map(({ key, outcome, reason, payee }) => ({
        key,
        outcome: outcome as Outcome,
        reason,
        paid: payee !== null,
        payee,
      }));
      return { lines, next };
    },

    async breaks({ query }) {
      const { items, next } = await readPaginated(query, (slice) => queries.listMissionsInList('queue', slice), getSeq);
      const breaks = items.map((mission) => ({
        ...toQueueEntry(mission, getBreakReason(mission)),
        late: mission.queued === 'late',
        exits: listBreakActions(mission),
      }));
      return { breaks, next, attention: await listAttentionItems(query.limit) };
    },

    async approvals({ query }) {
      const { items, next } = await readPaginated(query, (slice) => queries.listMissionsInList('card', slice), getSeq);
      const approvals = items.map((mission) => ({
        ...toQueueEntry(mission, mission.booking?.reason),
        id: getCardId(mission),
        capability: mission.booking?.capability ?? '',
        access: describeNetworkAccess(mission.booking?.capability ?? ''),
        workspace: mission.offer.workspace,
      }));
      return { approvals, next };
    },
    decideCard: async ({ request, id, body }) => ({ replay: await decideCard(coordinator, request, id, body) }),
    async grants({ query }) {
      const { items, next } = await paginateInMemory(query, listActiveStandingGrants(activeState.registry));
      return { grants: items.map(({ revoked: _revoked, ...grant }) => grant), next };
    },
    revokeGrant: ({ request, id }) => revokeStandingGrant(coordinator, request, id).then(() => ({ id })),

    async harness() {
      const doerKind = selectDoerKind(listHostsWithState(activeState.registry, context.getHostState));
      const { stamp: current } = coordinator.harness.getCurrent(doerKind ?? 'command');
      return { current, groups: buildHarnessGroups(await queries.listCounters('harness'), current) };
    },

    async authority() {
      const authorityByNode = new Map(
        (await queries.listCounters('authority')).map(({ subject, value }) => [subject[0], value]),
      );
      const doers = [...activeState.registry.nodes.values()].filter(
        ({ name, role }) => role === 'seat' && name === 'doer',
      );
      return {
        nodes: doers.map(({ nodeId, name }) => ({ node: nodeId, name, authority: authorityByNode.get(nodeId) ?? 0 })),
      };
    },
  } satisfies Partial<RouteHandlers>;
}
