import { spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { quoteForShell } from '../common/text/shell-quote.ts';
import { acquirePipe, createPipeReader } from './pipe-pool.ts';
import type { ProcessLaunch, SpawnedChild } from './spawn-child.ts';
import { signalOnParentExit } from './watchdog.ts';

// Node spawns a child by forking this whole process, which costs CPU time and blocks the event loop in proportion to
// its memory. A launcher is a small, pooled shell that forks instead. It runs one contained child at a time.

const SHELL_VARIABLE_NAME = /^[A-Za-z_]\w*$/;

// The pool never exceeds the peak number of concurrent launches, which the scheduler's slots limit.
const idleLaunchers: Launcher[] = [];

/** Builds a script that prints `pid <n>` once the child has opened its pipes through /proc, and then its exit code. */
function createScriptBuilder(
  { argv, cwd, env }: ProcessLaunch,
  stdin: string,
): (stdout: number, stderr: number) => string {
  const variables = Object.entries(env).flatMap(([name, value]) =>
    value !== undefined && SHELL_VARIABLE_NAME.test(name) ? [quoteForShell(`${name}=${value}`)] : [],
  );
  const steps = [
    `cd ${quoteForShell(cwd)} || exit`,
    'read -r pid rest </proc/self/stat',
    'echo "pid $pid" >&3',
    'unset OLDPWD pid rest',
    `command export ${variables.join(' ')} 2>/dev/null`,
    `exec ${argv.map(quoteForShell).join(' ')} 3>&-`,
  ];
  const stdinCommand = `printf %b ${quoteForShell(stdin.replaceAll('\\', '\\\\').replaceAll('\0', '\\0000'))}`;
  const getDescriptorPath = (fd: number) => `/proc/${process.pid}/fd/${fd}`;
  return (stdout, stderr) =>
    `${stdinCommand} | (${steps.join('; ')}) 3>&1 >${getDescriptorPath(stdout)} 2>${getDescriptorPath(stderr)}; echo $?\n`;
}

class Launcher {
  private readonly shell = spawn('/bin/sh', [], {
    cwd: '/',
    env: {},
    detached: true,
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  private readonly responses = createInterface(this.shell.stdout)[Symbol.asyncIterator]();
  readonly pid = this.shell.pid;
  hasExited = this.pid === undefined;

  constructor() {
    const cancelWatchdog = this.pid === undefined ? null : signalOnParentExit('KILL', -this.pid);
    // `launchContained` reports a failed spawn or write when `readResponse` returns null.
    this.shell.stdin.on('error', () => {});
    this.shell.on('error', () => {});
    this.shell.on('exit', () => {
      this.hasExited = true;
      cancelWatchdog?.();
    });
    this.shell.unref();
  }

  runScript(buildScript: string): void {
    (this.shell.stdout as Socket).ref();
    this.shell.stdin.write(buildScript);
  }

  /**
   * Reads the shell's next line. Returns null if the shell has exited, as when its child signals their process group.
   */
  async readResponse(): Promise<string | null> {
    const { value, done } = await this.responses.next();
    return done ? null : value;
  }

  release(isReusable: boolean): void {
    (this.shell.stdout as Socket).unref();
    if (isReusable) idleLaunchers.push(this);
    else this.shell.kill('SIGKILL');
  }
}

function acquireLauncher(): Launcher {
  const launcher = idleLaunchers.pop() ?? new Launcher();
  return launcher.hasExited && launcher.pid !== undefined ? acquireLauncher() : launcher;
}

/** Starts a child that owns a pid namespace, and therefore leaves no process in its launcher's session. */
export async function launchContained(launch: ProcessLaunch, stdin: string): Promise<SpawnedChild> {
  const buildScript = createScriptBuilder(launch, stdin);
  const stdoutPipe = acquirePipe();
  const stderrPipe = acquirePipe();
  const launcher = acquireLauncher();
  const streams = { stdout: createPipeReader(stdoutPipe), stderr: createPipeReader(stderrPipe) };
  launcher.runScript(buildScript(stdoutPipe.writeFd, stderrPipe.writeFd));
  const [, pid] = /^pid (\d+)$/.exec((await launcher.readResponse()) ?? '') ?? [];
  for (const fd of [stdoutPipe.writeFd, stderrPipe.writeFd]) closeSync(fd);
  if (pid === undefined || launcher.pid === undefined) {
    launcher.release(false);
    for (const stream of Object.values(streams)) stream.destroy();
    throw new Error(`${launch.argv[0]} could not be started`);
  }

  let hasReportedExit = false;
  const exited = launcher.readResponse().then((code) => {
    hasReportedExit = code !== null;
    return code === null ? { code, signal: 'SIGKILL' } : { code: Number(code), signal: null };
  });
  return {
    ...streams,
    pid: Number(pid),
    session: launcher.pid,
    exited,
    isLeaderless: () => launcher.hasExited,
    release: () => launcher.release(hasReportedExit),
  };
}
