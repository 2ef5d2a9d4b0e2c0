import { PrismaPg } from '@prisma/adapter-pg';
import pg from 'pg';
import { getErrorMessage } from '../../common/errors.ts';
import { getUrlParameter, listConnectionStrings } from '../../config/postgres-url.ts';
import { assertNoBlotterInDefaultSchema, createSchemaIfMissing, setSearchPath } from './postgres-schema.ts';

async function connectToFirstAvailable(connectionStrings: string[], config: pg.ClientConfig) {
  const failures = new Set<string>();
  for (const connectionString of connectionStrings) {
    const client = new pg.Client({ ...config, connectionString }).on('error', () => {
      // A connection error also rejects the pending query. Without a listener it would end the process.
    });
    try {
      await client.connect();
      return { client, connectionString };
    } catch (error) {
      failures.add(getErrorMessage(error));
      await client.end();
    }
  }
  throw new Error([...failures].join('; '));
}

/** Creates the Prisma adapter for `url`, with its `sslmode` and `schema` parameters applied. */
export async function createPostgresAdapter(url: string, access: 'read' | 'write', config: pg.PoolConfig) {
  const connectionStrings = listConnectionStrings(url, process.env);
  const schema = getUrlParameter(url, 'schema');
  if (!schema && connectionStrings.length === 1)
    return new PrismaPg({ ...config, connectionString: connectionStrings[0] });

  const { client, connectionString } = await connectToFirstAvailable(connectionStrings, config);
  try {
    if (!schema) return new PrismaPg({ ...config, connectionString });
    if (getUrlParameter(url, 'create_blotter') !== 'true') await assertNoBlotterInDefaultSchema(client, schema);
    if (access === 'write') await createSchemaIfMissing(client, schema);
    const onConnect = (poolClient: pg.ClientBase) => setSearchPath(poolClient, schema);
    return new PrismaPg({ ...config, connectionString, onConnect }, { schema });
  } finally {
    await client.end();
  }
}
