import { createNewestRange } from '../../blotter/read/queries.ts';
import { ServiceError } from '../../common/errors.ts';
import type { MissionListName } from '../../domain/events/projection.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { findRepository, type Repository } from '../../git/git-runner.ts';
import { getCheckedOutBranch, getRepositoryOrThrow } from '../../git/repository.ts';
import type { HostContext } from '../context.ts';

const PAGE_SIZE = 500;

export type LandingTarget = { repository: Repository; branch: string };

/** Identifies the queue of the mission's repository. Linked worktrees share their branches, and so their queue. */
export const getQueueId = ({ offer }: Mission): string => findRepository(offer.workspace)?.commonDir ?? offer.workspace;

/** An offer of format 1, or one on a detached HEAD, names no branch. It lands on the one that is checked out. */
export function getLandingTarget({ key, offer, landing }: Mission): LandingTarget {
  const repository = getRepositoryOrThrow(offer.workspace);
  const branch =
    offer.targetBranch ?? ((landing?.state === 'queued' && landing.branch) || getCheckedOutBranch(repository));
  if (branch) return { repository, branch };
  const message = `${key} has no branch to land on: the HEAD of ${repository.root} is detached.`;
  throw new ServiceError('conflict', 'detached-head', message, 'Check out a branch, and land it again.');
}

/** Every mission in `list`, oldest first. */
export async function loadMissionList({ blotter }: HostContext, list: MissionListName): Promise<Mission[]> {
  const missions: Mission[] = [];
  for (let range = createNewestRange(PAGE_SIZE); ; ) {
    const page = await blotter.queries.listMissionsInList(list, range);
    missions.push(...page);
    const oldest = page[PAGE_SIZE - 1];
    if (!oldest) return missions.reverse();
    range = { ...range, before: oldest.seq };
  }
}
