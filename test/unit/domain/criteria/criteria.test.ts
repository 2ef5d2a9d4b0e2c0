import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ServiceError } from '../../../../src/common/errors.ts';
import {
  formatClause,
  gradedCheckSchema,
  listAbsoluteCheckPaths,
  parseChecks,
  toUngradedCheck,
} from '../../../../src/domain/criteria/criteria.ts';
import cases from '../../../fixtures/criteria.json';

const { workspace } = cases;
const parseText = (text) => parseChecks([text], workspace).checks;
const createContainsCheck = (needle) => ({ kind: 'contains', path: '/srv/work/a.md', needle });
const parseTextOrEmpty = (text) => {
  try {
    return parseText(text);
  } catch (error) {
    expect(error).toBeInstanceOf(ServiceError);
    return [];
  }
};

describe('clause parsing', () => {
  test.each(cases.read)('$name', ({ criteria, checks }) => expect(parseText(criteria)).toEqual(checks));

  test.each([
    '**CHECK:** contains a.md x',
    '**Check**: contains a.md x',
    '- **CHECK: contains a.md x**',
    '`CHECK:` contains a.md x',
    'CHECK: `contains a.md x`',
    'CHECK: **contains** a.md x',
    '> > check: contains a.md x',
    '- [x] check: contains a.md x',
    'b) Check: contains a.md x',
    '✅ check: contains a.md x',
    '\u200bcheck:\u00a0contains\u00a0a.md\u00a0x\u00a0',
    'CHECK : contains a.md x',
    'prose\rCHECK: contains a.md x\rmore prose',
    'It is done when `CHECK: contains a.md x` passes, as `xmesh` reports.',
    'Write it (CHECK: contains a.md x).',
    '["CHECK: contains a.md x", "CHECK: contains ./a.md x"]',
    '| plan | CHECK: contains a.md x | ops |',
    'check: contains a.md x; check: contains b/../a.md x;',
    'HEALTHCHECK: curl\nPRE_CHECK: none\nThen check: run it twice\nCHECK: contains a.md x',
  ])('%j', (text) => expect(parseText(text)).toEqual([createContainsCheck('x')]));

  test('an escaped semicolon stays in a command', () => {
    expect(parseText('CHECK: run find . -exec true {} \\;')).toEqual([
      { kind: 'run', command: 'find . -exec true {} \\;' },
    ]);
  });

  test('a needle repeated in another text and another Unicode form is one check', () => {
    const { checks } = parseChecks(['CHECK: contains a.md é', 'CHECK: contains a.md e\u0301'], workspace);
    expect(checks).toEqual([createContainsCheck('é')]);
  });

  test('resolves a path under an alias of the workspace', () => {
    expect(parseChecks(['CHECK: contains /link/a.md x'], workspace, ['/link/'])).toEqual({
      checks: [createContainsCheck('x')],
      namesAbsolutePath: true,
    });
  });

  test('an absolute path in a command does not set namesAbsolutePath', () => {
    expect(parseChecks(['CHECK: run /bin/true; CHECK: file a.md'], workspace).namesAbsolutePath).toBe(false);
  });

  test('lists absolute paths even if another clause does not parse', () => {
    expect(listAbsoluteCheckPaths(['CHECK: nope\nCHECK: file /a//b\nCHECK: file c'])).toEqual(['/a/b']);
  });

  test('an ungraded check satisfies gradedCheckSchema', () => {
    const check = toUngradedCheck(parseText('CHECK: contains-at-least a.md 2 x')[0]);
    expect(gradedCheckSchema.parse(check)).toEqual({ ...check, substantive: true, passed: null });
  });
});

describe('invalid clauses', () => {
  test.each(cases.refused)('$name', ({ criteria, quotes }) => expect(() => parseText(criteria)).toThrow(quotes));

  test.each([
    ['CHECK: regex a', 'contains-at-least <path> <N> <needle>'],
    ['CHECK: file ~/a.md', 'starts with ~'],
    ['CHECK: file .', 'the workspace itself'],
    ['CHECK: file /srv/work/', 'the workspace itself'],
    ['CHECK: file a\0b', 'NUL'],
    ['CHECK: contains-at-least a.md 1.5 x', 'whole number'],
    [`CHECK: run ${'x'.repeat(20_000)}`, 'longer than'],
    [Array.from({ length: 201 }, (_, index) => `CHECK: file ${index}`).join('\n'), 'at most 200'],
  ])('case %# throws an error that states the cause', (text, cause) => expect(() => parseText(text)).toThrow(cause));

  test.each([' ', '\n', '`', '*', '[x]', 'check:', 'CHECK:', '`CHECK: file a', 'CHECK: file a;', '|', '"', '../'])(
    'parsing 1 MiB of %j terminates',
    (unit) => {
      const filler = unit.repeat(2 ** 20 / unit.length);
      expect(parseTextOrEmpty(`${filler}CHECK: file a${filler}`).length).toBeLessThan(3);
    },
  );
});

describe('properties', () => {
  const propertyOptions = { seed: 7, numRuns: 3000 };
  const specialCharacterText = fc.string({
    unit: fc.constantFrom(...'ab é"\'`“”‘’;\\/.~*|()\t'),
    minLength: 1,
    maxLength: 7,
  });
  const kind = fc.constantFrom('file', 'contains', 'not-contains', 'run');

  test('formatting and parsing a check returns the same check', () => {
    const clause = fc.tuple(kind, specialCharacterText, fc.constantFrom('', ' ', ' 2 '), specialCharacterText);
    fc.assert(
      fc.property(clause, ([name, firstOperand, separator, secondOperand]) => {
        const word = separator === ' 2 ' ? 'contains-at-least' : name;
        for (const check of parseTextOrEmpty(`CHECK: ${word} ${firstOperand}${separator}${secondOperand}`)) {
          expect(parseText(formatClause(check, workspace))).toEqual([check]);
        }
      }),
      propertyOptions,
    );
  });

  test('line endings, a BOM, list markers and letter case do not affect the checks', () => {
    const word = fc.stringMatching(/^[a-z][a-zA-Z0-9]{0,6}$/);
    const bodies = fc.array(fc.tuple(fc.constantFrom('contains', 'not-contains', 'run'), word, word), { maxLength: 4 });
    const style = fc.record({
      bom: fc.constantFrom('', '\ufeff'),
      lead: fc.constantFrom('', '- ', '  * ', '12. ', '- [ ] ', '> '),
      label: fc.mixedCase(fc.constant('check')),
      end: fc.constantFrom('\n', '\r\n', '\r', ' \n\n', ';\n'),
    });
    fc.assert(
      fc.property(bodies, style, (clauses, { bom, lead: linePrefix, label, end: lineEnding }) => {
        const typedLines = clauses.map(
          ([name, ...rest]) => `${linePrefix}${label}: ${name.toUpperCase()} ${rest.join(' ')}${lineEnding}`,
        );
        expect(parseText(bom + typedLines.join(''))).toEqual(
          parseText(clauses.map((parts) => `CHECK: ${parts.join(' ')}`).join('\n')),
        );
      }),
      { ...propertyOptions, numRuns: 300 },
    );
  });
});
