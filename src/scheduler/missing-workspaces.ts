import { existsSync } from 'node:fs';
import type { BlotterTransaction } from '../blotter/write/transaction.ts';
import type { HostContext } from '../commands/context.ts';
import { isDeepReport, type Mission, type SlotAssignment } from '../domain/mission/mission.ts';
import { revokeSlot } from './slot-revocation.ts';

// XMESH_WORKSPACE is only the root of a worker's workspaces. The worker tests for each one when it is assigned.

const MAX_MISSING_WORKSPACES = 1000;

function updateMissingWorkspaces(
  { identity }: HostContext,
  transaction: BlotterTransaction,
  update: (missingPaths: string[]) => string[],
): void {
  const registeredHost = transaction.registry.hosts.get(identity.nodeId);
  if (!registeredHost) return;
  const { id: _id, lacks: missingPaths = [], ...payload } = registeredHost;
  const updatedPaths = update(missingPaths).slice(-MAX_MISSING_WORKSPACES);
  if (updatedPaths.join('\n') !== missingPaths.join('\n'))
    transaction.append(null, { kind: 'host', ...payload, lacks: updatedPaths });
}

/** Revokes `slot` if this worker does not have the mission's workspace. Returns whether it declined the mission. */
export async function declineIfWorkspaceMissing(
  host: HostContext,
  mission: Mission,
  slot: SlotAssignment,
): Promise<boolean> {
  const { blotter, identity } = host;
  const { key, offer, accept } = mission;
  const isCoordinator = blotter.activeState.registry.founder?.node === identity.nodeId;
  const isAcceptedByThisHost = accept?.host === identity.nodeId;
  if (isCoordinator || isAcceptedByThisHost || offer.place === 'own' || isDeepReport(mission)) return false;
  if (existsSync(offer.workspace)) return false;
  await blotter.commit(async (transaction) => {
    updateMissingWorkspaces(host, transaction, (missingPaths) => [...new Set([...missingPaths, offer.workspace])]);
    const current = transaction.getCachedMission(key);
    if (current?.grants.some(({ id }) => id === slot.id))
      await revokeSlot(host, transaction, current, slot, 'its host does not have the workspace');
  });
  return true;
}

/** Removes the workspaces that now exist from this worker's `lacks` list. */
export async function refreshMissingWorkspaces(host: HostContext): Promise<void> {
  const { blotter, identity } = host;
  if (!blotter.activeState.registry.hosts.get(identity.nodeId)?.lacks?.some(existsSync)) return;
  await blotter.commit((transaction) =>
    updateMissingWorkspaces(host, transaction, (missingPaths) => missingPaths.filter((path) => !existsSync(path))),
  );
}
