import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

export type ProcessInfo = {
  pid: number;
  parentPid: number;
  /** The session on Linux, and the process group on macOS, whose `ps` shows no session. */
  session: number;
  /** The pid and start time, which distinguish two processes that had the same pid. */
  identity: string;
  environment: string;
};

const EXEC_RETRIES = 3;
const EXEC_RETRY_MS = 4;
const KERNEL_THREAD_FLAG = 0x200000;

function readProcFile(pid: string, file: string): string | null {
  try {
    // UTF-8 is the one encoding that Node reads in a single native call.
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return null; // The process has exited, or belongs to another user.
  }
}

async function listProcessesFromProc(): Promise<ProcessInfo[]> {
  const processes: ProcessInfo[] = [];
  for (const pid of readdirSync('/proc')) {
    const stat = /^\d/.test(pid) ? readProcFile(pid, 'stat') : null;
    if (!stat) continue;
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ', 20);
    const [state, parentPid, , session, , , flags] = fields;
    if (state === 'Z' || state === 'X' || Number(flags) & KERNEL_THREAD_FLAG) continue;
    let environment = readProcFile(pid, 'environ');
    // During an exec, a process has an empty environment.
    const mayBeInExec = state === 'R' || state === 'D';
    for (let retryCount = 0; environment === '' && mayBeInExec && retryCount < EXEC_RETRIES; retryCount++) {
      await sleep(EXEC_RETRY_MS);
      environment = readProcFile(pid, 'environ');
    }
    processes.push({
      pid: Number(pid),
      parentPid: Number(parentPid),
      session: Number(session),
      identity: `${pid}@${fields[19]}`,
      environment: environment ?? '',
    });
  }
  return processes;
}

async function listProcessesFromPs(): Promise<ProcessInfo[]> {
  const { stdout } = await promisify(execFile)(
    '/bin/ps',
    ['-axwwE', '-o', 'pid=,ppid=,pgid=,state=,lstart=,command='],
    {
      env: { LC_ALL: 'C' },
      maxBuffer: 256 * 1024 * 1024,
    },
  );
  return stdout.split('\n').flatMap((line) => {
    const [, pid, parentPid, group, startTime, environment = ''] =
      /^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(.{24})(.*)/.exec(line) ?? [];
    if (pid === undefined) return [];
    return {
      pid: Number(pid),
      parentPid: Number(parentPid),
      session: Number(group),
      identity: `${pid}@${startTime}`,
      environment,
    };
  });
}

/**
 * Tracks a process tree: the processes that `isMember` selects, their descendants, and the sessions that they lead. The
 * returned function lists the live pids. A process remains a member after its parent exits.
 */
export function trackProcessTree(isMember: (candidate: ProcessInfo, allProcesses: readonly ProcessInfo[]) => boolean) {
  let knownIdentities = new Set<string>();
  return async (): Promise<number[]> => {
    const allProcesses = (
      await (process.platform === 'linux' ? listProcessesFromProc() : listProcessesFromPs())
    ).filter(({ pid }) => pid !== process.pid);
    const members = new Set(
      allProcesses.filter((candidate) => knownIdentities.has(candidate.identity) || isMember(candidate, allProcesses)),
    );
    // Iterating a Set also visits the elements that are added during the iteration.
    for (const { pid } of members) {
      for (const candidate of allProcesses) {
        if (candidate.parentPid === pid || candidate.session === pid) members.add(candidate);
      }
    }
    knownIdentities = new Set([...members].map(({ identity }) => identity));
    return [...members].map(({ pid }) => pid);
  };
}

export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process has already exited.
  }
}

const POLL_INTERVAL_MS = 15;
// Only a process that is blocked in the kernel survives SIGKILL, and it executes no further user code.
const KILL_TIMEOUT_MS = 10_000;

/**
 * Sends SIGKILL until `listLivePids` is empty, since a process may fork between the scan and the signal. Returns the
 * number of killed processes.
 */
export async function killAllProcesses(listLivePids: () => Promise<number[]>): Promise<number> {
  const killedPids = new Set<number>();
  const deadlineMs = performance.now() + KILL_TIMEOUT_MS;
  for (
    let pids = await listLivePids();
    pids.length > 0 && performance.now() < deadlineMs;
    pids = await listLivePids()
  ) {
    for (const pid of pids) {
      sendSignal(pid, 'SIGKILL');
      killedPids.add(pid);
    }
    await sleep(POLL_INTERVAL_MS);
  }
  return killedPids.size;
}
