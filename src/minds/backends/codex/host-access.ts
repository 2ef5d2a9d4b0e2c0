import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { getHomeDirectory } from '../../../config/root-paths.ts';
import { listKeyPaths } from '../../../sandbox/access-policy.ts';
import { listKeyringPaths } from '../../vendor-cli/keyring.ts';
import type { CliHostAccess } from '../../vendor-cli/vendor-cli.ts';
import type { CodexConfig } from './config.ts';

const AWS_URLS = ['https://*.amazonaws.com', 'https://*.api.aws'];
/** The token services that a provider's `auth.command` is likely to call. */
const CLOUD_LOGIN_URLS = [...AWS_URLS, 'https://*.googleapis.com', 'https://login.microsoftonline.com'];

export function isLoginInKeyring({ home, settings }: CodexConfig): boolean {
  const store = settings.cli_auth_credentials_store;
  return store === 'keyring' || (store === 'auto' && !existsSync(join(home, 'auth.json')));
}

function listBuiltInUrls({ provider: { name }, settings, env }: CodexConfig): string[] {
  const getLocalUrl = (port: number) => env.CODEX_OSS_BASE_URL || `http://localhost:${env.CODEX_OSS_PORT || port}`;
  if (name === 'ollama') return [getLocalUrl(11_434)];
  if (name === 'lmstudio') return [getLocalUrl(1234)];
  return name.startsWith('amazon-bedrock') ? AWS_URLS : [settings.openai_base_url || 'https://api.openai.com'];
}

function listProviderUrls(config: CodexConfig): string[] {
  const { provider, settings, env } = config;
  const loginUrls = [
    // A ChatGPT workspace may be routed to a regional back end.
    settings.chatgpt_base_url || ['https://chatgpt.com', 'https://*.chatgpt.com', 'https://*.api.openai.com'],
    env.CODEX_REFRESH_TOKEN_URL_OVERRIDE || 'https://auth.openai.com',
  ].flat();
  return [
    provider.baseUrl || listBuiltInUrls(config),
    provider.usesOpenaiLogin ? loginUrls : [],
    provider.hasAuthCommand ? CLOUD_LOGIN_URLS : [],
  ].flat();
}

export function getCodexHostAccess(config: CodexConfig): CliHostAccess {
  const { home, env, provider } = config;
  const hasExternalCredentials = provider.hasAuthCommand || provider.name.startsWith('amazon-bedrock');
  return {
    home,
    readPaths: hasExternalCredentials || isLoginInKeyring(config) ? listKeyringPaths(env) : [],
    writePaths: [join(home, 'auth.json'), ...(hasExternalCredentials ? listKeyPaths(getHomeDirectory(env), env) : [])],
    mounts: [],
    providerUrls: listProviderUrls(config),
  };
}
