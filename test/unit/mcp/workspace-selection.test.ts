import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { selectWorkspace } from '../../../src/mcp/workspace-selection.ts';

const workspaceRoot = realpathSync(mkdtempSync(join(tmpdir(), 'workspace-root-')));
const project = join(workspaceRoot, 'project');
const projectLink = join(workspaceRoot, 'link');
mkdirSync(project);
symlinkSync(project, projectLink);
afterAll(() => rmSync(workspaceRoot, { recursive: true }));

function selectWorkspaceForPaths(checkPaths, root = workspaceRoot) {
  const criteria = checkPaths.map((path) => `CHECK: file ${path}`);
  return selectWorkspace(criteria, project, root);
}

test('selects the project if every check path resolves inside it', () => {
  expect(selectWorkspaceForPaths(['a.md', `${project}/b.md`, `${projectLink}/new/c.md`])).toBe(project);
});

test('selects XMESH_WORKSPACE if a check path is under it and outside the project', () => {
  expect(selectWorkspaceForPaths([`${project}/b.md`, `${project}-other/c.md`])).toBe(workspaceRoot);
});

test('selects the project if a check path is outside XMESH_WORKSPACE', () => {
  expect(selectWorkspaceForPaths([`${workspaceRoot}/b.md`, '/elsewhere/c.md'])).toBe(project);
});

test('selects the project if XMESH_WORKSPACE is not set', () => {
  expect(selectWorkspaceForPaths([`${workspaceRoot}/b.md`], null)).toBe(project);
});
