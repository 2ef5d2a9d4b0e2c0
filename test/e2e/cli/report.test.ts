import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
} from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
let repository;
let ready;
let broken;
let inPlace;

beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
  repository = xmesh.createWorkspace();
  writeFiles(repository, { 'web/a': 'a' });
  runShellScript(repository, INIT_REPOSITORY_SCRIPT);
  // Its path starts with the repository's, and is not under it.
  const sibling = `${repository}-sibling`;
  writeFiles(sibling, { 'plan.md': 'original' });
  const doer = `${PASSING_DOER_SCRIPT}; ${buildMessageScript({ type: 'result', text: 'done', usage: { usd: 0.25 } })}`;
  [ready, broken, inPlace] = await Promise.all(
    [
      { workspace: join(repository, 'web'), intent: 'Paint \u001b[31m red', doer },
      { workspace: repository, critic: buildVerdictScript('object') },
      { workspace: sibling },
    ].map((offer) => xmesh.runMissionUntilReviewed(buildScriptedOffer(offer))),
  );
}, 120_000);
afterAll(() => xmesh?.remove());

test('filters select the same missions before and after end of day', async () => {
  const listKeys = async (query) =>
    (await xmesh.get(`/api/commissions?${query}`)).commissions.map(({ key }) => key).sort();
  const queries = [
    ['landing=READY', [ready]],
    ['outcome=matched', [ready, inPlace]],
    [`repository=${repository}/`, [ready, broken]],
    [`repository=${repository}&outcome=break&status=delivered&by=operator`, [broken]],
    [`repository=${repository}/web&q=pai`, [ready]],
    ['landing=ready&outcome=break', []],
  ];
  const expectFilteredKeys = async () => {
    for (const [query, missions] of queries)
      expect(await listKeys(query), query).toEqual(missions.map(({ key }) => key).sort());
  };
  await expectFilteredKeys();
  await xmesh.runEndOfDay();
  await expectFilteredKeys();
  expect(await xmesh.runCli(['verify'])).toMatchObject({ code: 0 });
});

test('status resolves a relative repository, and shows the landing state', async () => {
  const { stdout } = await xmesh.runCli(['status', '--repository', '.'], { cwd: join(repository, 'web') });
  expect(stdout.match(/mission-.*/g)).toEqual([expect.stringMatching(new RegExp(`^${ready.key} .* ready `))]);
});

test('the report has next steps, and keeps stated and unknown costs apart', async () => {
  const { stdout } = await xmesh.runCli(['report', '--since', '2 DAYS']);
  expect(stdout).toContain(`xmesh land ${ready.key}`);
  expect(stdout).toContain(`xmesh rca ${broken.key}`);
  expect(stdout).toMatch(/fill +\$0\.25 stated for 1 run\(s\), and 2 run\(s\) of unknown cost\n +review +3 run/);
  expect(stdout).not.toContain('\u001b');
});

test.each(['report?since=yesterday', 'commissions?repository=.', 'commissions?landing=done'])(
  '%s is refused',
  async (path) => {
    expect((await xmesh.request('GET', `/api/${path}`)).status).toBe(400);
  },
);

test('an agent cannot prune', async () => {
  expect(await xmesh.postExpectingError('/api/prune', {}, { token: xmesh.agentPasscode })).toMatch(/^403/);
});

test('prune expires undo data, and keeps saved files and the branch of a ready mission', async () => {
  const storeDirectory = join(xmesh.stateDirectory, 'workspaces');
  writeFiles(storeDirectory, { 'saved/mine/file': 'mine' });
  const buildCache = join(xmesh.root, 'missions/.environments/build-caches/unused');
  mkdirSync(buildCache, { recursive: true });
  expect((await xmesh.post('/api/prune')).removed).toEqual([]);
  runShellScript(storeDirectory, `find . ${buildCache} -exec touch -t 202001010000 {} +`);
  const { stdout } = await xmesh.runCli(['prune']);
  expect(stdout).toMatch(new RegExp(`^Freed \\d.*undo-data .* ${inPlace.key}`, 's'));
  expect(existsSync(buildCache)).toBe(false);
  expect(await xmesh.postMissionActionExpectingError(inPlace.key, 'undo')).toBe('409 undo-expired');
  expect(readFileSync(join(inPlace.workspace, 'plan.md'), 'utf8')).toBe('ROLLBACK\n');
  expect(existsSync(join(storeDirectory, 'saved/mine/file'))).toBe(true);
  expect(runShellScript(repository, `git show ${ready.branch}:web/plan.md`)).toContain('ROLLBACK');
});
