import { fileURLToPath } from 'node:url';
import { createGitRunner } from '../../../src/git/git-runner.ts';
import { killProcessesByTag, superviseProcess } from '../../../src/process/supervise.ts';
import { createPlainEnvironment } from '../../../src/sandbox/launch-request.ts';
import { openSandbox } from '../../../src/sandbox/sandbox.ts';

// A program that tests start, and may kill, in place of the service. Its arguments are a scenario's name and parameters.
export const SUPERVISING_PARENT_PATH = fileURLToPath(import.meta.url);

/** A launch in a read-only /usr, which needs no clean-up. */
export async function prepareMindLaunch(sandbox, command, env) {
  const environment = createPlainEnvironment('/usr');
  const argv = ['/bin/sh', '-c', command];
  return (await sandbox.prepareLaunch({ role: 'mind', argv, env, environment, network: 'host', isReadOnly: true }))
    .launch;
}

const SCENARIOS = {
  async runMind(command, tag, mode) {
    const sandbox = await openSandbox({ enabled: mode === 'sandboxed', stateTrees: [], env: process.env });
    await superviseProcess(await prepareMindLaunch(sandbox, command, {}), { tag });
  },
  async killOwnChildByTag(command, tag) {
    const exitPromise = superviseProcess({ argv: command.split(' '), cwd: '/', env: {} }, { tag });
    console.log(await killProcessesByTag(tag), (await exitPromise).signal);
  },
  async runGitAlias(command) {
    await createGitRunner('/', '/nowhere')(['-c', `alias.block=!exec ${command}`, 'block']);
  },
};

const [, scriptPath, scenarioName, ...parameters] = process.argv;
if (scriptPath === SUPERVISING_PARENT_PATH) await SCENARIOS[scenarioName](...parameters);
