import { z } from 'zod';
import { UNKNOWN_COST } from '../../../domain/budget/cost.ts';
import { formatConflictLine } from '../../../domain/mission/conflict-report.ts';
import type { MindRun, RunEnding } from '../../mind.ts';
import {
  createCrashEnding,
  parseReview,
  type StreamListener,
  type StreamParser,
  tryParseJsonObject,
  usageNumberSchema,
} from '../../runner/stream-parser.ts';

const usageSchema = z.object({
  input: usageNumberSchema,
  cached: usageNumberSchema,
  cacheWrite: usageNumberSchema,
  output: usageNumberSchema,
  usd: usageNumberSchema,
});

const lineSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('session'), id: z.string().min(1) }),
  z.object({ type: z.literal('usage'), usage: usageSchema }),
  z.object({ type: z.literal('blocked'), capability: z.string().trim().min(1), reason: z.string().catch('') }),
  z.object({ type: z.literal('conflict'), reason: z.string().catch('') }),
  z.object({
    type: z.literal('result'),
    text: z.string().catch(''),
    usage: usageSchema.nullable().catch(null),
    verdict: z.unknown().optional(),
    reason: z.string().catch(''),
    is_error: z.boolean().catch(false),
  }),
]);

export function createCommandStreamParser(listener: StreamListener): StreamParser {
  let cost = UNKNOWN_COST;
  let session: string | null = null;
  let declaredEnding: RunEnding | null = null;
  let review: MindRun['review'] = null;
  let resultText: string | null = null;
  let conflictLine: string | null = null;
  const lastLine = { stdout: '', stderr: '' };

  function reportUsage(usage: z.infer<typeof usageSchema>) {
    const reportedFields = Object.entries(usage).filter(([, value]) => value !== null);
    cost = { ...cost, ...Object.fromEntries(reportedFields) };
    listener.onUsage(cost);
  }

  function handleEvent(event: z.infer<typeof lineSchema>): void {
    switch (event.type) {
      case 'session':
        session = event.id;
        listener.onSession(event.id);
        return;
      case 'usage':
        reportUsage(event.usage);
        return;
      case 'blocked':
        declaredEnding = { kind: 'blocked', capability: event.capability, reason: event.reason };
        listener.onResult();
        return;
      case 'conflict':
        declaredEnding = { kind: 'completed' };
        conflictLine = formatConflictLine(event.reason);
        listener.onResult();
        return;
      case 'result':
        resultText = event.text;
        review = parseReview({ verdict: event.verdict, reason: event.text || event.reason });
        if (event.is_error)
          declaredEnding = { kind: 'failed', reason: event.text || 'the agent reported an error', retryable: true };
        // Report usage first, so that an exceeded cost cap stops the run before it counts as completed.
        if (event.usage) reportUsage(event.usage);
        listener.onResult();
    }
  }

  return {
    parseLine(text, stream) {
      const object = stream === 'stdout' ? tryParseJsonObject(text) : undefined;
      const event = object ? lineSchema.safeParse(object).data : undefined;
      if (event) return handleEvent(event);
      if (!text.trim()) return;
      lastLine[stream] = text;
      listener.onStep(text);
    },
    finish(exit) {
      const hasCompleted = exit.code === 0 || exit.wasStoppedAfterResult;
      const ending =
        declaredEnding ??
        (hasCompleted ? { kind: 'completed' } : createCrashEnding(exit, lastLine.stderr || lastLine.stdout));
      const text = conflictLine ?? resultText ?? lastLine.stdout;
      return { ending, cost, session, models: [], text, review, lastDenial: null };
    },
  };
}
