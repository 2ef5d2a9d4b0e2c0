import { join, raw, sqltag as sql } from '@prisma/client/runtime/client';
import type { Prisma } from '../generated/sqlite/client.ts';
import type { DatabaseClient } from './connection.ts';

// Keeps a statement well below the bind parameter limits of SQLite and PostgreSQL.
const ROWS_PER_STATEMENT = 500;

/** The name of a Prisma model, which is also its table's name. */
export type ModelName = Prisma.ModelName;

/** Prisma types `Bytes` as `Uint8Array<ArrayBuffer>`, but raw SQL accepts any `Uint8Array`. */
type WidenBytes<Row> = { [Column in keyof Row]: Row[Column] extends Uint8Array ? Uint8Array : Row[Column] };

/** All columns of one row of `Model`. */
export type ModelRow<Model extends ModelName> = WidenBytes<Prisma.TypeMap['model'][Model]['payload']['scalars']>;

/**
 * Inserts `rows` with raw SQL, because Prisma's `createMany` has no upsert and is several times slower. All rows must
 * have their keys in the same order. `onConflict` is appended to the statement unescaped.
 */
export async function insertRows<Model extends ModelName>(
  db: DatabaseClient,
  model: Model,
  rows: readonly ModelRow<Model>[],
  onConflict = '',
): Promise<void> {
  const columns = Object.keys(rows[0] ?? {}).map((column) => `"${column}"`);
  for (let start = 0; start < rows.length; start += ROWS_PER_STATEMENT) {
    const values = rows.slice(start, start + ROWS_PER_STATEMENT).map((row) => sql`(${join(Object.values(row))})`);
    await db.$executeRaw`INSERT INTO ${raw(`"${model}" (${columns})`)} VALUES ${join(values)} ${raw(onConflict)}`;
  }
}
