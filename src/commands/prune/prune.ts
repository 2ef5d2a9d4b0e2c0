import { createNewestRange } from '../../blotter/read/queries.ts';
import { createKeyedMutex } from '../../common/concurrency/keyed-mutex.ts';
import { getErrorMessage } from '../../common/errors.ts';
import type { PrunedItem } from '../../domain/retention/pruned-item.ts';
import { planRetention, type RetentionRecord, toRetentionRecord } from '../../domain/retention/retention-plan.ts';
import type { HostContext } from '../context.ts';
import { pruneBranches } from './branches.ts';
import { pruneCaches } from './caches.ts';
import { prunePrivateObjects } from './private-objects.ts';
import type { PruneRun, PruneSettings } from './prune-run.ts';
import { pruneUndoData } from './undo-data.ts';

const MISSIONS_PER_BATCH = 200;

type PruneResult = { dryRun: boolean; removed: PrunedItem[]; freedBytes: number; warnings: string[] };
export type Pruner = (dryRun: boolean) => Promise<PruneResult>;

async function readRetentionRecords({ blotter }: HostContext): Promise<RetentionRecord[]> {
  const records: RetentionRecord[] = [];
  for (const range = createNewestRange(MISSIONS_PER_BATCH); ; ) {
    const missions = await blotter.queries.listMissions({}, range);
    const oldestMission = missions.at(-1);
    if (!oldestMission) return records;
    records.push(...missions.map(toRetentionRecord));
    range.before = oldestMission.seq;
  }
}

async function pruneHost(host: HostContext, settings: PruneSettings, dryRun: boolean): Promise<PruneResult> {
  const cutoffMs = Date.now() - settings.maxAgeMs;
  const removed: PrunedItem[] = [];
  const warnings: string[] = [];
  const run: PruneRun = {
    ...settings,
    host,
    cutoffMs,
    warnings,
    plan: planRetention(await readRetentionRecords(host), new Date(cutoffMs).toISOString()),
    async runStep(subject, step) {
      await step().catch((error: unknown) => warnings.push(`Kept ${subject}: ${getErrorMessage(error)}`));
    },
    async removeItem(item, remove) {
      let isRemoved = dryRun;
      if (!dryRun) {
        await run.runStep(item.name, async () => {
          isRemoved = (await remove()) !== false;
        });
      }
      if (isRemoved) removed.push(item);
      return isRemoved;
    },
  };
  // Only the coordinator lands missions.
  if (host.blotter.activeState.registry.founder?.node === host.identity.nodeId) await pruneBranches(run);
  await run.runStep('undo data', () => pruneUndoData(run));
  await prunePrivateObjects(run);
  await run.runStep('caches', () => pruneCaches(run));
  return { dryRun, removed, freedBytes: removed.reduce((sum, { byteCount }) => sum + byteCount, 0), warnings };
}

/** Returns the function that cleans up this host. Its calls run one at a time. */
export function createPruner(host: HostContext, settings: PruneSettings): Pruner {
  const runExclusively = createKeyedMutex();
  return (dryRun) => runExclusively(settings.storeDirectory, () => pruneHost(host, settings, dryRun));
}
