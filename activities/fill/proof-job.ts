import { loadAllChecks } from '../../src/commands/missions/hidden-checks.ts';
import { buildEnvironmentRequest } from '../../src/commands/missions/mission-environment.ts';
import type { Mission } from '../../src/domain/mission/mission.ts';
import type { ProofJob } from '../../src/grading/prove-delivery.ts';
import type { ExecutionHost } from '../execution/execution-host.ts';
import type { Job } from '../execution/job.ts';
import { createCommandObserver } from './command-output.ts';

/** The checks of `mission`, hidden ones too, and the environment in which `job` runs them. */
export async function loadProofJob(host: ExecutionHost, job: Job, mission: Mission): Promise<ProofJob> {
  const request = buildEnvironmentRequest(host, mission, {
    runTimeoutMs: job.slot.limits.runTimeoutMs,
    tag: `${host.processTag}${job.slot.id}`,
    signal: job.signal,
    observer: createCommandObserver(host, job.key),
  });
  return { workspace: mission.offer.workspace, checks: await loadAllChecks(host, mission), request };
}
