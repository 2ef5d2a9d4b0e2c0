import { locateRoot } from '../../config/root-paths.ts';
import type { Settings } from '../../config/settings.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';

/** What `xmesh check` and `xmesh doctor` need to act as the service would on this host. */
export interface LocalHost {
  settings: Settings;
  /** The process environment, with xmesh's tool directories added to PATH. */
  env: NodeJS.ProcessEnv;
  sandbox: Sandbox;
}

/** Loads the settings, PATH and sandbox that the service would use with `processEnv`. Writes no file. */
export async function openLocalHost(processEnv: NodeJS.ProcessEnv): Promise<LocalHost> {
  const [{ readSettings }, { appendToolsToPath }, { openSandbox }] = await Promise.all([
    import('../../config/settings.ts'),
    import('../../config/tools.ts'),
    import('../../sandbox/sandbox.ts'),
  ]);
  const settings = readSettings(processEnv);
  const env: NodeJS.ProcessEnv = { ...processEnv, PATH: appendToolsToPath(processEnv) };
  const { state, participants } = locateRoot(env);
  const sandbox = await openSandbox({ enabled: settings.sandbox, stateTrees: [state, participants], env });
  return { settings, env, sandbox };
}
