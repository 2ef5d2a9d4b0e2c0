import { existsSync, lstatSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { resolveFutureRealPath } from '../../../filesystem/real-paths.ts';
import { isReviewer, type MindJob } from '../../mind.ts';
import type { Environment } from '../../mind-host.ts';
import { REVIEW_JSON_SCHEMA, tryParseJsonObject } from '../../runner/stream-parser.ts';
import { createCliBackend } from '../../vendor-cli/cli-backend.ts';
import { queryCli } from '../../vendor-cli/query-cli.ts';
import { buildVariablesScript } from '../../vendor-cli/variables-script.ts';
import type { AccessPolicy, VendorCli } from '../../vendor-cli/vendor-cli.ts';
import { type CodexConfig, listCodexCredentialFiles, readCodexConfig } from './config.ts';
import { getCodexHostAccess, isLoginInKeyring } from './host-access.ts';
import { createCodexStreamParser } from './stream-parser.ts';

const HEADLESS_ARGUMENTS = ['exec', '--json', '--skip-git-repo-check', '--ignore-user-config', '--ignore-rules'];
const DISABLED_FEATURES = [
  'plugins',
  'hooks',
  'apps',
  'memories',
  'browser_use',
  'computer_use',
  'shell_snapshot',
  'unbounded_connection_retries',
];
const HEADLESS_SETTINGS = {
  approval_policy: 'never',
  // A login shell would restore any key that the user's profile exports.
  allow_login_shell: false,
  project_doc_max_bytes: 0,
  'analytics.enabled': false,
  'agents.enabled': false,
  'skills.include_instructions': false,
  ...Object.fromEntries(DISABLED_FEATURES.map((feature) => [`features.${feature}`, false])),
};
/** These variables select a program or a library, and Codex would also give them to its sandbox's own programs. */
const LOADER_VARIABLE = /^(LD_|DYLD_|CODEX_|GLIBC_|GCONV_PATH$|PATH$|HOME$|TMPDIR$)/;
// Linux limits one argument to 128 KiB.
const MAX_ARGUMENT_BYTES = 100_000;

/** Formats `value` as single-line TOML for the `-c` flag. */
function formatInlineToml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(formatInlineToml).join()}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value).replaceAll('\x7f', '\\u007f');
  return `{${Object.entries(value)
    .map(([key, entry]) => `${formatInlineToml(key)}=${formatInlineToml(entry)}`)
    .join()}}`;
}

/**
 * In place, these are the user's own files: the next dispatch reads its deny rules from them, and the user's Claude
 * runs their hooks. A rule makes `.claude` a mount point, which cannot be renamed.
 */
function listClaudeSettingsRules(cwd: string): string[][] {
  const directory = join(cwd, '.claude');
  const isDirectory = lstatSync(directory, { throwIfNoEntry: false })?.isDirectory();
  const settingsPaths = isDirectory
    ? ['settings.json', 'settings.local.json'].map((name) => join(directory, name))
    : [directory];
  return [
    ...(isDirectory ? [[directory, 'write']] : []),
    ...[...settingsPaths, join(cwd, '.mcp.json')].map((path) => [resolveFutureRealPath(path), 'read']),
  ];
}

function buildSandboxSettings(policy: AccessPolicy) {
  const { confinement, canWrite, permissions, privateGitDirectory: gitDirectory } = policy;
  if (confinement === 'none') return { sandbox_mode: 'danger-full-access' };
  // Codex protects .git unless a rule names it. It runs git outside its sandbox, so the settings stay read-only.
  const gitRules = gitDirectory
    ? [[gitDirectory, 'write'], ...['config', 'hooks'].map((name) => [join(gitDirectory, name), 'read'])]
    : [];
  const writeRules = [
    ...policy.writablePaths.map((path) => [path, 'write']),
    ...policy.readOnlyPaths.map((path) => [path, 'read']),
    ...(gitDirectory ? gitRules : listClaudeSettingsRules(policy.cwd)),
  ];
  const rules = [
    [':root', 'read'],
    ...(canWrite ? writeRules : []),
    ...policy.hiddenPaths.map((path) => [path, 'deny']),
  ];
  // When nested, the network is that of xmesh's sandbox.
  const network = { enabled: permissions.network || (canWrite && confinement === 'nested') };
  return { default_permissions: 'xmesh', 'permissions.xmesh': { filesystem: Object.fromEntries(rules), network } };
}

/** The variables of commands. Those that match `LOADER_VARIABLE` are set by a start-up file of bash and zsh. */
function prepareCommandVariables(policy: AccessPolicy) {
  const startupFile = join(policy.scratchDirectory, '.zshenv');
  writeFileSync(startupFile, `unset BASH_ENV ZDOTDIR\n${buildVariablesScript(policy)}`);
  const variables = Object.entries(policy.commandVariables).filter(([name]) => !LOADER_VARIABLE.test(name));
  return { ...Object.fromEntries(variables), BASH_ENV: startupFile, ZDOTDIR: policy.scratchDirectory };
}

/**
 * Returns the `CODEX_HOME` to use. No flag disables the AGENTS.md in Codex's home directory, so if one exists, this
 * creates a subdirectory that links only to the login files. A keyring login is bound to the home directory's path, so
 * in that case the path is unchanged.
 */
function prepareIsolatedHome(config: CodexConfig): string {
  const { home } = config;
  const hasInstructions = ['AGENTS.md', 'AGENTS.override.md'].some((file) => existsSync(join(home, file)));
  if (!hasInstructions || isLoginInKeyring(config)) return home;
  const isolatedHome = join(home, 'xmesh');
  mkdirSync(isolatedHome, { recursive: true, mode: 0o700 });
  for (const file of ['auth.json', '.env']) {
    if (!lstatSync(join(isolatedHome, file), { throwIfNoEntry: false }))
      symlinkSync(join(home, file), join(isolatedHome, file));
  }
  return isolatedHome;
}

const modelCatalogSchema = z.object({
  models: z.array(z.object({ slug: z.string(), visibility: z.string(), priority: z.number() })),
});

function prepareOutputSchemaFlags(job: MindJob, scratchDirectory: string): string[] {
  if (!isReviewer(job)) return [];
  const schemaFile = join(scratchDirectory, 'review.json');
  writeFileSync(schemaFile, REVIEW_JSON_SCHEMA);
  return ['--output-schema', schemaFile];
}

function openCodex(path: string, serviceEnv: Environment): VendorCli {
  const config = readCodexConfig(serviceEnv);

  async function listModels() {
    const output = await queryCli([path, 'debug', 'models', '--bundled'], config.env);
    const models = modelCatalogSchema.safeParse(tryParseJsonObject(output ?? '')).data?.models ?? [];
    return models
      .filter(({ visibility }) => visibility === 'list')
      .sort((left, right) => left.priority - right.priority)
      .map(({ slug }) => slug);
  }

  return {
    path,
    env: config.env,
    model: config.model,
    keyVariables: config.keyVariables,
    grantableTools: ['web_search'],
    isLoggedIn: async () => config.hasKey ?? (await queryCli([path, 'login', 'status'], config.env)) !== null,
    resolveModel: async (name) => name ?? (await listModels())[0] ?? null,
    listModels,
    prepareHostAccess: () => getCodexHostAccess(config),
    planInvocation(job, model, policy) {
      const fitsInArgument = Buffer.byteLength(formatInlineToml(job.systemPrompt)) <= MAX_ARGUMENT_BYTES;
      const settings = {
        ...config.settings,
        ...HEADLESS_SETTINGS,
        ...buildSandboxSettings(policy),
        shell_environment_policy: { exclude: policy.secretVariables, set: prepareCommandVariables(policy) },
        web_search: policy.permissions.tools.includes('web_search') ? 'live' : 'disabled',
        developer_instructions: fitsInArgument ? job.systemPrompt : undefined,
      };
      const args = [
        ...HEADLESS_ARGUMENTS,
        ...(model ? ['--model', model] : []),
        ...prepareOutputSchemaFlags(job, policy.scratchDirectory),
        ...Object.entries(settings).flatMap(([key, value]) =>
          value === undefined ? [] : ['-c', `${key}=${formatInlineToml(value)}`],
        ),
        ...(job.resume ? ['resume', job.resume.session, '-'] : ['-']),
      ];
      return {
        args,
        variables: { CODEX_HOME: prepareIsolatedHome(config), TMPDIR: policy.temporaryDirectory },
        stdin: fitsInArgument ? job.prompt : `${job.systemPrompt}\n\n${job.prompt}`,
        createParser: (listener) => createCodexStreamParser(listener, job.resume, Date.now),
      };
    },
  };
}

export const codexBackend = createCliBackend({
  name: 'codex',
  instructionFile: 'AGENTS.md',
  templateFile: 'template.codex.md',
  costEstimateMargin: 1,
  // Permission profiles are complete from this version on.
  minimumVersion: '0.138.0',
  modelPattern: /^(gpt-|o\d|codex)/i,
  installHint: 'install it with `npm install -g @openai/codex`',
  loginHint: "run `codex login`, or set CODEX_API_KEY or your provider's key",
  listCredentialFiles: listCodexCredentialFiles,
  openCli: openCodex,
});
