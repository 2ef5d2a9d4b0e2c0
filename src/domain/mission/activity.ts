import { z } from 'zod';

/** The set-up, build or `run` check that is running for a mission. A `comparison` is not on the delivery. */
export const activitySchema = z.object({
  phase: z.enum(['setup', 'build', 'check', 'comparison']),
  command: z.string(),
  since: z.string(),
});
export type Activity = z.infer<typeof activitySchema>;
