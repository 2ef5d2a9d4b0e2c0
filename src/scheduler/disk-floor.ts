import { statfsSync } from 'node:fs';
import type { HostContext } from '../commands/context.ts';
import { runPeriodically } from '../common/concurrency/run-periodically.ts';
import { formatByteCount } from '../common/text/byte-count.ts';
import { tryFileOperation } from '../filesystem/file-operations.ts';

const POLL_INTERVAL_MS = 1000;
const DEFAULT_FLOOR_BYTES = 1024 ** 3;
/** On a small file system, the default floor is this fraction of its size. */
const DEFAULT_FLOOR_FRACTION = 0.05;

/** `floorBytes` is null for the default. */
type DiskFloor = { directories: readonly string[]; floorBytes: number | null };

/** Describes the free space that the first directory below the floor needs. Undefined if there is none. */
function findDiskShortage({ directories, floorBytes }: DiskFloor): string | undefined {
  for (const directory of directories) {
    const stats = tryFileOperation(() => statfsSync(directory));
    // A file system with no size limit reports 0 blocks.
    if (!stats?.blocks) continue;
    const requiredBytes =
      floorBytes ?? Math.min(DEFAULT_FLOOR_BYTES, stats.blocks * stats.bsize * DEFAULT_FLOOR_FRACTION);
    if (stats.bavail * stats.bsize < requiredBytes)
      return `${formatByteCount(requiredBytes)} of free disk space (XMESH_MIN_FREE_MB) at ${directory}`;
  }
  return undefined;
}

/** Records on the blotter when this host falls below its floor of free disk space, and when it recovers. */
export async function startDiskMonitor(
  { blotter, identity, log }: HostContext,
  floor: DiskFloor,
  stopping: AbortSignal,
): Promise<void> {
  async function recordDiskShortage(): Promise<void> {
    const lowDisk = findDiskShortage(floor);
    if (lowDisk === blotter.activeState.registry.hosts.get(identity.nodeId)?.lowDisk) return;
    await blotter.commit((transaction) => {
      const registeredHost = transaction.registry.hosts.get(identity.nodeId);
      if (!registeredHost) return;
      const { id: _id, lowDisk: _lowDisk, ...payload } = registeredHost;
      transaction.append(null, { kind: 'host', ...payload, ...(lowDisk && { lowDisk }) });
    });
    if (lowDisk) log.warn({ required: lowDisk }, 'free disk space is below the floor, so no mission starts');
    else log.info({}, 'free disk space is above the floor again');
  }
  await recordDiskShortage();
  runPeriodically(POLL_INTERVAL_MS, stopping, recordDiskShortage);
}
