import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import { parseCheckEntry } from './check-entries.ts';
import { type PathContext, parseCopyEntry, parseGlobEntry, parseReadPathEntry } from './path-entries.ts';
import { parseCommand, parseHost, parseRevisionCount, parseTimeoutMs, parseVariable } from './scalar-values.ts';
import { rejectValue } from './value-error.ts';

const MAX_ENTRY_COUNT = 100;
const MAX_ENTRY_LENGTH = 1000;

/** Calls `parseValue`, and reports its rejection as an issue at `path`. */
function reportRejection<Value>(context: z.RefinementCtx, path: PropertyKey[], parseValue: () => Value): Value {
  try {
    return parseValue();
  } catch (error) {
    if (!(error instanceof ServiceError)) throw error;
    context.addIssue({ code: 'custom', message: error.message, path });
    return z.NEVER;
  }
}

const defineScalar = <Value>(parseValue: (value: unknown) => Value) =>
  z.unknown().transform((value, context) => reportRejection(context, [], () => parseValue(value)));

/** A list of distinct strings. A single string is a list of one. */
function defineList(parseEntry: (entry: string) => string | string[]) {
  const entrySchema = z
    .string('must be a string.')
    .trim()
    .min(1, 'is empty.')
    .max(MAX_ENTRY_LENGTH, `is longer than ${MAX_ENTRY_LENGTH} characters.`)
    .transform((entry, context) => reportRejection(context, [], () => parseEntry(entry)));
  return z
    .preprocess(
      (value) => (typeof value === 'string' ? [value] : value),
      z.array(entrySchema, 'must be a list of strings, as in ["a", "b"].'),
    )
    .transform((entries) => [...new Set(entries.flat())])
    .refine((entries) => entries.length <= MAX_ENTRY_COUNT, `has more than ${MAX_ENTRY_COUNT} entries.`);
}

const isTable = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);

const defineVariables = (source: string, isTopLevelKey: (name: string) => boolean) =>
  z.custom(isTable, 'must be a table, as in { NAME = "value" }.').transform((table, context) => {
    const entries = Object.entries(table as Record<string, unknown>).map(([name, value]): [string, string] => [
      name,
      reportRejection(context, [name], () =>
        isTopLevelKey(name)
          ? rejectValue('is below the [env] header, so it is a variable. Move it above that header.')
          : parseVariable(name, value, source),
      ),
    ]);
    return Object.fromEntries(entries);
  });

/**
 * The keys of `xmesh.toml`, whose text is `source`. A new key needs only an entry here, and a table is a
 * `z.strictObject`. It applies only as approved unless `trust-policy.ts` exempts it. An issue's message completes a
 * sentence whose subject is the key and its value.
 */
export function createConfigSchema(context: PathContext, source: string) {
  const isTopLevelKey = (name: string): boolean => Object.hasOwn(keys, name);
  const keys = {
    setup: defineScalar(parseCommand),
    build: defineScalar(parseCommand),
    checks: defineList((entry) => parseCheckEntry(entry, context.root)),
    protect: defineList((entry) => parseGlobEntry(entry, context)),
    test_paths: defineList((entry) => parseGlobEntry(entry, context)),
    check_timeout: defineScalar(parseTimeoutMs),
    env: defineVariables(source, isTopLevelKey),
    copy: defineList((entry) => parseCopyEntry(entry, context)),
    read_paths: defineList((entry) => parseReadPathEntry(entry, context)),
    allowed_hosts: defineList(parseHost),
    revisions: defineScalar(parseRevisionCount),
    land: z
      .strictObject(
        { auto: z.boolean('must be true or false, with no quotes.'), agents: defineList((name) => name.toLowerCase()) },
        'must be a table, as in { auto = true }.',
      )
      .partial(),
  };
  return z.strictObject(keys).partial();
}

/** The normalized values of `xmesh.toml`, by key. `check_timeout` is in milliseconds. */
export type ConfigSettings = z.output<ReturnType<typeof createConfigSchema>>;
