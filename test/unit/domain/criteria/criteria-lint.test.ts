import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ServiceError } from '../../../../src/common/errors.ts';
import { formatClause, parseChecks } from '../../../../src/domain/criteria/criteria.ts';
import { assertUnambiguousCriteria, listCriteriaWarnings } from '../../../../src/domain/criteria/criteria-lint.ts';
import cases from '../../../fixtures/criteria.json';

const VALID_CLAUSE = 'CHECK: contains a.md x';

/** Validates `text` beside one valid clause, as an offer does. */
function validateCriteria(text) {
  const texts = [VALID_CLAUSE, text];
  try {
    const { checks } = parseChecks(texts, cases.workspace);
    assertUnambiguousCriteria(texts);
    return { checks, warnings: listCriteriaWarnings(texts) };
  } catch (error) {
    if (!(error instanceof ServiceError)) throw error;
    return { error: error.message };
  }
}

describe('a misspelled clause is refused with the likely spelling', () => {
  test.each([
    ...[
      'CHEK: run false',
      'CHECK run false',
      'CHECKS: run false',
      'CHECK; run false',
      'CHECK - run false',
      'CHECK=run false',
      'CHECK  : run false',
      'CHECK 2: run false',
      '[CHECK] run false',
      '- **CHEKC:** run false',
      '\u0421HECK: run false',
      'CHE\u200bCK: run false',
      'chek: run false',
      'Checks: run false',
      'check; run false',
      'check: rnu false',
      'check: run: false',
      'CHECK: runn false',
      'Write it. CHEK: run false',
      'CHECK: not-contains a.md x; CHEK: run false',
      'CHECK: not-contains a.md x CHEK: run false',
      '`CHECK: file a.md` and CHEK: run false',
    ].map((text) => [text, 'CHECK: run false']),
    ['check: contians f x', 'CHECK: contains f x'],
    ['check: contain a.md x', 'CHECK: contains a.md x'],
    ['check: files a.md', 'CHECK: file a.md'],
    ['Check: not contains f TODO', 'CHECK: not-contains f TODO'],
    ['check: not_contains f TODO', 'CHECK: not-contains f TODO'],
    ['check: not\u2013contains f TODO', 'CHECK: not-contains f TODO'],
    ['Check: does not contain a.md TODO', 'CHECK: not-contains a.md TODO'],
    ['check not-contains f TODO', 'CHECK: not-contains f TODO'],
    ['CHECK: not contains f TODO', 'CHECK: not-contains f TODO'],
    ['CHECK: contains not f TODO', 'CHECK: not-contains f TODO'],
    ['CHECK: contains at least f 3 x', 'CHECK: contains-at-least f 3 x'],
    ['check: contains at-least f 3 x', 'CHECK: contains-at-least f 3 x'],
  ])('%j', (text, suggestion) => expect(validateCriteria(text).error).toContain(`Did you mean “${suggestion}”?`));
});

describe('an operand that would be misread is refused with the cause', () => {
  test.each([
    ['CHECK: not-contains f "TODO".', 'Remove “.” after the closing quote'],
    ['CHECK: not-contains f `TODO`,', 'Remove “,” after the closing quote'],
    ['CHECK: contains-at-least f 2 “TODO”.', 'Remove “.” after the closing quote'],
    ['CHECK: not-contains f “TODO"', 'not a supported pair'],
    ['CHECK: not-contains f „TODO“', 'not a supported pair'],
    ['CHECK: not-contains f TODO\u200b', 'U+200B'],
    ['CHECK: not-contains f two \\\nwords', 'line continuation'],
    ['CHECK: run true \\\n&& false', 'line continuation'],
    ['CHECK: run true \\\r\n  && false', 'line continuation'],
    ['CHECK: run true\r\n  && false', 'continues on the next line'],
    ['CHECK: run true &&\nfalse', 'ends in the operator &&'],
    ["CHECK: run sh <<'EOF'\nfalse\nEOF", 'here-document'],
    ['CHECK: run ! grep -q “TODO” f', 'curly quote U+201C'],
    ['CHECK: run ! grep -q ‘TODO’ f', 'curly quote U+2018'],
    ['CHECK: run ! grep –q TODO f', 'typographic dash U+2013'],
    ['CHECK: run ! grep\u00a0TODO f', 'U+00A0'],
    ['CHECK: run `npm test`.', 'command substitution'],
  ])('%j', (text, cause) => expect(validateCriteria(text).error).toContain(cause));
});

describe('a line that may be intended gets one warning that quotes it', () => {
  test.each([
    'Checks: run the tests first',
    'Check: runs quickly',
    'Check file plan.md',
    'Check: npm test',
    'check: exists a.md',
    'CHECKS: everything passes',
    'Write it, then check: run npm test',
    'not-contains a.md x',
    '- run npm test',
    'CHECK: not-contains f "TODO" anywhere',
    'CHECK: not-contains f TODO.',
    'CHECK: not-contains f "TODO',
    'CHECK: not-contains f "a\u00a0b"',
    'CHECK: not-contains c.yml [masked]',
    'CHECK: contains f "name",',
    'CHECK: contains f at least 3 x',
    'CHECK: file a.md.',
    'CHECK: run npm test.',
    'CHECK: run "npm test"',
    'CHECK: run false &',
  ])('%j', (text) => expect(validateCriteria(text).warnings).toEqual([expect.stringContaining(`“${text}”`)]));

  test('at most ten lines are listed', () => {
    const text = Array.from({ length: 30 }, (_, index) => `Check: runs ${index} times`).join('\n');
    expect(validateCriteria(text).warnings.slice(10)).toEqual([expect.stringContaining('first 10 lines')]);
  });
});

describe('prose and well-formed clauses get no warning', () => {
  test.each([
    ...cases.read.map(({ criteria }) => criteria),
    'Check file permissions before writing.',
    'Check that plan.md reads well.',
    'Check: README.md is clear',
    'Checks run in the order written.',
    'The check runs npm test.',
    'Then check: run it twice',
    'Fix the type check; run the tests afterwards.',
    'Run npm test before you finish.',
    'Add a CHECK constraint: CHECK (price > 0)',
    'HEALTHCHECK: run curl\nPRE_CHECK: run false',
    'Checks:\n- CHECK: run make check',
    'CHECK: run make check file a.md',
    'CHECK: run find . -exec true {} \\;',
    'CHECK: run grep -q \'“\' a.md && echo "it’s" $((1 << 2))',
    'CHECK: run npx tsc -p .',
    'CHECK: contains a.md \'"TODO".\'',
    'CHECK: contains a.md "x; CHEK: run false"',
    'CHECK: contains ./at least x',
    'CHECK: not-contains a.json "debug": true',
    '| a | CHECK: run make |\n| b | prose |',
  ])('%j', (text) => expect(validateCriteria(text).warnings).toEqual([]));
});

describe('a replay of text that an earlier version accepted', () => {
  const storedText = `${VALID_CLAUSE}\nCHEK: run false`;

  test('is not refused for an inherited line', () => {
    expect(() => assertUnambiguousCriteria([`${storedText}\nAdd a rollback step.`], [storedText])).not.toThrow();
  });

  test('is warned of that line', () => {
    expect(listCriteriaWarnings([storedText])).toEqual([expect.stringContaining('“CHECK: run false”')]);
  });

  test('is refused for a line that it adds', () => {
    expect(() => assertUnambiguousCriteria([`${storedText}\nCHECK run true`], [storedText])).toThrow('CHECK run true');
  });
});

describe('properties', () => {
  const propertyOptions = { seed: 10, numRuns: 1000 };
  const clauseParts = fc.constantFrom(
    ['file', 'b.md'],
    ['contains', 'b.md y'],
    ['not-contains', 'b.md y'],
    ['contains-at-least', 'b.md 2 y'],
    ['run', 'npm test'],
  );
  const typo = fc.tuple(fc.nat(), fc.constantFrom(...'abcdefghijklmnopqrstuvwxyz'), fc.nat(3));
  function applyTypo(word, [position, letter, editType]) {
    const index = position % word.length;
    const head = word.slice(0, index);
    const tail = word.slice(index);
    const tails = [tail.slice(1), letter + tail, letter + tail.slice(1), tail.charAt(1) + tail[0] + tail.slice(2)];
    return head + tails[editType];
  }
  const isGradedOrRefused = (text) => {
    const { error, checks } = validateCriteria(text);
    return error !== undefined || checks.length === 2;
  };

  test('one typo in the label never drops a clause', () => {
    const property = fc.property(clauseParts, typo, fc.boolean(), ([kind, operands], edit, isUppercase) => {
      const label = applyTypo('check', edit);
      return isGradedOrRefused(`${isUppercase ? label.toUpperCase() : label}: ${kind} ${operands}`);
    });
    fc.assert(property, propertyOptions);
  });

  test('one typo in the kind never drops a clause', () => {
    const property = fc.property(clauseParts, typo, ([kind, operands], edit) =>
      isGradedOrRefused(`check: ${applyTypo(kind, edit)} ${operands}`),
    );
    fc.assert(property, propertyOptions);
  });

  test('the canonical form of an accepted needle is accepted', () => {
    const needle = fc.string({ unit: fc.constantFrom(...'ab "\'`“”.,\\'), minLength: 1, maxLength: 6 });
    const property = fc.property(needle, fc.constantFrom('', '"', "'"), (text, quote) => {
      const { checks = [] } = validateCriteria(`CHECK: not-contains b.md ${quote}${text}${quote}`);
      for (const check of checks) expect(validateCriteria(formatClause(check, cases.workspace)).error).toBeUndefined();
    });
    fc.assert(property, propertyOptions);
  });

  // A quadratic scan of this much text exceeds the test timeout by orders of magnitude.
  test.each([' ', '\n', '“', 'check ', 'chek; ', 'Check: runs fast\n'])('a typo after 1 MiB of %j is found', (unit) => {
    const text = `${unit.repeat(2 ** 20 / unit.length)} CHEK: run false`;
    expect(() => assertUnambiguousCriteria([text])).toThrow('CHECK: run false');
  });
});
