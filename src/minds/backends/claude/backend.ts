import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { applyProxyVariables } from '../../../sandbox/access-policy.ts';
import { buildPortForwardingScript } from '../../../sandbox/port-forwarding.ts';
import { isReviewer, type MindJob } from '../../mind.ts';
import type { Environment } from '../../mind-host.ts';
import { REVIEW_JSON_SCHEMA } from '../../runner/stream-parser.ts';
import { createCliBackend } from '../../vendor-cli/cli-backend.ts';
import { queryCli } from '../../vendor-cli/query-cli.ts';
import { buildVariablesScript } from '../../vendor-cli/variables-script.ts';
import type { AccessPolicy, VendorCli } from '../../vendor-cli/vendor-cli.ts';
import { listClaudeCredentialFiles, readClaudeConfig } from './config.ts';
import { buildDispatchSettings } from './dispatch-settings.ts';
import { prepareClaudeHostAccess } from './host-access.ts';
import { createClaudeStreamParser } from './stream-parser.ts';

const HEADLESS_VARIABLES = {
  CLAUDE_CODE_MAX_RETRIES: '2',
  CLAUDE_CODE_NO_MODEL_FALLBACK: '1',
  CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP: '1',
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
  CLAUDE_CODE_DISABLE_CLAUDE_MDS: '1',
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: '1',
  // Claude would move a slow command to the background and report a result, which ends the dispatch.
  CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: '1',
  DISABLE_AUTOUPDATER: '1',
  DISABLE_TELEMETRY: '1',
};
/** Claude's own default is two minutes. This one is below the default of XMESH_STALL_MS. */
const COMMAND_TIMEOUT_MS = 600_000;
/** Disables prompts, and the user's and the workspace's settings, hooks, MCP servers and instruction files. */
const HEADLESS_FLAGS = [
  ...['-p', '--output-format', 'stream-json', '--verbose', '--permission-prompts', 'none'],
  ...['--restricted', '--setting-sources', '', '--strict-mcp-config'],
];
const READ_ONLY_TOOLS = ['Read', 'Glob', 'Grep'];
// biome-ignore lint/suspicious/noTemplateCurlyInString: the shell expands it.
const PROXY_PORT_EXPANSION = '${HTTP_PROXY##*:}';
const LOGIN_VARIABLES = ['ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN', 'CLAUDE_CODE_OAUTH_TOKEN'];

/** Claude's sandbox has a proxy address of its own, and sets only the standard variables to it. */
function buildCommandScript(policy: AccessPolicy): string {
  if (policy.proxyPort === null) return buildVariablesScript(policy);
  const proxyVariables = applyProxyVariables({}, '$HTTP_PROXY');
  const otherVariables = Object.entries(policy.commandVariables).filter(([name]) => !(name in proxyVariables));
  return [
    ...Object.entries(proxyVariables).map(([name, value]) => `export ${name}="${value}"\n`),
    buildPortForwardingScript(policy.permissions.hosts, 'socat', PROXY_PORT_EXPANSION),
    buildVariablesScript({ ...policy, commandVariables: Object.fromEntries(otherVariables) }),
  ].join('');
}

function buildDoerToolFlags({ directories, tools }: AccessPolicy['permissions']): string[] {
  const preapprovedTools = ['Bash', ...tools];
  return [
    ...directories.flatMap((directory) => ['--add-dir', directory]),
    // --safe-mode would also disable the hook in `buildDispatchSettings`.
    ...['--disable-slash-commands', '--permission-mode', 'acceptEdits'],
    ...['--tools', [...preapprovedTools, 'Write', 'Edit', ...READ_ONLY_TOOLS].join()],
    ...['--allowedTools', preapprovedTools.join()],
  ];
}

function buildReadOnlyToolFlags({ context }: MindJob): string[] {
  return [
    ...(context ? ['--add-dir', context] : []),
    ...['--safe-mode', '--permission-mode', 'dontAsk', '--tools', READ_ONLY_TOOLS.join()],
  ];
}

function buildRoleFlags(job: MindJob, { canWrite, permissions }: AccessPolicy): string[] {
  return [
    ...(canWrite ? buildDoerToolFlags(permissions) : buildReadOnlyToolFlags(job)),
    ...(isReviewer(job) ? ['--json-schema', REVIEW_JSON_SCHEMA] : []),
    ...(job.maxUsd === null ? [] : ['--max-budget-usd', Math.max(job.maxUsd, 1e-6).toFixed(6)]),
    ...(job.resume ? ['--resume', job.resume.session] : []),
  ];
}

function openClaude(path: string, serviceEnv: Environment): VendorCli {
  const config = readClaudeConfig(serviceEnv);
  const env: Environment = {
    BASH_DEFAULT_TIMEOUT_MS: String(COMMAND_TIMEOUT_MS),
    ...config.env,
    ...HEADLESS_VARIABLES,
  };

  /** `/context` calls no model, and its `init` event contains the resolved model name. */
  async function resolveModel(name: string | null) {
    const flags = [...HEADLESS_FLAGS, '--safe-mode', '--no-session-persistence', ...(name ? ['--model', name] : [])];
    const output = await queryCli([path, ...flags], env, '/context');
    return /"subtype":"init".*?"model":"([^"]+)"/.exec(output ?? '')?.[1] ?? name;
  }

  return {
    path,
    env,
    model: config.model,
    keyVariables: ['ANTHROPIC_CUSTOM_HEADERS', 'AWS_BEARER_TOKEN_BEDROCK'],
    grantableTools: ['WebFetch', 'WebSearch'],
    isLoggedIn: async () =>
      Boolean(config.settings.apiKeyHelper) ||
      LOGIN_VARIABLES.some((name) => env[name]) ||
      (await queryCli([path, 'auth', 'status'], env)) !== null,
    resolveModel,
    listModels: async () => (await Promise.all(['opus', 'sonnet'].map(resolveModel))).flatMap((model) => model ?? []),
    prepareHostAccess: (permissions) => prepareClaudeHostAccess(config, permissions),
    planInvocation(job, model, policy) {
      function writeScratchFile(name: string, text: string): string {
        const file = join(policy.scratchDirectory, name);
        writeFileSync(file, text);
        return file;
      }
      const settings = { ...config.settings, ...buildDispatchSettings(policy) };
      return {
        args: [
          ...HEADLESS_FLAGS,
          ...(model ? ['--model', model] : []),
          ...['--settings', writeScratchFile('settings.json', JSON.stringify(settings))],
          ...['--append-system-prompt-file', writeScratchFile('system-prompt.md', job.systemPrompt)],
          ...buildRoleFlags(job, policy),
        ],
        variables: {
          CLAUDE_CODE_TMPDIR: policy.temporaryDirectory,
          CLAUDE_ENV_FILE: writeScratchFile('variables.sh', buildCommandScript(policy)),
        },
        // Without the prefix, a prompt that starts with a slash command would not be sent to the model.
        stdin: `From xmesh:\n\n${job.prompt}`,
        createParser: (listener) => createClaudeStreamParser(listener, job.resume),
      };
    },
  };
}

export const claudeBackend = createCliBackend({
  name: 'claude',
  instructionFile: 'CLAUDE.md',
  templateFile: 'template.claude.md',
  // Claude enforces the cap itself at real prices. The estimate, up to 3 times the cheapest price, is only a fallback.
  costEstimateMargin: 3,
  // The first version with --permission-prompts.
  minimumVersion: '2.1.259',
  modelPattern: /claude|^(opus|sonnet|haiku)/i,
  installHint: 'install it with `npm install -g @anthropic-ai/claude-code`',
  loginHint: 'run `claude auth login`, or set ANTHROPIC_API_KEY',
  listCredentialFiles: listClaudeCredentialFiles,
  openCli: openClaude,
});
