import { expect, test } from 'vitest';
import { parseConflictLine } from '../../../../src/domain/mission/conflict-report.ts';

test.for([
  ['CONFLICT: the check expects 3', 'the check expects 3'],
  ['I fixed the parser.\r\n\r\nCONFLICT: `add` must return 3 *and* 4\r\n\r\n', '`add` must return 3 *and* 4'],
  ['**CONFLICT:** the check expects 3', 'the check expects 3'],
  ['**CONFLICT**: the check expects 3', 'the check expects 3'],
  ['**CONFLICT: the check expects 3**', 'the check expects 3'],
  ['CONFLICT:', 'the doer gave no reason'],
])('returns the reason of %j', ([report, expectedReason]) => {
  expect(parseConflictLine(report)).toBe(expectedReason);
});

test.for([
  '',
  'CONFLICT (content): Merge conflict in a.txt',
  'CONFLICT: the check expects 3\nI resolved that.',
  '> CONFLICT: the check expects 3',
  '"CONFLICT: the check expects 3"',
  '`CONFLICT: the check expects 3`',
  'It printed:\n```\nCONFLICT: duplicate key\n```',
  'It printed:\n\n    CONFLICT: duplicate key',
  'There was no need for CONFLICT: why',
  'Conflict: resolved by a rebase',
  'CONFLICT: none.',
])('returns null for %j', (report) => {
  expect(parseConflictLine(report)).toBeNull();
});
