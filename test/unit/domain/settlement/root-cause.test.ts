import { expect, test } from 'vitest';
import { listCitedClauses } from '../../../../src/domain/settlement/root-cause.ts';

test.each([
  ['Step 3 ran check.sh, which is gone: (f).', ['f']],
  ['This breaks clause F of the constitution', ['f']],
  ['The file(s) lack a rollback', []],
  ['Two faults: (a) no rollback, (b) no owner', []],
  ['See (z)', []],
])('%j cites the clauses %j', (objection, cited) => {
  expect(listCitedClauses(objection, [...'abcdefgs'])).toEqual(cited);
});
