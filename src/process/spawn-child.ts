import { spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { acquirePipe, createPipeReader } from './pipe-pool.ts';
import { signalOnParentExit } from './watchdog.ts';

export type ProcessLaunch = {
  argv: readonly string[];
  cwd: string;
  env: Record<string, string | undefined>;
  /** The program owns a pid namespace: it dies with its parent, and exits only after all its descendants. */
  contained?: boolean;
};

export type SpawnedChild = {
  pid: number;
  /** The id of the session in which the child and its descendants start. */
  session: number;
  stdout: Readable | null;
  stderr: Readable | null;
  exited: Promise<{ code: number | null; signal: string | null }>;
  /** Whether the session leader has exited, so that an unrelated process may have reused its pid. */
  isLeaderless(): boolean;
  /** Frees the child's resources. Call it after the child and all its descendants have exited. */
  release(): void;
};

/** Spawns a child in a new session. Rejects if no process was started. */
export async function spawnChild(
  { argv: [program = '', ...args], cwd, env }: ProcessLaunch,
  stdin: string,
): Promise<SpawnedChild> {
  const pipes = process.platform === 'linux' ? [acquirePipe(), acquirePipe()] : [];
  const [stdout, stderr] = pipes.map(createPipeReader);
  try {
    const outputs = [pipes[0]?.writeFd ?? 'pipe', pipes[1]?.writeFd ?? 'pipe'] as const;
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ['pipe', ...outputs] });
    const spawnError = new Promise((resolve) => child.on('error', resolve));
    if (child.pid === undefined) throw await spawnError;
    // EPIPE is not an error here: a child may exit without reading `stdin`.
    child.stdin?.on('error', () => {}).end(stdin);
    return {
      pid: child.pid,
      session: child.pid,
      stdout: stdout ?? child.stdout,
      stderr: stderr ?? child.stderr,
      exited: new Promise((resolve) => child.on('exit', (code, signal) => resolve({ code, signal }))),
      isLeaderless: () => child.exitCode !== null || child.signalCode !== null,
      release: signalOnParentExit('KILL', -child.pid),
    };
  } finally {
    // If no child inherited the write end, closing it here ends the reader.
    for (const { writeFd } of pipes) closeSync(writeFd);
  }
}
