import { basename, dirname, join, relative } from 'node:path';
import {
  createRepositoryGitRunner,
  findRepository,
  joinPaths,
  type Repository,
  splitPaths,
} from '../../git/git-runner.ts';
import { queryIndex } from '../../git/index-query.ts';
import type { ChangeCandidate } from './snapshot.ts';

const SECRET_FILE_NAME =
  /^(\.env(rc|\..+)?|.+\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519)|\.(npmrc|pypirc|netrc|pgpass|dev\.vars)|\.?(secrets?|credentials)(\.(json|ya?ml|toml|ini|txt))?)$/i;
const TEMPLATE_FILE_NAME = /\.(example|sample|template|dist)(\.|$)/i;

const hasSecretName = (path: string): boolean =>
  SECRET_FILE_NAME.test(basename(path)) && !TEMPLATE_FILE_NAME.test(basename(path));

/** The `paths` that a filter such as git-crypt's applies to. The index counts too, as the doer may edit .gitattributes. */
async function findFilteredPaths(repository: Repository, paths: readonly string[]): Promise<string[]> {
  const git = createRepositoryGitRunner(repository);
  const filterSettings = await git(['config', '--name-only', '--get-regexp', '^filter\\.'], { allowedExitCodes: [1] });
  if (filterSettings === '') return [];
  const input = joinPaths(paths);
  const outputs = await Promise.all(
    [[], ['--cached']].map((flags) =>
      queryIndex(repository, ['check-attr', ...flags, '-z', '--stdin', 'filter'], { input }),
    ),
  );
  return [...outputs.join('').matchAll(/([^\0]+)\0filter\0([^\0]*)\0/g)].flatMap(([, path = '', driver]) =>
    filterSettings.includes(`filter.${driver}.`) && basename(path) !== '.gitattributes' ? path : [],
  );
}

async function findUntrackedSecrets(repository: Repository | null, paths: readonly string[]): Promise<string[]> {
  const secretPaths = paths.filter(hasSecretName);
  if (!repository || secretPaths.length === 0) return secretPaths;
  const trackedPaths = new Set(splitPaths(await queryIndex(repository, ['ls-files', '-z'])));
  return secretPaths.filter((path) => !trackedPaths.has(path));
}

/**
 * The paths of the candidates whose content must not reach the blotter: an ignored file that is the user's own, an
 * untracked file with a name such as `.env`, and a file that git stores through a filter.
 */
export async function findConfidentialPaths(
  workspace: string,
  candidates: readonly ChangeCandidate[],
  addedByEarlierTries: ReadonlySet<string>,
): Promise<Set<string>> {
  const confidentialPaths = new Set<string>();
  const repositoriesByDirectory = new Map<string, Repository | null>();
  const groupsByRoot = new Map<string, { repository: Repository | null; paths: string[] }>();
  for (const { path, before, wasIgnored, isConfidential } of candidates) {
    if (isConfidential || (wasIgnored && before && !addedByEarlierTries.has(path))) confidentialPaths.add(path);
    const directory = dirname(join(workspace, path));
    if (!repositoriesByDirectory.has(directory)) repositoriesByDirectory.set(directory, findRepository(directory));
    const repository = repositoriesByDirectory.get(directory) ?? null;
    const root = repository?.root ?? workspace;
    const group = groupsByRoot.get(root) ?? { repository, paths: [] };
    group.paths.push(relative(root, join(workspace, path)));
    groupsByRoot.set(root, group);
  }
  for (const [root, { repository, paths }] of groupsByRoot) {
    const found = await Promise.all([
      repository ? findFilteredPaths(repository, paths) : [],
      findUntrackedSecrets(repository, paths),
    ]);
    for (const path of found.flat()) confidentialPaths.add(relative(workspace, join(root, path)));
  }
  return confidentialPaths;
}
