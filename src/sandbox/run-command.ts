import { getErrorMessage } from '../common/errors.ts';
import type { Redactor } from '../common/redaction.ts';
import { stripAnsiColors } from '../common/text/ansi-colors.ts';
import { type ExitStatus, superviseProcess } from '../process/supervise.ts';
import type { CommandObserver, ObservedCommand, OutputLogReference } from './command-observer.ts';
import { findConfinementProblem } from './confinement-failures.ts';
import type { WorkEnvironment } from './launch-request.ts';
import type { Sandbox } from './sandbox.ts';

/** What the commands that run on one tree have in common. */
export interface CommandOptions {
  sandbox: Sandbox;
  timeoutMs: number;
  redact: Redactor;
  /** Identifies the process trees, so that they can be killed after a crash. */
  tag: string;
  signal?: AbortSignal;
  observer?: CommandObserver;
  stdin?: string;
  /** Receives each line of output, redacted. */
  onLine?(line: string): void;
}

export interface CommandResult {
  /** Why the command failed, or null if it exited 0. */
  reason: string | null;
  /** The start and the end of the output, redacted. */
  output?: string;
  outputLog?: OutputLogReference;
  couldNotStart?: true;
  hasTimedOut?: true;
  /** Set if the sandbox caused the failure. */
  environmentProblem?: string;
  /** The hosts that the proxy refused. */
  deniedHosts: string[];
}

const HEAD_BYTES = 1000;
const TAIL_BYTES = 3000;
const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;
// Much larger than the retained output, so that a secret is redacted in full before the line is truncated.
const MAX_LINE_BYTES = 64 * 1024;
const MAX_DENIED_HOSTS = 10;

/** Retains the start of the output and its end, where test runners print their summary: under 4 KB in total. */
function createExcerptBuffer() {
  let head = '';
  let tail = '';
  let totalBytes = 0;
  return {
    addLine(line: string): void {
      const text = line.length > MAX_LINE_BYTES / 4 ? `${line.slice(0, HEAD_BYTES)}[… line cut …]\n` : `${line}\n`;
      totalBytes += Buffer.byteLength(text);
      if (head.length < HEAD_BYTES + TAIL_BYTES) head += text;
      tail = (tail.length > 8 * TAIL_BYTES ? tail.slice(-TAIL_BYTES) : tail) + text;
    },
    getText(): string {
      const truncatedBytes = totalBytes - HEAD_BYTES - TAIL_BYTES;
      if (truncatedBytes <= 0) return head.trimEnd();
      const start = Buffer.from(head).subarray(0, HEAD_BYTES);
      const end = Buffer.from(tail).subarray(-TAIL_BYTES);
      return `${start}\n[… ${truncatedBytes} bytes cut …]\n${end}`.trimEnd();
    },
  };
}

type CommandStatus = Pick<CommandResult, 'reason' | 'couldNotStart' | 'environmentProblem'>;

const createNotStartedStatus = (reason: string): CommandStatus => ({
  reason: `the command could not start: ${reason}`,
  couldNotStart: true,
});
const createSandboxFailure = (reason: string): CommandStatus => ({
  ...createNotStartedStatus(reason),
  environmentProblem: `the sandbox could not start: ${reason}`,
});

function toCommandStatus({ code, signal, spawnError }: ExitStatus, output: string): CommandStatus {
  if (spawnError !== null) return createSandboxFailure(spawnError);
  if (code === 127) return createNotStartedStatus('a program was not found (exit 127)');
  if (code === 126) return createNotStartedStatus('a program is not executable (exit 126)');
  if (code === 1 && /^(bwrap|sandbox-exec): .*$/.test(output)) return createSandboxFailure(output);
  if (code === 0) return { reason: null };
  return { reason: code === null ? `the command was killed by ${signal}` : `the command exited ${code}` };
}

/**
 * Runs a shell command in `environment`, and never rejects. Only a set-up has a network: `environment.allowedHosts`, or
 * the host's own with `hasHostNetwork`.
 */
export async function runSandboxedCommand(
  { phase, command, hasHostNetwork }: ObservedCommand & { hasHostNetwork?: boolean },
  environment: WorkEnvironment,
  { sandbox, timeoutMs, redact, tag, signal, observer, stdin, onLine }: CommandOptions,
): Promise<CommandResult> {
  const deniedHosts: string[] = [];
  const onDeniedHost = (host: string) => {
    if (deniedHosts.length < MAX_DENIED_HOSTS && !deniedHosts.includes(host)) deniedHosts.push(host);
  };
  const setupNetwork = hasHostNetwork ? 'host' : { allowedHosts: environment.allowedHosts, onDeniedHost };
  const prepared = await sandbox
    .prepareLaunch({
      ...(phase === 'setup' ? { role: 'setup', network: setupNetwork } : { role: 'check', network: 'none' }),
      argv: ['/bin/sh', '-c', command],
      environment,
      variables: environment.variables,
    })
    .catch((error: unknown) => createSandboxFailure(getErrorMessage(error)));
  if (!('launch' in prepared)) return { ...prepared, deniedHosts };

  const abortController = new AbortController();
  const abortCommand = () => abortController.abort();
  const timer = setTimeout(abortCommand, Math.min(timeoutMs, MAX_TIMER_DELAY_MS));
  if (signal?.aborted) abortCommand();
  signal?.addEventListener('abort', abortCommand);
  const excerpt = createExcerptBuffer();
  const sink = observer?.({ phase, command });
  const exit = await superviseProcess(prepared.launch, {
    tag,
    stdin,
    signal: abortController.signal,
    maxLineBytes: MAX_LINE_BYTES,
    onLine(line) {
      const redactedLine = redact(stripAnsiColors(line)).replaceAll('\0', '');
      excerpt.addLine(redactedLine);
      sink?.addLine(redactedLine);
      onLine?.(redactedLine);
    },
  });
  clearTimeout(timer);
  signal?.removeEventListener('abort', abortCommand);
  const [outputLog] = await Promise.all([sink?.close(), prepared.cleanUp()]);
  const output = excerpt.getText();
  const status = abortController.signal.aborted
    ? { reason: `the command timed out after ${timeoutMs} ms`, hasTimedOut: true as const }
    : toCommandStatus(exit, output);
  const isConfinedFailure = status.reason !== null && phase !== 'setup' && sandbox.state === 'on';
  const environmentProblem = isConfinedFailure && findConfinementProblem(output, prepared);
  return {
    ...(environmentProblem && { environmentProblem }),
    ...status,
    output,
    ...(outputLog && { outputLog }),
    deniedHosts,
  };
}
