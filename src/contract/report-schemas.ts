import { z } from 'zod';
import { parseDurationMs } from '../common/text/duration.ts';

const text = z.string();

const sectionSchema = z.object({
  total: z.int().describe('The number of missions, which `limit` does not truncate'),
  missions: z.array(
    z.object({
      key: text,
      intent: text.describe('Its first line'),
      workspace: text,
      detail: text.describe('Its state, with the reason'),
      command: text.describe('The CLI command for its next step'),
    }),
  ),
});
export type ReportSection = z.infer<typeof sectionSchema>;

const costTotalSchema = z.object({
  statedUsd: z.number().describe('The sum of the costs that agents stated'),
  statedCount: z.int().describe('The runs in that sum'),
  unknownCount: z.int().describe('The runs whose cost is unknown'),
});

export const reportRouteSchemas = {
  query: z.object({
    since: text
      .max(100)
      .refine((value) => (parseDurationMs(value) ?? 0) > 0, 'give a duration above 0, such as 12h, 90m or "2 days"')
      .default('12h')
      .describe('The period of `landed` and `cost`. The other lists are current'),
    limit: z.coerce.number<number>().int().min(1).max(1000).default(20).describe('For each list'),
  }),
  response: z.object({
    since: text,
    ready: sectionSchema.describe('Includes the missions that need a commit first'),
    landed: sectionSchema.describe('Includes merged missions'),
    needsPerson: z.object({
      breaks: sectionSchema,
      provisionalBreaks: sectionSchema,
      attention: sectionSchema,
      cards: sectionSchema,
    }),
    running: sectionSchema.describe('Open, in review, or queued to land'),
    cost: z.object({ total: costTotalSchema, fill: costTotalSchema, review: costTotalSchema }),
  }),
};
