import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  createWorkspaceFixture,
  INIT_REPOSITORY_SCRIPT,
  runShellScript,
  writeFiles,
} from '../../helpers/workspace-fixture.ts';

const FILES = { 'a.txt': '1\n2\n3\n4\n5\n6\n7\n8\n9\n', 'b.txt': 'a line that is committed\n' };
const CUSTOMER = 'Ada,ada@example.com';
const UNCOMMITTED = `echo ${CUSTOMER} > customers.csv; sed -i 's/^1$/an uncommitted line/' a.txt`;

const createDirtyRepository = () => createWorkspaceFixture(FILES, `${INIT_REPOSITORY_SCRIPT}; ${UNCOMMITTED}`);
const readAllObjects = (repository) => runShellScript(repository, 'git cat-file --batch-all-objects --batch');

test("the branch is HEAD plus the mission's own lines, also in a file that has uncommitted edits", async () => {
  const fixture = createDirtyRepository();
  const { branch } = await fixture.runFill(await fixture.buildWorktreeWorkingCopy(), "sed -i 's/^9$/nine/' a.txt");
  expect(
    runShellScript(fixture.workspace, `git rev-parse ${branch}^; git diff -U0 main ${branch} | grep '^[-+]'`),
  ).toBe(`${runShellScript(fixture.workspace, 'git rev-parse main')}--- a/a.txt\n+++ b/a.txt\n-9\n+nine\n`);
});

test.each([
  ['adds a file', 'echo new > new.txt'],
  ['commits everything on a branch of its own', 'git checkout -qb mine; git commit -qam all --allow-empty'],
  ['edits an untracked file', 'echo Grace >> customers.csv'],
  ['renames an untracked file', 'mv customers.csv people.csv'],
  ['copies an untracked file', 'cp customers.csv people.csv'],
  ['quotes an untracked file', "sed 's/^/- /' customers.csv > list.md"],
  ['copies an uncommitted line', 'head -n 1 a.txt >> b.txt'],
])('no uncommitted line enters the repository when the doer %s', async (_, doerScript) => {
  const fixture = createDirtyRepository();
  await fixture.runFill(await fixture.buildWorktreeWorkingCopy(), doerScript);
  expect(readAllObjects(fixture.workspace)).not.toMatch(/ada@example|an uncommitted line/);
});

test('a successor of a commit with a landing message keeps the uncommitted files out of the repository', async () => {
  const fixture = createDirtyRepository();
  const first = await fixture.buildWorktreeWorkingCopy();
  runShellScript((await fixture.prepare(first)).cwd, 'touch first');
  const { commit } = await fixture.workingCopies.collectChanges(first, {
    checked: [],
    storeBlob: async () => {},
    commitMessage: 'Uncommitted work when it rains\n\nXmesh-Mission: mission-1\n',
  });
  await fixture.runFill(
    { ...first, key: 'mission-2', directory: `${first.directory}-2`, base: commit },
    'touch second',
  );
  expect(runShellScript(fixture.workspace, 'git log --format= --name-only main..xmesh/mission-2')).toBe(
    'first\nsecond\n',
  );
});

test('a line that HEAD has too does not count as uncommitted', async () => {
  const fixture = createWorkspaceFixture(FILES, `${INIT_REPOSITORY_SCRIPT}; cp b.txt draft.txt`);
  expect((await fixture.runFill(await fixture.buildWorktreeWorkingCopy(), 'cat b.txt a.txt > new.txt')).branch).toBe(
    'xmesh/mission-1',
  );
});

test('a change that depends on uncommitted files has no branch, and merges after the repository is pruned', async () => {
  const fixture = createDirtyRepository();
  runShellScript(fixture.workspace, 'git add customers.csv');
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  runShellScript(fixture.workspace, 'git rm -q --cached customers.csv; git commit -q --amend -m reworded');
  runShellScript(fixture.workspace, 'git reflog expire --expire=now --all; git gc -q --prune=now');
  const booked = await fixture.runFill(workingCopy, 'echo Grace >> customers.csv');
  await fixture.workingCopies.releaseWorkingCopy(workingCopy);
  fixture.restart();
  await fixture.merge(workingCopy, booked);
  expect([booked.branch, runShellScript(fixture.workspace, 'cat customers.csv')]).toEqual([
    null,
    `${CUSTOMER}\nGrace\n`,
  ]);
});

test("a replay's branch holds all tries and no uncommitted file", async () => {
  const fixture = createDirtyRepository();
  const first = await fixture.buildWorktreeWorkingCopy();
  const { commit } = await fixture.runFill(first, 'touch first');
  const replay = { ...first, key: 'mission-2', directory: `${first.directory}-replay`, base: commit };
  const { branch } = await fixture.runFill(replay, 'test -e customers.csv; touch second');
  expect(runShellScript(fixture.workspace, `git log --format= --name-only main..${branch}`)).toBe('first\nsecond\n');
});

test("the user's git works while a mission with uncommitted files fills", async () => {
  const fixture = createDirtyRepository();
  await fixture.prepare(await fixture.buildWorktreeWorkingCopy());
  expect(runShellScript(fixture.workspace, 'git fsck 2>&1; git gc -q 2>&1; git log --all --format=%s')).toBe('start\n');
});

test("the doer's git sees the history, the tags and a clean status", async () => {
  const fixture = createWorkspaceFixture(FILES, `${INIT_REPOSITORY_SCRIPT}; git tag v1; ${UNCOMMITTED}`);
  const { cwd } = await fixture.prepare(await fixture.buildWorktreeWorkingCopy());
  expect(runShellScript(cwd, 'git status --short; git describe --tags --abbrev=0; git diff --name-only main')).toBe(
    'v1\na.txt\ncustomers.csv\n',
  );
});

test('an untracked file that changes between offers adds no object to the repository', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const countObjects = () => runShellScript(fixture.workspace, 'git count-objects -v');
  const initialCount = countObjects();
  for (const key of ['mission-1', 'mission-2', 'mission-3']) {
    writeFiles(fixture.workspace, { 'dump.bin': randomBytes(100_000) });
    await fixture.prepare(await fixture.buildWorktreeWorkingCopy(key));
  }
  expect(countObjects()).toBe(initialCount);
});

test('a booking that cannot create its branch keeps the worktree, and succeeds when repeated', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  runShellScript(fixture.workspace, 'git branch xmesh');
  await expect(fixture.runFill(workingCopy, 'echo work > new.txt')).rejects.toThrow('refs/heads/xmesh');
  expect(fs.existsSync(join(workingCopy.directory, 'new.txt'))).toBe(true);
  runShellScript(fixture.workspace, 'git branch -d xmesh');
  expect(runShellScript(fixture.workspace, `git show ${(await fixture.collect(workingCopy)).branch}:new.txt`)).toBe(
    'work\n',
  );
});
