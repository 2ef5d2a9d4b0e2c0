import { ServiceError } from '../../common/errors.ts';
import { listSettingChanges, selectApprovableSettings } from '../../config/repository/trust-policy.ts';
import type { Registry } from '../../domain/events/registry.ts';
import { CONFIG_FILE_NAME } from '../../domain/mission/repository-config.ts';
import { type CallerRequest, findEventByIdempotencyKey } from '../caller-request.ts';
import type { CoordinatorContext } from '../context.ts';
import { readRepositoryFile } from '../missions/repository-settings.ts';
import { resolveWorkspace } from '../missions/workspace-location.ts';

function readWorkspaceFile(coordinator: CoordinatorContext, requestedPath: string) {
  const { workspace, place } = resolveWorkspace(coordinator, 'trust', requestedPath);
  if (place === 'desk') return readRepositoryFile(coordinator, workspace);
  const message = `Only a worker has the workspace ${workspace}, so its ${CONFIG_FILE_NAME} cannot be read.`;
  throw new ServiceError(
    'invalid',
    'bad-workspace',
    message,
    "Check the repository out at that path on the coordinator's host.",
  );
}

function buildTrustStatus(registry: Registry, { root, hash, settings }: ReturnType<typeof readWorkspaceFile>) {
  const approval = registry.configApprovals.get(root);
  return {
    root,
    hash,
    changes: listSettingChanges(settings, approval?.settings ?? {}),
    approval: approval ? { by: approval.by, at: approval.at, settings: approval.settings } : null,
  };
}

export const getTrustStatus = (coordinator: CoordinatorContext, workspace: string) =>
  buildTrustStatus(coordinator.blotter.activeState.registry, readWorkspaceFile(coordinator, workspace));

/** Approves the `xmesh.toml` that applies to `workspace`, if its text still has `hash`. Returns what that changed. */
export function approveConfig(
  coordinator: CoordinatorContext,
  request: CallerRequest,
  { workspace, hash }: { workspace: string; hash: string | null },
) {
  const file = readWorkspaceFile(coordinator, workspace);
  return coordinator.blotter.commit(async (transaction) => {
    const status = buildTrustStatus(transaction.registry, file);
    if (await findEventByIdempotencyKey(transaction, request)) return { ...status, changes: [] };
    if (file.hash !== hash) {
      const message = `${file.root}/${CONFIG_FILE_NAME} does not have the hash ${hash}, so nothing was approved.`;
      throw new ServiceError('conflict', 'config-changed', message, 'Review the difference again: xmesh trust');
    }
    if (status.changes.length === 0) return status;
    const settings = selectApprovableSettings(file.settings);
    transaction.append(
      null,
      { kind: 'config-approval', root: file.root, hash, settings, by: request.caller.name },
      request.id,
    );
    return { ...buildTrustStatus(transaction.registry, file), changes: status.changes };
  });
}
