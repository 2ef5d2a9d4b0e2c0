import pg from 'pg';
import { ServiceError } from '../../common/errors.ts';

/**
 * Refuses `schema` if it has no blotter while the connection's default schema has one. xmesh 0.1.0 ignored the
 * `schema` parameter, so that blotter may be this deployment's. `client` must have the default `search_path`.
 */
export async function assertNoBlotterInDefaultSchema(client: pg.ClientBase, schema: string): Promise<void> {
  // Another application's schema can have a table named "Event", so two table names identify a blotter.
  const { rows } = await client.query<{ name: string }>(
    `SELECT schemaname AS name FROM pg_tables
      WHERE tablename IN ('Event', 'PageLine') AND (schemaname = $1 OR schemaname = ANY (current_schemas(false)))
      GROUP BY schemaname HAVING count(*) = 2`,
    [schema],
  );
  const [defaultSchema] = rows;
  if (!defaultSchema || rows.some(({ name }) => name === schema)) return;
  throw new ServiceError(
    'conflict',
    'blotter-in-default-schema',
    `XMESH_DATABASE_URL has schema=${schema}, which contains no blotter, but schema "${defaultSchema.name}" contains one. xmesh 0.1.0 ignored the schema parameter.`,
    `To keep using that blotter, remove schema=${schema} from the URL. To create a separate one in "${schema}", add create_blotter=true.`,
  );
}

export async function createSchemaIfMissing(client: pg.ClientBase, schema: string): Promise<void> {
  await client.query('BEGIN');
  // Concurrent CREATE SCHEMA statements conflict, and IF NOT EXISTS needs the CREATE privilege even if it exists.
  await client.query("SELECT pg_advisory_xact_lock(hashtext('xmesh create schema'))");
  const { rowCount } = await client.query('SELECT 1 FROM pg_namespace WHERE nspname = $1', [schema]);
  if (rowCount === 0) await client.query(`CREATE SCHEMA ${pg.escapeIdentifier(schema)}`);
  await client.query('COMMIT');
}

/** Raw SQL, migrations and advisory lock keys all resolve their schema through `search_path`. */
export async function setSearchPath(client: pg.ClientBase, schema: string): Promise<void> {
  await client.query(`SET search_path TO ${pg.escapeIdentifier(schema)}`);
}
