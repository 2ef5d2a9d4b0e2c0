import { execFile } from 'node:child_process';
import { accessSync, constants, existsSync, lstatSync } from 'node:fs';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { delimiter, isAbsolute, join, relative } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { packageFiles } from './package-files.ts';
import { getHomeDirectory } from './root-paths.ts';

const INSTALL_TIMEOUT_MS = 15 * 60_000;

function hasAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    // `accessSync` throws if the path is missing or the permission is denied.
    return false;
  }
}

/** A checkout has its own cache. An installed package (no src/) is replaced on upgrade, so it uses the user's cache. */
export function getToolsCacheDirectory(env: NodeJS.ProcessEnv): string {
  const { root } = packageFiles;
  return existsSync(join(root, 'src')) && hasAccess(root, constants.W_OK)
    ? join(root, '.cache', 'tools')
    : join(env.XDG_CACHE_HOME || join(getHomeDirectory(env), '.cache'), 'xmesh', 'tools');
}

/** Returns `PATH` with the tools cache appended, so that system copies have priority. */
export const appendToolsToPath = (env: NodeJS.ProcessEnv, cache = getToolsCacheDirectory(env)): string =>
  [env.PATH, join(cache, 'bin')].filter(Boolean).join(delimiter);

/** Finds `program` on PATH or in the tools cache. Relative PATH entries are ignored: they could resolve in a workspace. */
export function findTool(
  program: string,
  env: NodeJS.ProcessEnv,
  cache = getToolsCacheDirectory(env),
): string | undefined {
  const directories = appendToolsToPath(env, cache)
    .split(delimiter)
    .filter((directory) => isAbsolute(directory));
  const executable = which.sync(program, { path: directories.join(delimiter), nothrow: true });
  // `which` searches the working directory if `path` is empty or `program` contains a slash.
  return executable && isAbsolute(executable) ? executable : undefined;
}

/** Installs a program into the empty `directory`, and returns the executable's path. */
export type ToolInstaller = (directory: string) => Promise<string>;

/**
 * Links the executable into the cache only after `installer` completes, so interrupted and concurrent installs are
 * safe.
 */
export async function installTool(program: string, cache: string, installer: ToolInstaller): Promise<string> {
  const binDirectory = join(cache, 'bin');
  const linkPath = join(binDirectory, program);
  await mkdir(binDirectory, { recursive: true });
  const directory = await mkdtemp(join(cache, `${program}-`));
  try {
    const executablePath = await installer(directory);
    accessSync(executablePath, constants.X_OK);
    // Removes only a dangling symlink. An unconditional removal could delete one that another process has just created.
    if (lstatSync(linkPath, { throwIfNoEntry: false }) && !existsSync(linkPath)) await rm(linkPath, { force: true });
    await symlink(relative(binDirectory, executablePath), linkPath);
  } catch (error) {
    await rm(directory, { recursive: true, force: true });
    if (!existsSync(linkPath)) throw error;
  }
  return linkPath;
}

export const runInstaller = (program: string, args: string[], env: NodeJS.ProcessEnv) =>
  promisify(execFile)(program, args, { env, timeout: INSTALL_TIMEOUT_MS, maxBuffer: 64 << 20 });

export const createCondaInstaller =
  (spec: string, program: string, env: NodeJS.ProcessEnv): ToolInstaller =>
  async (directory) => {
    const conda = ['micromamba', 'mamba', 'conda'].map((name) => findTool(name, env)).find(Boolean);
    if (!conda) throw new Error('there is no micromamba, mamba or conda on PATH');
    const prefix = join(directory, 'env');
    await runInstaller(conda, ['create', '-qy', '-p', prefix, '--override-channels', '-c', 'conda-forge', spec], env);
    return join(prefix, 'bin', program);
  };
