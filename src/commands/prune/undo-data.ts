import { writeFile } from 'node:fs/promises';
import { parse } from 'node:path';
import { listEntries, measureDiskUsage } from '../../filesystem/disk-usage.ts';
import { removeTree } from '../../filesystem/file-operations.ts';
import { getUndoDirectory, getUndoPaths } from '../../workspace/in-place/undo-paths.ts';
import type { PruneRun } from './prune-run.ts';

/** Removes expired undo data. It may be the only copy of a user's files, so no size limit applies to it. */
export async function pruneUndoData({ storeDirectory, plan, cutoffMs, removeItem }: PruneRun): Promise<void> {
  for (const key of new Set(listEntries(getUndoDirectory(storeDirectory)).map((path) => parse(path).name))) {
    const mission = plan.records.get(key);
    if (!mission || plan.protectedRecords.has(mission)) continue;
    const { record, copies, expiryMarker } = getUndoPaths(storeDirectory, key);
    const { byteCount, modifiedAtMs } = await measureDiskUsage([record, copies]);
    if (modifiedAtMs === 0 || modifiedAtMs >= cutoffMs) continue;
    await removeItem({ kind: 'undo-data', name: key, byteCount }, async () => {
      // The marker comes first, so that no undo uses a record whose copies are partly removed.
      await writeFile(expiryMarker, '');
      for (const path of [record, copies]) await removeTree(path);
    });
  }
}
