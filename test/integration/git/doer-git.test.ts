import { expect, test } from 'vitest';
import { createWorkspaceFixture, INIT_REPOSITORY_SCRIPT, runShellScript } from '../../helpers/workspace-fixture.ts';

async function prepareWorktree(files, userScript) {
  const fixture = createWorkspaceFixture({ 'a.txt': 'a\n', ...files }, `${INIT_REPOSITORY_SCRIPT}; ${userScript}`);
  const { cwd } = await fixture.prepare(await fixture.buildWorktreeWorkingCopy());
  return { cwd, root: fixture.root };
}

test('the doer commits, tags and stashes with no identity, although the user signs everything', async () => {
  const userConfig = '[user]\nuseConfigOnly\n[commit]\ngpgSign\n[tag]\ngpgSign\n[gpg]\nprogram = false\n';
  const { cwd, root } = await prepareWorktree({ '../home/.gitconfig': userConfig }, 'git config commit.gpgSign true');
  const doerScript = `export HOME=${root}/home
    unset GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
    echo b >> a.txt; git stash -q; git stash pop -q; git commit -qam second; git tag -m v2 v2; git log --format=%s v2`;
  expect(runShellScript(cwd, doerScript)).toBe('second\nstart\n');
});

test("the doer's git directory has the remotes, and none of the repository's credentials", async () => {
  const settings = [
    'remote.origin.url https://user:SECRET@example.com/a.git',
    'remote.token.url https://SECRET@example.com/b.git?token=SECRET',
    'remote.login.url ssh://git@example.com/c.git',
    'remote.password.url ssh://git:SECRET@example.com/d.git',
    'remote.origin.proxy user:SECRET@proxy.example.com',
    'remote.https://SECRET@example.com/e.git.promisor true',
    'branch.main.remote https://user:SEC@SECRET@example.com/a.git',
    'submodule.lib.url https://SECRET@example.com/lib.git',
    'http.https://example.com/.extraheader SECRET',
    'credential.helper SECRET',
    'url.https://SECRET@example.com/.insteadOf https://example.com/',
    'lfs.url https://SECRET@example.com/lfs',
    'github.token SECRET',
  ];
  const { cwd } = await prepareWorktree({}, settings.map((setting) => `git config ${setting}`).join('\n'));
  expect(runShellScript(cwd, "grep -r SECRET .git || git config --get-regexp '^remote.*url' | cut -d' ' -f2")).toBe(
    'https://example.com/a.git\nhttps://example.com/b.git\nssh://git@example.com/c.git\nssh://example.com/d.git\n',
  );
});
