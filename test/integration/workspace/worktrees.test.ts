import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { isTrackedWorkspace } from '../../../src/git/repository.ts';
import {
  buildGitHookMarkerScript,
  createWorkspaceFixture,
  getChangesByPath,
  INIT_REPOSITORY_SCRIPT,
  readDirectoryTree,
  runShellScript,
} from '../../helpers/workspace-fixture.ts';

const LINES = '1\n2\n3\n4\n5\n6\n7\n8\n9\n';
const FILES = { 'a.txt': LINES, 'b.txt': 'b\n', 'app/c.txt': 'c\n', '.gitignore': 'node_modules/\ndist/\n.venv/\n' };
const buildEditCommand = (from, to) => `sed 's/^${from}$/${to}/' a.txt > a.new; mv a.new a.txt`;
const readGitState = (directory) =>
  runShellScript(directory, 'cksum .git/index .git/HEAD; git rev-parse main; git stash list');
const countWorktrees = (directory) => runShellScript(directory, 'git worktree list').trim().split('\n').length;

describe('with staged, modified, deleted and untracked files at the offer', () => {
  async function prepareWorktree() {
    const fixture = createWorkspaceFixture(
      FILES,
      `${INIT_REPOSITORY_SCRIPT}; echo staged > s; git add s; echo more >> a.txt; rm b.txt; echo new > u`,
    );
    const offeredFiles = readDirectoryTree(fixture.workspace);
    const initialGitState = readGitState(fixture.workspace);
    const workingCopy = await fixture.buildWorktreeWorkingCopy();
    runShellScript(fixture.workspace, 'git prune --expire now; echo later > u');
    await fixture.prepare(workingCopy);
    return { fixture, site: workingCopy, offered: offeredFiles, state: initialGitState };
  }

  test('the worktree starts clean, with the files as they were at the offer', async () => {
    const { site: workingCopy, offered: offeredFiles } = await prepareWorktree();
    expect(readDirectoryTree(workingCopy.directory)).toEqual(offeredFiles);
    expect(runShellScript(workingCopy.directory, 'git status --short')).toBe('');
  });

  test("every collect reports only the doer's changes, across a restart", async () => {
    const { fixture, site: workingCopy } = await prepareWorktree();
    runShellScript(workingCopy.directory, 'echo done >> u');
    fixture.restart();
    const booked = await fixture.runFill(workingCopy, 'rm s');
    expect(getChangesByPath(booked)).toEqual({ s: 'deleted', u: 'modified' });
    expect(booked.diff).toContain('@@ -1,1 +1,2 @@\n new\n+done\n');
    expect((await fixture.collect(workingCopy)).files).toEqual(booked.files);
  });

  test("a repeated release removes the worktree and does not modify the user's checkout", async () => {
    const { fixture, site: workingCopy, state: initialGitState } = await prepareWorktree();
    await fixture.runFill(workingCopy, 'echo done >> u; rm s');
    await fixture.workingCopies.releaseWorkingCopy(workingCopy);
    await fixture.workingCopies.releaseWorkingCopy(workingCopy);
    expect(runShellScript(fixture.workspace, 'cat u')).toBe('later\n');
    expect([
      readGitState(fixture.workspace),
      countWorktrees(fixture.workspace),
      fs.existsSync(workingCopy.directory),
    ]).toEqual([initialGitState, 1, false]);
  });
});

test.each([
  ['does nothing', 'true', {}],
  [
    'commits on a branch of its own',
    'git checkout -qb mine; touch x; git add x; git commit -qm x; touch y',
    { x: 'added', y: 'added' },
  ],
  ['hides an edit from git', 'git update-index --assume-unchanged b.txt; echo B > b.txt', { 'b.txt': 'modified' }],
  ['starts a repository inside', 'git init -q inner; touch inner/x; mkfifo pipe', { 'inner/x': 'added' }],
  ['rewrites .git', 'rm -rf .git; echo gitdir: /nowhere > .git; chmod +x b.txt', { 'b.txt': 'modified' }],
  [
    'swaps files and directories',
    'rm -r app b.txt; ln -s .. app; mkdir b.txt; touch b.txt/x',
    { app: 'added', 'app/c.txt': 'deleted', 'b.txt': 'deleted', 'b.txt/x': 'added' },
  ],
  ['deletes the worktree', 'rm -r "$PWD"', Object.fromEntries(Object.keys(FILES).map((path) => [path, 'deleted']))],
])('a doer that %s is booked on its branch', async (_, doerScript, changes) => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  const booked = await fixture.runFill(workingCopy, doerScript);
  await fixture.workingCopies.releaseWorkingCopy(workingCopy);
  expect(getChangesByPath(booked)).toEqual(changes);
  expect(runShellScript(fixture.workspace, `git rev-parse ${booked.branch} ${booked.branch}^`)).toBe(
    `${booked.commit}\n${workingCopy.base}\n`,
  );
  const committed = runShellScript(fixture.workspace, `git diff --name-only --no-renames main ${booked.branch}`);
  expect(committed.split('\n').filter(Boolean)).toEqual(Object.keys(changes).sort());
  expect(countWorktrees(fixture.workspace)).toBe(1);
});

test('delivers from a subdirectory of a repository with no commit, despite an inherited GIT_INDEX_FILE', async () => {
  const fixture = createWorkspaceFixture(FILES, 'git init -q');
  vi.stubEnv('GIT_INDEX_FILE', join(fixture.root, 'no/such/index'));
  try {
    const workingCopy = await fixture.buildWorktreeWorkingCopy('mission-1', join(fixture.workspace, 'app'));
    const booked = await fixture.runFill(workingCopy, 'mkdir dist; touch dist/out dist/map; echo B > ../b.txt', [
      'c.txt',
      'dist/out',
    ]);
    expect(getChangesByPath(booked)).toEqual({ '../b.txt': 'modified', 'c.txt': 'unchanged', 'dist/out': 'added' });
    expect(
      await fixture.merge(workingCopy, booked, async (directory) => runShellScript(directory, 'cat c.txt dist/out')),
    ).toEqual({
      merged: ['dist/out', '../b.txt'],
    });
  } finally {
    vi.unstubAllEnvs();
  }
});

test("a submodule's files are available in the worktree, and are not delivered", async () => {
  const fixture = createWorkspaceFixture(
    { ...FILES, 'sub/x': '' },
    `(cd sub; ${INIT_REPOSITORY_SCRIPT}); ${INIT_REPOSITORY_SCRIPT}; git rm -q --cached sub; git submodule add ./sub sub; git submodule absorbgitdirs; git commit -qm sub`,
  );
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  const booked = await fixture.runFill(workingCopy, 'cp sub/x y; test ! -e sub/.git; git status');
  expect(runShellScript(fixture.workspace, `git diff --name-only main ${booked.branch}`)).toBe('y\n');
  expect(await fixture.merge(workingCopy, booked)).toEqual({ merged: ['y'] });
});

test('a dependency directory that links out of the repository is not followed', async () => {
  const fixture = createWorkspaceFixture(
    { ...FILES, '.gitignore': 'node_modules', '../keys/id': 'private' },
    `${INIT_REPOSITORY_SCRIPT}; ln -s ../keys node_modules`,
  );
  const { cwd } = await fixture.prepare(await fixture.buildWorktreeWorkingCopy());
  expect(fs.readdirSync(cwd)).not.toContain('node_modules');
});

test('invariant 8: a retry does not start in a directory that has become a link', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const app = join(fixture.workspace, 'app');
  for (const workingCopy of [
    await fixture.buildWorktreeWorkingCopy('mission-1', app),
    { ...fixture.buildInPlaceWorkingCopy(), workspace: app, directory: app },
  ]) {
    await fixture.runFill(workingCopy, `cd ..; rm -r app; ln -s ${fixture.store} app`);
    await expect(fixture.prepare(workingCopy)).rejects.toMatchObject({
      code: 'not-a-directory',
    });
  }
});

test('isTrackedWorkspace is true only inside a repository', async () => {
  const fixture = createWorkspaceFixture({ ...FILES, 'dist/x': '' }, INIT_REPOSITORY_SCRIPT);
  expect([await isTrackedWorkspace(join(fixture.workspace, 'app')), await isTrackedWorkspace(fixture.root)]).toEqual([
    true,
    false,
  ]);
});

test('captureBase rejects an ignored workspace', async () => {
  const fixture = createWorkspaceFixture({ ...FILES, 'dist/x': '' }, INIT_REPOSITORY_SCRIPT);
  await expect(fixture.workingCopies.captureBase(join(fixture.workspace, 'dist'), 'mission-1')).rejects.toMatchObject({
    code: 'workspace-ignored',
  });
});

test('captureBase rejects a workspace outside any repository', async () => {
  const fixture = createWorkspaceFixture();
  await expect(fixture.workingCopies.captureBase(fixture.root, 'mission-1')).rejects.toMatchObject({
    code: 'not-a-repository',
  });
});

test.each([
  ['created', 'mission-1/ready.json'],
  ['removed', 'mission-1'],
])('a worktree that a crash left partly %s is recreated', async (_, deletedPath) => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  await fixture.prepare(workingCopy);
  runShellScript(fixture.root, `rm -r store/worktrees/${deletedPath} ${workingCopy.directory}/a.txt`);
  expect((await fixture.runFill(workingCopy, 'cat a.txt')).files).toEqual([]);
  expect(countWorktrees(fixture.workspace)).toBe(1);
});

test('eight concurrent missions complete, and leave only two dependency cache entries', async () => {
  const fixture = createWorkspaceFixture(
    { ...FILES, 'node_modules/x/index.js': '' },
    `${INIT_REPOSITORY_SCRIPT}; touch dirty`,
  );
  const runMission = async (_, index) => {
    const workingCopy = await fixture.buildWorktreeWorkingCopy(`mission-${index}`);
    const booked = await fixture.runFill(workingCopy, `cp node_modules/x/index.js file-${index}`);
    await fixture.workingCopies.releaseWorkingCopy(workingCopy);
    expect(getChangesByPath(booked)).toEqual({ [`file-${index}`]: 'added' });
  };
  await Promise.all(Array.from({ length: 8 }, runMission));
  expect([countWorktrees(fixture.workspace), fs.readdirSync(join(fixture.root, 'missions'))]).toEqual([1, []]);
  expect(fs.readdirSync(join(fixture.store, 'spares'))).toHaveLength(2);
});

/** Runs a mission whose doer modifies its cloned dependencies, and releases them to the dependency cache. */
async function runMissionThatEditsDependencies() {
  const dependencies = ['one', 'two', 'three', 'still'].map((name) => [`node_modules/${name}/index.js`, name]);
  const fixture = createWorkspaceFixture(
    { ...FILES, ...Object.fromEntries(dependencies), 'app/node_modules/deep/index.js': 'deep' },
    `${INIT_REPOSITORY_SCRIPT}; ln -s ../app node_modules/app; ln -s "$PWD/app" node_modules/absolute
     mkdir -p env/bin; echo '*' > env/.gitignore; touch env/pyvenv.cfg; echo "#!$PWD/env/bin/python" > env/bin/pip`,
  );
  await setTimeout(40);
  const before = readDirectoryTree(fixture.workspace);
  const first = await fixture.buildWorktreeWorkingCopy();
  const booked = await fixture.runFill(
    first,
    `echo x >> node_modules/app/c.txt; touch node_modules/absolute/new node_modules/planted; printf ONE > node_modules/one/index.js
     rm -r node_modules/two; ln -s ${fixture.workspace}/app node_modules/two; chmod 777 app/node_modules/deep/index.js`,
  );
  const firstCtimeMs = getDependencyCtime(first);
  await fixture.workingCopies.releaseWorkingCopy(first);
  return { fixture, before, booked, firstStamp: firstCtimeMs };
}

const getDependencyCtime = (workingCopy) =>
  fs.statSync(join(workingCopy.directory, 'node_modules/still/index.js')).ctimeMs;

test("writes through dependency links reach the worktree, never the user's checkout", async () => {
  const { fixture, before, booked } = await runMissionThatEditsDependencies();
  expect(getChangesByPath(booked)).toEqual({ 'app/c.txt': 'modified', 'app/new': 'added' });
  expect(readDirectoryTree(fixture.workspace)).toEqual(before);
});

test("the next worktree reuses only the cached dependencies that still equal the user's", async () => {
  const { fixture, firstStamp: firstCtimeMs } = await runMissionThatEditsDependencies();
  runShellScript(fixture.workspace, 'printf THREE > node_modules/three/index.js');
  const second = await fixture.buildWorktreeWorkingCopy('mission-2');
  await fixture.prepare(second);
  const expected = { ...readDirectoryTree(join(fixture.workspace, 'node_modules')), absolute: '-> ../app' };
  expect(readDirectoryTree(join(second.directory, 'node_modules'))).toEqual(expected);
  expect(readDirectoryTree(join(second.directory, 'app'))).toEqual(readDirectoryTree(join(fixture.workspace, 'app')));
  expect(runShellScript(second.directory, 'cat env/bin/pip')).toBe(`#!${second.directory}/env/bin/python\n`);
  expect(getDependencyCtime(second)).toBe(firstCtimeMs);
});

test('invariant 8: no hook or filter that a doer configures in the repository is executed', async () => {
  const fixture = createWorkspaceFixture(FILES, INIT_REPOSITORY_SCRIPT);
  const marker = join(fixture.root, 'ran');
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  const booked = await fixture.runFill(
    workingCopy,
    `${buildEditCommand(1, 'one')}; ${buildGitHookMarkerScript(marker)}`,
  );
  runShellScript(fixture.workspace, `${buildEditCommand(9, 'nine')}; ${buildGitHookMarkerScript(marker)}`);
  await fixture.prepare(await fixture.buildWorktreeWorkingCopy('mission-2'));
  expect(await fixture.merge(workingCopy, booked)).toEqual({ merged: ['a.txt'] });
  expect(fs.existsSync(marker)).toBe(false);
  runShellScript(fixture.workspace, 'git status');
  expect(fs.existsSync(marker)).toBe(true);
});

describe('merge', () => {
  async function deliverMission() {
    const fixture = createWorkspaceFixture(
      { ...FILES, 'node_modules/x/index.js': '' },
      `${INIT_REPOSITORY_SCRIPT}; echo draft > draft`,
    );
    const workingCopy = await fixture.buildWorktreeWorkingCopy();
    const booked = await fixture.runFill(
      workingCopy,
      `${buildEditCommand(1, 'one')}; rm b.txt; mkdir dist; echo new | tee new > dist/out`,
      ['dist/out'],
    );
    await fixture.workingCopies.releaseWorkingCopy(workingCopy);
    return { ...fixture, merge: (verify?) => fixture.merge(workingCopy, booked, verify) };
  }

  test("applies only the mission's changes, once, and preserves the user's", async () => {
    const fixture = await deliverMission();
    runShellScript(
      fixture.workspace,
      `rm draft; ${buildEditCommand(5, 'five')}; git commit -qam five; ${buildEditCommand(9, 'nine')}; chmod 600 a.txt`,
    );
    const initialGitState = readGitState(fixture.workspace);
    const expected = 'one\n2\n3\n4\nfive\n6\n7\n8\nnine\n';
    const verify = vi.fn(async (directory) => {
      expect(runShellScript(directory, 'cat a.txt node_modules/x/index.js')).toBe(expected);
      runShellScript(directory, 'touch check-output');
      runShellScript(fixture.workspace, 'touch b.txt');
    });
    expect(await fixture.merge(verify)).toEqual({ merged: ['a.txt', 'b.txt', 'dist/out', 'new'] });
    expect(verify).toHaveBeenCalledOnce();
    expect(runShellScript(fixture.workspace, 'cat a.txt; ls')).toBe(`${expected}a.txt\napp\ndist\nnew\nnode_modules\n`);
    expect(fs.statSync(join(fixture.workspace, 'a.txt')).mode & 0o777).toBe(0o600);
    expect(await fixture.merge()).toEqual({ merged: [] });
    expect([readGitState(fixture.workspace), countWorktrees(fixture.workspace)]).toEqual([initialGitState, 1]);
  });

  test.each([
    [buildEditCommand(1, 'uno'), 'a.txt'],
    ['echo mine >> b.txt', 'b.txt'],
    ['echo mine > new', 'new'],
    ['mkdir dist; echo mine > dist/out', 'dist/out'],
    ['mkdir -p dist/out; echo mine > dist/out/ignored', 'dist/out/ignored'],
  ])('changes nothing after `%s`, and names the file', async (laterEdit, expectedPath) => {
    const fixture = await deliverMission();
    runShellScript(fixture.workspace, laterEdit);
    const before = readDirectoryTree(fixture.workspace);
    await expect(fixture.merge()).rejects.toMatchObject({
      code: 'merge-conflict',
      message: expect.stringContaining(expectedPath),
    });
    expect(readDirectoryTree(fixture.workspace)).toEqual(before);
  });

  test('changes nothing when the checks fail', async () => {
    const fixture = await deliverMission();
    const before = readDirectoryTree(fixture.workspace);
    await expect(fixture.merge(() => Promise.reject(new Error('a check failed')))).rejects.toThrow('a check failed');
    expect(readDirectoryTree(fixture.workspace)).toEqual(before);
    expect([fs.readdirSync(join(fixture.root, 'scratch')), countWorktrees(fixture.workspace)]).toEqual([[], 1]);
  });

  test('changes nothing when a file is edited while the checks run', async () => {
    const fixture = await deliverMission();
    const before = readDirectoryTree(fixture.workspace);
    await expect(fixture.merge(async () => runShellScript(fixture.workspace, 'echo B > b.txt'))).rejects.toThrow(
      'b.txt',
    );
    expect(readDirectoryTree(fixture.workspace)).toEqual({ ...before, 'b.txt': [before['b.txt'][0], 'B\n'] });
    expect([fs.readdirSync(join(fixture.root, 'scratch')), countWorktrees(fixture.workspace)]).toEqual([[], 1]);
  });
});
