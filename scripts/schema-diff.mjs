// Computes the difference between the models and the committed migrations, on a temporary database. Works offline.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';
import { PrismaBetterSqlite3 } from '@prisma/adapter-better-sqlite3';
import { PrismaPg } from '@prisma/adapter-pg';
import { bindMigrationAwareSqlAdapterFactory } from '@prisma/driver-adapter-utils';
import * as engine from '@prisma/schema-engine-wasm/schema_engine_bg';
import Database from 'better-sqlite3';
import { buildSchema } from './prisma-clients.mjs';

// The package imports its .wasm file as a module, which Node 20 cannot do.
const wasm = readFileSync(
  new URL('schema_engine_bg.wasm', import.meta.resolve('@prisma/schema-engine-wasm/schema_engine_bg')),
);
const { instance } = await WebAssembly.instantiate(wasm, { './schema_engine_bg.js': engine });
engine.__wbg_set_wasm(instance.exports);
instance.exports.__wbindgen_start();

const CHAR_OID = 18;
const TEXT_OID = 25;

/** The engine reads catalogue columns of PostgreSQL's one-byte "char" type, which the adapter does not know. */
function mapCharToText(factory) {
  const connect = factory.connect.bind(factory);
  factory.connect = async () => {
    const adapter = await connect();
    const performIO = adapter.performIO.bind(adapter);
    adapter.performIO = async (query) => {
      const result = await performIO(query);
      for (const field of result.fields ?? []) if (field.dataTypeID === CHAR_OID) field.dataTypeID = TEXT_OID;
      return result;
    };
    factory.opened.push(adapter);
    return adapter;
  };
  factory.opened = [];
  return factory;
}

const TEMPORARY_DATABASE_FACTORIES = {
  async sqlite(directory, scripts) {
    const url = join(directory, 'scratch.db');
    const database = new Database(url);
    for (const sql of scripts) database.exec(sql);
    database.close();
    return { factory: new PrismaBetterSqlite3({ url }), close() {} };
  },
  async postgresql(directory, scripts) {
    const db = await PGlite.create();
    for (const sql of scripts) await db.exec(sql);
    const server = new PGLiteSocketServer({ db, path: join(directory, '.s.PGSQL.5432'), maxConnections: 4 });
    await server.start();
    const connection = { host: directory, port: 5432, user: 'postgres', database: 'postgres', ssl: false, max: 1 };
    const factory = mapCharToText(new PrismaPg(connection, { schema: 'public' }));
    const closeDatabase = async () => {
      await Promise.all(factory.opened.map((adapter) => adapter.dispose()));
      await server.stop();
      await db.close();
    };
    return { factory, close: closeDatabase };
  },
};

export function listMigrationNames(prismaDirectory, provider) {
  const directory = join(prismaDirectory, 'migrations', provider);
  return existsSync(directory)
    ? readdirSync(directory)
        .filter((name) => /^\d{4}_/.test(name))
        .sort()
    : [];
}

export const getMigrationPath = (prismaDirectory, provider, name) =>
  join(prismaDirectory, 'migrations', provider, name, 'migration.sql');

/** The SQL that takes a database from the named migrations to `<prisma>/models.prisma`; empty if they agree. */
export async function computeMissingSql(prismaDirectory, provider, names) {
  const scripts = names.map((name) => readFileSync(getMigrationPath(prismaDirectory, provider, name), 'utf8'));
  const content = buildSchema(provider, readFileSync(join(prismaDirectory, 'models.prisma'), 'utf8'));
  const files = [{ path: 'models.prisma', content }];
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-schema-'));
  let temporaryDatabase;
  try {
    temporaryDatabase = await TEMPORARY_DATABASE_FACTORIES[provider](directory, scripts);
    const adapter = bindMigrationAwareSqlAdapterFactory(temporaryDatabase.factory);
    const schemaEngine = await engine.SchemaEngine.new({ datamodels: [['models.prisma', content]] }, () => {}, adapter);
    const { exitCode, stdout } = await schemaEngine.diff({
      from: { tag: 'schemaDatasource', files, configDir: prismaDirectory },
      to: { tag: 'schemaDatamodel', files },
      script: true,
      exitCode: true,
      filters: { externalTables: [], externalEnums: [] },
    });
    return exitCode === 0 ? '' : stdout;
  } finally {
    await temporaryDatabase?.close();
    rmSync(directory, { recursive: true, force: true });
  }
}
