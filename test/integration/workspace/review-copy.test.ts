import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { getReviewDirectory } from '../../../src/domain/harness/review-layout.ts';
import { createReviewCopy } from '../../../src/workspace/review-copy.ts';
import { createWorkspaceFixture, readDirectoryTree } from '../../helpers/workspace-fixture.ts';

/** Creates a review copy in a directory that holds the copy of an earlier, crashed run. */
async function createCopyOverStaleOne() {
  const fixture = createWorkspaceFixture({ old: '', 'docs/plan.md': 'plan' }, 'ln -s docs/plan.md plan');
  const doerScript = 'rm old; echo true > run; chmod +x run; ln -s ../store out; echo forged > diff.patch';
  const { files } = await fixture.runFill(fixture.buildInPlaceWorkingCopy(), doerScript, ['plan']);
  const hashOnlyFile = {
    path: 'big',
    change: 'added',
    type: 'file',
    hash: 'abc',
    before: null,
    bytes: 99,
    stored: false,
  };
  const copyDirectory = join(fixture.root, 'copy');
  const readBlob = async (hash) => fixture.storedBlobs.get(hash);
  await createReviewCopy(copyDirectory, files, readBlob, { 'left-by-a-crash': '' });
  const bookedFiles = [...files, hashOnlyFile, { ...hashOnlyFile, path: '../escaped' }];
  const copy = await createReviewCopy(copyDirectory, bookedFiles, readBlob, {
    'diff.patch': 'real',
  });
  return { fixture, dir: copyDirectory, copy, bookedFiles };
}

test('the copy is the booked snapshot, read-only, with no link out of it', async () => {
  const { dir: copyDirectory, bookedFiles } = await createCopyOverStaleOne();
  expect(readDirectoryTree(copyDirectory)).toEqual({
    [getReviewDirectory(bookedFiles)]: expect.anything(),
    big: [0o100444, '[not kept: SHA-256 abc, 99 bytes]\n'],
    'diff.patch': [0o100444, 'real'],
    docs: [0o40500, { 'plan.md': [0o100444, 'plan'] }],
    out: [0o100444, '[a symbolic link to ../store]\n'],
    plan: '-> docs/plan.md',
    run: [0o100555, 'true\n'],
  });
});

test('remove deletes the read-only copy', async () => {
  const { fixture, copy } = await createCopyOverStaleOne();
  await copy.remove();
  expect(fs.readdirSync(fixture.root)).toEqual(['store', 'workspace']);
});
