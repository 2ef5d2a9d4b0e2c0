import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { findWorktreeUnavailableReason } from '../../../src/git/repository.ts';
import {
  createWorkspaceFixture,
  getChangesByPath,
  INIT_REPOSITORY_SCRIPT,
  isLfsMissing,
  runShellScript,
} from '../../helpers/workspace-fixture.ts';

const LIST_LFS_CONTENTS = 'find .git -path "*lfs/objects/*" -type f -exec cat {} + | sort';

const createLfsRepository = (files, userScript = ':', installFlags = '') =>
  createWorkspaceFixture(
    { '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n', ...files },
    `git init -q -b main; git lfs install --local --skip-repo ${installFlags}; ${INIT_REPOSITORY_SCRIPT}; ${userScript}`,
  );

describe.skipIf(isLfsMissing)('LFS', () => {
  test.each(['', '--skip-smudge'])('`git lfs install --local %s` allows a worktree', async (flags) => {
    expect(await findWorktreeUnavailableReason(createLfsRepository({}, ':', flags).workspace, [])).toBeNull();
  });

  test('any other value of the filter rules out a worktree', async () => {
    const { workspace } = createLfsRepository({}, 'git config filter.lfs.process "git-lfs filter-process; true"');
    expect(await findWorktreeUnavailableReason(workspace, [])).toContain('filter.lfs.process');
  });

  test("a repository's first LFS file has its content in the checks, the checkout and the branch", async () => {
    const fixture = createLfsRepository({}, 'rm -rf .git/lfs');
    const workingCopy = await fixture.buildWorktreeWorkingCopy();
    const booked = await fixture.runFill(workingCopy, 'echo first > new.bin');
    await fixture.merge(workingCopy, booked, async (directory) =>
      expect(runShellScript(directory, 'cat new.bin')).toBe('first\n'),
    );
    const readBranchFile = `git show ${booked.branch}:new.bin`;
    expect(
      runShellScript(
        fixture.workspace,
        `cat new.bin; ${readBranchFile} | head -c 8; ${readBranchFile} | git lfs smudge`,
      ),
    ).toBe('first\nversion first\n');
  });

  test('a pointer with no local object stays a pointer, and no download starts', async () => {
    const requestUrls = [];
    const server = createServer((request, response) => {
      requestUrls.push(request.url);
      response.writeHead(404).end();
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const fixture = createLfsRepository(
      { '.lfsconfig': `[lfs]\nurl = http://127.0.0.1:${server.address().port}\n`, 'a.bin': 'a\n', 'b.bin': 'b\n' },
      'rm -r .git/lfs *.bin; GIT_LFS_SKIP_SMUDGE=1 git checkout -q .; echo c > c.bin; git add -A; git commit -qm c',
    );
    const workingCopy = await fixture.buildWorktreeWorkingCopy();
    const booked = await fixture.runFill(workingCopy, 'head -qc 7 a.bin c.bin > seen.txt; echo B > b.bin');
    await fixture.merge(workingCopy, booked);
    expect([getChangesByPath(booked), runShellScript(fixture.workspace, 'cat seen.txt b.bin'), requestUrls]).toEqual([
      { 'b.bin': 'modified', 'seen.txt': 'added' },
      'versionc\nB\n',
      [],
    ]);
  });

  test('the objects of uncommitted files stay out of the repository, and merge after a restart', async () => {
    const fixture = createLfsRepository({ 'a.bin': 'committed\n' }, 'echo private > draft.bin');
    const workingCopy = await fixture.buildWorktreeWorkingCopy();
    const booked = await fixture.runFill(workingCopy, 'echo more >> draft.bin');
    await fixture.workingCopies.releaseWorkingCopy(workingCopy);
    fixture.restart();
    await fixture.merge(workingCopy, booked);
    expect(runShellScript(fixture.workspace, `cat draft.bin; ${LIST_LFS_CONTENTS}`)).toBe('private\nmore\ncommitted\n');
  });

  test("the branch's objects go to the repository's lfs.storage", async () => {
    const fixture = createLfsRepository({}, 'git config lfs.storage other-lfs; echo private > draft.txt');
    await fixture.runFill(await fixture.buildWorktreeWorkingCopy(), 'echo public > new.bin');
    expect(runShellScript(fixture.workspace, 'cat .git/other-lfs/objects/*/*/*')).toBe('public\n');
  });

  test("the doer's git stashes, restores and commits committed and uncommitted LFS files", async () => {
    const fixture = createLfsRepository({ 'a.bin': 'a\n' }, 'echo b > b.bin');
    const { cwd } = await fixture.prepare(await fixture.buildWorktreeWorkingCopy());
    const doerScript = `git status --short; echo A > a.bin; echo B > b.bin; git stash -q; cat *.bin
      git stash pop -q; git commit -qam both; cat *.bin; git show HEAD:a.bin | head -c 7`;
    expect(runShellScript(cwd, doerScript)).toBe('a\nb\nA\nB\nversion');
  });
});
