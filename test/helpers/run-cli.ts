import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { getBuildDirectory } from './service/build-directory.ts';

/** Runs the built CLI with `input` on standard input, and returns its exit code and output. */
export async function runCli(args, env, { cwd = env.HOME, input = '' } = {}) {
  const program = join(await getBuildDirectory(), 'xmesh.js');
  return new Promise((resolve) => {
    const child = execFile(process.execPath, [program, ...args], { env, cwd }, (_error, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    // The CLI may exit before it reads `input`, which causes EPIPE.
    child.stdin.on('error', () => {}).end(input);
  });
}
