// Puts the programs that the system lacks into the tools cache.
import { getErrorMessage } from '../src/common/errors.ts';
import {
  appendToolsToPath,
  createCondaInstaller,
  findTool,
  getToolsCacheDirectory,
  installTool,
} from '../src/config/tools.ts';
import { openSandbox } from '../src/sandbox/sandbox.ts';
import { ensureTemporalBinary } from '../src/temporal/server/binary.ts';
import { createAptInstaller } from './apt-installer.ts';

const SANDBOX_PACKAGES = process.platform === 'linux' ? { bwrap: 'bubblewrap', socat: 'socat' } : {};
const INSTALLER_FACTORIES = { 'conda-forge': createCondaInstaller, apt: createAptInstaller };

const { env } = process;
const logMessage = (_fields: object, message: string) => console.error(message);

/** A failure is only reported, since the service runs without a sandbox and refuses what needs one. */
async function installFromFirstSource(program: string, packageName: string): Promise<void> {
  const failures = [];
  for (const [source, createInstaller] of Object.entries(INSTALLER_FACTORIES)) {
    try {
      await installTool(program, getToolsCacheDirectory(env), createInstaller(packageName, program, env));
      return console.error(`Installed ${packageName} from ${source}, in ${getToolsCacheDirectory(env)}.`);
    } catch (error) {
      failures.push(`${source}: ${getErrorMessage(error).trim()}`);
    }
  }
  console.error(`The sandbox needs ${packageName}: install it with your package manager. (${failures.join('; ')})`);
}

for (const [program, packageName] of Object.entries(SANDBOX_PACKAGES)) {
  if (!findTool(program, env)) await installFromFirstSource(program, packageName);
}

const sandbox = await openSandbox({ enabled: true, stateTrees: [], env: { ...env, PATH: appendToolsToPath(env) } });
if (sandbox.state === 'missing') {
  console.error(`There is no sandbox, so no agent is launched and the tests that need it fail. ${sandbox.remedy}`);
}

if (!env.TEMPORAL_ADDRESS?.trim())
  await ensureTemporalBinary(env, { info: logMessage, warn: logMessage, error: logMessage });
