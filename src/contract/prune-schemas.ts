import { z } from 'zod';
import { PRUNED_KINDS } from '../domain/retention/pruned-item.ts';

export const pruneRouteSchemas = {
  body: z.strictObject({ dryRun: z.boolean().optional().describe('List what it would remove, and remove nothing') }),
  response: z.object({
    dryRun: z.boolean(),
    removed: z.array(z.object({ kind: z.enum(PRUNED_KINDS), name: z.string(), byteCount: z.int() })),
    freedBytes: z.int(),
    warnings: z.array(z.string()).describe('What it kept because of an error, or because the user has changed it'),
  }),
};
