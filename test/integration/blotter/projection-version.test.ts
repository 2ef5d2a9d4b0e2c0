import { describe, expect, onTestFinished, test } from 'vitest';
import { acquireAdvisoryLock } from '../../../src/blotter/database/advisory-lock.ts';
import { connectToDatabase } from '../../../src/blotter/database/connection.ts';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { PROJECTION_VERSION } from '../../../src/blotter/maintenance/projection-version.ts';
import { backupRoot, moveRoot, rebuildRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { executeSql, PROVIDERS, seedTradingDay, setUpDatabases } from '../../helpers/servers/databases.ts';
import { postgresSkipReason } from '../../helpers/servers/postgres.ts';

const databases = setUpDatabases();
const FULLY_VERIFIED = { intact: true, missions: 4, projectionsChecked: true };
const WRITE_OLD_SHAPE = [`UPDATE "Mission" SET "state" = '{"shape":"old"}'`, 'DELETE FROM "Word"'];

const setStoredVersion = (version) => `UPDATE "ProjectionVersion" SET "version" = ${version}`;
const reopenCoordinator = ({ env }) => databases.openCoordinator(env.XMESH_TEAM_ROOT, { url: env.XMESH_DATABASE_URL });
const queryRows = ({ location }, query) => runInTransaction(location, 'read', (db) => db.$queryRawUnsafe(query));

async function createStoppedCoordinator(provider, ...statements) {
  const coordinator = await databases.createCoordinator(provider);
  await seedTradingDay(coordinator);
  await coordinator.close();
  await executeSql(coordinator, ...statements);
  return coordinator;
}

/** As in format 1, the blotter has neither a stored version nor the migration that adds it. */
const createUnversionedCoordinator = (provider) =>
  createStoppedCoordinator(
    provider,
    ...WRITE_OLD_SHAPE,
    ...(provider === 'postgresql' ? ['DROP FUNCTION "check_projection_version" CASCADE'] : []),
    'DROP TABLE "ProjectionVersion"',
    `DELETE FROM "_prisma_migrations" WHERE "migration_name" = '0003_projection_version'`,
  );

const ALLOW_EVENT_UPDATES = {
  sqlite: 'DROP TRIGGER "Event_no_update"',
  postgresql: 'DROP TRIGGER "Event_append_only" ON "Event"',
};
const corruptLastEvent = (coordinator) =>
  executeSql(
    coordinator,
    ALLOW_EVENT_UPDATES[coordinator.location.provider],
    `UPDATE "Event" SET "body" = '{' WHERE "seq" = (SELECT MAX("seq") FROM "Event")`,
  );

describe.each(PROVIDERS)('on %s', (provider) => {
  test('a start rebuilds projections that have no version', async () => {
    const coordinator = await createUnversionedCoordinator(provider);
    await reopenCoordinator(coordinator);
    expect(await verifyRoot(coordinator.env)).toMatchObject(FULLY_VERIFIED);
  });

  test('a start loads active missions from the rebuilt projections of an older version', async () => {
    const coordinator = await createStoppedCoordinator(
      provider,
      ...WRITE_OLD_SHAPE,
      setStoredVersion(PROJECTION_VERSION - 1),
    );
    expect((await reopenCoordinator(coordinator)).blotter.activeState.active).toEqual(
      coordinator.blotter.activeState.active,
    );
  });

  test('a start does not rebuild projections of the current version', async () => {
    const coordinator = await createStoppedCoordinator(provider, 'DELETE FROM "Word"');
    await reopenCoordinator(coordinator);
    expect(await queryRows(coordinator, 'SELECT * FROM "Word"')).toEqual([]);
  });

  test.each([
    ['a start', reopenCoordinator],
    ['verify', ({ env }) => verifyRoot(env)],
    ['verify --rebuild', ({ env }) => rebuildRoot(env)],
    ['backup', ({ env }) => backupRoot(env, databases.createDirectory())],
  ])('%s refuses projections of a newer version', async (_name, runCommand) => {
    const coordinator = await createStoppedCoordinator(provider, setStoredVersion(PROJECTION_VERSION + 1));
    await expect(runCommand(coordinator)).rejects.toMatchObject({ code: 'newer-blotter' });
  });

  test('a rebuild that fails rolls back the migrations and the projections', async () => {
    const coordinator = await createUnversionedCoordinator(provider);
    await corruptLastEvent(coordinator);
    const readTables = async () => [
      await queryRows(coordinator, 'SELECT "migration_name" FROM "_prisma_migrations" ORDER BY 1'),
      await queryRows(coordinator, 'SELECT * FROM "Mission" ORDER BY "seq"'),
    ];
    const expected = await readTables();
    await expect(reopenCoordinator(coordinator)).rejects.toMatchObject({ code: 'damaged-blotter' });
    expect(await readTables()).toEqual(expected);
  });

  test('verify skips the projections of an older version', async () => {
    const { env } = await createUnversionedCoordinator(provider);
    expect(await verifyRoot(env)).toMatchObject({ intact: true, missions: 4, projectionsChecked: false });
  });

  test('verify reports a damaged event in a blotter of an older version', async () => {
    const coordinator = await createUnversionedCoordinator(provider);
    await corruptLastEvent(coordinator);
    expect(await verifyRoot(coordinator.env)).toMatchObject({ intact: false });
  });

  test('verify --rebuild upgrades a blotter of an older version', async () => {
    const { env } = await createUnversionedCoordinator(provider);
    await rebuildRoot(env);
    expect(await verifyRoot(env)).toMatchObject(FULLY_VERIFIED);
  });

  test('backup does not upgrade its source', async () => {
    const { env } = await createUnversionedCoordinator(provider);
    await backupRoot(env, databases.createDirectory());
    expect(await verifyRoot(env)).toMatchObject({ projectionsChecked: false });
  });

  test('the backup of an older version starts with correct projections', async () => {
    const { env } = await createUnversionedCoordinator(provider);
    const { destination } = await backupRoot(env, databases.createDirectory());
    const restored = await databases.openCoordinator(destination);
    expect(await verifyRoot(restored.env)).toMatchObject(FULLY_VERIFIED);
  });
});

describe.skipIf(postgresSkipReason)('with a shared database', () => {
  const openWorker = ({ location }) =>
    databases.openCoordinator(databases.createDirectory(), { url: location.url, role: 'worker' });

  test('move rebuilds the projections of an older version in the target', async () => {
    const coordinator = await createUnversionedCoordinator('sqlite');
    const env = { ...coordinator.env, XMESH_DATABASE_URL: await databases.createEmptyDatabase() };
    await moveRoot(env);
    expect(await verifyRoot(env)).toMatchObject(FULLY_VERIFIED);
  });

  test('a coordinator and two workers that start together leave correct projections', async () => {
    const coordinator = await createUnversionedCoordinator('postgresql');
    await Promise.all([openWorker(coordinator), reopenCoordinator(coordinator), openWorker(coordinator)]);
    expect(await verifyRoot(coordinator.env)).toMatchObject(FULLY_VERIFIED);
  });

  test('a worker does not upgrade the blotter of a running coordinator', async () => {
    const coordinator = await createUnversionedCoordinator('postgresql');
    onTestFinished((await acquireAdvisoryLock(coordinator.location, 'desk', 60_000)).release);
    await expect(openWorker(coordinator)).rejects.toMatchObject({ code: 'older-desk-running' });
  });

  test.each([
    [
      'append an event',
      (coordinator) =>
        coordinator.blotter.commit((transaction) => coordinator.createOffer(transaction, 'mission-00000e')),
    ],
    ['renew its lease', (coordinator) => coordinator.blotter.renewLease(false)],
  ])('a running host cannot %s after a newer version has upgraded the blotter', async (_name, write) => {
    const coordinator = await databases.createCoordinator('postgresql');
    await executeSql(coordinator, setStoredVersion(PROJECTION_VERSION + 1));
    await expect(write(coordinator)).rejects.toThrow(/upgrade this host/);
  });

  test('a format 1 host, which declares no version, cannot write', async () => {
    const client = await connectToDatabase((await databases.createCoordinator('postgresql')).location, 'write');
    onTestFinished(() => client.$disconnect());
    await expect(client.$executeRaw`INSERT INTO "Lease" VALUES ('host', 0, false)`).rejects.toThrow(
      /upgrade this host/,
    );
  });
});
