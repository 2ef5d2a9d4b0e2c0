import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { isPathWithin } from '../../common/paths/containment.ts';
import { compileGlobs } from '../../common/paths/glob.ts';
import {
  isSafeRelativePath,
  listDirectory,
  lstatWithin,
  tryFileOperation,
  tryLstat,
} from '../../filesystem/file-operations.ts';
import { createRepositoryGitRunner, type Repository, splitPaths } from '../../git/git-runner.ts';
import { listIgnoredPaths } from '../../git/ignored-paths.ts';

export const DEPENDENCY_DIRECTORY =
  /(^|\/)(node_modules|bower_components|jspm_packages|\.?venv|vendor|vendor\/bundle|\.bundle|Pods|deps|__pypackages__|\.yarn|\.yarn\/(cache|unplugged))$/;
const DEPENDENCY_FILE =
  /(^|\/)(\.pnp\.(cjs|loader\.mjs|data\.json)|\.yarn\/install-state\.gz|(Cargo|yarn|uv)\.lock|package-lock\.json|[^/]+\.egg-info|_version\.py|[^/]+\.(abi3|cpython-[^/]+)\.so)$/;
/** Their tools decide from the sources what to compile again, so their content is never stale. */
const COMPILER_CACHE = /(^|\/)(target|_build|\.gradle)$/;
const BUILD_OUTPUT =
  /(^|\/)(dist(-\w+)?|build|out|lib|es|esm|cjs|umd|types|(__)?generated(__)?|\.(next|nuxt|output|svelte-kit|astro))$/;

/**
 * `dependency` is an installed package or a compiler's cache. `output` is what the project's build writes, `generated`
 * is anything else that its set-up writes, and `copy` is what `xmesh.toml` includes.
 */
export const providedKindSchema = z.enum(['dependency', 'submodule', 'copy', 'output', 'generated']);

/** A path that a worktree needs and git does not check out. */
export interface ProvidedPath {
  /** Relative to the repository's root. */
  path: string;
  kind: z.infer<typeof providedKindSchema>;
  /** The directories that contain `path`. If there are two, the second holds an overlay's changes to the first. */
  sourceRoots: readonly string[];
}

export interface CheckoutPaths {
  providedPaths: ProvidedPath[];
  /** The other ignored paths, which a worktree does not have. */
  omittedPaths: string[];
  /** Also those that the checkout has not initialized. */
  submodules: string[];
}

/** The kind of the untracked `path` in the tree at `root`, if its name or its content tells. */
export function classifyPath(root: string, path: string): 'dependency' | 'output' | null {
  if ([DEPENDENCY_DIRECTORY, DEPENDENCY_FILE, COMPILER_CACHE].some((pattern) => pattern.test(path)))
    return 'dependency';
  if (!tryLstat(join(root, path))?.isDirectory()) return null;
  if (tryLstat(join(root, path, 'pyvenv.cfg'))) return 'dependency';
  return BUILD_OUTPUT.test(path) ? 'output' : null;
}

async function listSubmodules(repository: Repository): Promise<string[]> {
  if (!tryLstat(join(repository.root, '.gitmodules'))?.isFile()) return [];
  const args = ['config', '-z', '--file', '.gitmodules', '--get-regexp', '^submodule\\..*\\.path$'];
  // Exit code 128 means that git cannot parse the file, which then defines no submodule.
  const settings = splitPaths(await createRepositoryGitRunner(repository)(args, { allowedExitCodes: [1, 128] }));
  const paths = settings.map((setting) => setting.slice(setting.indexOf('\n') + 1));
  return paths.filter((path) => isSafeRelativePath(path));
}

/** Returns a function that lists the matches at or under an ignored path. Only a glob with a slash looks inside it. */
function createCopySelector(root: string, globs: readonly string[]): (path: string) => string[] {
  const matcher = compileGlobs(globs);
  const nestedMatcher = compileGlobs(globs.filter((glob) => glob.includes('/')));
  const selectPaths = (path: string): string[] => {
    if (matcher.matchesPath(path)) return [path];
    if (!nestedMatcher.mayMatchBelow(path) || !tryLstat(join(root, path))?.isDirectory()) return [];
    const names = tryFileOperation(() => listDirectory(join(root, path))) ?? [];
    return names.flatMap((name) => selectPaths(`${path}/${name}`));
  };
  return globs.length > 0 ? selectPaths : () => [];
}

/** Divides the checkout's ignored paths and submodules into those that a worktree gets and those that it does not. */
export async function listCheckoutPaths(repository: Repository, copyGlobs: readonly string[]): Promise<CheckoutPaths> {
  const { root } = repository;
  const [listedPaths, submodules] = await Promise.all([listIgnoredPaths(repository), listSubmodules(repository)]);
  // A virtualenv may contain its own .gitignore, and git then lists its entries instead of it.
  const virtualenvs = listedPaths.filter((path) => basename(path) === 'pyvenv.cfg' && path.includes('/')).map(dirname);
  const ignoredPaths = listedPaths.filter((path) => !virtualenvs.some((virtualenv) => isPathWithin(virtualenv, path)));
  const selectCopiedPaths = createCopySelector(root, copyGlobs);
  const providedPaths: ProvidedPath[] = submodules
    .filter((path) => lstatWithin(root, `${path}/.git`))
    .map((path) => ({ path, kind: 'submodule', sourceRoots: [root] }));
  const omittedPaths: string[] = [];
  for (const ignoredPath of [...virtualenvs, ...ignoredPaths]) {
    const kind = classifyPath(root, ignoredPath);
    const paths = kind ? [ignoredPath] : selectCopiedPaths(ignoredPath);
    for (const path of paths) providedPaths.push({ path, kind: kind ?? 'copy', sourceRoots: [root] });
    if (paths.length === 0) omittedPaths.push(ignoredPath);
  }
  return { providedPaths, omittedPaths, submodules };
}
