import type { Redactor } from '../common/redaction.ts';
import { exposesAnyDirectory, parseCapabilities, toDirectoryCapability } from '../domain/mission/capability.ts';
import { resolveFutureRealPath } from '../filesystem/real-paths.ts';
import { buildMindEnvironment } from '../sandbox/access-policy.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { MindJob } from './mind.ts';

export type Environment = Record<string, string | undefined>;

/** The dependencies that the service provides to every mind. */
export type MindHost = { env: Environment; sandbox: Sandbox; redact: Redactor };

/** Returns `env` without the `XMESH_*` variables, which include the deployment's secrets (invariant 8). */
export const buildAgentEnvironment = (env: Environment): Environment => ({
  // The sandbox would deny npm's update check, and the denial would be reported as a missing `network` capability.
  npm_config_update_notifier: 'false',
  ...Object.fromEntries(Object.entries(buildMindEnvironment(env)).filter(([name]) => !name.startsWith('XMESH_'))),
});

/**
 * Returns a doer's capabilities with symlinks resolved, except those that expose `hiddenPaths`. Other roles have none.
 */
export function listUsableCapabilities(job: MindJob, hiddenPaths: readonly string[]): string[] {
  if (job.role !== 'doer') return [];
  return job.capabilities
    .map((capability) => {
      const [directory] = parseCapabilities([capability]).directories;
      return directory ? toDirectoryCapability(resolveFutureRealPath(directory)) : capability;
    })
    .filter((capability) => {
      if (!exposesAnyDirectory(capability, hiddenPaths)) return true;
      job.onStep(`[the grant of ${capability} has no effect: it would open a state tree or a key]`);
      return false;
    });
}
