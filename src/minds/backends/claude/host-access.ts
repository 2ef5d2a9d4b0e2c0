import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { getHomeDirectory } from '../../../config/root-paths.ts';
import type { Permissions } from '../../../domain/mission/capability.ts';
import { listKeyPaths } from '../../../sandbox/access-policy.ts';
import { getClaudeHome } from '../../claude-settings.ts';
import { listKeyringPaths } from '../../vendor-cli/keyring.ts';
import type { CliHostAccess } from '../../vendor-cli/vendor-cli.ts';
import type { ClaudeConfig } from './config.ts';

const API_URL = 'https://api.anthropic.com';
const LOGIN_URLS = [API_URL, 'https://platform.claude.com', 'https://console.anthropic.com', 'https://claude.ai'];
const MANAGED_SETTINGS_DIRECTORY = '/etc/claude-code';
const CLOUD_PROVIDER_VARIABLE =
  /^CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_|GATEWAY)|^ANTHROPIC_PROFILE$/;

/** A helper program or a cloud SDK may use any key and any host. Managed settings may select either. */
const hasExternalCredentials = ({ env, settings }: ClaudeConfig): boolean =>
  Boolean(settings.apiKeyHelper) ||
  Object.entries(env).some(
    ([name, value]) => CLOUD_PROVIDER_VARIABLE.test(name) && !/^(|0|false)$/.test(value ?? ''),
  ) ||
  existsSync(MANAGED_SETTINGS_DIRECTORY);

function listProviderUrls({ env }: ClaudeConfig): string[] {
  const hasKey = Boolean(env.ANTHROPIC_API_KEY || env.ANTHROPIC_AUTH_TOKEN);
  return [env.ANTHROPIC_BASE_URL || API_URL, env.CLAUDE_CODE_CUSTOM_OAUTH_URL || [], hasKey ? [] : LOGIN_URLS].flat();
}

export function prepareClaudeHostAccess(config: ClaudeConfig, { tools }: Permissions): CliHostAccess {
  const { env } = config;
  const home = getClaudeHome(env);
  const isExternal = hasExternalCredentials(config);
  const stateFile = join(getHomeDirectory(env), '.claude.json');
  // Claude copies `stateFile`, which may hold a key, to this directory. Only a path that exists can be hidden.
  const backupDirectory = join(home, 'backups');
  mkdirSync(backupDirectory, { recursive: true, mode: 0o700 });
  // Cloud SDKs cache refreshed tokens beside their keys.
  const keyPaths = isExternal ? listKeyPaths(getHomeDirectory(env), env).filter((path) => path !== stateFile) : [];
  return {
    home,
    readPaths: [stateFile, env.ANTHROPIC_UNIX_SOCKET || [], isExternal ? listKeyringPaths(env) : []].flat(),
    writePaths: [join(home, '.credentials.json'), backupDirectory, ...keyPaths],
    // Sessions are stored by working directory, so the user's `claude --continue` would otherwise open a mission's.
    mounts: [{ source: join(home, 'xmesh', 'projects'), target: join(home, 'projects') }],
    // WebFetch runs in the CLI's own process.
    providerUrls: isExternal || config.hasOwnProxy || tools.includes('WebFetch') ? 'any' : listProviderUrls(config),
  };
}
