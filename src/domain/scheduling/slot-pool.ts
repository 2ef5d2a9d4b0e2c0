import type { EventPayload } from '../events/events.ts';
import { getPauseId, isPauseActive } from '../events/registry.ts';
import { DOER_ROLE, type Mission } from '../mission/mission.ts';
import type { SchedulableHost } from './host-selection.ts';

interface SlotPoolInput {
  missions: readonly Mission[];
  hosts: readonly SchedulableHost[];
  pauses: ReadonlyMap<string, EventPayload<'pause'>>;
  nowMs: number;
}

/** `untilMs` is null for a pause that has no expiry time, such as a failed login. */
type HostPause = { reason: string; untilMs: number | null };

/** The free slots of each host during one scheduling pass. Doers and reviewers have separate slots. */
export interface SlotPool {
  hasFreeSlot(role: string): boolean;
  /** The active pause of the mind that `host` uses for `role`. */
  findHostPause(host: SchedulableHost, role: string): HostPause | null;
  /** The pause that ends first, if all of `eligibleHosts` are paused. */
  findBlockingPause(eligibleHosts: readonly SchedulableHost[], role: string): HostPause | null;
  /** The unpaused host with the most free slots, if any has one. */
  findLeastBusyHost(eligibleHosts: readonly SchedulableHost[], role: string): SchedulableHost | undefined;
  occupySlot(hostId: string, role: string): void;
}

const toMindRole = (role: string) => (role === DOER_ROLE ? 'doer' : 'critic');
const getPauseEndMs = ({ untilMs }: HostPause): number => untilMs ?? Number.MAX_VALUE;

export function createSlotPool({ missions, hosts, pauses, nowMs }: SlotPoolInput): SlotPool {
  const freeSlotCounts = {
    doer: new Map(hosts.map((host) => [host.id, host.slots])),
    critic: new Map(hosts.map((host) => [host.id, host.slots])),
  };
  const countFreeSlots = (hostId: string, role: string) => freeSlotCounts[toMindRole(role)].get(hostId) ?? 0;

  function occupySlot(hostId: string, role: string): void {
    freeSlotCounts[toMindRole(role)].set(hostId, countFreeSlots(hostId, role) - 1);
  }

  function findHostPause(host: SchedulableHost, role: string): HostPause | null {
    const pause = pauses.get(getPauseId(host.id, host[toMindRole(role)]?.kind ?? ''));
    if (!pause || !isPauseActive(pause, nowMs)) return null;
    return { reason: pause.reason, untilMs: pause.until === null ? null : Date.parse(pause.until) };
  }

  for (const mission of missions) {
    for (const slot of mission.grants) occupySlot(slot.host, slot.seat);
  }

  return {
    occupySlot,
    findHostPause,
    hasFreeSlot: (role) => hosts.some((host) => host.open && countFreeSlots(host.id, role) > 0),
    findBlockingPause(eligibleHosts, role) {
      if (pauses.size === 0) return null;
      const activePauses = eligibleHosts.flatMap((host) => findHostPause(host, role) ?? []);
      if (activePauses.length < eligibleHosts.length) return null;
      return activePauses.sort((left, right) => getPauseEndMs(left) - getPauseEndMs(right))[0] ?? null;
    },
    findLeastBusyHost: (eligibleHosts, role) =>
      eligibleHosts
        .filter((host) => countFreeSlots(host.id, role) > 0 && !findHostPause(host, role))
        .sort((left, right) => countFreeSlots(right.id, role) - countFreeSlots(left.id, role))[0],
  };
}
