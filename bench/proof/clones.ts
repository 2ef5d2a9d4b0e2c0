import { execFileSync } from 'node:child_process';
import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'smol-toml';
import { z } from 'zod';
import { CONFIG_FILE_NAME } from '../../src/domain/mission/repository-config.ts';

export const MANIFEST_NAME = 'proof.toml';
const DEFAULT_COMMIT_COUNT = 50;

/** The tables of `proof.toml`, by the name of a clone's directory. */
const manifestSchema = z.record(
  z.string(),
  z.strictObject({ command: z.string().optional(), commits: z.int().positive().optional() }),
);

export type Clone = { name: string; path: string; checks: string[]; commitCount: number };
export type Half = 'tuning' | 'reported';

const readToml = (path: string) => (existsSync(path) ? parse(readFileSync(path, 'utf8')) : {});

export const runGit = (directory: string, ...args: string[]): Buffer =>
  execFileSync('git', ['-C', directory, ...args], { maxBuffer: 2 ** 30, stdio: 'pipe' });

/** The clones in `directory` that have a test command, in `proof.toml` or as the `checks` of their `xmesh.toml`. */
export function listClones(directory: string): Clone[] {
  const manifest = manifestSchema.parse(readToml(join(directory, MANIFEST_NAME)));
  return readdirSync(directory).flatMap((name) => {
    const path = join(directory, name);
    if (!existsSync(join(path, '.git'))) return [];
    const { command, commits: commitCount = DEFAULT_COMMIT_COUNT } = manifest[name] ?? {};
    const checks = z.array(z.string()).parse([command ?? readToml(join(path, CONFIG_FILE_NAME)).checks ?? []].flat());
    return checks.length > 0 ? { name, path, checks, commitCount } : [];
  });
}

/** The parity of its hash decides a commit's half, so the split depends on nothing else. */
const getHalf = (commit: string): Half => (Number.parseInt(commit.slice(-1), 16) % 2 === 0 ? 'tuning' : 'reported');

/** Those of the newest first-parent commits that are in `half`. A root commit has no base, and is not among them. */
export const listCommits = ({ path, commitCount }: Clone, half: Half): string[] =>
  runGit(path, 'rev-list', '--first-parent', '--min-parents=1', `--max-count=${commitCount}`, 'HEAD')
    .toString()
    .split('\n')
    .filter((commit) => commit && getHalf(commit) === half);

/** Copies `clone` and its ignored files to `workspace`. No set-up runs there, so those are its only dependencies. */
export function copyClone({ path }: Clone, workspace: string): void {
  runGit(workspace, 'clone', '--quiet', '--no-hardlinks', path, '.');
  const ignoredPaths = runGit(path, 'ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory')
    .toString()
    .split('\0')
    .filter(Boolean);
  if (ignoredPaths.length > 0) execFileSync('cp', ['-a', '--parents', ...ignoredPaths, workspace], { cwd: path });
  const excludedPaths = [...ignoredPaths, CONFIG_FILE_NAME].map((excluded) => `/${excluded}\n`);
  appendFileSync(join(workspace, '.git/info/exclude'), excludedPaths.join(''));
}

/** Checks out the first parent of `commit` in `workspace`, with the clone's settings. */
export function checkOutParent({ path, checks }: Clone, workspace: string, commit: string): void {
  runGit(workspace, 'checkout', '--quiet', '--force', '-B', 'replay', `${commit}^`);
  const settings = { ...readToml(join(path, CONFIG_FILE_NAME)), setup: false, checks };
  writeFileSync(join(workspace, CONFIG_FILE_NAME), stringify(settings));
}
