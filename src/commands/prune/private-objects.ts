import { rmSync } from 'node:fs';
import { relative } from 'node:path';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { listEntries, measureDiskUsage } from '../../filesystem/disk-usage.ts';
import { tryLstat } from '../../filesystem/file-operations.ts';
import { type ExtendedRepository, withCheckout } from '../../git/checkout.ts';
import { findRepository } from '../../git/git-runner.ts';
import type { PruneRun } from './prune-run.ts';

const LOOSE_OBJECT_PATH = /^[0-9a-f]{2}\/[0-9a-f]{38,62}$/;

/** The paths of the loose objects in `directory`, by hash. */
const listLooseObjects = (directory: string): [hash: string, path: string][] =>
  listEntries(directory)
    .flatMap(listEntries)
    .filter((path) => LOOSE_OBJECT_PATH.test(relative(directory, path)))
    .map((path) => [relative(directory, path).replace('/', ''), path]);

async function pruneObjectDirectory(run: PruneRun, repository: ExtendedRepository): Promise<void> {
  const [directory] = repository.privateObjectDirectories;
  // Git updates the mtime of an object that it would write again, so this also protects an offer in progress.
  const isExpired = (path: string) => (tryLstat(path)?.mtimeMs ?? run.cutoffMs) < run.cutoffMs;
  const unreachableObjects = new Map<string, string>();
  const roots = [...run.plan.retainedCommits];
  const yielder = createEventLoopYielder();
  for (const [hash, path] of listLooseObjects(directory)) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    if (isExpired(path)) unreachableObjects.set(hash, path);
    else roots.push(hash);
  }
  if (unreachableObjects.size === 0) return;
  await withCheckout(repository, repository.root, ({ git }) =>
    git(['rev-list', '--objects', '--no-object-names', '--missing=allow-any', '--ignore-missing', '--stdin'], {
      input: roots.map((hash) => `${hash}\n`).join(''),
      onLine: (hash) => unreachableObjects.delete(hash),
    }),
  );
  const paths = [...unreachableObjects.values()];
  if (paths.length === 0) return;
  const { byteCount } = await measureDiskUsage(paths);
  await run.removeItem(
    { kind: 'snapshot', name: `${paths.length} object(s) of ${repository.root}`, byteCount },
    async () => {
      // An object that was used again during the walk may refer to the others. No `await` may follow this test.
      if (!paths.every(isExpired)) return false;
      for (const path of paths) rmSync(path);
      return true;
    },
  );
}

/** Removes the expired objects of uncommitted files that no retained commit and no recent object refers to. */
export async function prunePrivateObjects(run: PruneRun): Promise<void> {
  // The hosts of a cluster share these directories, and one host cannot tell what another is writing.
  if (run.host.blotter.isShared) return;
  const workspaces = new Set(
    [...run.plan.records.values()].flatMap(({ commits, workspace }) => (commits.length > 0 ? workspace : [])),
  );
  const repositories = new Map(
    [...workspaces]
      .flatMap((workspace) => findRepository(workspace) ?? [])
      .map((repository) => [repository.commonDir, repository]),
  );
  for (const repository of repositories.values()) {
    await run.runStep(`the snapshots of ${repository.root}`, () =>
      pruneObjectDirectory(run, run.host.workingCopies.extendRepository(repository)),
    );
  }
}
