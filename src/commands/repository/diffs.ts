import { ServiceError } from '../../common/errors.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { combineTrySnapshots, type SnapshotFile } from '../../domain/mission/snapshot-file.ts';
import { formatPatch, GIT_MODES } from '../../workspace/snapshot/patch.ts';
import type { HostContext } from '../context.ts';

type BlotterReader = HostContext['blotter']['queries'];

const MAX_COMBINED_TRIES = 50;

export const readMissionDiff = async (queries: BlotterReader, { booking }: Mission): Promise<string> =>
  booking?.diff ? queries.getBlobText(booking.diff) : '';

/** A replay delivers its earlier tries' changes too. Returns up to `limit` of those tries, newest first. */
async function listEarlierTries(queries: BlotterReader, mission: Mission, limit: number): Promise<Mission[]> {
  const tries: Mission[] = [];
  let { offer } = mission;
  while (offer.parent && offer.inherited.length > 0 && tries.length < limit) {
    const parent = await queries.findMission(offer.parent);
    if (!parent) break;
    tries.push(parent);
    offer = parent.offer;
  }
  return tries;
}

export async function readEarlierDiffs(queries: BlotterReader, mission: Mission, limit: number) {
  const tries = await listEarlierTries(queries, mission, limit);
  return Promise.all(
    tries.map(async (earlierTry) => ({ key: earlierTry.key, diff: await readMissionDiff(queries, earlierTry) })),
  );
}

/** The files that a mission delivers, its earlier tries' included. */
export async function listDeliveredFiles(queries: BlotterReader, mission: Mission): Promise<SnapshotFile[]> {
  const tries = [mission, ...(await listEarlierTries(queries, mission, MAX_COMBINED_TRIES))].reverse();
  return combineTrySnapshots(
    tries.map(({ booking, undoneAt, key }) => (undoneAt && key !== mission.key ? [] : (booking?.files ?? []))),
  );
}

/** One delivered file: its whole diff as text, and its content before and after in base64, where that is stored. */
export async function readDeliveredFile(queries: BlotterReader, mission: Mission, path: string) {
  const normalizedPath = path.replace(/^\.\//, '').normalize();
  const files = await listDeliveredFiles(queries, mission);
  const file =
    files.find((candidate) => candidate.path === path) ??
    files.find((candidate) => candidate.path.normalize() === normalizedPath);
  if (!file) {
    const message = `${mission.key} has booked no file at path ${JSON.stringify(path)}.`;
    throw new ServiceError(
      'missing',
      'no-such-file',
      message,
      'Give a path from its `changed` list, relative to the workspace.',
    );
  }
  const readContent = async (hash: string | null, isStored = false) =>
    hash && isStored ? Buffer.from(await queries.getBlob(hash)) : null;
  const [before, after] = await Promise.all([
    readContent(file.before, file.beforeStored),
    readContent(file.hash, file.stored),
  ]);
  const gitMode = GIT_MODES[file.type];
  const oldSide = file.change === 'added' ? null : { gitMode, content: before };
  const newSide = file.change === 'deleted' ? null : { gitMode, content: after };
  return {
    file,
    diff: file.change === 'unchanged' ? '' : formatPatch(file.path, oldSide, newSide, { forceText: true }),
    before: before?.toString('base64') ?? null,
    after: after?.toString('base64') ?? null,
  };
}
