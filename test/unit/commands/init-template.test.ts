import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { formatConfigTemplate } from '../../../src/commands/init/config-template.ts';
import { PACKAGE_MANAGERS } from '../../../src/commands/init/package-managers.ts';
import { parseConfigText } from '../../../src/config/repository/config-parser.ts';
import { writeFiles } from '../../helpers/workspace-fixture.ts';

const parseText = (text) =>
  parseConfigText(text, { root: '/project', home: '/home/me', hiddenPaths: [], redact: String });

test.each([
  ['npm', { 'package.json': '{"scripts":{"test":"echo \\"Error: no test specified\\" && exit 1"}}' }, null],
  ['yarn', { 'package.json': '\uFEFF{"scripts":{"test":"jest"}}' }, 'yarn test'],
  ['pnpm', { 'package.json': '{}', 'pnpm-workspace.yaml': '' }, 'pnpm --recursive test'],
  ['pip', { 'requirements.txt': '' }, null],
  ['uv', { 'pyproject.toml': 'dev = ["pytest"]' }, 'uv run python -m pytest'],
  ['pip', { '.venv/bin/python': '', 'tests/test_a.py': '' }, '.venv/bin/python -m unittest discover -s tests'],
])('the test command of %s with %j', (name, files, expected) => {
  const root = mkdtempSync(join(tmpdir(), 'xmesh-init-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  writeFiles(root, files);
  expect(PACKAGE_MANAGERS[name].findTestCommand(root)).toBe(expected);
});

test('the template sets exactly the commands and hosts that were found', () => {
  const manager = fc.record({
    name: fc.constantFrom('npm', 'go'),
    testCommand: fc.constantFrom(null, 'npm test', 'go test ./...'),
    hosts: fc.subarray(['a.example', 'b.example:8443']),
    mayRedirect: fc.boolean(),
  });
  const property = fc.property(fc.array(manager, { maxLength: 3 }), (managers) => {
    const { checks = [], ...otherSettings } = parseText(formatConfigTemplate(managers));
    expect(checks).toEqual([
      ...new Set(managers.flatMap(({ testCommand }) => (testCommand ? `CHECK: run ${testCommand}` : []))),
    ]);
    expect(otherSettings).toEqual({ allowed_hosts: [...new Set(managers.flatMap(({ hosts }) => hosts))] });
  });
  fc.assert(property, { seed: 12, numRuns: 30 });
});

test('the commented examples of the template set every key', () => {
  expect(Object.keys(parseText(formatConfigTemplate([]).replace(/^# (?=\w+ = )/gm, '')))).toHaveLength(10);
});
