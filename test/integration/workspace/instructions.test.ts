import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readInstructions } from '../../../src/workspace/instructions.ts';
import { createWorkspaceFixture } from '../../helpers/workspace-fixture.ts';

test.each([
  ['neither file', {}, '', null],
  ['both files', { 'CLAUDE.md': '\ufeffone\r\ntwo\r\n', 'AGENTS.md': 'other' }, '', 'one\ntwo'],
  ['only the other file', { 'AGENTS.md': 'other' }, '', 'other'],
  [
    'an import of the other file',
    { 'CLAUDE.md': '@AGENTS.md\nmore', 'AGENTS.md': 'other' },
    '',
    'From CLAUDE.md:\n\n@AGENTS.md\nmore\n\nFrom AGENTS.md:\n\nother',
  ],
  ['a link inside', { 'docs/rules': 'inside' }, 'ln -s docs/rules CLAUDE.md', 'inside'],
  ['a link out of the workspace', { '../private': 'private' }, 'ln -s ../private CLAUDE.md', null],
  ['a pipe', {}, 'mkfifo CLAUDE.md', null],
  [
    'a long file',
    { 'CLAUDE.md': 'x'.repeat(99_999) },
    '',
    `${'x'.repeat(32_768)}\n[… cut here; the rest is in CLAUDE.md …]`,
  ],
])('reads the instructions of a workspace with %s', async (_, files, script, expected) => {
  expect(await readInstructions(createWorkspaceFixture(files, script).workspace, 'CLAUDE.md')).toBe(expected);
});

const listSectionNames = (text) => [...text.matchAll(/^From (.*):$/gm)].map(([, name]) => name);

test.each([
  ['CLAUDE.md', ['../../CLAUDE.md', '../../.claude/rules/api/style.md', '../AGENTS.md', '.claude/CLAUDE.md']],
  ['AGENTS.md', ['../../AGENTS.override.md', '../AGENTS.md', '.claude/CLAUDE.md']],
])(
  "reads %s and its related files from the repository's root down to the workspace",
  async (preferredName, expected) => {
    const paths = [
      ...['../CLAUDE.md', 'CLAUDE.md', 'AGENTS.md', 'AGENTS.override.md', '.claude/rules/api/style.md'],
      ...['.claude/rules/notes.txt', 'packages/AGENTS.md', 'packages/a/.claude/CLAUDE.md', 'packages/b/CLAUDE.md'],
    ];
    const { workspace } = createWorkspaceFixture(
      Object.fromEntries(paths.map((path) => [path, 'text'])),
      'git init -q',
    );
    expect(listSectionNames(await readInstructions(join(workspace, 'packages/a'), preferredName))).toEqual(expected);
  },
);

test('follows each import once, relative to the importing file, except in code', async () => {
  const { workspace } = createWorkspaceFixture({
    'CLAUDE.md': 'See @docs/a.md. Not `x @code.md`, me@code.md or\n```\n@code.md\n```',
    'docs/a.md': '@b\\ c.md#part @../CLAUDE.md',
    'docs/b c.md': '@a.md',
    'code.md': 'text',
  });
  const text = await readInstructions(workspace, 'CLAUDE.md');
  expect(listSectionNames(text)).toEqual(['CLAUDE.md', 'docs/a.md', 'docs/b c.md']);
});

test('imports no file that is denied, binary, in .git or outside the repository', async () => {
  const text = '@.env @link @image.png @.git/config @../private';
  const files = { 'CLAUDE.md': text, '.env': 'secret', 'image.png': 'a\0b', '../private': 'secret' };
  const { workspace } = createWorkspaceFixture(files, 'git init -q; ln -s .env link');
  expect(await readInstructions(workspace, 'CLAUDE.md', (path) => path.endsWith('/.env'))).toBe(text);
});

test('only names the files that exceed the total size limit', async () => {
  const files = Object.fromEntries([1, 2, 3, 4].map((index) => [`.claude/rules/${index}.md`, 'x'.repeat(30_000)]));
  const text = await readInstructions(createWorkspaceFixture(files).workspace, 'CLAUDE.md');
  expect(text.match(/x/g)).toHaveLength(65_536);
  expect(text).toContain('the rest is in .claude/rules/4.md');
});
