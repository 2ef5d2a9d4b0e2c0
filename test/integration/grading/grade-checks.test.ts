import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { createRedactor } from '../../../src/common/redaction.ts';
import { parseChecks } from '../../../src/domain/criteria/criteria.ts';
import { gradeChecks } from '../../../src/grading/grade-checks.ts';
import { CHUNK_BYTES } from '../../../src/grading/needle-search.ts';
import { openSandbox } from '../../../src/sandbox/sandbox.ts';
import documents from '../../fixtures/unfinished.json';

const root = mkdtempSync(join(tmpdir(), 'xmesh-grade-'));
const sandbox = await openSandbox({ enabled: false, stateTrees: [], env: process.env });
const mask = createRedactor(['sk-made-up-key']);
let directory;
beforeEach(() => {
  directory = mkdtempSync(join(root, 'dir-'));
});
afterAll(() => rmSync(root, { recursive: true }));

const writeFile = (name, text) => writeFileSync(join(directory, name), text);
const gradeCriteria = (criteria, options = {}) => {
  const workspace = '/srv/work';
  const { checks } = parseChecks([criteria], workspace);
  return gradeChecks(checks, {
    workspace,
    directory,
    sandbox,
    runTimeoutMs: 30_000,
    redact: mask,
    tag: 'grade-test',
    ...options,
  });
};
const getPassedFlags = async (criteria) => (await gradeCriteria(criteria)).map(({ passed }) => passed);
const getFailureReasons = async (criteria) => (await gradeCriteria(criteria)).map(({ reason }) => reason);
const expectNeedleCount = async (needle, expectedCount) => {
  const formatAtLeastCheck = (count) => `CHECK: contains-at-least a.log ${count} ${needle}\n`;
  expect(
    await getPassedFlags(
      formatAtLeastCheck(expectedCount + 1) + (expectedCount > 0 ? formatAtLeastCheck(expectedCount) : ''),
    ),
  ).toEqual(expectedCount > 0 ? [false, true] : [false]);
};

describe('file checks', () => {
  test('not-contains fails on a UTF-16 file', async () => {
    writeFile('notes.txt', Buffer.from('\ufeffTODO', 'utf16le'));
    expect(await getFailureReasons('CHECK: not-contains notes.txt TODO')).toEqual([
      'notes.txt is UTF-16, and checks read UTF-8',
    ]);
  });

  const EXPECTED_RESULTS = {
    'file empty': true,
    'file b': false,
    'contains a Rollback': true,
    'contains a ROLLBACK': false,
    'contains empty x': false,
    'not-contains a TODO': true,
    'not-contains a Roll': false,
    'not-contains b x': false,
    'contains-at-least a 2 aa': true,
    'contains-at-least a 3 aa': false,
  };

  test('each kind of check gets its own result when several read the same file', async () => {
    writeFile('a', 'aaaaa Rollback');
    writeFile('empty', '');
    const criteria = Object.keys(EXPECTED_RESULTS).map((clause) => `CHECK: ${clause}`);
    expect(await getPassedFlags(criteria.join('\n'))).toEqual(Object.values(EXPECTED_RESULTS));
  });

  test('a needle is found once at every offset across a chunk boundary, in either Unicode form', async () => {
    for (const needle of ['ROLLBACK', 'ré각😀']) {
      for (let offset = 0; offset < 20; offset++) {
        writeFile('a.log', `${'x'.repeat(CHUNK_BYTES - offset)}${needle.normalize('NFD')}${'x'.repeat(30)}`);
        await expectNeedleCount(needle, 1);
      }
    }
  });

  test('counts agree with a count over the whole normalised text', async () => {
    const text = fc.string({
      unit: fc.constantFrom('e', 'e', 'é', '\u0301', 'K', '\u212a', '\n', '\r'),
      size: 'small',
    });
    await fc.assert(
      fc.asyncProperty(text, fc.constantFrom('e', 'ee', 'é', 'e\u0301e', 'K'), async (unit, needle) => {
        const content = `e${unit}`.repeat(Math.ceil((1.2 * CHUNK_BYTES) / Buffer.byteLength(`e${unit}`)));
        writeFile('a.log', content);
        await expectNeedleCount(needle, content.normalize().split(needle.normalize()).length - 1);
      }),
      { seed: 7, numRuns: 30 },
    );
  });

  test('a needle is found among widely separated fragments of it', async () => {
    const parts = fc.array(fc.constantFrom('A', 'B', 'AB', 'BA', 'ABA', 'x'.repeat(3000)), { maxLength: 12 });
    await fc.assert(
      fc.asyncProperty(parts, async (fragments) => {
        writeFile('a.log', `${fragments.join('')}\n`);
        await expectNeedleCount('ABA', fragments.join('').split('ABA').length - 1);
      }),
      { seed: 7, numRuns: 200 },
    );
  });

  test('a name is found in its other Unicode form', async () => {
    writeFile('résumé.md'.normalize('NFD'), 'x');
    expect(await getPassedFlags('CHECK: contains résumé.md x')).toEqual([true]);
  });

  test('only a regular file inside the workspace counts', async () => {
    writeFile('real', 'x');
    writeFileSync(join(root, 'outside'), 'x');
    mkdirSync(join(directory, 'directory'));
    execFileSync('mkfifo', [join(directory, 'fifo')]);
    const links = { inside: 'real', out: '../outside', up: '..', zero: '/dev/zero', loop: 'loop' };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(directory, name));
    const names = ['inside', 'out', 'up/outside', 'zero', 'loop', 'fifo', 'directory'];
    expect(await getFailureReasons(names.map((name) => `CHECK: contains ${name} x`).join('\n'))).toEqual([
      null,
      ...Array(3).fill(expect.stringContaining('leads outside')),
      'loop cannot be read (ELOOP)',
      'fifo is not a regular file',
      'directory is a directory',
    ]);
  });
});

describe('the unfinished rule', () => {
  const toPlanDocuments = (texts) =>
    texts.map((text) => ({ name: text, file: 'plan.md', text: `ROLLBACK\n\n${text}` }));
  const getDocumentFailureReason = async ({ file, text }) => {
    writeFile(file, text);
    return (await getFailureReasons(`CHECK: contains ${file} ROLLBACK`))[0];
  };

  test.each([
    ...documents.unfinished,
    ...toPlanDocuments([
      'status: "draft"',
      'x\rStatus:\u00a0Pending review\r',
      '1. Status — work in progress',
      'Status\n======\n\n**Draft**',
      '<b>Status:</b> Draft',
      'Status: :construction: draft',
      '```\nx\n```\nStatus: draft',
      '```inline``` code\nStatus: draft',
    ]),
    { name: 'no extension', file: 'PLAN', text: '\ufeffStatus: draft\nROLLBACK' },
  ])('unfinished: $name', async (document) =>
    expect(await getDocumentFailureReason(document)).toContain('is unfinished'),
  );

  test.each([
    ...documents.finished,
    ...toPlanDocuments([
      'Status: ~~draft~~ final',
      '## Status\n\nDraft the notice after launch.',
      '## Status\n\nFinal\n\nDraft',
      '````\n```\nStatus: draft\n```\n````',
      '~~~\nStatus: draft\n~~~',
      'An example:\n\n    status: pending',
      '`status: pending` is what a new order reads.',
      '| Status | Draft | Final |',
    ]),
    { name: 'a script', file: 'deploy', text: '#!/bin/sh\n# Status: draft\n# ROLLBACK' },
  ])('finished: $name', async (document) => expect(await getDocumentFailureReason(document)).toBeNull());

  const longLine = `ROLLBACK${'x'.repeat(3 * CHUNK_BYTES)}`;
  const linesNearBoundary = Array.from({ length: 12 }, (_, index) => 'ROLLBACK'.padEnd(CHUNK_BYTES - 2 * index, 'x'));

  test('a status line is found after a line that spans several chunks', async () => {
    expect(await getDocumentFailureReason({ file: 'a.md', text: `${longLine}\nStatus: draft` })).toContain('"draft"');
  });

  test('a status section is found across a chunk boundary', async () => {
    for (const line of linesNearBoundary) {
      expect(await getDocumentFailureReason({ file: 'a.md', text: `${line}\n## Status\n\nDraft\n` })).toContain(
        '"draft"',
      );
    }
  });

  test('a chunk boundary does not count as the start of a line', async () => {
    for (const line of linesNearBoundary) {
      expect(await getDocumentFailureReason({ file: 'a.md', text: `${line}Status: draft\n` })).toBeNull();
    }
  });

  test('a code fence stays open across chunks', async () => {
    expect(
      await getDocumentFailureReason({ file: 'a.md', text: `\`\`\`\n${longLine}\nStatus: draft\n\`\`\`` }),
    ).toBeNull();
  });

  test('fails only the substantive checks, including a command that names the document', async () => {
    writeFile('my plan.md', 'Status: draft\nROLLBACK');
    const clauses = ['file "my plan.md"', 'not-contains "my plan.md" x', 'run grep ROLLBACK "my plan.md"', 'run true'];
    expect(await getPassedFlags(clauses.map((clause) => `CHECK: ${clause}\n`).join(''))).toEqual([
      true,
      true,
      false,
      true,
    ]);
  });
});

describe('run checks', () => {
  test('a file check sees what an earlier command wrote through the workspace path', async () => {
    expect(await getPassedFlags('CHECK: file a; CHECK: run echo x >/srv/work/a; CHECK: contains a x')).toEqual([
      false,
      true,
      true,
    ]);
  });

  test('couldNotStart is set only for a missing or non-executable program', async () => {
    writeFile('plain', '');
    const results = await gradeCriteria('CHECK: run exit 3; CHECK: run no-such-program; CHECK: run ./plain');
    expect(results.map(({ passed, couldNotStart }) => [passed, couldNotStart])).toEqual([
      [false, undefined],
      [false, true],
      [false, true],
    ]);
  });

  test.runIf(process.platform === 'linux')('no command runs when the sandbox is missing', async () => {
    const missingSandbox = await openSandbox({ enabled: true, stateTrees: [], env: { PATH: '' } });
    expect(await gradeCriteria('CHECK: run touch a; CHECK: file a', { sandbox: missingSandbox })).toMatchObject([
      { passed: false, couldNotStart: true, reason: expect.stringContaining('Install bubblewrap') },
      { passed: false },
    ]);
  });

  test('long output is reduced to its redacted start and end', async () => {
    const [{ output }] = await gradeCriteria('CHECK: run echo sk-made-up-key; seq 100000');
    expect(output).toMatch(/^\[masked\]\n1\n.*bytes cut.*\n100000$/s);
    expect(Buffer.byteLength(output)).toBeLessThanOrEqual(4096);
  });

  test('a command that exceeds runTimeoutMs fails, even if it then exits 0', async () => {
    const [result] = await gradeCriteria('CHECK: run trap "exit 0" INT; sleep 300', { runTimeoutMs: 100 });
    expect(result).toMatchObject({ passed: false, reason: 'the command timed out after 100 ms' });
  });

  test('rejects when the signal aborts', async () => {
    await expect(gradeCriteria('CHECK: run sleep 300', { signal: AbortSignal.timeout(50) })).rejects.toThrow('abort');
  });
});

test("ANSI colors are removed from a command's output before it is redacted", async () => {
  const [{ output }] = await gradeCriteria("CHECK: run printf '\\033[1;32mok\\033[0m sk-made\\033[4m-up-key'");
  expect(output).toBe('ok [masked]');
});
