import { z } from 'zod';
import { type Cost, toMicroUsd, toUsd } from '../../domain/budget/cost.ts';
import { parseBlockedLine } from '../../domain/mission/capability.ts';
import type { MindRun, RunEnding } from '../mind.ts';

/** The callbacks through which a stream parser reports progress while the agent runs. */
export interface StreamListener {
  onStep(text: string): void;
  onSession(id: string): void;
  onUsage(total: Cost): void;
  /** The agent has reported its result and is expected to exit. */
  onResult(): void;
  /** Stops the agent, because its further output is invalid. */
  stopAgent(): void;
}

/** How the process exited. `wasStoppedAfterResult` means that `code` does not indicate success or failure. */
export type AgentExit = { code: number | null; signal: string | null; wasStoppedAfterResult: boolean };

/** A parsed run before redaction. `requestedModel` is the configured model as the agent resolved it. */
export type ParsedRun = MindRun & { requestedModel?: string };

/** Parses one agent's output. It performs no I/O and ignores unknown events. */
export interface StreamParser {
  parseLine(text: string, stream: 'stdout' | 'stderr'): void;
  finish(agentExit: AgentExit): ParsedRun;
}

const MAX_STDERR_LINES = 5;
const MAX_STDERR_LINE_LENGTH = 10_000;

const verdictSchema = z
  .string()
  .trim()
  .toLowerCase()
  .pipe(z.enum(['approve', 'object', 'unable']));

/** The JSON Schema of the structured output that a CLI reviewer must return. */
export const REVIEW_JSON_SCHEMA = JSON.stringify({
  type: 'object',
  properties: { reason: { type: 'string' }, verdict: { type: 'string', enum: verdictSchema.out.options } },
  required: ['reason', 'verdict'],
  additionalProperties: false,
});

const reviewSchema = z.object({ verdict: verdictSchema, reason: z.string().catch('') });
export const parseReview = (output: unknown): MindRun['review'] => reviewSchema.safeParse(output).data ?? null;

/** A token count or an amount. A missing or invalid value parses as null, meaning unknown (invariant 10). */
export const usageNumberSchema = z.number().nonnegative().nullable().catch(null);

export function tryParseJsonObject(text: string): unknown {
  if (!text.trimStart().startsWith('{')) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    // Agents interleave plain text with their JSON lines.
    return undefined;
  }
}

/** Returns the ending of an agent that exited without a result. */
export function createCrashEnding({ code, signal }: AgentExit, outputTail: string): RunEnding {
  const exitDescription = signal ? `was ended by ${signal}` : `exited with code ${code}`;
  // The shell's exit codes for a command that is not executable (126) or not found (127).
  const retryable = code !== 126 && code !== 127;
  return { kind: 'failed', reason: `the agent ${exitDescription}${outputTail ? `: ${outputTail}` : ''}`, retryable };
}

/** Returns `blocked` if the final `report` has a `BLOCKED:` line, else `completed`. */
export function parseReportEnding(report: string): RunEnding {
  const blocked = parseBlockedLine(report);
  return blocked ? { kind: 'blocked', ...blocked } : { kind: 'completed' };
}

/** Maps a provider's HTTP `status` to an ending. An invalid request is not retryable. */
export function createApiErrorEnding(status: number | null, reason: string, resetsAt: number | null): RunEnding {
  if (status === 401) return { kind: 'login-failed', reason };
  if (status === 429) return { kind: 'rate-limited', resetsAt };
  return { kind: 'failed', reason, retryable: status === null || status === 408 || status >= 500 };
}

/** Subtracts the cost that earlier dispatches reported (`spent`) from a resumed session's cumulative `total`. */
export function subtractPriorCost(total: Cost, spent: Cost | undefined): Cost {
  const subtractField = (field: keyof Cost) => total[field] && Math.max(0, total[field] - (spent?.[field] ?? 0));
  const usd = subtractField('usd');
  return {
    input: subtractField('input'),
    cached: subtractField('cached'),
    cacheWrite: subtractField('cacheWrite'),
    output: subtractField('output'),
    usd: usd && toUsd(toMicroUsd(usd)),
  };
}

/** Keeps the last lines of stderr, which are the only diagnostic if the agent exits without a result. */
export function appendToTail(lines: string[], line: string): void {
  if (!line.trim() || line.length >= MAX_STDERR_LINE_LENGTH) return;
  lines.push(line);
  if (lines.length > MAX_STDERR_LINES) lines.shift();
}
