import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { isWorkerRoot, locateRoot } from '../../config/root-paths.ts';
import { readStateFile } from '../../contract/connection.ts';
import type { FormatOptions } from '../command-helpers.ts';
import { printHeading, printJson, printLines, quoteShellWord } from '../output/terminal.ts';

type McpServerConfig = { command: string; args: string[]; env: Record<string, string> };

const toMcpJson = (server: McpServerConfig) => ({ mcpServers: { xmesh: server } });
// A JSON string is also a valid TOML basic string.
const quoteTomlString = (text: string): string => JSON.stringify(text);

const CLIENT_FORMATS = {
  claude: {
    title: 'Claude Code: run this',
    formatConfig({ command, args, env }: McpServerConfig) {
      const envOptions = Object.entries(env).flatMap(([name, value]) => ['--env', `${name}=${value}`]);
      const words = ['claude', 'mcp', 'add', 'xmesh', '--scope', 'user', ...envOptions, '--', command, ...args];
      return words.map(quoteShellWord).join(' ');
    },
  },
  codex: {
    title: 'Codex: add this to ~/.codex/config.toml',
    formatConfig: ({ command, args, env }: McpServerConfig) =>
      [
        '[mcp_servers.xmesh]',
        `command = ${quoteTomlString(command)}`,
        `args = [${args.map(quoteTomlString).join(', ')}]`,
        '',
        '[mcp_servers.xmesh.env]',
        ...Object.entries(env).map(([name, value]) => `${name} = ${quoteTomlString(value)}`),
      ].join('\n'),
  },
  cursor: {
    title: 'Cursor: add this to ~/.cursor/mcp.json',
    formatConfig: (server: McpServerConfig) => JSON.stringify(toMcpJson(server), null, 2),
  },
};

export const MCP_CLIENTS = Object.keys(CLIENT_FORMATS);

/** Uses absolute paths, since an editor may lack the shell's PATH, and the root instead of the port, which can change. */
function buildServerConfig(env: NodeJS.ProcessEnv): McpServerConfig {
  const { state, files } = locateRoot(env);
  const passcode = readStateFile(files.agentPasscode);
  if (isWorkerRoot(env)) {
    const message = `${state} is a worker's root, which has no passcode.`;
    throw new ServiceError('unavailable', 'worker-root', message, "Run xmesh mcp-config on the coordinator's host.");
  }
  if (!passcode) {
    const hint = 'Start xmesh once to create it, or set XMESH_TEAM_ROOT to another root.';
    throw new ServiceError('unavailable', 'no-passcode', `There is no agent's passcode in ${state} yet.`, hint);
  }
  return {
    command: process.execPath,
    args: [join(realpathSync(import.meta.dirname), 'xmesh-mcp.js')],
    env: {
      ...(env.XMESH_TEAM_ROOT?.trim() && { XMESH_TEAM_ROOT: dirname(state) }),
      ...(env.XMESH_URL?.trim() && { XMESH_URL: env.XMESH_URL.trim() }),
      XMESH_PASSCODE: passcode,
    },
  };
}

export function printMcpConfig(client: string | undefined, { json }: FormatOptions): void {
  const requestedName = client?.toLowerCase().replace(/[- ]code$/, '');
  const selectedClients = Object.entries(CLIENT_FORMATS).filter(([name]) => name === (requestedName ?? name));
  if (selectedClients.length === 0) {
    const hint = `Name one of ${MCP_CLIENTS.join(', ')}, or use --json for any other.`;
    throw new ServiceError('invalid', 'no-such-client', `There are no MCP settings for the client "${client}".`, hint);
  }
  const server = buildServerConfig(process.env);
  if (json) {
    printJson(toMcpJson(server));
    return;
  }
  for (const [, { title, formatConfig }] of selectedClients) {
    if (!client) printHeading(`# ${title}`);
    printLines(formatConfig(server), ...(client ? [] : ['']));
  }
}
