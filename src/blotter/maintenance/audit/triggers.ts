import type { DatabaseClient, DatabaseProvider } from '../../database/connection.ts';
import type { FaultReporter } from './faults.ts';

const APPEND_ONLY_TABLES = ['Event', 'Step', 'Blob', 'PageLine'];

type TriggerRow = { table: string; definition: string };

// The patterns match only a trigger that is enabled, is unconditional, and does nothing but raise an error.
const TRIGGER_RULES = {
  sqlite: {
    listTriggers: (db: DatabaseClient) =>
      db.$queryRaw<
        TriggerRow[]
      >`SELECT "tbl_name" AS "table", "sql" AS "definition" FROM "sqlite_master" WHERE "type" = 'trigger'`,
    patterns: ['UPDATE', 'DELETE'].map(
      (verb) => new RegExp(`BEFORE ${verb} ON "\\w+" BEGIN SELECT RAISE\\(ABORT, '[^']*'\\); END$`),
    ),
  },
  postgresql: {
    listTriggers: (db: DatabaseClient) =>
      db.$queryRaw<TriggerRow[]>`SELECT c.relname::text AS "table", pg_get_triggerdef(t.oid) || p.prosrc AS "definition"
        FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_proc p ON p.oid = t.tgfoid
        WHERE t.tgenabled IN ('O', 'A') AND pg_table_is_visible(c.oid)`,
    patterns: [
      /BEFORE DELETE OR UPDATE OR TRUNCATE ON .+ FOR EACH STATEMENT EXECUTE FUNCTION \S+ BEGIN RAISE EXCEPTION '[^']*'; END $/,
    ],
  },
};

export async function checkTriggers(
  db: DatabaseClient,
  provider: DatabaseProvider,
  reportFault: FaultReporter,
): Promise<void> {
  const { listTriggers, patterns } = TRIGGER_RULES[provider];
  const triggers = await listTriggers(db);
  for (const table of APPEND_ONLY_TABLES) {
    const hasMatchingTrigger = (pattern: RegExp) =>
      triggers.some((trigger) => trigger.table === table && pattern.test(trigger.definition));
    if (!patterns.every(hasMatchingTrigger))
      reportFault(`invariant 2: no trigger keeps the table ${table} append-only`);
  }
}
