import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { findHarnessObjection } from '../../src/domain/settlement/review.ts';
import { buildScriptedOffer, startXmesh } from '../../test/helpers/service/xmesh.ts';

export const findProgram = (name: string): string | null => which.sync(name, { nothrow: true });

/** Starts the built service with a scripted doer, a critic that always approves, and those of `programs` that exist. */
export async function startProofService(programs: string[]) {
  // The service has a temporary home, where Go would compile its standard library again.
  const goCache = findProgram('go') ? execFileSync('go', ['env', 'GOCACHE'], { encoding: 'utf8' }).trim() : undefined;
  const xmesh = await startXmesh({ GOCACHE: goCache });
  if ((await xmesh.get('/api/desk')).sandbox !== 'on') {
    await xmesh.remove();
    throw new Error('The benchmarks need the sandbox.');
  }
  for (const name of new Set(programs)) {
    const path = findProgram(name);
    if (path && !existsSync(join(xmesh.home.bin, name))) symlinkSync(path, join(xmesh.home.bin, name));
  }
  await xmesh.restart();

  return {
    createWorkspace: (): string => xmesh.createWorkspace(),
    /** Creates a directory that the doer can read. */
    createStagingDirectory: () => mkdtempSync(join(xmesh.home.root, 'staging-')),
    remove: () => xmesh.remove(),
    /** Runs one mission whose doer is the shell script `doer`, up to its review. */
    async runMission(offer: { doer: string; workspace: string; criteria: string; hiddenCriteria?: string }) {
      let mission = await xmesh.createOffer(buildScriptedOffer({ ...offer, isolation: 'worktree', revisions: 0 }));
      do mission = await xmesh.waitForReview(mission.key);
      while (!mission.provisional || (mission.status === 'delivered' && mission.review.state === 'pending'));
      if (mission.status !== 'delivered') throw new Error(`A mission booked ${mission.status}: ${mission.reason}`);
      return {
        isMatched: mission.provisional.outcome === 'matched',
        failedCheck: mission.checks.find(({ passed }) => !passed),
        objection: findHarnessObjection(mission.review.verdicts),
        mission,
      };
    },
  };
}

export type ProofService = Awaited<ReturnType<typeof startProofService>>;
