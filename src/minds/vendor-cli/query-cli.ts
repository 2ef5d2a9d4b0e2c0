import { tmpdir } from 'node:os';
import { superviseProcess } from '../../process/supervise.ts';
import type { Environment } from '../mind-host.ts';

const QUERY_TIMEOUT_MS = 15_000;
const MAX_OUTPUT_LINES = 10_000;

/** Runs a CLI subcommand that calls no model. Returns its standard output, or null if it failed or timed out. */
export async function queryCli(argv: readonly string[], env: Environment, stdin = ''): Promise<string | null> {
  const lines: string[] = [];
  const { code } = await superviseProcess(
    { argv, cwd: tmpdir(), env },
    {
      tag: `ask-${process.pid}-${crypto.randomUUID()}`,
      stdin,
      signal: AbortSignal.timeout(QUERY_TIMEOUT_MS),
      maxLineBytes: 16 * 1024 * 1024,
      onLine: (line, stream) => {
        if (stream === 'stdout' && lines.length < MAX_OUTPUT_LINES) lines.push(line);
      },
    },
  );
  return code === 0 ? lines.join('\n') : null;
}
