import { afterAll, beforeAll, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, buildVerdictScript, PASSING_DOER_SCRIPT } from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript, writeFiles } from '../../helpers/workspace-fixture.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh();
});
afterAll(() => xmesh?.remove());

function createRepository(script = '') {
  const workspace = xmesh.createWorkspace();
  writeFiles(workspace, { 'a.txt': 'one\n', 'app/b.txt': 'two\n', '.gitignore': '.env\n' });
  runShellScript(workspace, `${INIT_REPOSITORY_SCRIPT}; ${script}`);
  return workspace;
}

test.each(['', '/app'])(
  "checks run at the checkout's own path %j with a working git, in a merge too",
  async (subdirectory) => {
    const workspace = createRepository('touch untracked') + subdirectory;
    const criteria = `CHECK: run test "$(pwd -P)" = ${workspace} && git log -p 2>&1 | grep -qx +one`;
    const { key, checks } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, criteria }));
    expect([checks, (await xmesh.postMissionAction(key, 'merge')).merged]).toMatchObject([
      [{ passed: true }],
      ['plan.md'],
    ]);
  },
);

test('`git push --all` sends none of the files that were untracked at the offer', async () => {
  const workspace = createRepository('echo ada@example.com > customers.csv');
  const remote = xmesh.createWorkspace();
  const { branch } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace }));
  runShellScript(workspace, `git init -q --bare ${remote}; git push -q --all ${remote}`);
  expect(runShellScript(remote, `git log --format= --name-only ${branch}`)).toBe(
    'plan.md\n.gitignore\na.txt\napp/b.txt\n',
  );
});

test('a chain that depends on an uncommitted file has no branches, and merges in order', async () => {
  const workspace = createRepository('echo draft > plan.md');
  const first = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace, doer: 'echo ROLLBACK >> plan.md' }),
  );
  const second = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ after: first.key, doer: 'echo more >> plan.md' }),
  );
  for (const { key } of [first, second]) await xmesh.postMissionAction(key, 'merge');
  expect([first.branch, second.branch, runShellScript(workspace, 'cat plan.md')]).toEqual([
    null,
    null,
    'draft\nROLLBACK\nmore\n',
  ]);
});

test('the merge of a replay reverts what its merged first attempt added', async () => {
  const workspace = createRepository();
  const first = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace, doer: `touch debug.txt; ${PASSING_DOER_SCRIPT}` }),
  );
  await xmesh.postMissionAction(first.key, 'merge');
  const replay = await xmesh.replayUntilReviewed(first.key, buildScriptedOffer({ doer: 'rm debug.txt' }));
  expect((await xmesh.postMissionAction(replay.key, 'merge')).merged).toEqual(['debug.txt']);
});

test('a change to a protected ignored file is a break, and its content is not booked', async () => {
  const workspace = createRepository('echo KEY=plaintext > .env');
  const doer = `echo KEY=other >> .env; ${PASSING_DOER_SCRIPT}`;
  const { key, review } = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace, doer, isolation: 'none', protect: ['.env'] }),
  );
  expect(review.verdicts[0]).toMatchObject({ seat: 'harness', reason: 'Protected paths were changed: .env' });
  expect(await xmesh.getMissionResource(key, 'file?path=.env')).toMatchObject({
    before: null,
    after: null,
    file: { confidential: true },
  });
});

test('an offer warns of a `protect` glob that is a list', async () => {
  const { warnings } = await xmesh.post('/api/commissions/preview', buildScriptedOffer({ protect: ['a.txt,b.txt'] }));
  expect(warnings).toEqual([expect.stringContaining('"a.txt,b.txt" is read as one glob')]);
});

test('`xmesh diff <key> <path>` prints the lines that the full diff truncates', async () => {
  const { key } = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace: createRepository(), doer: '{ seq 300000; echo hidden; } >> a.txt' }),
  );
  const outputs = await Promise.all([xmesh.runCli(['diff', key]), xmesh.runCli(['diff', key, 'a.txt'])]);
  expect(outputs.map(({ stdout }) => stdout.includes('+hidden'))).toEqual([false, true]);
});

test('the critic of a replay reads a file above the workspace as it was before the first attempt', async () => {
  const workspace = `${createRepository()}/app`;
  const first = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer: 'echo changed > ../a.txt' }));
  const critic = `grep -qx one .xmesh-*/before/*/a.txt && grep -qx changed .xmesh-*/after/*/a.txt && ${buildVerdictScript('approve')}`;
  expect((await xmesh.replayUntilReviewed(first.key, buildScriptedOffer({ critic }))).review.state).toBe('approved');
});

test('`xmesh undo` prints where it saved the files that it deleted', async () => {
  const { key } = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace: createRepository(), isolation: 'none' }),
  );
  const [, backupDirectory] = /saved in (\S+)/.exec((await xmesh.runCli(['undo', key])).stdout);
  expect(runShellScript(backupDirectory, 'cat plan.md')).toBe('ROLLBACK\n');
});
