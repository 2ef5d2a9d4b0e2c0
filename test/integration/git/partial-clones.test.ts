import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { listIgnoredPaths } from '../../../src/git/ignored-paths.ts';
import { getRepositoryOrThrow } from '../../../src/git/repository.ts';
import {
  createWorkspaceFixture,
  getChangesByPath,
  INIT_REPOSITORY_SCRIPT,
  runShellScript,
} from '../../helpers/workspace-fixture.ts';

const UPSTREAM_FILES = {
  '../upstream/.gitignore': '*.log\n',
  '../upstream/inside/a.txt': 'old\n',
  '../upstream/outside/.gitignore': 'dist\n',
  '../upstream/outside/.gitattributes': '*.txt text\n',
  '../upstream/outside/b.txt': 'b\n',
  '../upstream/outside/c.txt': 'c\n',
};
const CONE = 'git sparse-checkout set --cone inside';
const LIST_FILES = "find . -name .git -prune -o -type f -print | sort | tr '\\n' ' '";

/** A clone of two commits whose upstream is then moved away, so that every fetch fails. */
const createClone = (filter, sparseCommand, userScript = ':') =>
  createWorkspaceFixture(
    UPSTREAM_FILES,
    `(cd ../upstream; ${INIT_REPOSITORY_SCRIPT}; echo a > inside/a.txt; git commit -qam second
     git config uploadpack.allowFilter true)
    git clone -q --no-checkout ${filter && `--filter=${filter}`} "file://$PWD/../upstream" .
    ${sparseCommand}; git checkout -q main; ${userScript}; mv ../upstream ../unreachable`,
  );

async function fillMission(fixture, doerScript, checkedPaths = []) {
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  const booked = await fixture.runFill(workingCopy, doerScript, checkedPaths);
  return { workingCopy, booked, merge: (verify) => fixture.merge(workingCopy, booked, verify) };
}

describe.each([
  ['blob:none', ':'],
  ['blob:none', CONE],
  ['blob:none', 'git sparse-checkout set --no-cone /inside/'],
  ['tree:0', `${CONE} --sparse-index`],
])('a clone with --filter=%s and `%s`', (filter, sparseCommand) => {
  test("the worktree has the checkout's files, and the doer's git works offline", async () => {
    const fixture = createClone(filter, sparseCommand);
    const { cwd } = await fixture.prepare(await fixture.buildWorktreeWorkingCopy());
    const doerScript = `${LIST_FILES}; echo more >> inside/a.txt; mkdir -p outside; echo new > outside/new.txt
      git status --short; git diff --name-only; git stash -q; git stash pop -q
      git add --sparse -A; git commit -qm third; git log --format=%s`;
    expect(runShellScript(cwd, doerScript)).toBe(
      `${runShellScript(fixture.workspace, LIST_FILES)} M inside/a.txt\n?? outside/new.txt\ninside/a.txt\nthird\nsecond\nstart\n`,
    );
  });

  test('only the changed files are booked, put on the branch and merged, inside the cone and outside', async () => {
    const fixture = createClone(filter, sparseCommand);
    const doerScript = 'echo A > inside/a.txt; mkdir -p outside; echo B > outside/b.txt; echo N > outside/new.txt';
    const { booked, merge } = await fillMission(fixture, doerScript, ['outside/c.txt']);
    const readFiles = (directory) => runShellScript(directory, 'cat inside/a.txt outside/b.txt outside/new.txt');
    await merge(async (directory) => expect(readFiles(directory)).toBe('A\nB\nN\n'));
    expect([
      Object.entries(getChangesByPath(booked)).filter(([, change]) => change !== 'unchanged'),
      runShellScript(fixture.workspace, `git diff-tree -r --name-status main ${booked.branch}`),
      readFiles(fixture.workspace),
    ]).toEqual([
      [
        ['inside/a.txt', 'modified'],
        ['outside/b.txt', 'modified'],
        ['outside/new.txt', 'added'],
      ],
      'M\tinside/a.txt\nM\toutside/b.txt\nA\toutside/new.txt\n',
      'A\nB\nN\n',
    ]);
  });
});

test("a replay has the user's and the earlier try's files outside the cone, and a branch", async () => {
  const fixture = createClone('blob:none', CONE, 'mkdir outside; echo a line of the user > outside/mine.txt');
  const { workingCopy, booked } = await fillMission(fixture, 'echo first > outside/first.txt');
  const replay = { ...workingCopy, key: 'mission-2', directory: join(fixture.root, 'replay'), base: booked.commit };
  const { branch } = await fixture.runFill(replay, 'ls outside > inside/a.txt');
  expect(runShellScript(fixture.workspace, `git show ${branch}:inside/a.txt`)).toBe('first.txt\nmine.txt\n');
});

test('ignored paths are listed although a .gitignore outside the cone is missing', async () => {
  const { workspace } = createClone('blob:none', CONE, 'mkdir outside; touch outside/mine.txt outside/run.log');
  expect(await listIgnoredPaths(getRepositoryOrThrow(workspace))).toEqual(['outside/run.log']);
});

test.each([
  ['narrows the cone', 'git sparse-checkout set nothing', {}],
  [
    'widens the cone and deletes a file',
    'git sparse-checkout add outside; rm outside/b.txt',
    { 'outside/b.txt': 'deleted' },
  ],
  [
    'commits a file outside the cone, which git then removes',
    'mkdir outside; echo N > outside/new.txt; git add --sparse -A; git commit -qm new; git sparse-checkout reapply; test ! -e outside',
    { 'outside/new.txt': 'added' },
  ],
  ['corrupts its index', 'echo corrupt > .git/index', {}],
])('the booking is right when the doer %s', async (_, doerScript, expectedChanges) => {
  const { booked } = await fillMission(createClone('', CONE), doerScript);
  expect(getChangesByPath(booked)).toEqual(expectedChanges);
});

test('the merge of a deletion outside the cone is refused, not skipped', async () => {
  const { merge } = await fillMission(createClone('', CONE), 'git rm -q --sparse outside/b.txt');
  await expect(merge()).rejects.toMatchObject({
    code: 'outside-sparse-checkout',
    message: expect.stringContaining('outside/b.txt'),
  });
});

test.each([0, 1])('a merge that needs a missing blob names it, and succeeds after remedy %i', async (remedyIndex) => {
  const fixture = createClone('blob:none', CONE);
  const { merge } = await fillMission(fixture, 'mkdir outside; echo doer > outside/b.txt');
  const hash = runShellScript(
    fixture.workspace,
    'mkdir outside; echo user > outside/b.txt; git rev-parse HEAD:outside/b.txt',
  );
  const error = await merge().catch((error) => error);
  expect(error).toMatchObject({ code: 'object-missing', message: expect.stringContaining(hash.trim()) });
  fs.renameSync(join(fixture.root, 'unreachable'), join(fixture.root, 'upstream'));
  runShellScript(fixture.workspace, error.hint.match(/(?<=`)git [^`]+/g)[remedyIndex]);
  await expect(merge()).rejects.toMatchObject({ code: 'merge-conflict' });
});

test("a missing blob never runs the fetch command that the repository's config names", async () => {
  const plantCommand = 'git config remote.origin.uploadpack "touch $PWD/../marker; false"';
  const fixture = createClone('blob:none', CONE, plantCommand);
  await (await fillMission(fixture, 'mkdir outside; echo doer > outside/b.txt')).merge();
  expect(fs.existsSync(join(fixture.root, 'marker'))).toBe(false);
});
