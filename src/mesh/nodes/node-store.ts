import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import type { z } from 'zod';
import type { Block } from '../../domain/events/block-schema.ts';

/** `note` summarizes `block`, so that a node can start without parsing the blocks. */
export type StoreEntry<Note> = { id: string; note: Note; block: Block };

/** One node's private SQLite store of admitted blocks. */
export interface NodeStore<Note> {
  /** Deletes `deletedIds` and upserts `entries` in one transaction. */
  write(entries: readonly StoreEntry<Note>[], deletedIds?: readonly string[]): void;
  /** Deletes the entries that are older than the last `limit` writes. */
  keepNewest(limit: number): void;
  /** Returns up to `limit` notes, newest first. */
  listNewest(limit: number): Note[];
  count(): number;
  close(): void;
}

/** Opens the store in `nodeDirectory`. With `options.synced`, a write is on disk when it returns. */
export function openNodeStore<Note>(
  nodeDirectory: string,
  options: { note: z.ZodType<Note>; synced: boolean },
): NodeStore<Note> {
  const file = join(nodeDirectory, 'memory.db');
  // SQLite would create the file world-readable. The journal inherits the file's mode.
  closeSync(openSync(file, 'a', 0o600));
  const database = new Database(file);
  try {
    database.pragma(`synchronous = ${options.synced ? 'FULL' : 'NORMAL'}`);
    database.pragma('journal_mode = WAL');
    database.pragma('cache_size = -256');
    database.exec(`CREATE TABLE IF NOT EXISTS memory (
      seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, note TEXT NOT NULL, block TEXT NOT NULL)`);
  } catch (error) {
    database.close();
    throw error;
  }
  const insert = database.prepare('INSERT OR REPLACE INTO memory (id, note, block) VALUES (?, ?, ?)');
  const remove = database.prepare('DELETE FROM memory WHERE id = ?');
  const trim = database.prepare('DELETE FROM memory WHERE seq <= (SELECT max(seq) FROM memory) - ?');
  const selectNewest = database.prepare<[number], string>('SELECT note FROM memory ORDER BY seq DESC LIMIT ?').pluck();
  const selectCount = database.prepare<[], number>('SELECT count(*) FROM memory').pluck();
  const write = database.transaction((entries: readonly StoreEntry<Note>[], deletedIds: readonly string[]) => {
    for (const id of deletedIds) remove.run(id);
    for (const { id, note, block } of entries) insert.run(id, JSON.stringify(note), JSON.stringify(block));
  });
  return {
    write: (entries, deletedIds = []) => write(entries, deletedIds),
    keepNewest(limit) {
      trim.run(limit);
    },
    listNewest: (limit) => selectNewest.all(limit).map((note) => options.note.parse(JSON.parse(note))),
    count: () => selectCount.get() ?? 0,
    close() {
      database.close();
    },
  };
}
