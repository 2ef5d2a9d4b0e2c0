import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';

/** One request to the model, normalized across vendors. */
export type ModelRequest = {
  vendor: 'anthropic' | 'openai';
  model: string;
  /** Whether the request asks for a structured verdict. */
  isReviewer: boolean;
  /** The number of tool results since the latest prompt: 0 on the first request and after a resume. */
  turn: number;
  /** The tool results since the latest prompt, oldest first. */
  toolOutputs: string[];
  /** Every user message, with the context that the CLI adds. */
  promptText: string;
  systemText: string;
  /** The whole request as JSON, to search for what must or must not reach the model. */
  raw: string;
  path: string;
  headers: IncomingHttpHeaders;
};

export type ModelReply = (
  | { shell: string }
  | { write: { path: string; content: string } }
  | { tool: { name: string; input: object } }
  | { text: string }
  | { structured: object }
  | { status: number; error?: object }
) & { usage?: Partial<typeof DEFAULT_USAGE>; servedModel?: string; headers?: Record<string, string> };

export type ModelScript = (request: ModelRequest) => ModelReply | Promise<ModelReply>;

const DEFAULT_USAGE = { input: 100, cached: 0, cacheWrite: 0, output: 20 };

/** Creates a script that returns `replies[turn]`, and the text `Done.` after the last reply. */
export const createReplySequence =
  (...replies: ModelReply[]): ModelScript =>
  ({ turn }) =>
    replies[turn] ?? { text: 'Done.' };

const toContentParts = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []));
const extractText = (content) =>
  toContentParts(content)
    .map((part) => part.text ?? '')
    .join('\n');
const generateId = (prefix) => `${prefix}_${randomUUID().replaceAll('-', '')}`;

/** Converts either vendor's request body to a flat list of `{ from: 'system' | 'user' | 'tool', text }`. */
function toTranscript(body) {
  if (body.messages) {
    const messageEntries = body.messages.flatMap(({ role, content }) =>
      toContentParts(content).map((part) =>
        part.type === 'tool_result'
          ? { from: 'tool', text: extractText(part.content) }
          : { from: role, text: part.text ?? '' },
      ),
    );
    return [{ from: 'system', text: extractText(body.system) }, ...messageEntries];
  }
  const messageEntries = body.input.map((item) =>
    item.type?.endsWith('_output')
      ? { from: 'tool', text: extractText(item.output) }
      : { from: item.role === 'developer' ? 'system' : item.role, text: extractText(item.content) },
  );
  return [{ from: 'system', text: body.instructions ?? '' }, ...messageEntries];
}

function toModelRequest(body, { url, headers }): ModelRequest {
  const transcript = toTranscript(body);
  const listTexts = (from, entries = transcript) =>
    entries.filter((entry) => entry.from === from).map(({ text }) => text);
  // Skip the reminders that the CLIs inject as user messages, which start with `<` or `[`.
  const promptIndex = transcript.findLastIndex(({ from, text }) => from === 'user' && !/^\s*[<[]/.test(text));
  const toolOutputs = listTexts('tool', transcript.slice(promptIndex + 1));
  return {
    vendor: body.messages ? 'anthropic' : 'openai',
    model: body.model,
    isReviewer: Boolean(body.text?.format?.schema ?? body.tools?.some(({ name }) => name === 'StructuredOutput')),
    turn: toolOutputs.length,
    toolOutputs,
    promptText: listTexts('user').join('\n\n'),
    systemText: listTexts('system').join('\n\n'),
    raw: JSON.stringify(body),
    path: url.split('?')[0],
    headers,
  };
}

function buildAnthropicEvents(reply, model, { input, cached, cacheWrite, output }) {
  const toolCall =
    reply.tool ??
    (reply.shell && { name: 'Bash', input: { command: reply.shell } }) ??
    (reply.write && { name: 'Write', input: { file_path: reply.write.path, content: reply.write.content } }) ??
    (reply.structured && { name: 'StructuredOutput', input: reply.structured });
  const block = toolCall
    ? { type: 'tool_use', id: generateId('toolu'), name: toolCall.name, input: {} }
    : { type: 'text', text: '' };
  const delta = toolCall
    ? { type: 'input_json_delta', partial_json: JSON.stringify(toolCall.input) }
    : { type: 'text_delta', text: reply.text };
  const usage = { input_tokens: input, cache_read_input_tokens: cached, cache_creation_input_tokens: cacheWrite };
  const message = { id: generateId('msg'), type: 'message', role: 'assistant', model, content: [] };
  return [
    { type: 'message_start', message: { ...message, usage: { ...usage, output_tokens: 1 } } },
    { type: 'content_block_start', index: 0, content_block: block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    {
      type: 'message_delta',
      delta: { stop_reason: toolCall ? 'tool_use' : 'end_turn' },
      usage: { ...usage, output_tokens: output },
    },
    { type: 'message_stop' },
  ];
}

function buildOpenaiItem(reply, request: ModelRequest) {
  const addedLines = reply.write?.content
    .trimEnd()
    .split('\n')
    .map((line) => `+${line}`);
  const { name, input } =
    reply.tool ??
    (reply.shell && { name: 'exec_command', input: { cmd: reply.shell, yield_time_ms: 30_000 } }) ??
    (addedLines && {
      name: 'apply_patch',
      input: ['*** Begin Patch', `*** Add File: ${reply.write.path}`, ...addedLines, '*** End Patch'].join('\n'),
    }) ??
    {};
  if (!name) {
    const content = [{ type: 'output_text', text: reply.text ?? JSON.stringify(reply.structured) }];
    return { type: 'message', id: generateId('msg'), role: 'assistant', content };
  }
  const customToolCall = { type: 'custom_tool_call', call_id: generateId('call') };
  // Most Codex models call every tool through the `exec` tool, whose input is JavaScript.
  if (request.raw.includes('"name":"exec"')) {
    const source = `// @exec: {"yield_time_ms": 60000}\ntext(await tools.${name}(${JSON.stringify(input)}));`;
    return { ...customToolCall, name: 'exec', input: source };
  }
  if (typeof input === 'string') return { ...customToolCall, name, input };
  return { ...customToolCall, type: 'function_call', name, arguments: JSON.stringify(input) };
}

function buildOpenaiEvents(item, model, { input, cached, cacheWrite, output }) {
  const response = { id: generateId('resp'), model };
  const usage = {
    input_tokens: input + cached + cacheWrite,
    input_tokens_details: { cached_tokens: cached, cache_write_tokens: cacheWrite },
    output_tokens: output,
    total_tokens: input + cached + cacheWrite + output,
  };
  return [
    { type: 'response.created', response },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { ...response, usage } },
  ];
}

function sendError(response: ServerResponse, status: number, error: object, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(JSON.stringify({ type: 'error', error }));
}

function sendReply(response: ServerResponse, request: ModelRequest, reply: ModelReply) {
  if ('status' in reply) {
    return sendError(response, reply.status, reply.error ?? { message: `scripted ${reply.status}` }, reply.headers);
  }
  const model = reply.servedModel ?? request.model;
  const usage = { ...DEFAULT_USAGE, ...reply.usage };
  const events =
    request.vendor === 'anthropic'
      ? buildAnthropicEvents(reply, model, usage)
      : buildOpenaiEvents(buildOpenaiItem(reply, request), model, usage);
  response.writeHead(200, { 'content-type': 'text/event-stream', 'openai-model': model, ...reply.headers });
  for (const event of events) response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  response.end();
}

/** Starts a mock model API on loopback for both real CLIs. `script` is assignable; one that never resolves simulates a hang. */
export async function startScriptedModel(script: ModelScript = createReplySequence()) {
  const server = createServer(async (incoming, response) => {
    if (!/\/(messages|responses)(\?|$)/.test(incoming.url ?? ''))
      return sendError(response, 404, { message: 'not scripted' });
    try {
      const request = toModelRequest(await json(incoming), incoming);
      model.requests.push(request);
      sendReply(response, request, await model.script(request));
    } catch (error) {
      sendError(response, 400, { message: `the script failed: ${error}` });
    }
  });
  // Codex's built-in provider tries a WebSocket first, and falls back to plain HTTP on status 426.
  server.on('upgrade', (_request, socket) => {
    socket.on('error', () => {}); // The client may reset the connection once it has read the status.
    socket.end('HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const model = {
    server,
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    script,
    requests: [] as ModelRequest[],
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
  return model;
}
