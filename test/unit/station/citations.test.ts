import { expect, test } from 'vitest';
import { parseCitedSteps } from '../../../src/station/lib/citations.ts';

test.each([
  ['It fails at step 3.', [3]],
  ['Step #12, and again at step 3 (see step 12)', [12, 3]],
  ['steps 2, 4, and 7', [2, 4, 7]],
  ['steps 3–5 and 9', [3, 4, 5, 9]],
  ['at step 3, 12 tests fail', [3]],
  ['a misstep 3 times, in 4 steps', []],
  ['steps 1 to 999999999', [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]],
])('parses the step numbers in "%s"', (text, expectedSteps) => expect(parseCitedSteps(text)).toEqual(expectedSteps));
