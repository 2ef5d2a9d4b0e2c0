import { spawn } from 'node:child_process';

// Each stdin line is a delay in milliseconds after which to kill the parent. An empty line cancels the timer.
const WATCHDOG_SCRIPT = `
let timer;
function kill() {
  try {
    require('node:fs').writeSync(2, 'xmesh: this worker was frozen past its lease, so it is killed with its agents.\\n');
  } catch {
    // The parent must be killed even if stderr is closed.
  }
  process.kill(Number(process.argv[1]), 'SIGKILL');
}
require('node:readline')
  .createInterface(process.stdin)
  .on('line', (delayMs) => {
    clearTimeout(timer);
    if (delayMs) timer = setTimeout(kill, Number(delayMs));
  })
  .on('close', () => process.exit());
`;

export interface LeaseWatchdog {
  /** Kills this process with SIGKILL after `delayMs`, unless `arm` or `disarm` is called first. */
  arm(delayMs: number): void;
  disarm(): void;
}

/**
 * Starts a child process that kills this worker if it freezes, since a frozen worker cannot stop its agents (invariant
 * 7). The child lives as long as the agents may, so `onSignalled` also reports a signal sent to all of the worker's
 * processes.
 */
export function startLeaseWatchdog(onSignalled: () => void): LeaseWatchdog {
  function spawnWatchdog() {
    const watchdogProcess = spawn(process.execPath, ['-e', WATCHDOG_SCRIPT, String(process.pid), 'xmesh-deadman'], {
      cwd: '/',
      env: {},
      detached: true,
      stdio: ['pipe', 'ignore', 'inherit'],
    });
    watchdogProcess.stdin.on('error', () => {
      // EPIPE means that the child has exited, which the 'exit' listener handles.
    });
    watchdogProcess.on('error', () => {
      child = null;
    });
    watchdogProcess.on('exit', (_code, signal) => {
      child = null;
      if (signal) onSignalled();
    });
    return watchdogProcess;
  }
  let child: { stdin: NodeJS.WritableStream } | null = null;
  function sendLine(line: string): void {
    child ??= spawnWatchdog();
    child.stdin.write(`${line}\n`);
  }
  return { arm: (delayMs: number) => sendLine(String(Math.ceil(delayMs))), disarm: () => sendLine('') };
}
