import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { listStateTreesAndBackups } from '../../../src/sandbox/access-policy.ts';
import { bindRootToDatabase } from '../../../src/service/maintenance/database-binding.ts';
import { backupRoot, moveRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { executeSql, seedTradingDay, setUpDatabases } from '../../helpers/servers/databases.ts';
import { postgresSkipReason } from '../../helpers/servers/postgres.ts';

const databases = setUpDatabases();
const TABLES = 'event step blob pageLine mission word provisional listing tally cursor answer'.split(' ');
const serializeRow = (row) =>
  JSON.stringify({ ...row, content: row.content && Buffer.from(row.content).toString('hex') });
const dumpTables = (location) =>
  runInTransaction(location, 'read', (db) =>
    Promise.all(TABLES.map(async (table) => (await db[table].findMany()).map(serializeRow).sort())),
  );

async function createSeededCoordinator(provider) {
  const coordinator = await databases.createCoordinator(provider);
  await seedTradingDay(coordinator);
  return coordinator;
}

describe('backup', () => {
  describe('of a running root', () => {
    const INCLUDED_PATHS = [
      'xmesh/resources/rubric.md',
      'xmesh/workspaces/undo/mission-00000a.json',
      'missions/mission-00000a/a.db',
    ];
    const EXCLUDED_PATHS = [
      'sym/other/store',
      'xmesh/temporal/db',
      'xmesh/url',
      'missions/.worktrees/a',
      'xmesh/workspaces/shelves/a/b',
    ];
    let coordinator;
    let root;
    let destination;
    let backup;
    beforeAll(async () => {
      coordinator = await createSeededCoordinator('sqlite');
      root = coordinator.env.XMESH_TEAM_ROOT;
      destination = databases.createDirectory();
      for (const path of [...INCLUDED_PATHS, ...EXCLUDED_PATHS]) {
        mkdirSync(join(root, path, '..'), { recursive: true });
        writeFileSync(join(root, path), path);
      }
      symlinkSync(join(root, 'sym/other'), join(root, 'missions/mission-00000b'));
      execFileSync('mkfifo', [join(root, 'missions/mission-00000a/pipe')]);
      backup = await backupRoot(coordinator.env, destination);
    });

    test('returns the destination and the event count', () => {
      expect(backup).toMatchObject({ destination, events: coordinator.blotter.activeState.head.seq });
    });

    test('reports the open missions', () => {
      expect(backup.notes.join()).toMatch(/1 mission\(s\) were open/);
    });

    test('includes resources, undo data and mission workspaces', () => {
      expect(INCLUDED_PATHS.map((path) => readFileSync(join(destination, path), 'utf8'))).toEqual(INCLUDED_PATHS);
    });

    test("excludes transient state and other programs' stores", () => {
      expect(EXCLUDED_PATHS.filter((path) => existsSync(join(destination, path)))).toEqual([]);
    });

    test("does not follow an agent's symlink", () => {
      const entries = readdirSync(join(destination, 'missions'), { withFileTypes: true });
      expect(entries.map((entry) => entry.isSymbolicLink())).toEqual([false, true]);
    });

    test('is accessible only to its owner', () => {
      const privatePaths = [
        '',
        'xmesh',
        'sym',
        'xmesh/passcode',
        'xmesh/blotter.db',
        'sym/xmesh/seat-operator/identity.json',
      ];
      expect(privatePaths.filter((path) => statSync(join(destination, path)).mode & 0o077)).toEqual([]);
    });

    test('invariant 8: is hidden from agents', () => {
      expect(listStateTreesAndBackups([join(root, 'xmesh')])).toContain(join(destination, 'sym'));
    });

    test('verifies with the same result as its source', async () => {
      expect(await verifyRoot({ XMESH_TEAM_ROOT: destination })).toEqual(await verifyRoot(coordinator.env));
    });
  });

  test('rejects a destination that is not an empty directory outside the root', async () => {
    const { env } = await databases.createCoordinator('sqlite');
    const root = env.XMESH_TEAM_ROOT;
    const outside = databases.createDirectory();
    symlinkSync(root, join(outside, 'link'));
    writeFileSync(join(outside, 'file'), '');
    for (const path of [outside, join(outside, 'file'), root, join(root, 'a/b'), join(outside, 'link/xmesh/a')]) {
      await expect(backupRoot(env, path), path).rejects.toMatchObject({ code: 'bad-destination' });
    }
    expect(readdirSync(outside).sort()).toEqual(['file', 'link']);
  });

  test('rejects a root that has no blotter', async () => {
    const parent = databases.createDirectory();
    await expect(backupRoot({ XMESH_TEAM_ROOT: join(parent, 'typo') }, join(parent, 'a'))).rejects.toMatchObject({
      code: 'no-blotter',
    });
    expect(readdirSync(parent)).toEqual([]);
  });

  test('removes its partial copy when it fails', async () => {
    const { env } = await createSeededCoordinator('sqlite');
    const parent = databases.createDirectory();
    writeFileSync(join(env.XMESH_TEAM_ROOT, 'sym/xmesh/seat-doer/damaged.db'), 'not a database');
    await expect(backupRoot(env, join(parent, 'a'))).rejects.toMatchObject({ code: 'backup-failed' });
    expect(readdirSync(parent)).toEqual([]);
  });
});

describe.skipIf(postgresSkipReason)('move', () => {
  const moveTo = ({ env }, XMESH_DATABASE_URL) => moveRoot({ ...env, XMESH_DATABASE_URL });

  describe('of a stopped root', () => {
    let coordinator;
    let url;
    let originalBytes;
    let originalRows;
    let result;
    beforeAll(async () => {
      coordinator = await createSeededCoordinator('sqlite');
      await coordinator.blotter.commit((transaction) => {
        for (let index = 0; index < 60; index += 1)
          coordinator.runMissionUntilReviewed(transaction, `mission-${100000 + index}`, {
            intent: `\0 \ud800 ${index}`,
          });
        transaction.storeBlob(Uint8Array.of(0, 255, 128));
        transaction.storeBlob('');
      });
      await coordinator.blotter.saveCursor('rooms', 5);
      await coordinator.blotter.saveResponse({ id: 'a', status: 200, body: '{}' });
      await coordinator.close();
      url = await databases.createEmptyDatabase();
      originalBytes = readFileSync(coordinator.location.file);
      originalRows = await dumpTables(coordinator.location);
      result = await moveTo(coordinator, url);
    });

    test('returns the event and mission counts', () => {
      expect(result).toEqual({ events: coordinator.blotter.activeState.head.seq, missions: 64 });
    });

    test('copies every row to PostgreSQL', async () => {
      expect(await dumpTables({ provider: 'postgresql', url })).toEqual(originalRows);
    });

    test('does not modify the SQLite file', () => {
      expect(readFileSync(coordinator.location.file).equals(originalBytes)).toBe(true);
    });

    test('is reversed by a backup', async () => {
      const { destination } = await backupRoot(
        { ...coordinator.env, XMESH_DATABASE_URL: url },
        databases.createDirectory(),
      );
      expect(await dumpTables({ provider: 'sqlite', file: join(destination, 'xmesh/blotter.db') })).toEqual(
        originalRows,
      );
      expect(await verifyRoot({ XMESH_TEAM_ROOT: destination })).toMatchObject({ intact: true, missions: 64 });
    });

    test('makes XMESH_DATABASE_URL required', async () => {
      await expect(verifyRoot(coordinator.env)).rejects.toMatchObject({ code: 'blotter-moved' });
    });

    test('binds the root to the target database', async () => {
      const env = { ...coordinator.env, XMESH_DATABASE_URL: await databases.createEmptyDatabase() };
      await expect(verifyRoot(env)).rejects.toMatchObject({ code: 'blotter-not-moved' });
    });

    test('cannot be repeated', async () => {
      await expect(moveTo(coordinator, await databases.createEmptyDatabase())).rejects.toThrow(/already in PostgreSQL/);
    });
  });

  test('requires XMESH_DATABASE_URL', async () => {
    await expect(moveTo(await databases.createCoordinator('sqlite'), undefined)).rejects.toMatchObject({
      code: 'bad-setting',
    });
  });

  test('rejects a target that contains a blotter', async () => {
    const coordinator = await databases.createCoordinator('sqlite');
    const target = await databases.createCoordinator('postgresql');
    await expect(moveTo(coordinator, target.location.url)).rejects.toMatchObject({ code: 'not-empty' });
    await bindRootToDatabase(coordinator.location, coordinator.location.file);
  });

  test('rolls back if the copy does not verify', async () => {
    const coordinator = await createSeededCoordinator('sqlite');
    const url = await databases.createEmptyDatabase();
    await executeSql(coordinator, 'DELETE FROM "Listing"');
    await expect(moveTo(coordinator, url)).rejects.toThrow(/Nothing was moved.*Listing/);
    const listTables = (db) => db.$queryRaw`SELECT 1 FROM pg_tables WHERE schemaname = 'public'`;
    expect(await runInTransaction({ provider: 'postgresql', url }, 'read', listTables)).toEqual([]);
    await bindRootToDatabase(coordinator.location, coordinator.location.file);
  });

  test('a root without a marker file is bound at its next start on PostgreSQL', async () => {
    const moved = await createSeededCoordinator('sqlite');
    const url = await databases.createEmptyDatabase();
    await moveRoot({ ...moved.env, XMESH_DATABASE_URL: url });
    rmSync(`${moved.location.file}.moved`);
    for (const file of [moved.location.file, join(databases.createDirectory(), 'blotter.db')]) {
      await expect(bindRootToDatabase({ provider: 'postgresql', url: `${url}typo` }, file)).rejects.toThrow(
        /does not exist/,
      );
      await bindRootToDatabase({ provider: 'sqlite', file }, file);
      await bindRootToDatabase({ provider: 'postgresql', url }, file);
      await expect(bindRootToDatabase({ provider: 'sqlite', file }, file)).rejects.toMatchObject({
        code: 'blotter-moved',
      });
    }
  });
});
