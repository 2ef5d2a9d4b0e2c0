import fs from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createLandingFixture } from '../../helpers/landing-fixture.ts';
import { buildGitHookMarkerScript, isLfsMissing } from '../../helpers/workspace-fixture.ts';

const FILES = { 'a.txt': '1\n2\n3\n4\n5\n6\n7\n', 'b.txt': 'b\n', 'dir/c.txt': 'c\n', '.gitignore': '*.log\n' };
const EDIT_SCRIPT = 'sed -i s/7/seven/ a.txt';

test("each mission becomes one commit of the user, and git status then shows only the user's own edits", async () => {
  const fixture = createLandingFixture(
    FILES,
    'echo staged secret > b.txt; git add b.txt; echo unstaged secret >> b.txt; echo untracked secret > u',
  );
  const changes = [await fixture.deliverChange(EDIT_SCRIPT), await fixture.deliverChange('rm -r dir; echo file > dir')];
  const { commits } = await fixture.landChanges(changes);
  expect(
    fixture.runScript(
      'git diff-files --name-only; git status --short; cat b.txt dir; git log -2 --format="%H %an %ce"; git reflog -1 --format=%gs',
    ),
  ).toBe(
    `b.txt\nMM b.txt\n?? u\nstaged secret\nunstaged secret\nfile\n${commits[1]} Ada ada@example.com\n${commits[0]} Ada ada@example.com\nxmesh land: mission-1, mission-2\n`,
  );
  expect(fixture.runScript('git cat-file --batch-all-objects --batch')).not.toMatch(/un\w+ secret/);
  await fixture.withSession(async (session) => {
    expect([...(await session.findLandedCommits(changes)).values()]).toEqual(commits.toReversed());
    expect(await session.apply(session.tip, changes[0])).toEqual({ kind: 'empty' });
  });
});

test.each([
  ['nowhere', 'git switch -qc other', 'git status --short; tail -1 a.txt', '7\n'],
  [
    'in a linked worktree',
    'git switch -qc other; git worktree add -q ../linked main',
    'cd ../linked; git status --short; tail -1 a.txt',
    'seven\n',
  ],
  ['without the file', 'git sparse-checkout set --no-cone /b.txt', 'git status --short; ls', 'b.txt\n'],
  [
    'with CRLF',
    'git config core.autocrlf true; rm a.txt; git checkout -q a.txt',
    'git status --short; tail -1 a.txt',
    'seven\r\n',
  ],
])('a branch that is checked out %s lands', async (_, setupScript, readScript, expected) => {
  const fixture = createLandingFixture(FILES);
  const change = await fixture.deliverChange(EDIT_SCRIPT);
  fixture.runScript(setupScript);
  await fixture.landChanges([change]);
  expect(fixture.runScript(`git show main:a.txt | tail -1; ${readScript}`)).toBe(`seven\n${expected}`);
});

test.skipIf(isLfsMissing)('an LFS file lands as a pointer, with its content in the checkout', async () => {
  const fixture = createLandingFixture(
    FILES,
    'git lfs install --local; git lfs track "*.bin"; git add -A; git commit -qm lfs',
  );
  await fixture.landChanges([await fixture.deliverChange('echo content > x.bin')]);
  expect(fixture.runScript('git status --short; cat x.bin; git show main:x.bin')).toMatch(/^content\nversion /);
});

test.each([
  ['edits an untracked file', 'echo untracked line > u', 'echo more >> u', 'u'],
  ['copies an untracked file', 'echo untracked line > u', 'cp u copy', 'u'],
  ['overlaps an uncommitted edit', 'sed -i s/7/77/ a.txt', EDIT_SCRIPT, 'a.txt'],
])('a mission that %s lands only after the user commits', async (_, userScript, doerScript, path) => {
  const fixture = createLandingFixture(FILES, userScript);
  const change = await fixture.deliverChange(doerScript);
  expect(await fixture.landChanges([change])).toEqual({ kind: 'needs-commit', paths: [path] });
  fixture.runScript('git add -A; git commit -qm mine');
  expect((await fixture.landChanges([change])).kind).toBe('landed');
});

test('ignored files and edits that git is told to overlook are in the way too', async () => {
  const fixture = createLandingFixture(FILES);
  const change = await fixture.deliverChange(`${EDIT_SCRIPT}; : > .gitignore; echo doer > x.log`);
  fixture.runScript('echo mine > x.log; git update-index --assume-unchanged a.txt; echo 8 >> a.txt');
  expect(await fixture.landChanges([change])).toEqual({ kind: 'needs-commit', paths: ['a.txt', 'x.log'] });
});

test.each([
  ['commits', 'git commit -qm mine --allow-empty', ''],
  ['edits a file of the mission', 'echo 8 >> a.txt', ' M a.txt\n'],
])('nothing changes if the user %s before the publish', async (_, userScript, expectedStatus) => {
  const fixture = createLandingFixture(FILES);
  const result = await fixture.landChanges([await fixture.deliverChange(EDIT_SCRIPT)], () =>
    fixture.runScript(userScript),
  );
  const output = fixture.runScript('git status --short; git log --grep=Land; find .git -name "*.lock"');
  expect([result.kind, output]).toEqual(['stale', expectedStatus]);
});

test.each([
  ['git branch -m renamed', 'branch-missing'],
  ['git commit -qm next --allow-empty; git rebase -q --exec false HEAD^ || true', 'checkout-busy'],
  ['git bisect start; git switch -q --detach', 'checkout-busy'],
])('no session opens after `%s`', async (script, code) => {
  await expect(createLandingFixture(FILES, script).landChanges([])).rejects.toMatchObject({ code });
});

test('changelog entries are united under one heading, and a revert removes only its own', async () => {
  const release = '1.0\n=======\n\n  * old\n';
  const fixture = createLandingFixture({ 'History.md': release });
  const addEntry = (name) =>
    fixture.deliverChange(`sed -i '1i unreleased\\n=======\\n\\n  * ${name}\\n    - detail\\n' History.md`);
  const changes = [
    await addEntry('one'),
    await addEntry('two'),
    await fixture.deliverChange('sed -i s/1.0/1.1/ History.md'),
  ];
  const { commits } = await fixture.landChanges(changes.slice(0, 2));
  expect(fixture.runScript('cat History.md')).toBe(
    `unreleased\n=======\n\n  * one\n    - detail\n  * two\n    - detail\n\n${release}`,
  );
  expect(await fixture.landChanges([changes[2]])).toEqual({ kind: 'conflict', paths: ['History.md'] });
  await fixture.landChanges([{ key: 'undo', base: commits[0], commit: `${commits[0]}^`, isRevert: true }]);
  expect(fixture.runScript('cat History.md')).toBe(`unreleased\n=======\n\n  * two\n    - detail\n\n${release}`);
});

const buildSigningScript = (passphrase) =>
  `ssh-keygen -q -t ed25519 -a 1 -N '${passphrase}' -f ../key; git config gpg.format ssh; git config user.signingKey "$PWD/../key"; git config commit.gpgSign true`;

test("a commit is signed with the user's key, and no program of the repository runs", async () => {
  const fixture = createLandingFixture(FILES, buildSigningScript(''));
  const change = await fixture.deliverChange(EDIT_SCRIPT);
  const marker = join(fixture.root, 'marker');
  fixture.runScript(`${buildGitHookMarkerScript(marker)}; git config gpg.ssh.program ${marker}.sh`);
  await fixture.landChanges([change]);
  expect([fs.existsSync(marker), fixture.runScript('git cat-file commit main')]).toEqual([
    false,
    expect.stringContaining('BEGIN SSH SIGNATURE'),
  ]);
});

test.each([
  ['signing-failed', buildSigningScript('passphrase')],
  ['no-git-identity', 'git config user.email ""'],
])('assertCanCommit rejects with %s', async (code, script) => {
  const fixture = createLandingFixture(FILES, script);
  for (const name of ['EMAIL', 'GIT_AUTHOR_EMAIL', 'SSH_AUTH_SOCK']) vi.stubEnv(name, '');
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(fixture.workingCopies.assertCanCommit(fixture.workspace)).rejects.toMatchObject({ code });
});

test.each(['a.txt', '.git/index'])('recovery finishes a landing that stopped before it replaced %s', async (path) => {
  const fixture = createLandingFixture(FILES, 'echo mine >> b.txt');
  const change = await fixture.deliverChange(EDIT_SCRIPT);
  const { renameSync } = fs;
  const spy = vi.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
    if (String(to) === join(fixture.workspace, path)) throw new Error('interrupted');
    renameSync(from, to);
  });
  await expect(fixture.landChanges([change]).finally(() => spy.mockRestore())).rejects.toThrow('interrupted');
  // A kill would have left these locks.
  fixture.runScript('git rev-parse main | tee .git/refs/heads/main.lock > .git/index.lock');
  fixture.restart();
  await fixture.recover();
  expect(fixture.runScript('git status --short; tail -1 a.txt; find .git -name "*.lock"')).toBe(' M b.txt\nseven\n');
});
