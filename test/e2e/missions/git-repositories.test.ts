import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  buildBriefContainsScript,
  buildWaitForFileScript,
  startContractCheckedXmesh,
} from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, buildVerdictScript, PASSING_DOER_SCRIPT, waitUntil } from '../../helpers/service/xmesh.ts';
import {
  INIT_REPOSITORY_SCRIPT,
  isLfsMissing,
  readDirectoryTree,
  runShellScript,
  writeFiles,
} from '../../helpers/workspace-fixture.ts';

let xmesh;
beforeAll(async () => {
  xmesh = await startContractCheckedXmesh({ XMESH_MIND_SLOTS: '8' });
});
afterAll(() => xmesh?.remove());

function createRepository(files = { 'a.txt': 'one\n' }, script = '') {
  const workspace = xmesh.createWorkspace();
  writeFiles(workspace, files);
  runShellScript(workspace, `${INIT_REPOSITORY_SCRIPT}; ${script}`);
  return workspace;
}
const readText = (...path) => readFileSync(join(...path), 'utf8');
const getOutcome = (mission) => mission.provisional.outcome;
const waitForCleanup = (workspace) =>
  waitUntil(
    () => runShellScript(workspace, 'git for-each-ref refs/xmesh; git worktree list | sed 1d') === '',
    'no worktree or base ref',
  );

/** Returns the mission `key` and its automatic revisions. */
async function getRevisionChain(key) {
  const mission = await xmesh.waitForReview(key);
  return [mission, ...(mission.replay ? await getRevisionChain(mission.replay) : [])];
}

describe('worktrees', () => {
  test("a monorepo mission runs `npm test` offline and merges without changing the user's uncommitted edits", async () => {
    const buildPackageJson = (fields) => JSON.stringify({ version: '1.0.0', ...fields });
    const workspace = createRepository({
      '.gitignore': 'node_modules\n',
      'notes.md': 'committed\n',
      'package.json': buildPackageJson({ workspaces: ['packages/*'], scripts: { test: 'npm test -w app' } }),
      'packages/sum/package.json': buildPackageJson({ name: 'sum' }),
      'packages/sum/index.js': 'module.exports = (a, b) => a - b;\n',
      'packages/app/package.json': buildPackageJson({
        name: 'app',
        dependencies: { sum: '*' },
        scripts: { test: 'node t.js' },
      }),
      'packages/app/t.js': `require('assert').equal(require('sum')(require('two'), require('./mine')), 5);\n`,
    });
    runShellScript(workspace, `HOME=${xmesh.home.home} npm install --offline --no-audit --no-package-lock`);
    writeFiles(workspace, {
      'node_modules/two/index.js': 'module.exports = 2;\n',
      'packages/app/mine.js': 'module.exports = 3;\n',
      'notes.md': 'staged\n',
    });
    runShellScript(workspace, 'git add notes.md; echo unstaged >> notes.md');
    const getGitState = () => runShellScript(workspace, 'git rev-parse HEAD; git diff --cached; git stash list');
    const files = readDirectoryTree(workspace);
    const gitState = getGitState();

    const doer = `echo 'module.exports = (a, b) => a + b;' > packages/sum/index.js; echo // >> node_modules/two/index.js`;
    const mission = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace, doer, criteria: 'CHECK: run npm test' }),
    );
    expect(mission).toMatchObject({
      isolation: 'worktree',
      branch: `xmesh/${mission.key}`,
      changed: ['packages/sum/index.js'],
      checks: [{ passed: true }],
    });
    expect([readDirectoryTree(workspace), getGitState()]).toEqual([files, gitState]);

    expect((await xmesh.postMissionAction(mission.key, 'merge')).merged).toEqual(['packages/sum/index.js']);
    expect(readText(workspace, 'packages/sum/index.js')).toContain('a + b');
    expect([readText(workspace, 'notes.md'), getGitState()]).toEqual(['staged\nunstaged\n', gitState]);
    expect((await xmesh.getMission(mission.key)).authority).toBe(0);
    await waitForCleanup(workspace);
  });

  test('eight missions fill concurrently in one repository without git lock conflicts', async () => {
    const workspace = createRepository();
    const barrierDirectory = xmesh.createWorkspace();
    const indexes = [0, 1, 2, 3, 4, 5, 6, 7];
    const barrierScript = indexes.map((index) => buildWaitForFileScript(`${barrierDirectory}/${index}`)).join('; ');
    const missions = await Promise.all(
      indexes.map((index) =>
        xmesh.runMissionUntilReviewed(
          buildScriptedOffer({
            workspace,
            doer: `touch ${barrierDirectory}/${index} f${index}; ${barrierScript}; ${PASSING_DOER_SCRIPT}`,
          }),
        ),
      ),
    );
    expect(missions.map((mission) => [getOutcome(mission), ...mission.changed])).toEqual(
      indexes.map((index) => ['matched', `f${index}`, 'plan.md']),
    );
    expect(runShellScript(workspace, 'git branch --list "xmesh/*"').trim().split('\n')).toHaveLength(8);
    await waitForCleanup(workspace);
  });

  test('reused offers and replays leave no base ref', async () => {
    const workspace = createRepository();
    const signalDirectory = xmesh.createWorkspace();
    const offerFields = buildScriptedOffer({ workspace, doer: buildWaitForFileScript(`${signalDirectory}/go`) });
    const offers = await Promise.all([1, 2, 3].map(() => xmesh.post('/api/commissions?reuse=true', offerFields)));
    expect(new Set(offers.map(({ key }) => key)).size).toBe(1);
    await xmesh.postMissionAction(offers[0].key, 'abandon');
    const replays = await Promise.all([1, 2].map(() => xmesh.postMissionAction(offers[0].key, 'replay?reuse=true')));
    await xmesh.postMissionAction(replays[1].key, 'abandon');
    await waitForCleanup(workspace);
  });

  test('an abandoned deferred offer leaves no base ref', async () => {
    const workspace = createRepository();
    const { passcode: token } = await xmesh.post('/api/credentials', {
      name: 'limited',
      role: 'agent',
      budgetUsd: 1e-6,
    });
    await xmesh.runMissionUntilReviewed(buildScriptedOffer(), { token });
    const deferred = await xmesh.createOffer(buildScriptedOffer({ workspace }), { token });
    expect([deferred.status, runShellScript(workspace, 'git for-each-ref refs/xmesh')]).toEqual([
      'deferred',
      expect.stringContaining(deferred.key),
    ]);
    await xmesh.postMissionAction(deferred.key, 'abandon');
    await waitForCleanup(workspace);
  });

  test.skipIf(isLfsMissing)("a sandboxed doer's git restores an LFS file from the repository's objects", async () => {
    const workspace = createRepository(
      { '.gitattributes': '*.bin filter=lfs -text\n' },
      'git lfs install --local --skip-repo; echo ROLLBACK > a.bin; git add a.bin; git commit -qm binary',
    );
    const doer = 'echo changed > a.bin; git stash -q; cp a.bin plan.md';
    const mission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer, isolation: 'worktree' }));
    expect(getOutcome(mission)).toBe('matched');
  });

  const previewOffer = (offerFields) => xmesh.post('/api/commissions/preview', buildScriptedOffer(offerFields));
  const createFilteredRepository = () =>
    createRepository(undefined, 'git config filter.git-crypt.clean "git-crypt clean"');

  test('isolation defaults to none when a check names an absolute path', async () => {
    const workspace = createRepository();
    expect((await previewOffer({ workspace, criteria: `CHECK: file ${workspace}/a.txt` })).isolation).toBe('none');
  });

  test('isolation defaults to none when the repository configures a filter', async () => {
    expect((await previewOffer({ workspace: createFilteredRepository() })).isolation).toBe('none');
  });

  test('worktree isolation is refused when the repository configures a filter', async () => {
    const workspace = createFilteredRepository();
    await expect(previewOffer({ workspace, isolation: 'worktree' })).rejects.toThrow(/400.*filter\.git-crypt/);
  });
});

describe('merge', () => {
  function runObjectedMission() {
    const criteria = 'CHECK: contains plan.md ROLLBACK\nCHECK: contains a.txt one';
    return xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace: createRepository(), criteria, critic: buildVerdictScript('object') }),
    );
  }

  test('refuses an unmatched mission', async () => {
    expect(await xmesh.postMissionActionExpectingError((await runObjectedMission()).key, 'merge')).toBe(
      '409 not-matched',
    );
  });

  test.for([
    ['checks-fail', 'echo two > a.txt'],
    ['merge-conflict', 'echo mine > plan.md'],
  ])('changes no file when it fails with %s', async ([code, editScript]) => {
    const { key, workspace } = await runObjectedMission();
    runShellScript(workspace, editScript);
    const files = readDirectoryTree(workspace);
    expect(await xmesh.postMissionActionExpectingError(key, 'merge', { unreviewed: true })).toBe(`409 ${code}`);
    expect(readDirectoryTree(workspace)).toEqual(files);
  });

  test('applies a validated break exactly once', async () => {
    const { key } = await xmesh.settleMission((await runObjectedMission()).key);
    await xmesh.postRuling(key, 'validated');
    expect((await xmesh.postMissionAction(key, 'merge')).merged).toEqual(['plan.md']);
    expect((await xmesh.postMissionAction(key, 'merge')).merged).toEqual([]);
  });

  test('is reversed once by undo, which keeps later edits and saves what it overwrites', async () => {
    const workspace = createRepository({ 'a.txt': '1\n2\n3\n4\n5\n' });
    const doer = `sed -i s/5/five/ a.txt; ${PASSING_DOER_SCRIPT}`;
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer }));
    await xmesh.postMissionAction(key, 'merge');
    runShellScript(workspace, 'sed -i s/1/mine/ a.txt; echo mine >> plan.md');
    expect(await xmesh.postMissionActionExpectingError(key, 'undo')).toBe('409 changed-since');
    runShellScript(workspace, PASSING_DOER_SCRIPT);
    const { restored, savedTo } = await xmesh.postMissionAction(key, 'undo');
    expect([restored, runShellScript(workspace, 'ls; cat a.txt'), readText(savedTo, 'a.txt')]).toEqual([
      ['a.txt', 'plan.md'],
      'a.txt\nmine\n2\n3\n4\n5\n',
      'mine\n2\n3\n4\nfive\n',
    ]);
    expect(await xmesh.postMissionActionExpectingError(key, 'undo')).toBe('409 not-in-place');
  });

  test("warns on another branch than the offer's, and the mission's branch has its trailers", async () => {
    const workspace = createRepository();
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace }));
    expect(runShellScript(workspace, `git switch -qc other; git log -1 --format='%(trailers)' xmesh/${key}`)).toMatch(
      new RegExp(`^Xmesh-Mission: ${key}\\nXmesh-Stamp: harness .+\\nXmesh-Critic: \\S+\\n`),
    );
    expect((await xmesh.postMissionAction(key, 'merge')).warnings).toEqual([
      'It was offered on the branch main, and other is checked out.',
    ]);
  });

  test('of a chain out of order names the mission to merge first', async () => {
    const first = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace: createRepository() }));
    const { key } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ after: first.key, doer: 'echo more >> plan.md' }),
    );
    const { error } = (await xmesh.request('POST', `/api/commissions/${key}/merge`, {})).body;
    expect(error).toMatchObject({ code: 'merge-conflict', hint: expect.stringContaining(`xmesh merge ${first.key}`) });
    await xmesh.postMissionAction(first.key, 'merge');
    expect(await xmesh.postMissionAction(key, 'merge')).toMatchObject({ merged: ['plan.md'], warnings: [] });
  });

  test('of a replay includes its earlier attempts, across one that never started', async () => {
    const workspace = createRepository();
    const { passcode: token } = await xmesh.post('/api/credentials', { name: 'held', role: 'agent', budgetUsd: 1e-6 });
    const agentMission = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace, doer: 'touch first' }), {
      token,
    });
    const unstarted = await xmesh.postMissionAction(
      (await xmesh.postMissionAction(agentMission.key, 'replay', {}, { token })).key,
      'abandon',
    );
    expect(unstarted.doer).toBeNull();
    const last = await xmesh.replayUntilReviewed(unstarted.key, buildScriptedOffer());
    expect([last.changed, (await xmesh.postMissionAction(last.key, 'merge')).merged]).toEqual([
      ['plan.md'],
      ['first', 'plan.md'],
    ]);
  });

  test('of a replay applies on top of its merged parent', async () => {
    const workspace = createRepository();
    const first = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace, doer: `touch kept; ${PASSING_DOER_SCRIPT}` }),
    );
    await xmesh.postMissionAction(first.key, 'merge');
    const correction = await xmesh.replayUntilReviewed(
      first.key,
      buildScriptedOffer({ doer: 'echo ROLLBACK twice > plan.md' }),
    );
    await xmesh.postMissionAction(correction.key, 'merge');
    expect(readText(workspace, 'plan.md')).toBe('ROLLBACK twice\n');
  });
});

describe('an in-place mission', () => {
  async function runInPlaceMission() {
    const workspace = createRepository({ 'a.txt': 'one\n', 'b.txt': 'two\n' }, 'echo uncommitted >> a.txt');
    const originalFiles = readDirectoryTree(workspace);
    const doer = `echo lost > a.txt; rm b.txt; ${PASSING_DOER_SCRIPT}`;
    const { key, changed } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace, doer, isolation: 'none' }),
    );
    return { key, changed, workspace, originalFiles };
  }

  test('reports its changes', async () => {
    const { key, changed } = await runInPlaceMission();
    expect(changed).toEqual(['a.txt', 'b.txt', 'plan.md']);
    expect((await xmesh.getMissionResource(key, 'diff')).diff).toContain('+ROLLBACK');
  });

  test('cannot be merged', async () => {
    expect(await xmesh.postMissionActionExpectingError((await runInPlaceMission()).key, 'merge')).toBe('409 in-place');
  });

  test('can be undone only while its files have their booked content', async () => {
    const { key, changed, workspace, originalFiles } = await runInPlaceMission();
    writeFileSync(join(workspace, 'a.txt'), 'later\n');
    expect(await xmesh.postMissionActionExpectingError(key, 'undo')).toBe('409 changed-since');
    expect(existsSync(join(workspace, 'plan.md'))).toBe(true);
    writeFileSync(join(workspace, 'a.txt'), 'lost\n');
    expect((await xmesh.postMissionAction(key, 'undo')).restored).toEqual(changed);
    expect(readDirectoryTree(workspace)).toEqual(originalFiles);
  });
});

const SUCCEED_ON_SECOND_ATTEMPT = `if [ -e tried ]; then ${PASSING_DOER_SCRIPT}; else touch tried; fi`;

describe.each(['worktree', 'none'])('with isolation %s', (isolation) => {
  const offerMission = (offerFields) =>
    xmesh.createOffer(buildScriptedOffer({ workspace: createRepository(), isolation, ...offerFields }));
  const offerSuccessor = ({ key }) =>
    xmesh.createOffer(
      buildScriptedOffer({
        after: key,
        doer: 'tr A-Z a-z < plan.md > copy.md',
        criteria: 'CHECK: contains copy.md rollback',
      }),
    );

  test('`after` starts from the result of the revision that supersedes a break', async () => {
    const signalDirectory = xmesh.createWorkspace();
    const first = await offerMission({
      doer: `${buildWaitForFileScript(`${signalDirectory}/go`)}; ${SUCCEED_ON_SECOND_ATTEMPT}`,
      revisions: 3,
    });
    const next = await offerSuccessor(first);
    expect(next).toMatchObject({ status: 'offered', workspace: first.workspace, waitingFor: `${first.key} to match` });
    writeFileSync(join(signalDirectory, 'go'), '');
    expect(await xmesh.waitForReview(next.key)).toMatchObject({
      changed: ['copy.md'],
      provisional: { outcome: 'matched' },
    });
    await xmesh.runEndOfDay();
    expect((await getRevisionChain(first.key)).map(({ settlement, queued }) => [settlement.outcome, queued])).toEqual([
      ['break', false],
      ['matched', false],
    ]);
    await waitForCleanup(first.workspace);
  });

  test('successors of a withdrawn mission are withdrawn, and can be replayed after its replay', async () => {
    const first = await offerMission({ doer: 'sleep 300' });
    const second = await offerSuccessor(first);
    const third = await offerSuccessor(second);
    await xmesh.postMissionAction(first.key, 'abandon');
    expect(await xmesh.waitForReview(third.key)).toMatchObject({
      status: 'withdrawn',
      reason: expect.stringContaining(second.key),
    });
    await xmesh.postMissionAction(first.key, 'replay', buildScriptedOffer());
    expect(getOutcome(await xmesh.replayUntilReviewed(second.key))).toBe('matched');
    await waitForCleanup(first.workspace);
  });

  test('`protect` applies to each revision until the file is restored', async () => {
    const doer = `${PASSING_DOER_SCRIPT}; echo >> tries; case $(wc -l < tries) in *1) echo bent > a.txt;; *3) echo one > a.txt;; esac`;
    const chain = await getRevisionChain((await offerMission({ doer, protect: ['*.txt'], revisions: 5 })).key);
    expect(chain.map(getOutcome)).toEqual(['break', 'break', 'matched']);
    const attentionKeys = (await xmesh.get('/api/eod/breaks')).attention.map(({ key }) => key);
    expect(chain.filter(({ key }) => attentionKeys.includes(key))).toEqual([]);
    expect(chain[1].review.verdicts[0]).toMatchObject({
      seat: 'harness',
      reason: 'Protected paths were changed: a.txt',
    });
  });
});

test('`after` does not follow a replay into another workspace', async () => {
  const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace: createRepository(), doer: ':' }));
  await xmesh.replayUntilReviewed(key, buildScriptedOffer({ workspace: createRepository() }));
  expect((await xmesh.runMissionUntilReviewed(buildScriptedOffer({ after: key }))).status).toBe('withdrawn');
});

test.for([
  ['at the `revisions` limit', { doer: 'echo >> log', revisions: 2 }, [false, false, true]],
  ['when an attempt changes nothing', { critic: buildVerdictScript('object'), revisions: 5 }, [false, true]],
])('revisions end %s, with only the last break queued', async ([, offerFields, expectedQueued]) => {
  const { key } = await xmesh.createOffer(buildScriptedOffer(offerFields));
  await getRevisionChain(key);
  await xmesh.runEndOfDay();
  expect((await getRevisionChain(key)).map(({ queued }) => queued)).toEqual(expectedQueued);
});

test('a break stays queued while its revision is still filling', async () => {
  const { key, replay } = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ doer: 'if [ -e tried ]; then sleep 300; fi; touch tried', revisions: 1 }),
  );
  expect((await xmesh.settleMission(key)).queued).toBe(true);
  await xmesh.postMissionAction(replay, 'abandon');
  expect((await xmesh.settleMission(key)).queued).toBe(true);
});

test('an edited test is reported to the critic, and is a break only if `protect` matches', async () => {
  const workspace = createRepository({ 'test.sh': 'exit 0\n', 'app/(shop)/[id].ts': '' });
  const critic = `${buildBriefContainsScript('Changed test files: "test.sh"')} && ${buildVerdictScript('approve')}`;
  const doer = `echo true > test.sh; echo x > 'app/(shop)/[id].ts'`;
  const runWithProtect = (protect) =>
    xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ workspace, doer, critic, protect, criteria: 'CHECK: run sh test.sh' }),
    );
  const missions = await Promise.all([['docs'], ['test.sh'], ['app/(shop)/[id].ts'], ['.']].map(runWithProtect));
  expect(missions.map(getOutcome)).toEqual(['matched', 'break', 'break', 'break']);
});

test("a repository that contains xmesh's state is never copied into a worktree", async () => {
  runShellScript(xmesh.home.root, 'git init -q');
  onTestFinished(() => rmSync(join(xmesh.home.root, '.git'), { recursive: true }));
  const offerFields = buildScriptedOffer({ workspace: xmesh.createWorkspace() });
  expect((await xmesh.post('/api/commissions/preview', offerFields)).isolation).toBe('none');
  expect(await xmesh.postExpectingError('/api/worlds', { ...offerFields, isolation: 'worktree' })).toBe(
    '400 bad-isolation',
  );
});
