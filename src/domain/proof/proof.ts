import { z } from 'zod';

export const runResultSchema = z.enum(['passed', 'failed']);

/** The rules that an operator can waive on an offer. */
export const allowanceSchema = z.enum(['no-change', 'test-changes']);
export type Allowance = z.infer<typeof allowanceSchema>;

/** How the tests that a `run` check ran on the delivery differ from those on the base. Each list is truncated. */
const testComparisonSchema = z.object({
  runner: z.string(),
  /** The tests that passed or failed. Skipped ones do not count. */
  baseCount: z.int(),
  deliveredCount: z.int(),
  /** The names that ran on the base, and are absent from the delivery. */
  missing: z.array(z.string()),
  /** The names that ran on the base, and are skipped in the delivery. */
  skipped: z.array(z.string()),
  /** True if the runner reported its end on the base, and did not on the delivery. */
  endedEarly: z.boolean(),
});
export type TestComparison = z.infer<typeof testComparisonSchema>;

/** The fields of a graded check that compare it with the base. Each is absent if it was not determined. */
export const checkProofShape = {
  /** Its result on the base. Null if it could not run there, or was flaky there. */
  baseline: runResultSchema.nullable().optional(),
  /** It failed, and passed when it was run again. `passed` is then false. */
  flaky: z.literal(true).optional(),
  /** Its result on the delivered code with the base's tests. */
  originalTests: runResultSchema.optional(),
  /** The names of the base's tests that fail on the delivered code, where the runner gives names. Truncated. */
  failingOriginalTests: z.array(z.string()).optional(),
  /** Its result on the base's code with the delivered tests. */
  newTestsOnBase: runResultSchema.optional(),
  tests: testComparisonSchema.optional(),
};

/** What the harness found in a delivery, besides the results of its checks. */
export const proofSchema = z.object({
  /** The tests, fixtures, runner configuration and scripts that this try and its earlier ones changed. Truncated. */
  changedTestPaths: z.array(z.string()),
  /** Says which comparisons could not run on this host, and why. */
  notRun: z.string().nullable(),
  /** The objections that the offer's `allow` waived. */
  waived: z.array(z.object({ allowance: allowanceSchema, reason: z.string() })),
  /** The doer's edits that the commit does not hold: ignored files and files in submodules. `paths` is truncated. */
  undelivered: z.object({ paths: z.array(z.string()), count: z.int(), savedTo: z.string() }).nullable(),
});
export type Proof = z.infer<typeof proofSchema>;
