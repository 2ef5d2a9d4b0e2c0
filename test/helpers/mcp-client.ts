import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ListRootsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { getBuildDirectory } from './service/build-directory.ts';

/** Connects the SDK's client to the built `xmesh-mcp`. It validates each result against the tool's output schema. */
export async function connectMcp(
  env,
  { cwd = env.HOME, roots = undefined, command = undefined, args = undefined } = {},
) {
  const client = new Client({ name: 'test-agent', version: '1' }, { capabilities: roots ? { roots: {} } : {} });
  if (roots) {
    client.setRequestHandler(ListRootsRequestSchema, () => ({
      roots: roots.map((path) => ({ uri: pathToFileURL(path).href })),
    }));
  }
  const program = {
    command: command ?? process.execPath,
    args: args ?? [join(await getBuildDirectory(), 'xmesh-mcp.js')],
  };
  await client.connect(new StdioClientTransport({ ...program, env, cwd }));
  const { tools } = await client.listTools();

  async function tryCall(name, input = {}, options = {}) {
    const result = await client.callTool({ name, arguments: input }, undefined, options);
    return { isError: Boolean(result.isError), text: result.content[0].text, content: result.structuredContent };
  }
  async function call(name, input = {}, options = {}) {
    const result = await tryCall(name, input, options);
    if (result.isError) throw new Error(result.text);
    return result.content;
  }
  return { tools, tryCall, call, close: () => client.close() };
}
