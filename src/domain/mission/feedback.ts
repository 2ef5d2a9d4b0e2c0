import { z } from 'zod';

const MAX_FEEDBACK_LENGTH = 10_000;

export const feedbackTextSchema = z
  .string()
  .regex(/\S/, 'say what is to change')
  .max(MAX_FEEDBACK_LENGTH, `give at most ${MAX_FEEDBACK_LENGTH} characters`)
  .describe(
    `What to change in its delivery, in at most ${MAX_FEEDBACK_LENGTH} characters. CHECK clauses are not parsed.`,
  );

/** `mission` is the try that it was given on. */
export const feedbackSchema = z.object({
  text: z.string(),
  by: z.string(),
  role: z.enum(['operator', 'agent']),
  mission: z.string(),
});
export type Feedback = z.infer<typeof feedbackSchema>;

export const UNADDRESSED_FEEDBACK_OBJECTION = 'Nothing changed since the feedback: the delivery equals the try before.';
