import { basename } from 'node:path';
import { getErrorMessage } from '../../common/errors.ts';
import { formatPathList } from '../../common/paths/path-list.ts';
import { resolveSettings } from '../../config/repository/trust-policy.ts';
import { extractManifestHooks, isSensitivePath } from '../../domain/landing/sensitive-changes.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { SnapshotFile } from '../../domain/mission/snapshot-file.ts';
import { type CoordinatorContext, getMissionOrThrow } from '../context.ts';
import { findConfigRoot, loadRepositorySettings } from '../missions/repository-settings.ts';
import { appendLanding } from './land-batch.ts';
import { loadMissionList } from './landing-target.ts';
import { loadTries } from './lineage.ts';
import { excludeOlderSiblings, queueMissions } from './request-landing.ts';

export const AUTO_LANDER = 'end of day';

async function isSensitiveChange({ blotter }: CoordinatorContext, file: SnapshotFile): Promise<boolean> {
  if (file.change === 'unchanged') return false;
  if (basename(file.path) !== 'package.json') return isSensitivePath(file.path);
  if ((file.hash && !file.stored) || (file.before && !file.beforeStored)) return true;
  const readHooks = async (hash: string | null) =>
    extractManifestHooks(hash ? await blotter.queries.getBlobText(hash) : '{}');
  return isSensitivePath(file.path) || (await readHooks(file.before)) !== (await readHooks(file.hash));
}

/** Why end of day leaves `mission` to a person, or null if it lands it. */
export async function findManualReason(coordinator: CoordinatorContext, mission: Mission): Promise<string | null> {
  const { settings, approved } = loadRepositorySettings(coordinator, mission.offer.workspace);
  const { checks = [], land } = resolveSettings(settings, approved);
  if (!land?.auto) return '`land.auto` is no longer approved';
  if (checks.length === 0) return 'xmesh.toml has no `checks`';
  const tries = await loadTries(coordinator, mission);
  const agentTry = tries.find(({ offer }) => offer.trigger === 'agent' && !land?.agents?.includes(offer.by));
  if (agentTry) return `the agent ${agentTry.offer.by} offered it, and \`land.agents\` does not name that credential`;
  const sensitivePaths = new Set<string>();
  for (const file of tries.flatMap(({ booking }) => booking?.files ?? [])) {
    if (await isSensitiveChange(coordinator, file)) sensitivePaths.add(file.path);
  }
  return sensitivePaths.size > 0
    ? `it changes CI, hooks or package manager settings: ${formatPathList([...sensitivePaths])}`
    : null;
}

/** Queues what the end-of-day page `pageSeq` matched in the repositories whose approved settings have `land.auto`. */
export async function queueMatchedMissions(coordinator: CoordinatorContext, pageSeq: number): Promise<void> {
  const { blotter, redact } = coordinator;
  const approvals = blotter.activeState.registry.configApprovals;
  const autoRoots = [...approvals].flatMap(([root, { settings }]) =>
    resolveSettings({}, settings).land?.auto ? root : [],
  );
  if (autoRoots.length === 0) return;
  const matchedMissions = (await loadMissionList(coordinator, 'ready')).filter(
    ({ settlement, landing }) => settlement?.page === pageSeq && settlement.outcome === 'matched' && !landing,
  );
  const recordReason = (key: string, reason: string) =>
    blotter.commit(async (transaction) => {
      const mission = await getMissionOrThrow(transaction, key);
      const update = { state: 'ready', reason: redact(`end of day did not land it: ${reason}`) } as const;
      if (!mission.landing) appendLanding(transaction, mission, mission.offer.targetBranch ?? '', update);
    });
  for (const root of autoRoots) {
    const missions: Mission[] = [];
    const candidates = matchedMissions.filter(({ offer }) => findConfigRoot(offer.workspace) === root);
    for (const mission of await excludeOlderSiblings(coordinator, candidates)) {
      const reason = await findManualReason(coordinator, mission).catch(getErrorMessage);
      if (reason === null) missions.push(mission);
      else await recordReason(mission.key, reason);
    }
    await queueMissions(coordinator, missions, AUTO_LANDER).catch(async (error: unknown) => {
      for (const { key } of missions) await recordReason(key, getErrorMessage(error));
    });
  }
}
