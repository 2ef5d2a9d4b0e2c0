import { z } from 'zod';
import { type Cost, UNKNOWN_COST, ZERO_COST } from '../../../domain/budget/cost.ts';
import { findDeniedCapability } from '../../../domain/mission/capability.ts';
import type { MindJob, RunEnding } from '../../mind.ts';
import {
  appendToTail,
  createApiErrorEnding,
  createCrashEnding,
  parseReportEnding,
  parseReview,
  type StreamListener,
  type StreamParser,
  subtractPriorCost,
  tryParseJsonObject,
  usageNumberSchema,
} from '../../runner/stream-parser.ts';

const lenientString = z.string().catch('');
const baseItemSchema = z.object({ id: lenientString, status: lenientString });
const itemSchema = z.discriminatedUnion('type', [
  baseItemSchema.extend({
    type: z.literal('command_execution'),
    command: lenientString,
    aggregated_output: lenientString,
    exit_code: z.number().nullable().catch(null),
  }),
  baseItemSchema.extend({
    type: z.literal('file_change'),
    changes: z.array(z.object({ path: lenientString, kind: lenientString })),
  }),
  baseItemSchema.extend({ type: z.literal('web_search'), query: lenientString }),
  baseItemSchema.extend({ type: z.literal('agent_message'), text: lenientString }),
  baseItemSchema.extend({ type: z.literal('error'), message: lenientString }),
]);
const usageSchema = z
  .object({
    input_tokens: usageNumberSchema,
    cached_input_tokens: usageNumberSchema,
    cache_write_input_tokens: usageNumberSchema,
    output_tokens: usageNumberSchema,
  })
  .transform(
    ({
      input_tokens: totalInput,
      cached_input_tokens: cached,
      cache_write_input_tokens: cacheWrite,
      output_tokens,
    }): Cost => ({
      // Codex includes cached tokens in `input_tokens`.
      input: totalInput && Math.max(0, totalInput - (cached ?? 0) - (cacheWrite ?? 0)),
      cached,
      cacheWrite,
      output: output_tokens,
      usd: null,
    }),
  )
  // Codex reports all zeros if the provider returned no usage.
  .transform((cost) => (cost.input || cost.cached || cost.output ? cost : UNKNOWN_COST))
  .catch(UNKNOWN_COST);
// `error` events are ignored, because they also report retries and warnings.
const eventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('thread.started'), thread_id: z.string() }),
  z.object({ type: z.literal(['item.started', 'item.completed']), item: itemSchema }),
  z.object({ type: z.literal('turn.completed'), usage: usageSchema }),
  z.object({
    type: z.literal('turn.failed'),
    error: z.object({ message: lenientString }).catch({ message: 'the turn failed' }),
  }),
]);
type ThreadItem = z.infer<typeof itemSchema>;

const MAX_RUNNING_COMMANDS = 100;
const MINUTE_MS = 60_000;

/** Parses a usage limit's reset time from `message`: local time, minute precision, and no date if it is today. */
function parseResetTime(message: string, now: number): number | null {
  const [, day, year, time] = /try again at (?:(\w{3} \d+)\w*, (\d{4}) )?(\d+:\d\d [AP]M)/i.exec(message) ?? [];
  const parsed = Date.parse(`${day ? `${day} ${year}` : new Date(now).toDateString()} ${time}`);
  return time ? ([parsed, parsed + MINUTE_MS].find((timeMs) => timeMs > now) ?? null) : null;
}

/** Infers the HTTP status from `message`. Codex has no status field, and rewords some errors. */
function inferHttpStatus(message: string): number | null {
  if (/usage limit|rate limit|quota exceeded/i.test(message)) return 429;
  const parsed = /\bstatus:? (\d{3})\b/.exec(message)?.[1];
  if (parsed) return Number(parsed);
  if (/missing environment variable|(log|sign) ?in again|not logged in/i.test(message)) return 401;
  // Codex forwards the body of a 400 response without its status.
  return /^\{|model .* (does not exist|is not supported)/i.test(message) ? 400 : null;
}

export function createCodexStreamParser(
  listener: StreamListener,
  resume: MindJob['resume'],
  now: () => number,
): StreamParser {
  const runningCommands = new Map<string, string>();
  const reroutedModels = new Set<string>();
  const stderr: string[] = [];
  let session: string | null = null;
  let ending: RunEnding | null = null;
  let cost = UNKNOWN_COST;
  let message = '';
  let lastDenial: string | null = null;

  function reportStep(description: string, denial: string | null = null) {
    lastDenial = denial;
    listener.onStep(description);
  }

  function handleCompletedItem(completedItem: ThreadItem): void {
    switch (completedItem.type) {
      case 'command_execution': {
        const { command, exit_code: code, aggregated_output: output } = completedItem;
        runningCommands.delete(completedItem.id);
        if (code === 0) reportStep(`$ ${command}\n${output}`);
        else reportStep(`$ ${command}\n[failed] Exit code ${code}\n${output}`, findDeniedCapability(output));
        return;
      }
      case 'file_change': {
        const changes = completedItem.changes.map(({ kind, path }) => `${kind} ${path}`).join('\n');
        reportStep(completedItem.status === 'failed' ? `${changes}\n[failed]` : changes);
        return;
      }
      case 'web_search':
        reportStep(`web_search ${completedItem.query}`);
        return;
      case 'agent_message':
        message = completedItem.text;
        return;
      case 'error': {
        const model = /^model rerouted: \S+ -> (\S+)/.exec(completedItem.message)?.[1];
        if (model) reroutedModels.add(model);
      }
    }
  }

  function handleEvent(event: z.infer<typeof eventSchema>): void {
    switch (event.type) {
      case 'thread.started':
        if (resume && event.thread_id !== resume.session) {
          // Codex started a new thread without the history, and reported no error.
          ending = { kind: 'resume-rejected' };
          listener.stopAgent();
          return;
        }
        session = event.thread_id;
        listener.onSession(session);
        return;
      case 'item.started':
        if (event.item.type === 'command_execution' && runningCommands.size < MAX_RUNNING_COMMANDS)
          runningCommands.set(event.item.id, event.item.command);
        return;
      case 'item.completed':
        handleCompletedItem(event.item);
        return;
      case 'turn.completed':
        cost = subtractPriorCost(event.usage, session ? resume?.spent : undefined);
        ending ??= parseReportEnding(message);
        listener.onUsage(cost);
        listener.onResult();
        return;
      case 'turn.failed': {
        const reason = event.error.message;
        ending ??= createApiErrorEnding(inferHttpStatus(reason), reason, parseResetTime(reason, now()));
        listener.onResult();
      }
    }
  }

  return {
    parseLine(line, stream) {
      if (stream === 'stderr') return appendToTail(stderr, line);
      const event = eventSchema.safeParse(tryParseJsonObject(line)).data;
      if (event) handleEvent(event);
    },
    finish(exit) {
      for (const command of runningCommands.values()) reportStep(`$ ${command}\n[no result]`);
      const stderrTail = stderr.join('\n');
      if (!ending && resume && !session && stderrTail.includes('thread/resume')) {
        ending = { kind: 'resume-rejected' };
        cost = ZERO_COST;
      }
      return {
        ending: ending ?? createCrashEnding(exit, stderrTail),
        cost,
        session,
        models: [...reroutedModels],
        text: message,
        review: parseReview(tryParseJsonObject(message.trim().replace(/^```(json)?|```$/g, ''))),
        lastDenial,
      };
    },
  };
}
