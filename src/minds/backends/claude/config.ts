import { join } from 'node:path';
import { z } from 'zod';
import { getHomeDirectory } from '../../../config/root-paths.ts';
import { getClaudeHome } from '../../claude-settings.ts';
import { buildAgentEnvironment, type Environment } from '../../mind-host.ts';
import { readCliConfig } from '../../vendor-cli/cli-config.ts';

export const listClaudeCredentialFiles = (env: Environment): string[] => [
  ...['settings.json', '.credentials.json', '.claude.json', 'backups'].map((file) => join(getClaudeHome(env), file)),
  join(getHomeDirectory(env), '.claude.json'),
];

const optionalString = z.string().optional();
const claudeSettingsSchema = z.object({
  env: z.record(z.string(), z.coerce.string()).default({}),
  model: optionalString,
  apiKeyHelper: optionalString,
  awsAuthRefresh: optionalString,
  awsCredentialExport: optionalString,
  gcpAuthRefresh: optionalString,
  forceLoginMethod: optionalString,
  forceLoginOrgUUID: z.unknown().optional(),
  modelOverrides: z.record(z.string(), z.string()).optional(),
});

export function readClaudeConfig(serviceEnv: Environment) {
  const path = join(getClaudeHome(serviceEnv), 'settings.json');
  const { env: configuredEnv, model, ...settings } = readCliConfig(path, JSON.parse, claudeSettingsSchema);
  const env = buildAgentEnvironment({ ...serviceEnv, ...configuredEnv });
  const hasOwnProxy = Object.keys(configuredEnv).some((name) => /^https?_proxy$/i.test(name));
  return { env, settings, hasOwnProxy, model: env.ANTHROPIC_MODEL || model || null };
}
export type ClaudeConfig = ReturnType<typeof readClaudeConfig>;
