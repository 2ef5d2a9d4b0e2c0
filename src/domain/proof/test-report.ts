import { z } from 'zod';

/** The tests that one command ran, summed over the runners that it started. */
export const testReportSchema = z.object({
  /** The names of those runners, such as `mocha`. */
  runner: z.string(),
  /** The tests that passed or failed. Suites, and files that stand in for a test, do not count. */
  executedCount: z.int(),
  /** False if a runner started and did not report its end. */
  isComplete: z.boolean(),
  /** The names that the output gives. A list is empty or partial where the runner prints only counts. */
  passed: z.array(z.string()),
  failed: z.array(z.string()),
  skipped: z.array(z.string()),
});
export type TestReport = z.infer<typeof testReportSchema>;
