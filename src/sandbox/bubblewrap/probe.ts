import { findStartFailure } from '../start-failure.ts';

// With a shell as pid 1, bubblewrap exits only after the kernel has killed every process in the namespace.
export const CONFINEMENT_ARGUMENTS = [
  ...['--unshare-pid', '--unshare-ipc', '--unshare-uts', '--as-pid-1', '--die-with-parent'],
  ...['--cap-drop', 'ALL', '--proc', '/proc'],
];

/** Starts a trial sandbox with `args`. Returns the reason for its failure, or null if it works. */
export const probeBubblewrap = (program: string, args: readonly string[]): Promise<string | null> =>
  findStartFailure({
    argv: [program, ...args, ...CONFINEMENT_ARGUMENTS, '--', '/bin/sh', '-c', ':'],
    cwd: '/',
    env: {},
    contained: true,
  });
