import { existsSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { LRUCache } from 'lru-cache';
import { isPathWithin } from '../common/paths/containment.ts';
import { tryFileOperation, tryLstat } from '../filesystem/file-operations.ts';
import { tryRealPath } from '../filesystem/real-paths.ts';
import { getPathsFromVariables, getSearchPath, splitWords, TOOLCHAIN_PATH_VARIABLES } from './access-policy.ts';

export const SYSTEM_DIRECTORIES = splitWords('/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /snap /sys');

const HOME_TOOLCHAIN_PATHS = splitWords(`
  .nvm .volta .fnm .asdf .bun .deno .cache/node/corepack .cache/ms-playwright .cache/deno .pyenv .rbenv .rvm .rustup
  .sdkman .local/lib .local/share/fnm .local/share/mise .local/share/uv/python .local/share/uv/tools .local/share/pipx
  .local/pipx .tool-versions .config/mise .config/go/env Library/Caches/ms-playwright`);

/** The distribution's programs link only to other system directories. */
const DISTRIBUTION_BIN_DIRECTORY = /^(\/usr)?\/s?bin$/;
const MAX_LINK_DEPTH = 8;

const hasLibraries = (directory: string): boolean =>
  ['lib', 'libexec'].some((name) => existsSync(join(directory, name)));

/** The installation that the programs in `binDirectory` belong to, if there is one. */
function findInstallation(binDirectory: string): string[] {
  const prefix = dirname(tryRealPath(binDirectory) ?? binDirectory);
  return basename(prefix) === 'node_modules' || hasLibraries(prefix) ? [prefix] : [];
}

/** Every link on the way from `link` to its program, and that program's installation. */
function followProgramLink(link: string, depth = 0): string[] {
  const target = resolve(tryRealPath(dirname(link)) ?? dirname(link), readlinkSync(link));
  if (depth < MAX_LINK_DEPTH && tryLstat(target)?.isSymbolicLink())
    return [target, ...followProgramLink(target, depth + 1)];
  const directory = dirname(target);
  const [packageDirectory] = /^.*?\/node_modules(?=\/)/.exec(target) ?? [];
  if (packageDirectory) return [packageDirectory];
  if (hasLibraries(directory)) return [directory];
  return [target, ...(basename(directory) === 'bin' ? findInstallation(directory) : [])];
}

const linkedPathsCache = new LRUCache<string, string[]>({ max: 200 });

/** The paths that the symbolic links in `binDirectory` need. They are cached until that directory changes. */
function listLinkedPaths(binDirectory: string): string[] {
  const stats = DISTRIBUTION_BIN_DIRECTORY.test(binDirectory) ? null : tryFileOperation(() => statSync(binDirectory));
  if (!stats) return [];
  const cacheKey = `${stats.ino} ${stats.mtimeMs} ${binDirectory}`;
  const cachedPaths = linkedPathsCache.get(cacheKey);
  if (cachedPaths) return cachedPaths;
  const paths = (tryFileOperation(() => readdirSync(binDirectory, { withFileTypes: true })) ?? [])
    .filter((entry) => entry.isSymbolicLink())
    .flatMap(({ name }) => tryFileOperation(() => followProgramLink(join(binDirectory, name))) ?? [])
    .filter((path) => !SYSTEM_DIRECTORIES.some((directory) => isPathWithin(directory, path)));
  const linkedPaths = [...new Set(paths)].filter(
    (path) => !paths.some((other) => other !== path && isPathWithin(other, path)),
  );
  linkedPathsCache.set(cacheKey, linkedPaths);
  return linkedPaths;
}

/** The version managers' directories that exist in `home`. */
export const listHomeToolchains = (home: string): string[] =>
  HOME_TOOLCHAIN_PATHS.map((path) => join(home, path)).filter((path) => existsSync(path));

/**
 * What the programs on PATH and in `extraBinDirectories` need outside the system directories: their own directories,
 * the targets of their links, their installations, and the directories that toolchain variables name.
 */
export function listToolchainPaths(
  home: string,
  env: NodeJS.ProcessEnv,
  extraBinDirectories: readonly string[],
): string[] {
  const searchPath = getSearchPath(env);
  const paths = [
    ...searchPath.flatMap((entry) => [entry, ...findInstallation(entry)]),
    ...[...searchPath, ...extraBinDirectories].flatMap(listLinkedPaths),
    ...getPathsFromVariables(env, TOOLCHAIN_PATH_VARIABLES),
    ...listHomeToolchains(home),
  ];
  const realHome = tryRealPath(home) ?? home;
  const privateDirectories = [join(realHome, '.local/share'), tryRealPath(join(home, '.local/share')) ?? realHome];
  privateDirectories.push('/tmp', '/run', '/var');
  return [...new Set(paths)].filter((path) => {
    const realPath = tryRealPath(path);
    return realPath !== null && !privateDirectories.some((directory) => isPathWithin(realPath, directory));
  });
}
