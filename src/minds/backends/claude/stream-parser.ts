import { dirname, isAbsolute } from 'node:path';
import { z } from 'zod';
import { type Cost, sumCosts, UNKNOWN_COST } from '../../../domain/budget/cost.ts';
import { findDeniedCapability, toDirectoryCapability } from '../../../domain/mission/capability.ts';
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
const tokensSchema = z
  .object({
    input_tokens: usageNumberSchema,
    cache_read_input_tokens: usageNumberSchema,
    cache_creation_input_tokens: usageNumberSchema,
    output_tokens: usageNumberSchema,
  })
  .transform(
    (usage): Cost => ({
      input: usage.input_tokens,
      cached: usage.cache_read_input_tokens,
      cacheWrite: usage.cache_creation_input_tokens,
      output: usage.output_tokens,
      usd: null,
    }),
  )
  .catch(UNKNOWN_COST);
const modelUsageSchema = z
  .object({
    inputTokens: usageNumberSchema,
    cacheReadInputTokens: usageNumberSchema,
    cacheCreationInputTokens: usageNumberSchema,
    outputTokens: usageNumberSchema,
    costUSD: usageNumberSchema,
    costBasis: lenientString,
  })
  .transform(
    (usage): Cost => ({
      input: usage.inputTokens,
      cached: usage.cacheReadInputTokens,
      cacheWrite: usage.cacheCreationInputTokens,
      output: usage.outputTokens,
      // Claude's `costUSD` is a guess for a model that is not in its price list (invariant 10).
      usd: usage.costBasis === 'unknown' ? null : usage.costUSD,
    }),
  );

const toolCallSchema = z.object({
  type: z.literal('tool_use'),
  id: lenientString,
  name: lenientString,
  input: z.record(z.string(), z.unknown()),
});
const toolResultSchema = z.object({
  type: z.literal('tool_result'),
  tool_use_id: lenientString,
  is_error: z.boolean().catch(false),
  content: z
    .union([
      z.string(),
      z.array(z.object({ text: lenientString })).transform((parts) => parts.map((part) => part.text).join('\n')),
    ])
    .catch(''),
});
const createContentBlocksSchema = <T>(schema: z.ZodType<T>) =>
  z
    .array(z.unknown())
    .catch([])
    .transform((contentBlocks) => contentBlocks.flatMap((block) => schema.safeParse(block).data ?? []));

const resultSchema = z.object({
  type: z.literal('result'),
  is_error: z.boolean().catch(true),
  subtype: lenientString,
  result: lenientString,
  errors: z.array(z.string()).catch([]),
  api_error_status: usageNumberSchema,
  structured_output: z.unknown().optional(),
  model_usage_since_last_result: z.record(z.string(), modelUsageSchema).nullable().catch(null),
  usage: tokensSchema,
  total_cost_usd: usageNumberSchema,
});
const eventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('system'), subtype: z.literal('init'), session_id: z.string(), model: lenientString }),
  z.object({
    type: z.literal('assistant'),
    error: lenientString,
    message: z.object({
      id: lenientString,
      model: lenientString,
      usage: tokensSchema,
      content: createContentBlocksSchema(toolCallSchema),
    }),
  }),
  z.object({ type: z.literal('user'), message: z.object({ content: createContentBlocksSchema(toolResultSchema) }) }),
  z.object({
    type: z.literal('rate_limit_event'),
    rate_limit_info: z.object({ status: z.literal('rejected'), resetsAt: z.number() }),
  }),
  resultSchema,
]);
type ToolCall = z.infer<typeof toolCallSchema>;
type ToolResult = z.infer<typeof toolResultSchema>;
type ResultEvent = z.infer<typeof resultSchema>;

const MAX_PENDING_CALLS = 100;

function formatToolCall({ name, input }: ToolCall, output: ToolResult | null): string {
  const call = name === 'Bash' ? `$ ${input.command}` : `${name} ${JSON.stringify(input)}`;
  if (!output) return `${call}\n[no result]`;
  if (output.is_error) return `${call}\n[failed] ${output.content}`;
  // File contents are omitted, because the critic can read the file itself.
  return ['Read', 'Write', 'Edit'].includes(name) ? call : `${call}\n${output.content}`;
}

function findToolDenial({ name, input }: ToolCall, { is_error, content }: ToolResult): string | null {
  if (!is_error) return null;
  if (content.includes('No such tool available')) return `tool:${name}`;
  if (name === 'Bash') return findDeniedCapability(content);
  const path = typeof input.file_path === 'string' ? dirname(input.file_path) : input.path;
  const isDenied = /permission|denied|outside/i.test(content);
  return isDenied && typeof path === 'string' && isAbsolute(path) ? toDirectoryCapability(path) : null;
}

/** `subtype` is `success` even for an API error, so only `is_error` indicates completion. */
function toRunEnding(result: ResultEvent, apiError: string, resetsAt: number | null): RunEnding {
  if (!result.is_error) return parseReportEnding(result.result);
  const reason = result.result || result.errors.join('; ') || result.subtype;
  if (result.subtype === 'error_max_budget_usd') return { kind: 'over-budget' };
  if (reason.startsWith('No conversation found')) return { kind: 'resume-rejected' };
  // Five responses failed schema validation: the run completed without a verdict.
  if (result.subtype === 'error_max_structured_output_retries') return { kind: 'completed' };
  return createApiErrorEnding(apiError === 'authentication_failed' ? 401 : result.api_error_status, reason, resetsAt);
}

export function createClaudeStreamParser(listener: StreamListener, resume: MindJob['resume']): StreamParser {
  const pendingCalls = new Map<string, ToolCall>();
  const servedModels = new Set<string>();
  const stderr: string[] = [];
  const costs: Cost[] = [];
  let initEvent: { session_id: string; model: string } | null = null;
  let replyUsage: { lastId: string; tokens: Cost } | null = null;
  let result: ResultEvent | null = null;
  let apiError = '';
  let resetsAt: number | null = null;
  let lastDenial: string | null = null;

  function completeToolCall(call: ToolCall, output: ToolResult | null) {
    pendingCalls.delete(call.id);
    lastDenial = output && findToolDenial(call, output);
    listener.onStep(formatToolCall(call, output));
  }

  function handleEvent(event: z.infer<typeof eventSchema>): void {
    switch (event.type) {
      case 'system':
        initEvent = event;
        listener.onSession(event.session_id);
        return;
      case 'assistant': {
        const { id, model, usage, content } = event.message;
        apiError = event.error;
        for (const call of content) if (call.name !== 'StructuredOutput') pendingCalls.set(call.id, call);
        for (const call of [...pendingCalls.values()].slice(0, -MAX_PENDING_CALLS)) completeToolCall(call, null);
        // Each content block of a reply is a separate event that repeats the reply's usage.
        if (!model || model === '<synthetic>' || id === replyUsage?.lastId) return;
        servedModels.add(model);
        replyUsage = { lastId: id, tokens: replyUsage ? sumCosts([replyUsage.tokens, usage]) : usage };
        listener.onUsage(replyUsage.tokens);
        return;
      }
      case 'user':
        for (const output of event.message.content) {
          const call = pendingCalls.get(output.tool_use_id);
          if (call) completeToolCall(call, output);
        }
        return;
      case 'rate_limit_event':
        resetsAt = event.rate_limit_info.resetsAt * 1000;
        return;
      case 'result':
        result = event;
        costs.push(getRunCost(event, resume?.spent));
        listener.onUsage(sumCosts(costs));
        listener.onResult();
    }
  }

  return {
    parseLine(line, stream) {
      if (stream === 'stderr') return appendToTail(stderr, line);
      const event = eventSchema.safeParse(tryParseJsonObject(line)).data;
      if (event) handleEvent(event);
    },
    finish(exit) {
      for (const call of pendingCalls.values()) completeToolCall(call, null);
      return {
        ending: result ? toRunEnding(result, apiError, resetsAt) : createCrashEnding(exit, stderr.join('\n')),
        cost: result ? sumCosts(costs) : UNKNOWN_COST,
        session: initEvent?.session_id ?? null,
        requestedModel: initEvent?.model || undefined,
        models: [...servedModels],
        text: result?.result ?? '',
        review: parseReview(result?.structured_output),
        lastDenial,
      };
    },
  };
}

/** `total_cost_usd` accumulates across resumes, so it is used only if the CLI reports no per-run usage. */
function getRunCost(result: ResultEvent, spent: Cost | undefined): Cost {
  if (result.model_usage_since_last_result) return sumCosts(Object.values(result.model_usage_since_last_result));
  return { ...result.usage, usd: subtractPriorCost({ ...UNKNOWN_COST, usd: result.total_cost_usd }, spent).usd };
}
