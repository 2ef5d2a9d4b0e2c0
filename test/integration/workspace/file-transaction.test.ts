import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  createWorkspaceFixture,
  INIT_REPOSITORY_SCRIPT,
  readDirectoryTree,
  runShellScript,
} from '../../helpers/workspace-fixture.ts';

const FILES = { 'a.txt': '1\n2\n3\n4\n5\n', 'b.txt': 'b\n', 'c.txt': 'c\n', 'directory/d.txt': 'd\n' };
const DOER_SCRIPT =
  "sed -i 's/5/five/' a.txt; echo B > b.txt; rm -r c.txt directory; mkdir c.txt; echo e | tee c.txt/e > directory";

/** Makes the call of `method` that follows `successCount` calls in `directory` fail, as a full disk does. */
function injectFullDisk(method, directory, successCount) {
  const original = fs[method];
  let callCount = 0;
  const spy = vi.spyOn(fs, method).mockImplementation((source, target, ...rest) => {
    if (String(target).startsWith(`${directory}/`) && callCount++ === successCount) {
      throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
    }
    return original(source, target, ...rest);
  });
  onTestFinished(() => spy.mockRestore());
}

describe('merge', () => {
  async function deliverMission(doerScript = DOER_SCRIPT) {
    const fixture = createWorkspaceFixture(FILES, `${INIT_REPOSITORY_SCRIPT}; sed -i 's/1/uncommitted/' a.txt`);
    const workingCopy = await fixture.buildWorktreeWorkingCopy();
    const booked = await fixture.runFill(workingCopy, doerScript);
    return {
      fixture,
      expectedFiles: readDirectoryTree(workingCopy.directory),
      merge: () => fixture.merge(workingCopy, booked),
    };
  }

  test('changes nothing when the disk fills while it stages the files', async () => {
    const { fixture, merge } = await deliverMission();
    const originalFiles = readDirectoryTree(fixture.workspace);
    injectFullDisk('copyFileSync', fixture.workspace, 2);
    await expect(merge()).rejects.toMatchObject({ code: 'write-failed', message: expect.stringContaining('ENOSPC') });
    expect([readDirectoryTree(fixture.workspace), fixture.recordedEvents, await fixture.recover()]).toEqual([
      originalFiles,
      [],
      [],
    ]);
  });

  test.each([0, 1, 2, 3])('is finished and recorded once after it fails at rename %i', async (successCount) => {
    const { fixture, merge, expectedFiles } = await deliverMission();
    injectFullDisk('renameSync', fixture.workspace, successCount);
    await expect(merge()).rejects.toMatchObject({ code: 'write-unfinished' });
    fixture.restart();
    await fixture.recover();
    await fixture.recover();
    expect([readDirectoryTree(fixture.workspace), fixture.recordedEvents]).toEqual([
      expectedFiles,
      [expect.objectContaining({ kind: 'merge' })],
    ]);
  });

  test('keeps an edit that the user made before the recovery, and is not recorded', async () => {
    const { fixture, merge } = await deliverMission();
    injectFullDisk('renameSync', fixture.workspace, 1);
    await expect(merge()).rejects.toThrow();
    runShellScript(fixture.workspace, 'echo mine > b.txt');
    expect(await fixture.recover()).toMatchObject([{ skippedPaths: ['b.txt'] }]);
    expect([
      runShellScript(fixture.workspace, 'cat b.txt; ls -A | grep -c xmesh || :'),
      fixture.recordedEvents,
    ]).toEqual(['mine\n0\n', []]);
  });

  test.each(['--assume-unchanged', '--skip-worktree'])('keeps an edit to a file marked %s', async (flag) => {
    const { fixture, merge } = await deliverMission();
    runShellScript(fixture.workspace, `git update-index ${flag} b.txt; echo mine > b.txt`);
    await expect(merge()).rejects.toMatchObject({ code: 'merge-conflict', message: expect.stringContaining('b.txt') });
  });

  test("gives the checkout the worktree's files after any sequence of edits", async () => {
    const path = fc.constantFrom('b.txt', 'b.txt/x', 'directory', 'directory/d.txt', 'new', 'new/y/z');
    const command = fc.constantFrom(
      'echo x >>',
      'rm -rf',
      'ln -s nowhere',
      'mv c.txt',
      'chmod +x',
      'install -D -m 644 a.txt',
    );
    const script = fc.array(fc.tuple(command, path), { minLength: 3, maxLength: 8 });
    const property = fc.asyncProperty(script, async (edits) => {
      const doerScript = edits.map((words) => `${words.join(' ')} || :`).join('\n');
      const { fixture, merge, expectedFiles } = await deliverMission(
        `${doerScript}; find . -type d -empty -not -path './.git/*' -delete`,
      );
      await merge();
      expect(readDirectoryTree(fixture.workspace)).toEqual(expectedFiles);
    });
    await fc.assert(property, { seed: 10, numRuns: 15 });
  });
});

describe('undo', () => {
  test("first saves the user's edits that it overwrites or deletes, of any size", async () => {
    const fixture = createWorkspaceFixture(
      { ...FILES, '.gitignore': '.env\n', '.env': 'A=1\n' },
      INIT_REPOSITORY_SCRIPT,
    );
    await fixture.runFill(
      fixture.buildInPlaceWorkingCopy(),
      'echo mine >> a.txt; echo A=2 > .env; mkdir notes; head -c 11000000 /dev/zero > notes/big',
    );
    const readFiles = 'cat .env a.txt notes/big | cksum';
    const expectedChecksum = runShellScript(fixture.workspace, readFiles);
    const { savedTo } = await fixture.undo(fixture.buildInPlaceWorkingCopy());
    expect(runShellScript(savedTo, readFiles)).toBe(expectedChecksum);
  });

  test('changes nothing if the current files cannot be saved', async () => {
    const fixture = createWorkspaceFixture(FILES);
    await fixture.runFill(fixture.buildInPlaceWorkingCopy(), DOER_SCRIPT);
    const filledFiles = readDirectoryTree(fixture.workspace);
    injectFullDisk('copyFileSync', join(fixture.store, 'saved'), 1);
    await expect(fixture.undo(fixture.buildInPlaceWorkingCopy())).rejects.toMatchObject({ code: 'write-failed' });
    expect(readDirectoryTree(fixture.workspace)).toEqual(filledFiles);
  });

  test('refuses a saved copy that is damaged and has the right size', async () => {
    const fixture = createWorkspaceFixture(FILES);
    await fixture.runFill(fixture.buildInPlaceWorkingCopy(), 'echo B > b.txt');
    runShellScript(fixture.store, 'for copy in undo/mission-1/*; do echo X > $copy; done');
    await expect(fixture.undo(fixture.buildInPlaceWorkingCopy())).rejects.toMatchObject({
      code: 'not-saved',
      message: expect.stringContaining('b.txt'),
    });
  });

  test('is finished by the recovery after it fails midway', async () => {
    const fixture = createWorkspaceFixture(FILES);
    const originalFiles = readDirectoryTree(fixture.workspace);
    await fixture.runFill(fixture.buildInPlaceWorkingCopy(), DOER_SCRIPT);
    injectFullDisk('renameSync', fixture.workspace, 1);
    await expect(fixture.undo(fixture.buildInPlaceWorkingCopy())).rejects.toMatchObject({ code: 'write-unfinished' });
    await fixture.recover();
    expect(readDirectoryTree(fixture.workspace)).toEqual(originalFiles);
  });
});
