import fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createWorkspaceFixture, INIT_REPOSITORY_SCRIPT } from '../../helpers/workspace-fixture.ts';

test.each([
  ['text=auto', 'a\r\nb\r\n', 'a\nb\nc\n', 'a\r\nb\r\nc\r\n'],
  ['text=auto', 'a\r\nb\nc\r\n', 'a\nb\nnew\nc', 'a\r\nb\nnew\r\nc'],
  ['text eol=crlf', 'a\nb\n', 'a\r\nb\r\nc\r\n', 'a\nb\nc\n'],
  // Git normalizes nothing here, so the conversion is the mission's change.
  ['-text', 'a\r\nb\r\n', 'a\nb\n', 'a\nb\n'],
])('with %s, a working file %j and a delivered %j merge to %j', async (attributes, working, delivered, expected) => {
  const fixture = createWorkspaceFixture(
    { '.gitattributes': `*.txt ${attributes}\n`, 'src/a.txt': working, '../delivered': delivered },
    INIT_REPOSITORY_SCRIPT,
  );
  const workingCopy = await fixture.buildWorktreeWorkingCopy();
  await fixture.merge(workingCopy, await fixture.runFill(workingCopy, `cp ${fixture.root}/delivered src/a.txt`));
  expect(fs.readFileSync(join(fixture.workspace, 'src/a.txt'), 'utf8')).toBe(expected);
});
