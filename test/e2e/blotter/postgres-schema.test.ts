import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { acquireAdvisoryLock } from '../../../src/blotter/database/advisory-lock.ts';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { backupRoot } from '../../../src/service/maintenance/backup.ts';
import { moveRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { executeSql, seedTradingDay, setUpDatabases } from '../../helpers/servers/databases.ts';
import { postgresSkipReason } from '../../helpers/servers/postgres.ts';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';

const databases = setUpDatabases();
const toLocation = (url) => ({ provider: 'postgresql', url });
const runQuery = (url, sql) => runInTransaction(toLocation(url), 'read', (db) => db.$queryRawUnsafe(sql));
const listSchemasWithTables = async (url) =>
  (await runQuery(url, 'SELECT DISTINCT schemaname::text FROM pg_stat_user_tables ORDER BY 1')).map(
    (row) => row.schemaname,
  );

async function createDeployment(url) {
  const coordinator = await databases.openCoordinator(databases.createDirectory(), { url });
  await seedTradingDay(coordinator);
  return coordinator;
}

describe.skipIf(postgresSkipReason)('the schema parameter', () => {
  test('the service creates the schema and settles a mission in it', async () => {
    const url = await databases.createEmptyDatabase();
    const xmesh = await startContractCheckedXmesh({ XMESH_DATABASE_URL: `${url}?schema=Team-A` });
    onTestFinished(() => xmesh.remove());
    await xmesh.settleMission((await xmesh.runMissionUntilReviewed()).key);
    expect(await listSchemasWithTables(url)).toEqual(['Team-A']);
  });

  test('two schemas contain separate blotters', async () => {
    const url = await databases.createEmptyDatabase();
    await createDeployment(`${url}?schema=first`);
    const second = await databases.openCoordinator(databases.createDirectory(), { url: `${url}?schema=second` });
    expect(await second.blotter.queries.findMission('mission-00000a')).toBeFalsy();
  });

  test('the coordinator lock is exclusive within one schema only', async () => {
    const url = await databases.createEmptyDatabase();
    const results = [];
    for (const schema of ['first', 'second', 'first']) {
      const lock = await acquireAdvisoryLock(toLocation(`${url}?schema=${schema}`), 'desk', 20_000);
      onTestFinished(() => lock?.release());
      results.push(lock !== null);
    }
    expect(results).toEqual([true, true, false]);
  });

  test("one schema's write lock does not block another's", async () => {
    const url = await databases.createEmptyDatabase();
    const countLocks = (db) => db.$queryRaw`SELECT count(*)::int FROM pg_locks
      WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    const writeTo = (schema, work) => runInTransaction(toLocation(`${url}?schema=${schema}`), 'write', work);
    expect(await writeTo('first', () => writeTo('second', countLocks))).toEqual([{ count: 2 }]);
  });

  test('verify reports a missing trigger although another schema has one of the same name', async () => {
    const url = await databases.createEmptyDatabase();
    const coordinator = await createDeployment(`${url}?schema=team`);
    await createDeployment(url);
    await executeSql(coordinator, 'DROP TRIGGER "Event_append_only" ON "Event"');
    expect((await verifyRoot(coordinator.env)).faults).toEqual([expect.stringContaining('table Event append-only')]);
  });

  test("backup and move copy one schema's blotter to another schema", async () => {
    const url = await databases.createEmptyDatabase();
    const coordinator = await createDeployment(`${url}?schema=source`);
    const { destination } = await backupRoot(coordinator.env, join(databases.createDirectory(), 'backup'));
    await moveRoot({ XMESH_TEAM_ROOT: destination, XMESH_DATABASE_URL: `${url}?schema=target` });
    const readHashes = (schema) => runQuery(url, `SELECT "hash" FROM ${schema}."Event" ORDER BY "seq"`);
    expect(await readHashes('target')).toEqual(await readHashes('source'));
  });

  test("another application's tables in the default schema are ignored", async () => {
    const url = await databases.createEmptyDatabase();
    await executeSql({ location: toLocation(url) }, 'CREATE TABLE "Event" (id int)');
    const coordinator = await createDeployment(`${url}?schema=team`);
    expect((await verifyRoot(coordinator.env)).intact).toBe(true);
  });

  test('a role that owns only its schema can use it', async () => {
    const url = await databases.createEmptyDatabase();
    await executeSql(
      { location: toLocation(url) },
      'CREATE ROLE tenant LOGIN',
      'CREATE SCHEMA team AUTHORIZATION tenant',
    );
    await createDeployment(`${url.replace('postgres@', 'tenant@')}?schema=team`);
    expect(await listSchemasWithTables(url)).toEqual(['team']);
  });

  describe('with a blotter in the default schema', () => {
    test.each([
      ['missing', []],
      ['empty', ['CREATE SCHEMA team']],
    ])('a schema that is %s is refused', async (_state, statements) => {
      const url = await databases.createEmptyDatabase();
      const coordinator = await createDeployment(url);
      await executeSql(coordinator, ...statements);
      await expect(
        databases.openCoordinator(coordinator.env.XMESH_TEAM_ROOT, { url: `${url}?schema=team` }),
      ).rejects.toMatchObject({
        code: 'blotter-in-default-schema',
        hint: expect.stringContaining('remove schema=team'),
      });
    });

    test('schema=public opens that blotter', async () => {
      const url = await databases.createEmptyDatabase();
      const { env } = await createDeployment(url);
      const reopened = await databases.openCoordinator(env.XMESH_TEAM_ROOT, { url: `${url}?schema=public` });
      expect(await reopened.blotter.queries.findMission('mission-00000a')).toMatchObject({ key: 'mission-00000a' });
    });

    test('create_blotter=true is needed only to create a second blotter', async () => {
      const url = await databases.createEmptyDatabase();
      await createDeployment(url);
      const { env } = await createDeployment(`${url}?schema=team&create_blotter=true`);
      expect((await verifyRoot({ ...env, XMESH_DATABASE_URL: `${url}?schema=team` })).intact).toBe(true);
    });
  });
});
