import { empty, join, raw, type Sql, sqltag as sql } from '@prisma/client/runtime/client';
import type { DatabaseClient } from './connection.ts';

const ROWS_PER_BATCH = 500;
const BLOB_BYTES_PER_BATCH = 8 * 1024 * 1024;

type ScanOptions<Row> = {
  table: string;
  key: readonly (keyof Row & string)[];
  columns?: Sql;
  where?: Sql;
  batchSize?: number;
};

/** Yields a table's rows in key order, in bounded batches, using keyset pagination. */
export async function* scanTable<Row>(db: DatabaseClient, options: ScanOptions<Row>): AsyncGenerator<Row[]> {
  const { table, key, columns = raw('*'), where = raw('TRUE'), batchSize = ROWS_PER_BATCH } = options;
  const orderColumns = raw(key.map((column) => `"${column}"`).join());
  for (let cursorCondition = empty; ; ) {
    const batch = await db.$queryRaw<Row[]>`SELECT ${columns} FROM ${raw(`"${table}"`)}
      WHERE ${where} ${cursorCondition} ORDER BY ${orderColumns} LIMIT ${batchSize}`;
    const lastRow = batch.at(-1);
    if (!lastRow) return;
    yield batch;
    cursorCondition = sql`AND (${orderColumns}) > (${join(key.map((column) => lastRow[column]))})`;
  }
}

/** Yields all blobs in batches bounded by bytes, since blob sizes vary too much for a row count to bound memory. */
export async function* scanBlobs(db: DatabaseClient): AsyncGenerator<{ hash: string; content: Uint8Array }[]> {
  const columns = sql`"hash", LENGTH("content") AS "bytes"`;
  for await (const sizes of scanTable<{ hash: string; bytes: bigint }>(db, { table: 'Blob', key: ['hash'], columns })) {
    let hashes: string[] = [];
    let totalBytes = 0;
    for (const [index, { hash, bytes }] of sizes.entries()) {
      hashes.push(hash);
      totalBytes += Number(bytes);
      if (totalBytes < BLOB_BYTES_PER_BATCH && index < sizes.length - 1) continue;
      yield await db.blob.findMany({ where: { hash: { in: hashes } } });
      hashes = [];
      totalBytes = 0;
    }
  }
}
