import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';

// Each input line lists a signal and a target for every live child. The pipe closes when this process exits for any
// reason, and the script then sends the signals of the last line.
const WATCHDOG_SCRIPT =
  'while read -r line; do live=$line; done; set -- $live; while [ $# -gt 1 ]; do kill -s $1 -- $2; shift 2; done';

const registrations = new Set<string>();
let watchdogStdin: Writable | null = null;

function startWatchdog(): Writable | null {
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG_SCRIPT, 'xmesh-watchdog'], {
    cwd: '/',
    env: {},
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const markForRestart = () => {
    watchdogStdin = null;
  };
  watchdog.on('error', markForRestart).on('exit', markForRestart).unref();
  // A write fails only if the watchdog has exited, and the next update restarts it.
  return watchdog.stdin?.on('error', () => {}) ?? null;
}

function sendRegistrations(): void {
  watchdogStdin ??= startWatchdog();
  watchdogStdin?.write(`${[...registrations].join(' ')}\n`);
}

/**
 * Sends `signal` to `targetPid`, or to a process group if it is negative, when this process exits. The returned
 * function cancels that.
 */
export function signalOnParentExit(signal: 'KILL' | 'TERM', targetPid: number): () => void {
  const registration = `${signal} ${targetPid}`;
  registrations.add(registration);
  sendRegistrations();
  return () => {
    registrations.delete(registration);
    sendRegistrations();
  };
}
