import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { foldHistory, type MissionHistory, scanHistories } from '../read/mission-histories.ts';
import { type MissionChange, updateProjections } from '../write/projections.ts';
import { storeProjectionVersion } from './projection-version.ts';

export const PROJECTION_TABLES = ['Mission', 'Word', 'Provisional', 'Listing', 'Tally'];

/** Rebuilds every projection from the events, and returns the mission count. `db` must be a transaction. */
export async function rebuildProjections(db: DatabaseClient): Promise<number> {
  for (const table of PROJECTION_TABLES) await db.$executeRawUnsafe(`DELETE FROM "${table}"`);
  let missionCount = 0;
  for await (const batch of scanHistories(db)) {
    await updateProjections(db, batch.map(toMissionChange));
    missionCount += batch.length;
  }
  await storeProjectionVersion(db);
  return missionCount;
}

function toMissionChange(history: MissionHistory): MissionChange {
  try {
    return { before: undefined, after: foldHistory(history) };
  } catch (error) {
    const message = `Nothing was rebuilt, since the events of ${history.key} are damaged: ${getErrorMessage(error)}`;
    throw new ServiceError('conflict', 'damaged-blotter', message, 'Restore a backup.', { cause: error });
  }
}
