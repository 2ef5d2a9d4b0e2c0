import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import { getHomeDirectory } from '../../../config/root-paths.ts';
import { buildAgentEnvironment, type Environment } from '../../mind-host.ts';
import { readCliConfig } from '../../vendor-cli/cli-config.ts';

const getCodexHome = (env: Environment) => resolve(env.CODEX_HOME || join(getHomeDirectory(env), '.codex'));

export const listCodexCredentialFiles = (env: Environment): string[] =>
  ['config.toml', 'auth.json', '.env', '.credentials.json'].map((file) => join(getCodexHome(env), file));

const optionalString = z.string().optional();
const headersSchema = z.record(z.string(), z.string()).optional();
const providerSchema = z.looseObject({
  base_url: optionalString,
  auth: z.unknown().optional(),
  env_key: optionalString,
  experimental_bearer_token: optionalString,
  requires_openai_auth: z.boolean().optional(),
  http_headers: headersSchema,
  env_http_headers: headersSchema,
});
const layerSchema = z.object({
  model: optionalString,
  model_provider: optionalString,
  model_providers: z.record(z.string(), providerSchema).optional(),
  model_reasoning_effort: optionalString,
  model_context_window: z.number().optional(),
  model_catalog_json: optionalString,
  openai_base_url: optionalString,
  chatgpt_base_url: optionalString,
  cli_auth_credentials_store: optionalString,
  forced_login_method: optionalString,
  forced_chatgpt_workspace_id: z.unknown().optional(),
});
const codexConfigSchema = layerSchema.extend({
  profile: optionalString,
  profiles: z.record(z.string(), layerSchema).optional(),
});

/** Moves a provider's secrets into environment variables, because any user can read the command line. */
function extractProviderSecrets({
  experimental_bearer_token: token,
  http_headers,
  ...provider
}: z.infer<typeof providerSchema>) {
  const variables: Record<string, string> = {};
  if (token && !provider.env_key) {
    provider.env_key = 'CODEX_PROVIDER_TOKEN';
    variables[provider.env_key] = token;
  }
  for (const [index, [header, value]] of Object.entries(http_headers ?? {}).entries()) {
    const name = `CODEX_HEADER_${index}${/auth|key|token|secret/i.test(header) ? '_SECRET' : ''}`;
    provider.env_http_headers = { [header]: name, ...provider.env_http_headers };
    variables[name] = value;
  }
  return { provider, variables };
}

export interface CodexConfig {
  /** The value of `CODEX_HOME`. */
  home: string;
  env: Environment;
  model: string | null;
  /** The settings to pass with `-c`. They contain no secret. */
  settings: Omit<z.infer<typeof layerSchema>, 'model'>;
  /** The environment variables that contain the provider's credentials. */
  keyVariables: string[];
  /** The selected provider, with the settings that determine its endpoints and its credentials. */
  provider: { name: string; baseUrl: string | undefined; usesOpenaiLogin: boolean; hasAuthCommand: boolean };
  /** Null if only the CLI can tell. True for a provider that requires no key. */
  hasKey: boolean | null;
}

export function readCodexConfig(serviceEnv: Environment): CodexConfig {
  const home = getCodexHome(serviceEnv);
  const { profile, profiles, ...base } = readCliConfig(join(home, 'config.toml'), parseToml, codexConfigSchema);
  const layer = profile
    ? (profiles?.[profile] ?? readCliConfig(join(home, `${profile}.config.toml`), parseToml, layerSchema))
    : {};
  const { model, model_providers: _, ...settings } = { ...base, ...layer };
  const name = settings.model_provider ?? 'openai';
  const providerLayers = [base, layer].flatMap(({ model_providers }) => model_providers?.[name] ?? []);
  const { provider, variables } = extractProviderSecrets(Object.assign({}, ...providerLayers));
  const env: Environment = { ...buildAgentEnvironment(serviceEnv), ...variables, CODEX_HOME: home };
  const isCustomProvider = name !== 'openai' && !provider.requires_openai_auth;
  return {
    home,
    env,
    model: model ?? null,
    settings: { ...settings, model_providers: providerLayers.length > 0 ? { [name]: provider } : undefined },
    keyVariables: [provider.env_key ?? [], Object.values(provider.env_http_headers ?? {})].flat(),
    provider: {
      name,
      baseUrl: provider.base_url,
      usesOpenaiLogin: !isCustomProvider,
      hasAuthCommand: provider.auth !== undefined,
    },
    hasKey: isCustomProvider
      ? !provider.env_key || Boolean(env[provider.env_key]) || existsSync(join(home, '.env'))
      : Boolean(env.CODEX_API_KEY) || null,
  };
}
