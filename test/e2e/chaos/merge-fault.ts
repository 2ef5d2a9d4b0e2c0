import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { createMergeTarget } from '../../helpers/interrupted-merge.ts';

const FILE_COUNT = 200;

/** Creates the fault that kills the coordinator while it writes a merge. It adds each violation that it finds to `violations`. */
export function createMergeFault({ deployment, environment, workload, client, violations }) {
  return async (random) => {
    const workspace = mkdtempSync(join(environment.workspaceRoot, 'merge-'));
    const target = createMergeTarget(workspace, FILE_COUNT);
    const { key } = await workload.deliverMission('edits every file', workspace);
    const mergeRequest = [`/api/commissions/${key}/merge`, { unreviewed: true }];
    function recordViolationUnless(isValid, phase) {
      if (!isValid) violations.push(`${key} ${phase}: ${JSON.stringify(target.countVersions())}`);
    }

    const phaseStarted = target.waitForPhase(random.drawBoolean(0.5) ? 'staging' : 'renaming');
    // The request fails if the kill precedes its response.
    const pendingMerge = deployment.api.sendRequest('POST', ...mergeRequest).catch(() => 'interrupted');
    await phaseStarted;
    await deployment.restartCoordinator(() =>
      recordViolationUnless(target.countVersions().damaged === 0, 'after the kill'),
    );
    await pendingMerge;

    const { mergedAt } = await client.get(`/api/commissions/${key}`);
    const { merged, damaged, staged } = target.countVersions();
    recordViolationUnless(
      merged === (mergedAt ? FILE_COUNT : 0) && damaged + staged === 0,
      `after the start, with mergedAt ${mergedAt}`,
    );
    await client.post(...mergeRequest);
    recordViolationUnless(target.countVersions().merged === FILE_COUNT, 'after the merge was repeated');
  };
}
