import type { CallToolResult, Progress, Tool } from '@modelcontextprotocol/sdk/types.js';
import * as z from 'zod';
import { ServiceError } from '../common/errors.ts';
import { ApiError } from '../contract/client.ts';
import { type ApiCaller, formatErrorWithHint } from '../contract/connection.ts';
import { toAgentHint } from './agent-hints.ts';
import { truncateResult, UNTRUSTED_TEXT_NOTICE } from './truncate-result.ts';

/** What a tool needs from the server during one call. */
export interface ToolContext {
  /** Aborted when the client cancels the call. */
  signal: AbortSignal;
  /** Locates the service, and opens a session with the agent role. */
  openSession(signal: AbortSignal): Promise<ApiCaller>;
  getProjectDirectory(): Promise<string>;
  /** Sends a progress notification, if the client asked for them. */
  reportProgress(progress: Progress): Promise<void>;
}

type ToolDefinition<Input extends z.ZodObject, Output extends z.ZodType<Record<string, unknown>>> = Pick<
  Tool,
  'name' | 'title' | 'description' | 'annotations'
> & {
  input: Input;
  output: Output;
  run(
    args: z.output<Input>,
    context: ToolContext,
  ): Promise<{ result: z.output<Output>; text: string; nextStep: string }>;
};

/** The fields that every result has. */
const commonFieldsSchema = z.object({ nextStep: z.string().describe('What you can do next'), notice: z.string() });

function toOutputSchema(output: z.ZodType) {
  const extend = (schema: z.core.$ZodType) =>
    schema instanceof z.ZodObject ? schema.extend(commonFieldsSchema.shape) : schema;
  return toJsonSchema(output instanceof z.ZodUnion ? z.union(output.options.map(extend)) : extend(output));
}

/**
 * With `io: 'input'` an object schema allows additional properties, so a newer service's responses still validate.
 * `$schema` is omitted, since clients support different dialects.
 */
function toJsonSchema(schema: z.core.$ZodType) {
  const { $schema: _dialect, ...jsonSchema } = z.toJSONSchema(schema, { io: 'input' });
  return { ...jsonSchema, type: 'object' } as Tool['inputSchema'];
}

const createErrorResult = (text: string): CallToolResult => ({ isError: true, content: [{ type: 'text', text }] });

/** Defines a tool that returns expected errors as `isError` results, so that the calling agent can correct its input. */
export function defineTool<Input extends z.ZodObject, Output extends z.ZodType<Record<string, unknown>>>({
  input,
  output,
  run,
  ...metadata
}: ToolDefinition<Input, Output>) {
  return {
    name: metadata.name,
    describe: (): Tool => ({ ...metadata, inputSchema: toJsonSchema(input), outputSchema: toOutputSchema(output) }),
    async call(args: unknown, context: ToolContext): Promise<CallToolResult> {
      const parsed = input.safeParse(args);
      if (!parsed.success) {
        const fields = Object.keys(input.shape).join(', ') || 'no arguments';
        return createErrorResult(`${z.prettifyError(parsed.error)}\n${metadata.name} takes: ${fields}.`);
      }
      try {
        const { result, text, nextStep } = await run(parsed.data, context);
        const structuredContent = { nextStep, notice: UNTRUSTED_TEXT_NOTICE, ...truncateResult(result) };
        return { structuredContent, content: [{ type: 'text', text }] };
      } catch (error) {
        if (error instanceof ApiError || error instanceof ServiceError)
          return createErrorResult(toAgentHint(formatErrorWithHint(error)));
        throw error;
      }
    },
  };
}
