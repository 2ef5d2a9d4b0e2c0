import { dirname, join, resolve } from 'node:path';
import { ServiceError } from '../common/errors.ts';
import { listDirectory, tryFileOperation, tryLstat } from '../filesystem/file-operations.ts';
import { findRepositoryAtRoot, type Repository, readPointerFile } from './git-runner.ts';
import { getCheckedOutBranch } from './repository.ts';

/** The file that marks each unfinished operation. Those that detach HEAD have the branch's name in it. */
const OPERATION_FILES = [
  { file: 'rebase-merge/head-name', operation: 'rebase' },
  { file: 'rebase-apply/head-name', operation: 'rebase' },
  { file: 'BISECT_START', operation: 'bisect' },
  { file: 'rebase-apply/applying', operation: 'git am' },
  { file: 'MERGE_HEAD', operation: 'merge' },
  { file: 'CHERRY_PICK_HEAD', operation: 'cherry-pick' },
  { file: 'REVERT_HEAD', operation: 'revert' },
];

export const getBranchRef = (branch: string): string => `refs/heads/${branch}`;

/** `repository` first, and then the main and linked worktrees that share its refs. */
function listCheckouts(repository: Repository): Repository[] {
  const { commonDir } = repository;
  const entriesDirectory = join(commonDir, 'worktrees');
  const linkedCheckouts = (tryFileOperation(() => listDirectory(entriesDirectory)) ?? []).flatMap((name) => {
    const gitDir = join(entriesDirectory, name);
    const pointer = readPointerFile(join(gitDir, 'gitdir'));
    const dotGit = pointer && resolve(gitDir, pointer);
    return dotGit && tryLstat(dotGit) ? { root: dirname(dotGit), gitDir, commonDir } : [];
  });
  const mainCheckout = findRepositoryAtRoot(dirname(commonDir));
  const isBare = /^\s*bare\s*=\s*true/m.test(readPointerFile(join(commonDir, 'config')) ?? '');
  return [repository, ...(mainCheckout?.gitDir === commonDir && !isBare ? [mainCheckout] : []), ...linkedCheckouts];
}

/** The checkout that has `branch`, or null. Throws if one is in the middle of an operation on that branch. */
export function findBranchCheckout(repository: Repository, branch: string): Repository | null {
  let branchCheckout: Repository | null = null;
  for (const checkout of listCheckouts(repository)) {
    const hasBranch = getCheckedOutBranch(checkout) === branch;
    if (hasBranch) branchCheckout ??= checkout;
    for (const { file, operation } of OPERATION_FILES) {
      const content = readPointerFile(join(checkout.gitDir, file));
      if (content === null || !(hasBranch || content === branch || content === getBranchRef(branch))) continue;
      const message = `The branch ${branch} cannot be changed: ${checkout.root} is in the middle of a ${operation}.`;
      throw new ServiceError('conflict', 'checkout-busy', message, `Finish or abort the ${operation}, and try again.`);
    }
  }
  return branchCheckout;
}
