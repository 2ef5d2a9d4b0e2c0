import type { Environment } from './mind-host.ts';
import { MIND_BACKENDS } from './registry.ts';

export interface AgentInspection {
  kind: string;
  path: string | null;
  version: string | null;
  loggedIn: boolean;
  /** Why the agent cannot be used and how to fix that. Null if it is ready. */
  remedy: string | null;
}

/** Reports the installation and login status of each back end that has a detector. */
export function inspectAgents(env: Environment): Promise<AgentInspection[]> {
  const detectable = MIND_BACKENDS.flatMap(({ name, detector }) => (detector ? [{ name, detector }] : []));
  return Promise.all(
    detectable.map(async ({ name, detector }) => {
      const [problem, { versionProblem, ...installation }] = await Promise.all([
        detector.findProblem(env),
        detector.getInstallation(env),
      ]);
      return { kind: name, ...installation, loggedIn: problem === null, remedy: versionProblem ?? problem };
    }),
  );
}
