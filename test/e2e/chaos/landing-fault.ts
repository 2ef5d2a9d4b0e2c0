import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMergeTarget } from '../../helpers/interrupted-merge.ts';
import { SET_IDENTITY_SCRIPT } from '../../helpers/landing-fixture.ts';
import { waitUntil } from '../../helpers/service/xmesh.ts';
import { runShellScript } from '../../helpers/workspace-fixture.ts';

const FILE_COUNT = 200;
const PHASES = { testing: { weight: 1 }, staging: { weight: 2 }, moving: { weight: 2 }, renaming: { weight: 2 } };
const USER_EDITS_SCRIPT = 'echo staged > notes; git add notes; echo unstaged >> notes';
const READ_STATE_SCRIPT = `git status --short; git show :notes; cat notes; git ls-tree --name-only main notes
  find .git -name '*.lock' -o -name 'xmesh-index-*'`;
const EXPECTED_STATE = 'AM notes\nstaged\nstaged\nunstaged\n';

/** Creates the fault that kills the coordinator during a landing. It adds each violation that it finds to `violations`. */
export function createLandingFault({ deployment, environment, workload, client, violations }) {
  return async (random) => {
    const workspace = mkdtempSync(join(environment.workspaceRoot, 'landing-'));
    const target = createMergeTarget(workspace, FILE_COUNT);
    runShellScript(workspace, `${SET_IDENTITY_SCRIPT}; git commit -qam edits; ${USER_EDITS_SCRIPT}`);
    const keys = [];
    for (const name of ['edits every file', 'adds a file'])
      keys.push((await workload.deliverMission(name, workspace)).key);
    const phase = random.pickWeighted(PHASES);
    function recordViolationUnless(isValid, description) {
      if (!isValid) violations.push(`${keys} killed while ${phase}: ${description}`);
    }
    const listCommits = (key) =>
      runShellScript(workspace, `git log --format=%H --grep='^Xmesh-Mission: ${key}$' main`).match(/\w+/g) ?? [];

    const phaseStarted = phase === 'testing' ? null : target.waitForPhase(phase);
    const { status, body } = await client.post('/api/landings', { keys });
    if (status >= 300) throw new Error(`POST /api/landings returned status ${status}: ${JSON.stringify(body)}`);
    await (phaseStarted ?? sleep(random.drawInteger(0, 1000)));
    await deployment.restartCoordinator(() => {
      recordViolationUnless(target.countVersions().damaged === 0, 'a file was damaged after the kill');
      recordViolationUnless(
        keys.every((key) => listCommits(key).length <= 1),
        'a mission was on the branch twice',
      );
    });

    for (const key of keys) {
      const landing = await waitUntil(async () => {
        const { landing: current } = await client.get(`/api/commissions/${key}`);
        return current?.state !== 'queued' && { ...current };
      }, `${key} to leave the landing queue`);
      const commits = listCommits(key);
      recordViolationUnless(
        landing.state === 'landed' && commits.join() === landing.commit,
        `the blotter has ${JSON.stringify(landing)}, and the branch has [${commits}]`,
      );
    }
    const state = runShellScript(workspace, READ_STATE_SCRIPT);
    recordViolationUnless(state === EXPECTED_STATE, `the checkout has ${JSON.stringify(state)}`);
    recordViolationUnless(target.countVersions().merged === FILE_COUNT, JSON.stringify(target.countVersions()));
  };
}
