import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { computeHarnessStamp, listClauseLetters } from '../../../src/domain/harness/harness.ts';
import { openHarnessSource } from '../../../src/minds/harness-files.ts';
import { MIND_BACKENDS } from '../../../src/minds/registry.ts';
import { writeFileWithParents } from '../../helpers/agents/minds.ts';

const defaults = fileURLToPath(new URL('../../../resources', import.meta.url));
const readDefault = (file) => readFileSync(join(defaults, file), 'utf8');
const constitution = readDefault('constitution.md');
const rubric = readDefault('rubric.md');

function openTestHarness() {
  const overrides = mkdtempSync(join(tmpdir(), 'xmesh-harness-'));
  onTestFinished(() => rmSync(overrides, { recursive: true }));
  const warnings = [];
  const { getCurrent } = openHarnessSource({
    defaults,
    overrides,
    log: { warn: (_, message) => warnings.push(message) },
  });
  return {
    getCurrent,
    warnings,
    overrides,
    writeOverride: (file, text) => writeFileWithParents(join(overrides, file), text),
  };
}

describe.each(MIND_BACKENDS.map(({ name }) => name))('the default harness of %s', (kind) => {
  const loadHarness = () => openTestHarness().getCurrent(kind);

  test('has a stamp of four hashes', () => {
    expect(loadHarness().stamp).toMatch(/^harness t=[0-9a-f]{8} c=[0-9a-f]{8} r=[0-9a-f]{8} g=[0-9a-f]{8}$/);
  });

  test('is under 1,500 tokens', () => {
    const { template, constitution } = loadHarness();
    // English averages about four characters per token; this bound assumes three.
    expect(template.length + constitution.length).toBeLessThan(4500);
  });

  test('has its placeholders at the end of the template', () => {
    expect(loadHarness().template).toMatch(/\{\{WORK\}\}\s+## Criteria\s+\{\{CRITERIA\}\}\s*$/);
  });

  test('has lettered clauses only in the constitution', () => {
    const harness = loadHarness();
    expect(listClauseLetters(harness.constitution)).toEqual([...'abcdefgh']);
    expect(listClauseLetters(harness.rubric)).toEqual([]);
  });
});

test('an unregistered kind gets the harness of the command back end', () => {
  const { getCurrent } = openTestHarness();
  expect(getCurrent('removed-backend')).toEqual(getCurrent('command'));
});

describe('an override', () => {
  const extendedConstitution = `${constitution}\n(i) Write in British English.\n`;

  test('that differs only in BOM, line endings and trailing space leaves the harness unchanged', () => {
    const { getCurrent, writeOverride } = openTestHarness();
    const before = getCurrent('claude');
    writeOverride('constitution.md', `\uFEFF${constitution.replaceAll('\n', ' \r\n')}\r\n`);
    expect(getCurrent('claude')).toBe(before);
  });

  test('changes the text and the stamp on the next call', () => {
    const { getCurrent, writeOverride } = openTestHarness();
    const before = getCurrent('claude');
    writeOverride('constitution.md', extendedConstitution);
    const stamp = computeHarnessStamp({ ...before, constitution: extendedConstitution });
    expect(getCurrent('claude')).toMatchObject({ constitution: extendedConstitution, stamp });
    expect(stamp).not.toBe(before.stamp);
  });

  test('is cached while its file is unchanged', () => {
    const { getCurrent, writeOverride } = openTestHarness();
    writeOverride('constitution.md', extendedConstitution);
    expect(getCurrent('claude')).toBe(getCurrent('claude'));
  });

  test('reverts to the default when its file is deleted', () => {
    const { getCurrent, writeOverride } = openTestHarness();
    const before = getCurrent('claude');
    const path = writeOverride('constitution.md', extendedConstitution);
    getCurrent('claude');
    rmSync(path);
    expect(getCurrent('claude')).toEqual(before);
  });
});

test.each([
  ['rubric', rubric.replace(/^R\d+\. \[transcript\].*$/gm, '')],
  ['constitution', constitution.replace(/^\((\w)\) /gm, (_, letter) => `- **(${letter.toUpperCase()})**\n  `)],
  ['constitution', constitution.replace(/^\(f\).*$/m, '(f) Keep your scripts.')],
])('accepts a valid override of the %s (%#)', (resource, text) => {
  const { getCurrent, writeOverride, warnings } = openTestHarness();
  writeOverride(`${resource}.md`, text);
  expect([getCurrent('codex')[resource], warnings]).toEqual([text, []]);
});

test.each([
  ['template.claude.md', 'Do {{WORK}}', '{{CRITERIA}}'],
  ['constitution.md', constitution.replace(/^\(f\).*$/m, 'As (f) says.'), '(f)'],
  ['constitution.md', constitution.replace(/^\(f\).*$/m, '**(f)** …'), '(f)'],
  ['constitution.md', constitution.replace(/^\(f\).*$/m, '(f) <!-- dropped -->'), '(f)'],
  ['rubric.md', rubric.replace(/^R1\..*$/m, 'R1.'), 'R1.'],
  ['rubric.md', Buffer.from(rubric, 'utf16le'), 'UTF-8'],
  ['rubric.md', rubric.repeat(30), '64 KiB'],
])('an invalid %s is ignored and logged once (%#)', (file, text, cause) => {
  const { getCurrent, warnings, overrides } = openTestHarness();
  const before = getCurrent('claude');
  writeFileSync(join(overrides, file), text);
  for (const kind of ['claude', 'command', 'claude']) expect(getCurrent(kind)).toEqual(before);
  expect(warnings).toEqual([expect.stringContaining(cause)]);
});

test('a lens may have spaces and accents in its name', () => {
  const { getCurrent, writeOverride } = openTestHarness();
  writeOverride('lenses/Revue sécurité.md', 'Injection.');
  expect(getCurrent('claude').lenses).toMatchObject([{ name: 'Revue sécurité' }]);
});

test('the lens list tracks the files in lenses/ without changing the stamp', () => {
  const { getCurrent, writeOverride, warnings } = openTestHarness();
  const { stamp, lenses } = getCurrent('claude');
  expect(lenses).toEqual([]);
  writeOverride('lenses/empty.md', '\n');
  writeOverride('lenses/notes.txt', 'No lens.');
  getCurrent('claude');
  const path = writeOverride('lenses/security.md', 'Injection.\r\n');
  expect(getCurrent('claude')).toMatchObject({ stamp, lenses: [{ name: 'security', brief: 'Injection.\n' }] });
  writeOverride('lenses/security.md', 'Injection and leaks.');
  expect(getCurrent('claude').lenses[0].brief).toBe('Injection and leaks.\n');
  rmSync(path);
  expect([getCurrent('claude').lenses, warnings]).toEqual([[], [expect.stringContaining('empty.md')]]);
});
