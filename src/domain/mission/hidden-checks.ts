import { z } from 'zod';
import type { GradedCheck } from '../criteria/criteria.ts';

// What events and projections hold of hidden checks. Their text and output are only in salted blobs.

export const hiddenChecksReferenceSchema = z.object({
  /** The hash of the blob that holds the checks. */
  blob: z.string(),
  /** The name of the agent's credential that offered them. Null if an operator did. */
  owner: z.string().nullable(),
  /** For each check, whether it is substantive. */
  substantive: z.array(z.boolean()),
  hasRunChecks: z.boolean(),
});
export type HiddenChecksReference = z.infer<typeof hiddenChecksReferenceSchema>;

/** Every anonymous entry has this clause, whatever the kind of its check. */
const ANONYMOUS_CHECK = { kind: 'run', command: '[hidden]', isHidden: true } as const;

/** One ungraded, anonymous entry for each hidden check. */
export const listAnonymousChecks = (reference: HiddenChecksReference | undefined): GradedCheck[] =>
  (reference?.substantive ?? []).map((substantive) => ({
    ...ANONYMOUS_CHECK,
    substantive,
    passed: null,
    reason: null,
  }));

/** Copies only booleans and enums, so that a field which is added to `GradedCheck` is concealed by default. */
export function toAnonymousCheck(check: GradedCheck): GradedCheck {
  const { substantive, passed, baseline, flaky, couldNotStart, environmentProblem } = check;
  return {
    ...ANONYMOUS_CHECK,
    substantive,
    passed,
    reason: passed === false ? 'the text and the output of a hidden check are withheld' : null,
    ...(baseline !== undefined && { baseline }),
    ...(flaky && { flaky }),
    ...(couldNotStart && { couldNotStart }),
    ...(environmentProblem && { environmentProblem: 'the environment of a hidden check failed' }),
  };
}
