import { isPathWithin } from '../../common/paths/containment.ts';
import type { RegisteredHost } from '../events/registry.ts';
import { DOER_ROLE, findSlotAssignment, hasDoerWorked, isDeepReport, type Mission } from '../mission/mission.ts';

/**
 * A host with its liveness. `open` is false if it has lost its lease or is draining. `recoverable` is true until its
 * lease and the margin have expired, for example while it or the coordinator restarts.
 */
export type SchedulableHost = RegisteredHost & { open: boolean; recoverable?: boolean };

export const isCoordinatorHost = (host: RegisteredHost): boolean => host.team !== null;

export function hasWorkspace(
  host: RegisteredHost,
  { place, workspace }: Pick<Mission['offer'], 'place' | 'workspace'>,
): boolean {
  if (place === 'own') return true;
  if (isCoordinatorHost(host)) return place === 'desk';
  return host.workspace !== null && isPathWithin(host.workspace, workspace) && !host.lacks?.includes(workspace);
}

const getCoordinatorDoerKind = (hosts: readonly RegisteredHost[]) =>
  hosts.find((host) => isCoordinatorHost(host) && host.doer)?.doer?.kind;
const getHostDoerKind = (hosts: readonly RegisteredHost[], hostId: string | null | undefined) =>
  hosts.find((host) => host.id === hostId)?.doer?.kind;

/**
 * The kind of mind that fills missions: the coordinator's, else a live worker's. Among live workers, the kind of the
 * newest started mission in `activeMissions` has priority, so a worker that reconnects does not change the kind in use;
 * then the order of registration decides. With no live worker, or no liveness in `hosts`, all registered hosts count.
 */
export function selectDoerKind(
  hosts: readonly (RegisteredHost & Partial<SchedulableHost>)[],
  activeMissions: readonly Mission[] = [],
) {
  const coordinatorKind = getCoordinatorDoerKind(hosts);
  if (coordinatorKind) return coordinatorKind;
  const doers = hosts.filter((host) => host.doer);
  const liveDoers = doers.filter((host) => host.slots > 0 && (host.open || host.recoverable));
  const candidateKinds = (liveDoers.length > 0 ? liveDoers : doers).map((host) => host.doer?.kind);
  const kindInUse = activeMissions
    .filter((mission) => !isDeepReport(mission))
    .map((mission) => getHostDoerKind(hosts, findSlotAssignment(mission, DOER_ROLE)?.host) ?? mission.accept?.mind.kind)
    .findLast((kind) => candidateKinds.includes(kind));
  return kindInUse ?? candidateKinds[0];
}

/** A mission that continues in its predecessor's directory can run only on that host, so it uses that host's kind. */
export function getMissionDoerKind(
  { offer, unblocked }: Mission,
  hosts: readonly RegisteredHost[],
  defaultKind?: string,
) {
  if (offer.place !== 'own' || !unblocked?.host) return defaultKind;
  return getCoordinatorDoerKind(hosts) ?? getHostDoerKind(hosts, unblocked.host) ?? defaultKind;
}

/** The hosts that can fill `mission`, whether or not they have a free slot. */
export function listEligibleDoerHosts(
  mission: Mission,
  hosts: readonly SchedulableHost[],
  kind: string | undefined,
): SchedulableHost[] {
  const { offer, accept, ending, unblocked } = mission;
  // Only the host that captured the baseline can compute the changes since.
  const isPinnedToHost =
    ending !== null || (hasDoerWorked(mission) && offer.isolation === 'none' && offer.place !== 'own');
  if (accept && isPinnedToHost) return hosts.filter((host) => host.open && host.id === accept.host);

  const eligibleHosts = hosts.filter(
    (host) =>
      host.open &&
      host.slots > 0 &&
      host.doer !== null &&
      host.sandbox &&
      (isDeepReport(mission) || (host.doer.kind === kind && hasWorkspace(host, offer))),
  );
  if (offer.place === 'own' && unblocked?.host) return eligibleHosts.filter((host) => host.id === unblocked.host);
  const parentHostId = offer.place === 'own' ? offer.host : null;
  const preferredHostId = hasDoerWorked(mission) ? accept?.host : parentHostId;
  const preferredHosts = eligibleHosts.filter((host) => host.id === preferredHostId);
  return preferredHosts.length > 0 ? preferredHosts : eligibleHosts;
}

export const isIndependentCritic = ({ critic }: RegisteredHost, { accept }: Mission): boolean =>
  critic !== null && critic.identity !== accept?.mind.identity;
