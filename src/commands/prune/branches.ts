import { join } from 'node:path';
import { MISSION_TRAILER } from '../../domain/landing/landing-message.ts';
import type { LandedTries, RetentionRecord } from '../../domain/retention/retention-plan.ts';
import { listEntries } from '../../filesystem/disk-usage.ts';
import { formatFillSubject } from '../../git/base-commit.ts';
import { createRepositoryGitRunner, findRepository, type Repository, readPointerFile } from '../../git/git-runner.ts';
import { getBranchName } from '../../git/mission-branch.ts';
import { getBaseRef, runRefUpdate } from '../../git/repository.ts';
import type { PruneRun } from './prune-run.ts';

const REF_FORMAT = '%(refname)%00%(objectname)%00%(worktreepath)%00%(committeremail)%00%(contents)%00%00';
const REF_RECORD = /([^\0]+)\0(\w+)\0([^\0]*)\0([^\0]*)\0([^\0]*)\0\0\n/g;
// During a rebase or a bisection HEAD is detached, and one of these files names the branch.
const DETACHED_BRANCH_FILES = ['rebase-merge/head-name', 'rebase-apply/head-name', 'BISECT_START'];

type MissionRef = { commit: string; isCheckedOut: boolean; committer: string; message: string };

async function readMissionRefs(repository: Repository): Promise<Map<string, MissionRef>> {
  const { commonDir } = repository;
  const detachedBranches = [commonDir, ...listEntries(join(commonDir, 'worktrees'))].flatMap((gitDirectory) =>
    DETACHED_BRANCH_FILES.flatMap((file) => readPointerFile(join(gitDirectory, file)) ?? []),
  );
  const prefixes = [`refs/heads/${getBranchName('')}`, getBaseRef('')];
  const output = await createRepositoryGitRunner(repository)(['for-each-ref', `--format=${REF_FORMAT}`, ...prefixes]);
  return new Map(
    [...output.matchAll(REF_RECORD)].map(([, name = '', commit = '', worktree, committer = '', message = '']) => {
      const isCheckedOut = Boolean(worktree) || detachedBranches.some((branch) => name.endsWith(branch));
      return [name, { commit, isCheckedOut, committer, message }];
    }),
  );
}

/** The tip of a mission that started from uncommitted files is not booked, so its committer and message identify it. */
const isOriginalTip = ({ key, bookedCommit }: RetentionRecord, { commit, committer, message }: MissionRef): boolean =>
  commit === bookedCommit ||
  (committer === '<xmesh@localhost>' &&
    message.split('\n').some((line) => line === formatFillSubject(key) || line === `${MISSION_TRAILER}: ${key}`));

/** False if the user has since rewritten or deleted the branch on which the mission landed. */
async function isStillLanded(repository: Repository, { commit, branch }: LandedTries['landed']): Promise<boolean> {
  if (!commit) return false;
  const args = ['rev-list', '--max-count=1', commit, `^refs/heads/${branch}`, '--'];
  return createRepositoryGitRunner(repository)(args).then(
    (output) => output === '',
    () => false,
  );
}

function findReasonToKeep(record: RetentionRecord, ref: MissionRef, isTarget: boolean): string | null {
  if (ref.isCheckedOut) return 'it is checked out';
  if (isTarget) return 'another mission lands on it';
  return isOriginalTip(record, ref) ? null : 'it has been moved';
}

async function pruneRepositoryBranches(run: PruneRun, repository: Repository, landings: readonly LandedTries[]) {
  const refs = await readMissionRefs(repository);
  const targetBranches = new Set([...run.plan.protectedRecords].map(({ targetBranch }) => targetBranch));
  for (const { landed, tries } of landings) {
    for (const record of tries) {
      const branch = getBranchName(record.key);
      for (const refName of [`refs/heads/${branch}`, getBaseRef(record.key)]) {
        const ref = refs.get(refName);
        if (!ref) continue;
        refs.delete(refName);
        const isBranch = refName.endsWith(branch);
        const name = `${isBranch ? branch : refName} in ${repository.root}`;
        const reason = (await isStillLanded(repository, landed))
          ? isBranch && findReasonToKeep(record, ref, targetBranches.has(branch))
          : `${landed.branch} does not contain the commit that landed`;
        // With the old value as its argument, the deletion fails if the ref has moved since it was read.
        const deleteRef = () => runRefUpdate(repository, ['update-ref', '--no-deref', '-d', refName, ref.commit]);
        if (reason) run.warnings.push(`Kept ${name}: ${reason}.`);
        else await run.removeItem({ kind: 'branch', name, byteCount: 0 }, deleteRef);
      }
    }
  }
}

/** Deletes the branches and base refs of landed missions, and of their earlier tries. */
export async function pruneBranches(run: PruneRun): Promise<void> {
  const landingsByDirectory = new Map<string, { repository: Repository; landings: LandedTries[] }>();
  for (const landing of run.plan.landedTries) {
    const repository = findRepository(landing.workspace);
    if (!repository) continue;
    const group = landingsByDirectory.get(repository.commonDir) ?? { repository, landings: [] };
    group.landings.push(landing);
    landingsByDirectory.set(repository.commonDir, group);
  }
  for (const { repository, landings } of landingsByDirectory.values())
    await run.runStep(`the branches of ${repository.root}`, () => pruneRepositoryBranches(run, repository, landings));
}
