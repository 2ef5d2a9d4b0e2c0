import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { pipeline, type Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { createCoalescer } from '../common/concurrency/coalescer.ts';
import { getErrorMessage } from '../common/errors.ts';
import { tryFileOperation, tryLstat } from '../filesystem/file-operations.ts';
import { decodeBytes, encodeBytes } from '../filesystem/path-encoding.ts';
import { createLineSplitter } from '../process/line-splitter.ts';
import { signalOnParentExit } from '../process/watchdog.ts';
import { createGitError } from './git-failure.ts';

export type Repository = { root: string; gitDir: string; commonDir: string };
export type GitOptions = {
  /** Replaces the runner's work tree. */
  workTree?: string;
  /** Added to the runner's environment. */
  variables?: Record<string, string>;
  input?: string | Readable;
  allowedExitCodes?: number[];
  timeoutMs?: number;
  /** Receives output of unbounded size line by line. The call then returns an empty string. */
  onLine?: (line: string) => void;
};
export type GitRunner = (args: readonly string[], options?: GitOptions) => Promise<string>;

const DEFAULT_TIMEOUT_MS = 600_000;
const MAX_LINE_BYTES = 64 * 1024;

// A doer may have written the repository's config and hooks. These settings override them.
const HARDENING_SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.fsmonitor=false',
  'core.untrackedCache=false',
  'core.splitIndex=false',
  'core.ignoreStat=false',
  'core.safecrlf=false',
  'submodule.recurse=false',
  'merge.directoryRenames=false',
  'checkout.workers=0',
];

const FIXED_VARIABLES = {
  // With no allowed protocol, a missing object cannot trigger a fetch through a command that the doer configured.
  GIT_ALLOW_PROTOCOL: '',
  GIT_NO_REPLACE_OBJECTS: '1',
  GIT_TERMINAL_PROMPT: '0',
  GIT_AUTHOR_NAME: 'xmesh',
  GIT_AUTHOR_EMAIL: 'xmesh@localhost',
  GIT_COMMITTER_NAME: 'xmesh',
  GIT_COMMITTER_EMAIL: 'xmesh@localhost',
  LC_ALL: 'C',
};

export const readPointerFile = (file: string): string | null =>
  tryLstat(file)?.isFile() ? (tryFileOperation(() => readFileSync(file, 'utf8').trim()) ?? null) : null;

/** The repository whose top directory is `root`. */
export function findRepositoryAtRoot(root: string): Repository | null {
  const dotGit = join(root, '.git');
  if (!tryLstat(dotGit)) return null;
  const gitDir = resolve(root, readPointerFile(dotGit)?.replace(/^gitdir: /, '') ?? '.git');
  if (gitDir.includes('\0') || !tryLstat(join(gitDir, 'HEAD'))) return null;
  return { root, gitDir, commonDir: resolve(gitDir, readPointerFile(join(gitDir, 'commondir')) ?? '.') };
}

/** The nearest repository that contains `directory`, or null. */
export function findRepository(directory: string): Repository | null {
  const repository = findRepositoryAtRoot(directory);
  if (repository || dirname(directory) === directory) return repository;
  return findRepository(dirname(directory));
}

/** Returns a git runner with explicit directories, so that git does no discovery and inherits no GIT_ variable. */
export function createGitRunner(
  defaultWorkTree: string,
  gitDir: string,
  variables: Record<string, string> = {},
  extraSettings: readonly string[] = [],
): GitRunner {
  const settingArguments = [...HARDENING_SETTINGS, ...extraSettings].flatMap((setting) => ['-c', setting]);
  const inheritedVariables = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_')),
  );
  return async (args, options = {}) => {
    const { workTree = defaultWorkTree, input = '', allowedExitCodes = [], onLine } = options;
    const directories = { GIT_DIR: gitDir, GIT_WORK_TREE: workTree };
    const child = spawn('git', [...settingArguments, ...args], {
      cwd: workTree,
      env: { ...inheritedVariables, ...FIXED_VARIABLES, ...directories, ...variables, ...options.variables },
      timeout: options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    });
    // An orphaned git would write into the worktree that the next start recreates. SIGKILL would leave its lock files
    // behind.
    if (child.pid !== undefined) child.on('exit', signalOnParentExit('TERM', child.pid));
    // Git may exit before it reads its input. Write errors are ignored because the exit code reports any failure.
    child.stdin.on('error', () => {});
    if (typeof input === 'string') child.stdin.end(encodeBytes(input));
    else pipeline(input, child.stdin, () => {});
    const createFailure = (reason: string, errorOptions?: ErrorOptions) =>
      createGitError(args[0] ?? '', workTree, reason, errorOptions);
    const [stdout, stderr, [exitCode, signal]] = await Promise.all([
      onLine ? forwardLines(child.stdout, onLine) : buffer(child.stdout),
      text(child.stderr),
      once(child, 'close').catch((error: unknown) =>
        Promise.reject(createFailure(getErrorMessage(error), { cause: error })),
      ),
    ]);
    if (exitCode === 0 || allowedExitCodes.includes(exitCode)) return decodeBytes(stdout);
    throw createFailure(stderr.trim() || String(exitCode ?? signal));
  };
}

async function forwardLines(output: Readable, onLine: (line: string) => void): Promise<Buffer> {
  const splitter = createLineSplitter(MAX_LINE_BYTES, onLine);
  for await (const chunk of output) splitter.push(chunk);
  splitter.end();
  return Buffer.alloc(0);
}

/**
 * A git runner for the user's repository. Use it only for commands that read no file content, since those run its
 * filters.
 */
export const createRepositoryGitRunner = (repository: Repository): GitRunner =>
  createGitRunner(repository.root, repository.gitDir);

const coalesceQueries = createCoalescer<string>();

/** A repository runner for commands that only read refs or settings. Equal concurrent commands share one process. */
export const createSharedQueryRunner =
  (repository: Repository): GitRunner =>
  (args, options) =>
    coalesceQueries(JSON.stringify([repository.gitDir, args, options]), () =>
      createRepositoryGitRunner(repository)(args, options),
    );

export const splitPaths = (output: string): string[] => output.split('\0').filter(Boolean);
export const joinPaths = (paths: readonly string[]): string => paths.map((path) => `${path}\0`).join('');
