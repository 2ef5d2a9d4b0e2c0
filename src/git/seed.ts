import { join } from 'node:path';
import type { Seed } from '../domain/mission/offer.ts';
import { lstatWithin, removeTree } from '../filesystem/file-operations.ts';
import { applyChange } from './apply-change.ts';
import { type Checkout, checkOutFiles, listTreeChanges } from './checkout.ts';

/** The part of a seed that could not be applied. */
export type SeedConflict = { paths: string[]; patch: string };

const MAX_PATCHED_PATHS = 200;

/**
 * Applies `seed` to the work tree of `checkout`, which has the files of `onto`. A file that conflicts keeps its content.
 * Returns null if none does.
 */
export async function writeSeed(checkout: Checkout, onto: string, seed: Seed): Promise<SeedConflict | null> {
  const { git, workTree } = checkout;
  const { tree, conflictingPaths } = await applyChange(checkout, onto, seed);
  const changes = (await listTreeChanges(git, onto, tree)).filter(({ path }) => !conflictingPaths.includes(path));
  for (const { path } of changes) if (lstatWithin(workTree, path)) await removeTree(join(workTree, path));
  await git(['read-tree', tree]);
  await checkOutFiles(
    checkout,
    changes.flatMap(({ path, status }) => (status === 'D' ? [] : path)),
  );
  if (conflictingPaths.length === 0) return null;

  const seedPaths = (await listTreeChanges(git, seed.base, seed.commit)).map(({ path }) => path);
  const appliedPaths = new Set(changes.map(({ path }) => path));
  // Where `onto` has renamed a file, the conflict has a path that the seed does not have.
  const paths = conflictingPaths.every((path) => seedPaths.includes(path))
    ? conflictingPaths
    : seedPaths.filter((path) => !appliedPaths.has(path));
  const pathspecs = paths.slice(0, MAX_PATCHED_PATHS).map((path) => `:(literal)${path}`);
  return { paths, patch: await git(['diff-tree', '-p', '--no-renames', seed.base, seed.commit, '--', ...pathspecs]) };
}
