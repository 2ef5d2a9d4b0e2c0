import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { getBuildCacheDirectory } from '../../../src/commands/missions/mission-environment.ts';
import { createPruner } from '../../../src/commands/prune/prune.ts';
import { createWorkingCopies } from '../../../src/workspace/working-copies.ts';
import {
  applyEvents,
  buildBookedMission,
  buildOfferedMission,
  buildVerdictEvent,
} from '../../helpers/mission-builders.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

const DAY_MS = 86_400_000;

/** A real repository and state tree, with a blotter that lists `missions`. */
function createFixture({ maxCacheBytes = 2 ** 30 } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-prune-')));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [workspace, storeDirectory, missionsDirectory] = ['repository', 'store', 'missions'].map((name) =>
    join(root, name),
  );
  mkdirSync(workspace);
  const runScript = (script) => String(runShellScript(workspace, script)).trim();
  const head = runScript(`echo a > a; ${INIT_REPOSITORY_SCRIPT}; git rev-parse HEAD`);
  const missions = [];
  const active = new Map();
  const host = {
    missionsDirectory,
    outputDirectory: join(root, 'output'),
    identity: { nodeId: 'desk' },
    workingCopies: createWorkingCopies({
      storeDirectory,
      scratchDirectory: root,
      layersDirectory: root,
      redact: String,
    }),
    blotter: {
      activeState: { active, registry: { founder: { node: 'desk' } } },
      queries: { listMissions: async (_filter, { before }) => missions.filter(({ seq }) => seq < before).toReversed() },
    },
  };

  /** Adds a matched mission, with its branch at HEAD. With `landedAt`, it has landed. */
  function addMission({ landedAt = '', replay = null, ...offer } = {}) {
    const from = buildOfferedMission({ workspace, isolation: 'worktree', ...offer });
    const mission = applyEvents(buildBookedMission({ from }), buildVerdictEvent('critic', 'approve'));
    mission.booking.commit = head;
    mission.replay = replay;
    if (landedAt) mission.landing = { state: 'landed', branch: 'main', commit: head, reason: null, at: landedAt };
    missions.push(mission);
    runScript(`git branch xmesh/${mission.key} ${head}`);
    return mission;
  }
  return {
    root,
    workspace,
    storeDirectory,
    host,
    active,
    runScript,
    addMission,
    addLandedMission: (offer = {}) => addMission({ landedAt: new Date().toISOString(), ...offer }),
    listBranchKeys: () =>
      runScript("git for-each-ref --format='%(refname:lstrip=3)' refs/heads/xmesh").split('\n').filter(Boolean),
    prune: createPruner(host, { storeDirectory, maxAgeMs: 30 * DAY_MS, maxCacheBytes }),
  };
}

test('removes the branches of a landed mission and its earlier try, and keeps a ready one and its predecessor', async () => {
  const { addMission, addLandedMission, listBranchKeys, prune } = createFixture();
  addLandedMission({ parent: addMission({ replay: 'mission-later' }).key });
  const predecessor = addLandedMission();
  const ready = addMission({ after: predecessor.key });
  const dryRun = await prune(true);
  expect(listBranchKeys()).toHaveLength(4);
  expect(await prune(false)).toEqual({ ...dryRun, dryRun: false, warnings: [] });
  expect(listBranchKeys()).toEqual([predecessor.key, ready.key].sort());
});

test('identifies by its trailer a branch tip that is not the booked commit', async () => {
  const { addLandedMission, runScript, listBranchKeys, prune } = createFixture();
  const [own, moved] = [addLandedMission().key, addLandedMission().key];
  const commitScript = `GIT_COMMITTER_EMAIL=xmesh@localhost git commit-tree HEAD^{tree} -m work -m 'Xmesh-Mission: ${own}'`;
  runScript(`tip=$(${commitScript}); git branch -f xmesh/${own} $tip; git branch -f xmesh/${moved} $tip`);
  await prune(false);
  expect(listBranchKeys()).toEqual([moved]);
});

test.each([
  ['it has been moved', (branch) => `git checkout -q ${branch}; git commit -q --amend -m mine; git checkout -q main`],
  ['it is checked out', (branch) => `git worktree add -q ../linked ${branch}`],
  ['it is checked out', (branch) => `git checkout -q ${branch}; git bisect start; git checkout -q --detach`],
  ['main does not contain the commit that landed', () => 'git commit -q --amend -m rewritten'],
])('keeps a landed branch when %s', async (reason, buildScript) => {
  const { addLandedMission, runScript, listBranchKeys, prune } = createFixture();
  const { key } = addLandedMission();
  runScript(buildScript(`xmesh/${key}`));
  expect((await prune(false)).warnings).toEqual([expect.stringContaining(reason)]);
  expect(listBranchKeys()).toEqual([key]);
});

test('removes an expired snapshot, but no object that it shares with unlanded work', async () => {
  const { host, workspace, storeDirectory, runScript, addMission, prune } = createFixture();
  const captureBase = (content) => {
    writeFiles(workspace, { shared: 'shared', own: content });
    return host.workingCopies.captureBase(workspace, content);
  };
  const [landedBase, readyBase] = [await captureBase('landed'), await captureBase('ready')];
  addMission({ base: landedBase, landedAt: '2020-01-01T00:00:00.000Z' });
  addMission({ base: readyBase });
  const listKinds = async () => (await prune(false)).removed.map(({ kind }) => kind);
  expect(await listKinds()).not.toContain('snapshot');
  runScript(`find ${storeDirectory} -exec touch -t 202001010000 {} +`);
  expect(await listKinds()).toEqual(['snapshot']);
  const git = `GIT_ALTERNATE_OBJECT_DIRECTORIES=$(echo ${storeDirectory}/objects/*) git`;
  expect(runScript(`${git} show ${readyBase}:shared ${readyBase}:own`)).toBe('sharedready');
  expect(runScript(`${git} cat-file -e ${landedBase} || echo missing`)).toBe('missing');
});

test('removes the least recently used caches above the size limit, except that of an open mission', async () => {
  const { root, host, active, workspace, runScript, prune } = createFixture({ maxCacheBytes: 2.5 * 2 ** 20 });
  const directories = [workspace, '/older', '/newer'].map((path) => getBuildCacheDirectory(host, path));
  for (const [index, directory] of directories.entries()) {
    writeFiles(directory, { file: 'x'.repeat(2 ** 20) });
    const usedAt = new Date(Date.now() - (5 - index) * DAY_MS).toISOString();
    runScript(`find ${directory} -exec touch -d ${usedAt} {} +`);
  }
  active.set('open', buildOfferedMission({ workspace }));
  const { removed, freedBytes } = await prune(false);
  expect(removed).toMatchObject([{ kind: 'cache', name: expect.stringContaining(root) }]);
  expect(freedBytes).toBeGreaterThanOrEqual(2 ** 20);
  expect(directories.map((directory) => existsSync(directory))).toEqual([true, false, true]);
});
