import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  buildGitHookMarkerScript,
  createWorkspaceFixture,
  FAKE_PROVIDER_KEY,
  getChangesByPath,
  INIT_REPOSITORY_SCRIPT,
  readDirectoryTree,
  runShellScript,
  writeFiles,
} from '../../helpers/workspace-fixture.ts';

const sha256 = (content) => createHash('sha256').update(content).digest('hex');
const FILES = { 'edit.txt': 'one\ntwo\n', 'gone/deep/a.txt': 'a\n', 'run.sh': 'true\n', 'same.txt': 'same\n' };
const DOER_SCRIPT = `printf 'one\\n2\\n' > edit.txt; rm -r gone; chmod +x run.sh; touch same.txt
  mkdir -p new/empty; echo hello > new/file.txt; ln -s edit.txt link`;
/** Waits until the files' timestamps are older than one clock tick, so that their stat signatures are reliable. */
const waitForClockTick = () => setTimeout(40);

describe.each([
  ['a plain directory', '', ''],
  ['a repository where the doer commits', INIT_REPOSITORY_SCRIPT, '; git add -A; git commit -qm work'],
])('in %s', (_, setUpScript, doerScriptSuffix) => {
  async function fillAcrossRestart() {
    const fixture = createWorkspaceFixture(FILES, `chmod 600 edit.txt; chmod 750 gone; ${setUpScript}`);
    const workingCopy = fixture.buildInPlaceWorkingCopy();
    const before = readDirectoryTree(fixture.workspace);
    await fixture.prepare(workingCopy);
    runShellScript(fixture.workspace, DOER_SCRIPT + doerScriptSuffix);
    fixture.restart();
    await fixture.prepare(workingCopy);
    return { fixture, site: workingCopy, before, booked: await fixture.collect(workingCopy) };
  }

  test('collect reports every kind of change across a restart', async () => {
    const { booked } = await fillAcrossRestart();
    expect(getChangesByPath(booked)).toEqual({
      'edit.txt': 'modified',
      'gone/deep/a.txt': 'deleted',
      link: 'added',
      'new/file.txt': 'added',
      'run.sh': 'modified',
    });
    expect(booked.diff).toContain('@@ -1,2 +1,2 @@\n one\n-two\n+2\n');
    expect(booked.diff).toContain('old mode 100644\nnew mode 100755\n');
  });

  test('collect is idempotent', async () => {
    const { fixture, site: workingCopy, booked } = await fillAcrossRestart();
    expect(await fixture.collect(workingCopy)).toEqual(booked);
  });

  test('undo restores the original files after a release and a restart', async () => {
    const { fixture, site: workingCopy, before, booked } = await fillAcrossRestart();
    await fixture.workingCopies.releaseWorkingCopy(workingCopy);
    fixture.restart();
    expect((await fixture.undo(workingCopy)).restored).toEqual(Object.keys(getChangesByPath(booked)));
    expect(readDirectoryTree(fixture.workspace)).toEqual(before);
  });

  test('a second undo changes nothing', async () => {
    const { fixture, site: workingCopy } = await fillAcrossRestart();
    await fixture.undo(workingCopy);
    expect(await fixture.undo(workingCopy)).toEqual({ restored: [], savedTo: null });
  });
});

describe('with ignored files that checks name', () => {
  async function fillMission() {
    const fixture = createWorkspaceFixture(
      {
        '.gitignore': '*.log\ndist/\n.env\n',
        '.env': 'A=1\n',
        'dist/kept.js': '1',
        'logs/a.log': '',
        'old.log': 'old',
      },
      `${INIT_REPOSITORY_SCRIPT}; git add -f dist/kept.js`,
    );
    const doerScript =
      'echo A=2 > .env; for f in dist/kept.js dist/out.js dist/map b.log logs/note.txt; do echo 2 > $f; done';
    return {
      fixture,
      booked: await fixture.runFill(fixture.buildInPlaceWorkingCopy(), doerScript, [
        '.env',
        'dist/out.js',
        'old.log',
        'absent',
      ]),
    };
  }

  test('a file that matches .gitignore is booked only if it is checked or tracked', async () => {
    const { booked } = await fillMission();
    expect(getChangesByPath(booked)).toEqual({
      '.env': 'modified',
      'dist/kept.js': 'modified',
      'dist/out.js': 'added',
      'logs/note.txt': 'added',
      'old.log': 'unchanged',
    });
  });

  test('undo reverts the checked files and keeps other new ignored files', async () => {
    const { fixture } = await fillMission();
    await fixture.undo(fixture.buildInPlaceWorkingCopy());
    expect(runShellScript(fixture.workspace, 'cat .env; ls dist')).toBe('A=1\nkept.js\nmap\n');
  });
});

test("an edit to .gitignore makes none of the user's files look added or deleted", async () => {
  const fixture = createWorkspaceFixture(
    { '.gitignore': '.env\n', '.env': 'mine' },
    `${INIT_REPOSITORY_SCRIPT}; echo mine > notes`,
  );
  expect(getChangesByPath(await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'echo notes > .gitignore'))).toEqual(
    {
      '.gitignore': 'modified',
    },
  );
});

test('undo never deletes an ignored file whose original version is unknown', async () => {
  const fixture = createWorkspaceFixture({ '.gitignore': 'out/\n', 'out/a': 'mine' }, INIT_REPOSITORY_SCRIPT);
  await fixture.prepare(fixture.buildInPlaceWorkingCopy());
  await waitForClockTick();
  runShellScript(fixture.workspace, 'echo more >> out/a');
  expect((await fixture.collect(fixture.buildInPlaceWorkingCopy(), ['out/a'])).files).toMatchObject([
    { path: 'out/a', change: 'added' },
  ]);
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(runShellScript(fixture.workspace, 'cat out/a')).toBe('minemore\n');
});

async function fillWithIgnoredFileChanges() {
  const ignoredFiles = { '.env': 'A=1\n', 'app/.env': 'B=1\n', 'dev.log': 'up\n', 'idle.log': '' };
  const fixture = createWorkspaceFixture(
    { '.gitignore': '.env\n*.log\n', 'app/x': '', ...ignoredFiles },
    INIT_REPOSITORY_SCRIPT,
  );
  return {
    fixture,
    booked: await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'echo A=2 > .env; rm -r app; echo hit >> dev.log'),
  };
}

test('changes to ignored files such as .env are not booked', async () => {
  const { fixture, booked } = await fillWithIgnoredFileChanges();
  expect(getChangesByPath(booked)).toEqual({ 'app/x': 'deleted' });
  expect(JSON.stringify(booked) + [...fixture.storedBlobs.values()].join()).not.toMatch(/[AB]=\d/);
});

test('undo restores ignored files, except one that was modified after the mission', async () => {
  const { fixture } = await fillWithIgnoredFileChanges();
  await fixture.workingCopies.releaseWorkingCopy(fixture.buildInPlaceWorkingCopy());
  fixture.restart();
  runShellScript(fixture.workspace, 'echo later >> dev.log');
  expect((await fixture.undo(fixture.buildInPlaceWorkingCopy())).restored).toEqual(['.env', 'app/.env', 'app/x']);
  expect(runShellScript(fixture.workspace, 'cat .env app/.env dev.log')).toBe('A=1\nB=1\nup\nhit\nlater\n');
});

test.each([
  ['part of a repository', 'app', { 'a.txt': 'added' }],
  ['ignored by the repository around it', 'scratch/deep', { 'a.log': 'added', 'a.txt': 'added' }],
])('collects the changes of a workspace that is %s', async (_, path, changes) => {
  const fixture = createWorkspaceFixture(
    { '.gitignore': '*.log\nscratch/\n', 'app/x': '', 'scratch/deep/x': '' },
    INIT_REPOSITORY_SCRIPT,
  );
  const workingCopy = {
    ...fixture.buildInPlaceWorkingCopy(),
    workspace: join(fixture.workspace, path),
    directory: join(fixture.workspace, path),
  };
  expect(getChangesByPath(await fixture.runFill(workingCopy, 'touch a.log a.txt'))).toEqual(changes);
});

test('secrets are redacted in booked paths, contents and hashes', async () => {
  const fixture = createWorkspaceFixture({ config: `key=${FAKE_PROVIDER_KEY}\n` });
  const booked = await fixture.runFill(
    fixture.buildInPlaceWorkingCopy(),
    `echo more >> config; printf '\\377${FAKE_PROVIDER_KEY}' > ${FAKE_PROVIDER_KEY}.bin`,
  );
  expect(JSON.stringify(booked) + [...fixture.storedBlobs.values()].join()).not.toContain(FAKE_PROVIDER_KEY);
  expect(booked.files.find((file) => file.path === 'config').hash).toBe(sha256('key=[masked]\nmore\n'));
});

test('undo restores the unredacted content', async () => {
  const fixture = createWorkspaceFixture({ config: `key=${FAKE_PROVIDER_KEY}\n` });
  await fixture.runFill(
    fixture.buildInPlaceWorkingCopy(),
    `echo more >> config; printf '\\377${FAKE_PROVIDER_KEY}' > ${FAKE_PROVIDER_KEY}.bin`,
  );
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(runShellScript(fixture.workspace, 'cat *')).toBe(`key=${FAKE_PROVIDER_KEY}\n`);
});

const LARGE_CONTENT = Buffer.alloc(10 * 2 ** 20 + 1, 'a');

test('a file over 10 MiB is booked by hash only', async () => {
  const fixture = createWorkspaceFixture({ big: LARGE_CONTENT });
  const { files } = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'printf b >> big');
  expect(files).toMatchObject([
    { change: 'modified', stored: false, hash: sha256(`${LARGE_CONTENT}b`), bytes: LARGE_CONTENT.length + 1 },
  ]);
  expect(fixture.storedBlobs.size).toBe(0);
});

test('undo restores a file over 10 MiB', async () => {
  const fixture = createWorkspaceFixture({ big: LARGE_CONTENT });
  await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'printf b >> big');
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(sha256(fs.readFileSync(join(fixture.workspace, 'big')))).toBe(sha256(LARGE_CONTENT));
});

test('an edit of equal size is detected even if its mtime is reset', async () => {
  const fixture = createWorkspaceFixture({ a: 'aaa' }, 'touch -t 202001010000 a');
  await waitForClockTick();
  expect(
    getChangesByPath(
      await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'printf bbb > a; touch -t 202001010000 a'),
    ),
  ).toEqual({
    a: 'modified',
  });
});

test('books files with special characters in their names, but no FIFO or git directory', async () => {
  const fixture = createWorkspaceFixture({ a: '' });
  const names = ['line\nbreak', '-rf', 'é "q" \\', '__proto__', ':(top)*'];
  await fixture.prepare(fixture.buildInPlaceWorkingCopy());
  writeFiles(fixture.workspace, Object.fromEntries(names.map((name) => [name, 'x\n'])));
  runShellScript(fixture.workspace, 'mkfifo pipe; git init -q inner; echo junk > inner/.gitignore; touch inner/junk');
  const booked = await fixture.collect(fixture.buildInPlaceWorkingCopy(), ['pipe', 'inner', 'inner/.git/config']);
  expect(booked.files.map((file) => file.path)).toEqual([...names, 'inner/.gitignore'].sort());
  expect(booked.diff).toContain('+++ "b/line\\nbreak"\n');
});

test.skipIf(process.getuid() === 0)('an unreadable file is listed without content, and never as deleted', async () => {
  const fixture = createWorkspaceFixture({ 'shut/a': 'a', 'was-shut': 'x' }, 'chmod 0 was-shut');
  const { files } = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'echo x > new; chmod 0 new shut');
  expect(files).toMatchObject([{ path: 'new', change: 'added', hash: null, stored: false }]);
});

test('no link is followed out of the workspace, by collect or by undo', async () => {
  const fixture = createWorkspaceFixture({ 'dir/a': 'inside', '../outside/a': 'private' });
  const booked = await fixture.runFill(
    fixture.buildInPlaceWorkingCopy(),
    'rm -r dir; ln -s ../outside dir; ln -s ../outside/a b',
    ['dir/a', 'b'],
  );
  expect(getChangesByPath(booked)).toEqual({ b: 'added', dir: 'added', 'dir/a': 'deleted' });
  expect(booked.diff + [...fixture.storedBlobs.values()].join()).not.toContain('private');
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(runShellScript(fixture.workspace, 'cat dir/a ../outside/a')).toBe('insideprivate');
});

test('a workspace that the doer deletes is restored by undo', async () => {
  const fixture = createWorkspaceFixture(FILES);
  const before = readDirectoryTree(fixture.workspace);
  const { files } = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'rm -r "$PWD"', ['edit.txt']);
  expect(files.map((file) => file.change)).toEqual(Array(4).fill('deleted'));
  await fixture.undo(fixture.buildInPlaceWorkingCopy());
  expect(readDirectoryTree(fixture.workspace)).toEqual(before);
});

test.each([
  ['echo again >> edit.txt', 'edit.txt'],
  ['chmod -x new/file.txt; chmod 700 run.sh', 'run.sh'],
  ['echo mine > gone', 'gone'],
])('undo changes nothing after `%s`', async (laterEdit, expectedPath) => {
  const fixture = createWorkspaceFixture(FILES);
  await fixture.runFill(fixture.buildInPlaceWorkingCopy(), DOER_SCRIPT);
  runShellScript(fixture.workspace, laterEdit);
  const before = readDirectoryTree(fixture.workspace);
  await expect(fixture.undo(fixture.buildInPlaceWorkingCopy())).rejects.toMatchObject({
    status: 409,
    message: expect.stringContaining(expectedPath),
  });
  expect(readDirectoryTree(fixture.workspace)).toEqual(before);
});

test('prepare takes a new baseline after forget', async () => {
  const fixture = createWorkspaceFixture({ a: '1' });
  await fixture.prepare(fixture.buildInPlaceWorkingCopy());
  await fixture.workingCopies.discardWorkingCopy(fixture.buildInPlaceWorkingCopy());
  runShellScript(fixture.workspace, 'echo 2 > a');
  expect(getChangesByPath(await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'touch b'))).toEqual({ b: 'added' });
});

test('garbage collection of a shared baseline store deletes only unreferenced copies', async () => {
  const fixture = createWorkspaceFixture({ still: Buffer.alloc(2 ** 20), note: 'first' });
  await waitForClockTick();
  await fixture.runFill(fixture.buildInPlaceWorkingCopy('mission-booked'), 'echo second > note');
  await fixture.workingCopies.releaseWorkingCopy(fixture.buildInPlaceWorkingCopy('mission-booked'));
  await fixture.prepare(fixture.buildInPlaceWorkingCopy('mission-open'));
  for (let index = 0; index < 3; index++) {
    writeFiles(fixture.workspace, { database: Buffer.alloc(17 * 2 ** 20, index), note: `edit ${index}` });
    fixture.restart();
    await fixture.prepare(fixture.buildInPlaceWorkingCopy(`mission-${index}`));
    await fixture.workingCopies.releaseWorkingCopy(fixture.buildInPlaceWorkingCopy(`mission-${index}`));
  }
  expect(runShellScript(fixture.store, 'find . -size 2048').trim().split('\n')).toHaveLength(1);
  expect(runShellScript(fixture.store, 'find . -size +30000').trim().split('\n')).toHaveLength(2);
  expect((await fixture.collect(fixture.buildInPlaceWorkingCopy('mission-open'))).diff).toContain('-second\n+edit 2');
  runShellScript(fixture.workspace, 'echo second > note');
  await fixture.undo(fixture.buildInPlaceWorkingCopy('mission-booked'));
  expect(runShellScript(fixture.workspace, 'cat note')).toBe('first');
});

test('the diff is truncated to 1 MB per file, so a small file after large ones still appears', async () => {
  const fixture = createWorkspaceFixture();
  const { diff } = await fixture.runFill(
    fixture.buildInPlaceWorkingCopy(),
    'for f in a b c d; do seq 200000 > $f; done; echo small > z',
  );
  expect(Buffer.byteLength(diff)).toBeLessThanOrEqual(1_000_000);
  expect(diff).toContain('+small\n');
  expect(diff.match(/the diff of this file is cut here/g)).toHaveLength(4);
});

test('invariant 8: no hook or filter that a doer configures in .git is executed', async () => {
  const fixture = createWorkspaceFixture({ a: '1' }, INIT_REPOSITORY_SCRIPT);
  const booked = await fixture.runFill(
    fixture.buildInPlaceWorkingCopy(),
    `echo 2 > a; touch b; ${buildGitHookMarkerScript(join(fixture.root, 'ran'))}`,
  );
  await fixture.prepare(fixture.buildInPlaceWorkingCopy('mission-2'));
  expect(getChangesByPath(booked)).toEqual({ a: 'modified', b: 'added' });
  expect(fs.existsSync(join(fixture.root, 'ran'))).toBe(false);
});

test('undo restores the workspace after any sequence of edits', async () => {
  const path = fc.array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 3 }).map((names) => names.join('/'));
  const edit = fc.tuple(fc.constantFrom('echo x >>', 'rm -rf', 'mkdir -p', 'ln -s nowhere', 'mv a', 'mv b'), path);
  const script = fc
    .array(edit, { minLength: 3, maxLength: 10 })
    .map((edits) => edits.map((words) => `${words.join(' ')} || :`).join('\n'));
  const property = fc.asyncProperty(script, script, async (earlierScript, doerScript) => {
    const fixture = createWorkspaceFixture({ 'a/a': '1', 'b/a/b': '2' });
    await fixture.runFill(fixture.buildInPlaceWorkingCopy('mission-0'), earlierScript);
    const before = readDirectoryTree(fixture.workspace);
    await fixture.runFill(fixture.buildInPlaceWorkingCopy(), doerScript);
    await fixture.undo(fixture.buildInPlaceWorkingCopy());
    expect(readDirectoryTree(fixture.workspace)).toEqual(before);
  });
  await fc.assert(property, { seed: 11, numRuns: 30 });
});
