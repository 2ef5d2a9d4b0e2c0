import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage } from '../common/errors.ts';
import { launchContained } from './launcher-pool.ts';
import { createLineSplitter } from './line-splitter.ts';
import { killAllProcesses, sendSignal, trackProcessTree } from './process-tree.ts';
import { type ProcessLaunch, type SpawnedChild, spawnChild } from './spawn-child.ts';

export type { ProcessLaunch as Launch };
/** `spawnError` is set if no process was started. */
export type ExitStatus = { code: number | null; signal: string | null; spawnError: string | null };
type SuperviseOptions = {
  tag: string;
  stdin?: string;
  signal?: AbortSignal;
  /** An abort sends SIGKILL at once, with no grace period. */
  killOnAbort?: boolean;
  maxLineBytes?: number;
  onLine?: (line: string, stream: 'stdout' | 'stderr') => void;
  /** Called for each chunk of output, even if it completes no line. */
  onOutput?: () => void;
};

const DEFAULT_MAX_LINE_BYTES = 1024 * 1024;
const GRACE_PERIOD_MS = 1500;
const DRAIN_TIMEOUT_MS = 1000;
const MIN_SIGNAL_EXIT_CODE = 128;

// Each launch has a unique variable name, so that launches with equal tags are distinguishable and a nested xmesh adds
// to its parent's tags.
const TAG_VARIABLE_PREFIX = 'XMESH_TAG_';
const TAG_ENTRY = new RegExp(`(${TAG_VARIABLE_PREFIX}[0-9a-f]{32})=([^\\0 ]*)`, 'g');
const inheritedTags = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => name.startsWith(TAG_VARIABLE_PREFIX)),
);
const encodeTag = (tag: string): string => Buffer.from(tag).toString('hex');

/** Waits up to `timeoutMs` for `promise`. Returns whether it resolved in time. */
async function waitWithTimeout(timeoutMs: number, promise: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, timeoutMs, false);
  });
  return Promise.race([promise.then(() => true), timeout]).finally(() => clearTimeout(timer));
}

/** Forwards the child's output to the callbacks in `options`. The returned function waits for the remaining output. */
function forwardOutput(child: SpawnedChild, options: SuperviseOptions): () => Promise<void> {
  const closePromises = (['stdout', 'stderr'] as const).map((name) => {
    const splitter = createLineSplitter(options.maxLineBytes ?? DEFAULT_MAX_LINE_BYTES, (line) =>
      options.onLine?.(line, name),
    );
    // A read error also closes the stream, which is treated as the end of the output.
    const stream = child[name]?.on('error', () => {});
    stream?.on('data', (chunk: Buffer) => {
      options.onOutput?.();
      if (options.onLine) splitter.push(chunk);
    });
    const streamClosed = new Promise<void>((resolve) => {
      if (stream?.closed) resolve();
      else stream?.on('close', () => resolve());
    });
    return streamClosed.then(splitter.end);
  });
  const allClosed = Promise.allSettled(closePromises);
  return async () => {
    // An untracked process may keep the pipes open. The extra delay lets a blocked event loop read the buffered output.
    if (!(await waitWithTimeout(DRAIN_TIMEOUT_MS, allClosed))) await sleep(50);
    for (const stream of [child.stdout, child.stderr]) stream?.destroy();
    await allClosed;
  };
}

function trackChildTree(child: SpawnedChild, tagVariable: string) {
  return trackProcessTree(({ pid, session, environment }, allProcesses) => {
    if (environment.includes(tagVariable)) return true;
    const isLauncher = pid === child.session && pid !== child.pid;
    if (session !== child.session || isLauncher) return false;
    // After the leader has exited, a process with its pid is unrelated, and so is that process's session.
    return !child.isLeaderless() || !allProcesses.some((candidate) => candidate.pid === child.session);
  });
}

async function waitForExit(
  child: SpawnedChild,
  tagVariable: string,
  { contained }: ProcessLaunch,
  options: SuperviseOptions,
): Promise<ExitStatus> {
  const drainOutput = forwardOutput(child, options);
  const listLivePids = trackChildTree(child, tagVariable);

  async function terminateGracefully(): Promise<void> {
    for (const signal of ['SIGINT', 'SIGTERM'] as const) {
      for (const pid of await listLivePids()) {
        // The owner of a pid namespace is not signalled: its exit would kill the others with no grace period.
        if (pid !== child.pid || !contained) sendSignal(pid, signal);
      }
      if (await waitWithTimeout(GRACE_PERIOD_MS, child.exited)) return;
    }
  }

  let onAbort = () => {};
  const aborted = new Promise<null>((resolve) => {
    onAbort = () => resolve(null);
  });
  if (options.signal?.aborted) onAbort();
  options.signal?.addEventListener('abort', onAbort);
  const exitBeforeAbort = await Promise.race([child.exited, aborted]);
  options.signal?.removeEventListener('abort', onAbort);

  try {
    if (!exitBeforeAbort && !options.killOnAbort) await terminateGracefully();
    // With an exit code of 128 or more, the namespace's owner may have been killed before its descendants exited.
    if (!contained || (exitBeforeAbort?.code ?? MIN_SIGNAL_EXIT_CODE) >= MIN_SIGNAL_EXIT_CODE)
      await killAllProcesses(listLivePids);
  } catch {
    // The process table is unreadable, so only the process group can be killed.
    sendSignal(-child.session, 'SIGKILL');
  }
  if (!(await waitWithTimeout(GRACE_PERIOD_MS, child.exited))) sendSignal(-child.session, 'SIGKILL');
  const exit = await child.exited;
  child.release();
  await drainOutput();
  return { ...exit, spawnError: null };
}

/**
 * Runs a child until it exits. Never rejects, and resolves only after its descendants have exited too (invariant 7). An
 * abort escalates from SIGINT through SIGTERM to SIGKILL.
 */
export async function superviseProcess(launch: ProcessLaunch, options: SuperviseOptions): Promise<ExitStatus> {
  const tagVariable = TAG_VARIABLE_PREFIX + randomUUID().replaceAll('-', '');
  const taggedLaunch = { ...launch, env: { ...launch.env, ...inheritedTags, [tagVariable]: encodeTag(options.tag) } };
  try {
    if (options.signal?.aborted) throw new Error('`options.signal` aborted the launch before it started');
    const startChild = launch.contained ? launchContained : spawnChild;
    const child = await startChild(taggedLaunch, options.stdin ?? '');
    return await waitForExit(child, tagVariable, launch, options);
  } catch (error) {
    // Node reports a missing directory as a missing program.
    const spawnError = existsSync(launch.cwd) ? getErrorMessage(error) : `the directory ${launch.cwd} does not exist`;
    return { code: null, signal: null, spawnError };
  }
}

/**
 * Crash recovery: kills every process whose tag starts with `tagPrefix`, waits for them to exit, and returns their
 * count.
 */
export function killProcessesByTag(tagPrefix: string): Promise<number> {
  const prefix = encodeTag(tagPrefix);
  // A tag that this process inherited belongs to an enclosing xmesh.
  const isMatchingTag = ([, tagVariable = '', tag = '']: string[]) =>
    !(tagVariable in inheritedTags) && tag.startsWith(prefix);
  return killAllProcesses(
    trackProcessTree(({ environment }) => [...environment.matchAll(TAG_ENTRY)].some(isMatchingTag)),
  );
}
