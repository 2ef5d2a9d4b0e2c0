import { execFileSync } from 'node:child_process';
import { constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

type Pipe = { readFd: number; writeFd: number };

// Creating FIFOs requires a `mkfifo` process, so they are created in batches that double up to `MAX_BATCH_SIZE`.
const MAX_BATCH_SIZE = 192;
let batchSize = 12;
const pipePool: Pipe[] = [];

function refillPool(): void {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-pipes-'));
  try {
    const paths = Array.from({ length: batchSize }, (_, index) => join(directory, String(index)));
    execFileSync('mkfifo', paths, { env: { PATH: `/usr/bin:/bin:${process.env.PATH}` } });
    for (const path of paths) {
      const readFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
      pipePool.push({ readFd, writeFd: openSync(path, constants.O_WRONLY) });
    }
    batchSize = Math.min(2 * batchSize, MAX_BATCH_SIZE);
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/**
 * Returns a real pipe. Node's "pipe" is a socket, which Linux cannot open by name, so a script's `echo failed
 * >/dev/stderr` would fail. The caller closes `writeFd` after passing it to the child.
 */
export function acquirePipe(): Pipe {
  const pipe = pipePool.pop();
  if (pipe) return pipe;
  refillPool();
  return acquirePipe();
}

export const createPipeReader = ({ readFd }: Pipe): Socket => new Socket({ fd: readFd, writable: false });
