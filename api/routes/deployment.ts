import { approveConfig, getTrustStatus } from '../../src/commands/admin/config-approval.ts';
import { mintCredential, revokeCredential, revokeSession } from '../../src/commands/admin/credentials.ts';
import { registerJudge } from '../../src/commands/admin/judges.ts';
import { createStandingRoom } from '../../src/commands/admin/rooms.ts';
import type { CoordinatorContext } from '../../src/commands/context.ts';
import { ServiceError } from '../../src/common/errors.ts';
import { type MissionView, missionStatusSchema } from '../../src/contract/mission-view.ts';
import type { EventPayload } from '../../src/domain/events/events.ts';
import { isPauseActive } from '../../src/domain/events/registry.ts';
import type { ApiContext, RouteHandlers } from '../context.ts';
import { paginateInMemory } from '../pagination.ts';

const MAX_LESSONS_SHOWN = 20;

export async function countMissionsByStatus({
  blotter,
}: CoordinatorContext): Promise<Record<MissionView['status'], number>> {
  const counters = new Map(
    (await blotter.queries.listCounters('status')).map(({ subject, value }) => [subject[0], value]),
  );
  const counts = missionStatusSchema.options.map((status) => [status, counters.get(status) ?? 0]);
  return Object.fromEntries(counts);
}

const toMindView = (mind: EventPayload<'host'>['doer']) => mind && { kind: mind.kind, model: mind.model };

/** Handlers for health, sessions, deployment status, trust, rooms, nodes and credentials. */
export function createDeploymentHandlers(context: ApiContext) {
  const { coordinator, authenticator, endOfDayAt } = context;
  const { activeState } = coordinator.blotter;
  const toRoomView = (name: string) => ({
    name,
    charter: activeState.registry.rooms.get(name)?.charter ?? '',
    ...coordinator.mesh.rooms.describeLessons(name, MAX_LESSONS_SHOWN),
  });

  return {
    async health() {
      const healthError = await context.getHealthError();
      if (healthError)
        throw new ServiceError(
          'unavailable',
          'unhealthy',
          `Missions cannot run: ${healthError}.`,
          "See the service's log.",
        );
      return { ok: true, version: coordinator.version };
    },
    openSession({ body, isLocal }) {
      const label = body.agent === true ? 'agent' : body.agent;
      return authenticator.openSession(body.passcode, label ? coordinator.redact(label) : null, isLocal);
    },
    async revokeSession({ request, token = '' }) {
      const session = authenticator.findSession(token);
      if (session) await revokeSession(coordinator, request, session);
      return { revoked: session !== undefined };
    },
    stationLink: ({ request }) => ({ url: authenticator.createLoginLink(context.getBaseUrl(), request.caller.name) }),

    async desk({ request }) {
      const { hosts, pauses } = activeState.registry;
      const at = [endOfDayAt.hour, endOfDayAt.minute].map((field) => String(field).padStart(2, '0')).join(':');
      return {
        team: coordinator.team,
        version: coordinator.version,
        role: request.caller.role,
        workspace: coordinator.workspace,
        temporalUi: context.temporalUiUrl,
        sandbox: coordinator.sandbox.state,
        endOfDay: { at, timeZone: endOfDayAt.timeZone },
        hosts: [...hosts.values()].map(({ id, name, slots, doer, critic, workspace, lowDisk }) => ({
          name,
          open: context.getHostState(id) === 'open',
          slots,
          doer: toMindView(doer),
          critic: toMindView(critic),
          workspace,
          lowDisk: lowDisk ?? null,
        })),
        pauses: [...pauses.values()]
          .filter((pause) => isPauseActive(pause, Date.now()))
          .map((pause) => ({ ...pause, host: hosts.get(pause.host)?.name ?? pause.host })),
        counts: await countMissionsByStatus(coordinator),
      };
    },

    prune: ({ body }) => context.prune(body.dryRun ?? false),

    trust: ({ query }) => getTrustStatus(coordinator, query.workspace),
    approveConfig: ({ request, body }) => approveConfig(coordinator, request, body),

    async rooms({ query }) {
      const { items, next } = await paginateInMemory(query, activeState.registry.rooms.keys());
      return { rooms: items.map(toRoomView), next };
    },
    openRoom: ({ request, body }) => createStandingRoom(coordinator, request, body).then(() => toRoomView(body.name)),
    async nodes({ query }) {
      const { items, next } = await paginateInMemory(query, activeState.registry.nodes.values());
      return { nodes: items, next };
    },
    registerJudge: ({ body }) => registerJudge(coordinator, body),

    async credentials({ query }) {
      const { items, next } = await paginateInMemory(query, activeState.registry.credentials.values());
      return { credentials: items.map(({ name, role, budgetUsd, at }) => ({ name, role, budgetUsd, at })), next };
    },
    mintCredential: ({ request, body }) => mintCredential(coordinator, request, body),
    revokeCredential: ({ request, id }) => revokeCredential(coordinator, request, id).then(() => ({ name: id })),
  } satisfies Partial<RouteHandlers>;
}
