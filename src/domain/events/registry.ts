import { getAccountId } from '../budget/budget.ts';
import type { Dispatch } from '../mission/mission.ts';
import type { BlotterEvent, EventPayload } from './events.ts';
import { toEventPayload } from './mission-reducer.ts';

export type RegisteredHost = EventPayload<'host'> & { id: string };

/** The deployment-wide state: the result of applying the events that belong to no mission. */
export type Registry = {
  /** The author of the first event. Its key is the deployment key. */
  founder: { node: string; team: string; at: string } | null;
  hosts: ReadonlyMap<string, RegisteredHost>;
  nodes: ReadonlyMap<string, EventPayload<'node'>>;
  rooms: ReadonlyMap<string, EventPayload<'room'> & { at: string }>;
  credentials: ReadonlyMap<string, EventPayload<'credential'> & { at: string }>;
  /** Who revoked each credential that has not been minted again. */
  revokedBy: ReadonlyMap<string, string>;
  /** The expiry time of each revoked session token, by its digest. Expired entries are dropped at the next revocation. */
  revokedSessions: ReadonlyMap<string, string>;
  /** By the page's seq. */
  pageNotes: ReadonlyMap<number, { text: string; by: string }>;
  standingGrants: readonly EventPayload<'standing-grant'>[];
  /** The latest approval of each repository's `xmesh.toml`, by the repository's root. */
  configApprovals: ReadonlyMap<string, EventPayload<'config-approval'> & { at: string }>;
  pauses: ReadonlyMap<string, EventPayload<'pause'>>;
  tripped: ReadonlyMap<string, EventPayload<'budget'>>;
  openProbes: readonly Dispatch[];
};

export const EMPTY_REGISTRY: Registry = {
  founder: null,
  hosts: new Map(),
  nodes: new Map(),
  rooms: new Map(),
  credentials: new Map(),
  revokedBy: new Map(),
  revokedSessions: new Map(),
  pageNotes: new Map(),
  standingGrants: [],
  configApprovals: new Map(),
  pauses: new Map(),
  tripped: new Map(),
  openProbes: [],
};

/** A pause is per host and vendor, because logins and quotas are. */
export const getPauseId = (host: string, vendor: string): string => `${host} ${vendor}`;

/** A pause for a rate limit expires at `until`, without an event. */
export const isPauseActive = ({ until }: EventPayload<'pause'>, nowMs: number): boolean =>
  until === null || Date.parse(until) > nowMs;

function copyWithEntry<Value>(map: ReadonlyMap<string, Value>, key: string, value: Value | null): Map<string, Value> {
  const copy = new Map(map);
  if (value === null) copy.delete(key);
  else copy.set(key, value);
  return copy;
}

export function applyRegistryEvent(registry: Registry, event: BlotterEvent): Registry {
  return { ...registry, ...computeRegistryChanges(registry, event) };
}

function computeRegistryChanges(registry: Registry, { seq, at, node, body }: BlotterEvent): Partial<Registry> {
  switch (body.kind) {
    case 'host':
      return {
        founder: registry.founder ?? (body.team === null ? null : { node, team: body.team, at }),
        hosts: copyWithEntry(registry.hosts, node, { ...toEventPayload(body), id: node }),
      };
    case 'node':
      return { nodes: copyWithEntry(registry.nodes, body.nodeId, toEventPayload(body)) };
    case 'room':
      return { rooms: copyWithEntry(registry.rooms, body.name, { ...toEventPayload(body), at }) };
    case 'credential':
      // Only an event signed with the deployment key can create a credential.
      if (node !== registry.founder?.node) return {};
      return {
        credentials: copyWithEntry(registry.credentials, body.name, { ...toEventPayload(body), at }),
        revokedBy: copyWithEntry(registry.revokedBy, body.name, null),
      };
    case 'revocation':
      return {
        credentials: copyWithEntry(registry.credentials, body.name, null),
        revokedBy: copyWithEntry(registry.revokedBy, body.name, body.by),
      };
    case 'session-revocation': {
      if (node !== registry.founder?.node) return {};
      const unexpired = [...registry.revokedSessions].filter(([, until]) => until > at);
      return { revokedSessions: new Map(unexpired).set(body.digest, body.until) };
    }
    case 'note':
      if (body.page === undefined || node !== registry.founder?.node) return {};
      return { pageNotes: new Map(registry.pageNotes).set(body.page, { text: body.text, by: body.by }) };
    case 'standing-grant':
      return { standingGrants: [...registry.standingGrants, toEventPayload(body)] };
    case 'config-approval':
      if (node !== registry.founder?.node) return {};
      return { configApprovals: copyWithEntry(registry.configApprovals, body.root, { ...toEventPayload(body), at }) };
    case 'pause':
    case 'unpause':
      return {
        pauses: copyWithEntry(
          registry.pauses,
          getPauseId(body.host, body.vendor),
          body.kind === 'pause' ? toEventPayload(body) : null,
        ),
      };
    case 'budget':
      return {
        tripped: copyWithEntry(registry.tripped, getAccountId(body), body.tripped ? toEventPayload(body) : null),
      };
    case 'dispatch-opened':
      return {
        openProbes: [...registry.openProbes, { ...toEventPayload(body), id: seq, at, session: null, closing: null }],
      };
    case 'dispatch-closed':
      return { openProbes: registry.openProbes.filter(({ id }) => id !== body.dispatch) };
    default:
      return {};
  }
}
