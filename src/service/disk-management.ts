import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { HostContext } from '../commands/context.ts';
import { createPruner, type Pruner } from '../commands/prune/prune.ts';
import { runPeriodically } from '../common/concurrency/run-periodically.ts';
import { tryLstat } from '../filesystem/file-operations.ts';
import { startDiskMonitor } from '../scheduler/disk-floor.ts';
import { getStoreDirectory, type ProcessContext } from './host-setup.ts';

const PRUNE_INTERVAL_MS = 86_400_000;
const PRUNE_POLL_INTERVAL_MS = 600_000;

/** Starts a registered host's disk monitor and its daily clean-up. Returns the function that runs a clean-up now. */
export async function startDiskManagement(
  host: HostContext,
  { settings, root }: ProcessContext,
  stopping: AbortSignal,
): Promise<Pruner> {
  await startDiskMonitor(
    host,
    { directories: [root.state, root.missions], floorBytes: settings.minFreeBytes },
    stopping,
  );
  const prune = createPruner(host, { ...settings.retention, storeDirectory: getStoreDirectory(root) });
  // The marker's mtime keeps the daily interval across restarts.
  const markerPath = join(root.state, 'last-prune');
  runPeriodically(PRUNE_POLL_INTERVAL_MS, stopping, async () => {
    if (Date.now() - (tryLstat(markerPath)?.mtimeMs ?? 0) < PRUNE_INTERVAL_MS) return;
    try {
      const { removed, freedBytes, warnings } = await prune(false);
      host.log.info({ removedCount: removed.length, freedBytes, warnings }, 'the daily clean-up ran');
      writeFileSync(markerPath, new Date().toISOString());
    } catch (error) {
      host.log.warn({ error }, 'the daily clean-up failed');
    }
  });
  return prune;
}
