import { join } from 'node:path';
import { sha256 } from '../../domain/events/hash-chain.ts';
import { listDirectory, tryFileOperation, tryLstat } from '../../filesystem/file-operations.ts';
import { type ExtendedRepository, withCheckout } from '../../git/checkout.ts';
import { resolveRevision } from '../../git/repository.ts';
import type { EnvironmentRequest } from './environment-request.ts';
import { listCheckoutPaths } from './provided-paths.ts';

/** An installation adds or replaces an entry of one of these, which changes its modification time. */
const listInstallDirectories = (root: string): string[] => [
  root,
  join(root, '.package-lock.json'),
  join(root, '.modules.yaml'),
  ...(tryFileOperation(() => listDirectory(join(root, 'lib'))) ?? []).map((name) =>
    join(root, 'lib', name, 'site-packages'),
  ),
];

/** Equal for two trials that have the same files, settings and installed dependencies. */
export async function computeTrialFingerprint(
  repository: ExtendedRepository,
  commit: string,
  { config, capabilities, commandOptions }: EnvironmentRequest,
): Promise<string> {
  const [tree, { providedPaths }] = await Promise.all([
    withCheckout(repository, repository.root, ({ git }) => resolveRevision(git, `${commit}^{tree}`)),
    listCheckoutPaths(repository, config.copy),
  ]);
  const roots = [
    ...providedPaths.map(({ path }) => join(repository.root, path)),
    ...[process.env.VIRTUAL_ENV, process.env.CONDA_PREFIX].flatMap((path) => path || []),
  ];
  const versions = roots.flatMap(listInstallDirectories).map((path) => [path, tryLstat(path)?.mtimeMs]);
  return sha256(JSON.stringify([tree, config, capabilities, commandOptions.timeoutMs, versions]));
}
