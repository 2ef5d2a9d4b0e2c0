import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ErrorCode, ListToolsRequestSchema, McpError } from '@modelcontextprotocol/sdk/types.js';
import { version } from '../../package.json';
import { discoverService } from '../contract/connection.ts';
import { TOOLS } from './tools.ts';
import { getProjectDirectory } from './workspace-selection.ts';

const MAX_LABEL_LENGTH = 100;
const EXIT_DELAY_MS = 5000;

const server = new Server(
  { name: 'xmesh', version },
  {
    capabilities: { tools: {} },
    instructions:
      'xmesh hands a task to another coding agent, grades its checks, and has an independent critic review it. Offer with mesh_mission, then follow with mesh_status. Only a person can rule on a break or merge the work.',
  },
);

/** Locates the service on every call, so that it may start later or restart on another port. */
async function openSession(signal: AbortSignal) {
  const { passcode, createCaller } = await discoverService(process.env, 'agentPasscode', signal);
  const agent = server.getClientVersion()?.name.trim().slice(0, MAX_LABEL_LENGTH) || 'mcp';
  // A session opened with `agent` has the agent role, even with the operator's passcode.
  const { token } = await createCaller('').call('openSession', { body: { passcode, agent }, signal });
  return createCaller(token);
}

server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: TOOLS.map((tool) => tool.describe()) }));

server.setRequestHandler(CallToolRequestSchema, ({ params }, { signal, sendNotification }) => {
  const tool = TOOLS.find(({ name }) => name === params.name);
  if (!tool) throw new McpError(ErrorCode.InvalidParams, `Unknown tool "${params.name}".`);
  const progressToken = params._meta?.progressToken;
  return tool.call(params.arguments ?? {}, {
    signal,
    openSession,
    getProjectDirectory: () => getProjectDirectory(server),
    async reportProgress(progress) {
      if (progressToken === undefined) return;
      await sendNotification({ method: 'notifications/progress', params: { progressToken, ...progress } });
    },
  });
});

// A pending wait must not keep this process alive after its client has disconnected.
process.stdin.on('end', () => setTimeout(() => process.exit(), EXIT_DELAY_MS).unref());
process.stdout.on('error', () => process.exit());
await server.connect(new StdioServerTransport());
