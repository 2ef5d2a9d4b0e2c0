import type { RepositoryConfig } from '../../domain/mission/repository-config.ts';
import { findRepositoryAtRoot } from '../../git/git-runner.ts';
import { inferBuildCommand, readManifest } from './ecosystems.ts';
import { listCheckoutPaths } from './provided-paths.ts';

/**
 * The build command of a workspace that is filled in place. A build runs at the top of its repository, so a workspace
 * below that, which can write only its own files, has none.
 */
export async function findInPlaceBuildCommand(workspace: string, { build }: RepositoryConfig): Promise<string | null> {
  const repository = findRepositoryAtRoot(workspace);
  if (!repository) return null;
  if (build !== null) return build || null;
  if (!readManifest(workspace, 'package.json')) return null;
  const { providedPaths } = await listCheckoutPaths(repository, []);
  return inferBuildCommand(
    workspace,
    '',
    providedPaths.flatMap(({ path, kind }) => (kind === 'output' ? path : [])),
  );
}
