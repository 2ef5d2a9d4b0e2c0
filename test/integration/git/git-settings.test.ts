import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { findWorktreeUnavailableReason } from '../../../src/git/repository.ts';
import {
  createWorkspaceFixture,
  INIT_REPOSITORY_SCRIPT,
  runShellScript,
  writeFiles,
} from '../../helpers/workspace-fixture.ts';

afterEach(() => vi.unstubAllEnvs());

/** A repository whose user has `settings` in a file that the global config includes for this repository only. */
function createRepository(files, settings) {
  const fixture = createWorkspaceFixture(files);
  writeFiles(fixture.root, {
    'home/.gitconfig': `[includeIf "gitdir:${fixture.workspace}/"]\npath = included`,
    'home/included': settings,
  });
  vi.stubEnv('HOME', join(fixture.root, 'home'));
  runShellScript(fixture.workspace, `export HOME=${fixture.root}/home; ${INIT_REPOSITORY_SCRIPT}`);
  return fixture;
}

test('a filter from a conditional include applies to the branch and to the merge', async () => {
  const files = { '.gitattributes': 'vault filter=crypt\n', vault: 'secret\n' };
  const fixture = createRepository(files, '[filter "crypt"]\nclean = base64\nsmudge = base64 -d');
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  await fixture.merge(workingCopy, await fixture.runFill(workingCopy, 'echo more >> vault'));
  expect(runShellScript(fixture.workspace, 'cat vault; git show xmesh/mission-1:vault | base64 -d')).toBe(
    'secret\nmore\n'.repeat(2),
  );
});

test('a file that a conditional include ignores is not copied into a worktree', async () => {
  const fixture = createRepository(
    { 'a.txt': '', '../home/ignore': 'local.yml', 'local.yml': '' },
    '[core]\nexcludesFile = ~/ignore',
  );
  expect(runShellScript((await fixture.prepare(await fixture.buildWorktreeWorkingCopy())).cwd, 'ls')).toBe('a.txt\n');
});

test("a merge driver of the user's does not drop the mission's change", async () => {
  const files = { '.gitattributes': 'a.txt merge=ours\n', 'a.txt': '1\n2\n3\n4\n5\n' };
  const fixture = createRepository(files, '[merge "ours"]\ndriver = true');
  runShellScript(fixture.root, 'cat home/included > home/.gitconfig');
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  const booked = await fixture.runFill(workingCopy, 'sed -i s/1/one/ a.txt');
  runShellScript(fixture.workspace, 'sed -i s/5/five/ a.txt');
  await fixture.merge(workingCopy, booked);
  expect(runShellScript(fixture.workspace, 'cat a.txt')).toBe('one\n2\n3\n4\nfive\n');
});

test("a filter in the checkout's worktree config rules out a worktree", async () => {
  const fixture = createWorkspaceFixture({ 'a.txt': '' }, INIT_REPOSITORY_SCRIPT);
  runShellScript(
    fixture.workspace,
    'git config extensions.worktreeConfig true; git config --worktree filter.crypt.clean base64',
  );
  expect(await findWorktreeUnavailableReason(fixture.workspace, [])).toContain('filter.crypt.clean');
});
