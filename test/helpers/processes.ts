import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { waitUntil } from './service/xmesh.ts';

const MAX_COMMAND_LENGTH = 100;

function listProcesses() {
  const output = execFileSync('ps', ['-axww', '-o', 'pid=,ppid=,args='], { encoding: 'utf8', maxBuffer: 2 ** 26 });
  return [...output.matchAll(/^ *(\d+) +(\d+) (.*)/gm)].map(([, pid, parentPid, args]) => ({
    pid: Number(pid),
    parentPid: Number(parentPid),
    args,
  }));
}

/** Sends SIGTERM to `rootPid` and then to all its descendants, as systemd does when it stops a unit. */
export function terminateProcessTree(rootPid: number) {
  const processes = listProcesses();
  const treePids = [rootPid];
  for (const treePid of treePids)
    treePids.push(...processes.filter(({ parentPid }) => parentPid === treePid).map(({ pid }) => pid));
  spawnSync('kill', ['-s', 'TERM', ...treePids.map(String)]);
}

/** Builds a `sleep` command with a random duration, so that `listPids` matches no other test's process. */
export function createUniqueSleep() {
  const command = `sleep 300.${Math.floor(Math.random() * 1e9)}`;
  return { command, listPids: () => listProcesses().flatMap(({ pid, args }) => (args === command ? pid : [])) };
}

/** Whether `targetPid` exists and is not a zombie. */
export const isProcessRunning = (targetPid: number) =>
  listProcesses().some(({ pid, args }) => pid === targetPid && !/<defunct>/.test(args));

/** Waits for a direct child of the service whose command line contains `substring`. */
export const waitForChildProcess = (xmesh, substring: string) =>
  waitUntil(() =>
    listProcesses().find(({ parentPid, args }) => parentPid === xmesh.process.pid && args.includes(substring)),
  );

export const waitForTemporalProcess = (xmesh) => waitForChildProcess(xmesh, 'start-dev');

/** Lists the running processes whose environment contains all of `substrings`. Linux only. */
export function findProcessesByEnvironment(...substrings) {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    try {
      const environment = readFileSync(`/proc/${pid}/environ`, 'utf8');
      if (!substrings.every((substring) => environment.includes(substring))) return [];
      const command = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ');
      return { pid: Number(pid), command: command.slice(0, MAX_COMMAND_LENGTH) };
    } catch {
      return []; // The process has exited, or belongs to another user.
    }
  });
}
