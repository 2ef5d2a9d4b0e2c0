import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { projectRoot as packageRoot } from '../../../scripts/build-support.mjs';
import { findTool } from '../../../src/config/tools.ts';

const AGENT_CLI_NAMES = ['claude', 'codex'];
const PINNED_BIN_DIRECTORY = join(packageRoot, 'node_modules', '.bin');
const SYSTEM_PATH = ['/usr/local/bin', '/usr/bin', '/bin'].filter(existsSync);

export const SCRIPTED_API_KEYS = { anthropic: 'sk-ant-scripted-0123456789', openai: 'sk-openai-scripted-0123456789' };

/** Returns `directory` if it contains no agent CLI. Otherwise fills `mirror` with symlinks to its other entries. */
function excludeAgentClis(directory: string, mirror: string): string {
  if (!AGENT_CLI_NAMES.some((name) => existsSync(join(directory, name)))) return directory;
  mkdirSync(mirror);
  for (const name of readdirSync(directory)) {
    if (!AGENT_CLI_NAMES.includes(name)) symlinkSync(join(directory, name), join(mirror, name));
  }
  return mirror;
}

/**
 * Creates a temporary home directory whose PATH has only the pinned agent CLIs named in `installed`. Each calls the
 * scripted model at `modelUrl`: Claude through environment variables, Codex through a provider in its config. The
 * returned `env` inherits nothing from `process.env`.
 */
export function createAgentHome(modelUrl: string, installed: readonly string[] = AGENT_CLI_NAMES) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-agents-')));
  const home = join(root, 'home');
  const bin = join(root, 'bin');
  mkdirSync(join(home, '.codex'), { recursive: true });
  mkdirSync(bin);
  symlinkSync(process.execPath, join(bin, 'node'));
  for (const name of ['npm', 'npx']) {
    const programPath = join(process.execPath, '..', name);
    if (existsSync(programPath)) symlinkSync(programPath, join(bin, name));
  }
  for (const name of ['bwrap', 'socat']) {
    const toolPath = findTool(name, process.env);
    if (toolPath && !SYSTEM_PATH.includes(dirname(toolPath))) symlinkSync(toolPath, join(bin, name));
  }
  for (const name of installed) symlinkSync(realpathSync(join(PINNED_BIN_DIRECTORY, name)), join(bin, name));
  writeFileSync(
    join(home, '.codex', 'config.toml'),
    `model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "${modelUrl}/v1"
env_key = "CODEX_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
supports_standalone_web_search = true
`,
  );
  const env: Record<string, string> = {
    HOME: home,
    PATH: [
      bin,
      ...SYSTEM_PATH.map((directory, index) => excludeAgentClis(directory, join(root, `system-${index}`))),
    ].join(':'),
    LANG: 'C.UTF-8',
    ANTHROPIC_BASE_URL: modelUrl,
    ANTHROPIC_API_KEY: SCRIPTED_API_KEYS.anthropic,
    CODEX_API_KEY: SCRIPTED_API_KEYS.openai,
  };
  return { root, home, bin, env, remove: () => rmSync(root, { recursive: true, force: true }) };
}
