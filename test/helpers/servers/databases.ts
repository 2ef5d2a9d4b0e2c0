import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll } from 'vitest';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { openScriptedCoordinator } from '../scripted-coordinator.ts';
import { postgresSkipReason, startPostgres } from './postgres.ts';

if (postgresSkipReason) console.warn(`Skipped on PostgreSQL. ${postgresSkipReason}`);
export const PROVIDERS = postgresSkipReason ? ['sqlite'] : ['sqlite', 'postgresql'];

/** Starts one PostgreSQL server for the test file, and gives each coordinator its own root and database. */
export function setUpDatabases() {
  const baseDirectory = mkdtempSync(join(tmpdir(), 'xmesh-blotter-'));
  const openCoordinators = [];
  let postgres;
  beforeAll(async () => {
    if (!postgresSkipReason) postgres = await startPostgres();
  });
  afterEach(() => Promise.all(openCoordinators.splice(0).map((coordinator) => coordinator.close())));
  afterAll(async () => {
    await postgres?.remove();
    rmSync(baseDirectory, { recursive: true, force: true });
  });

  const createDirectory = () => mkdtempSync(join(baseDirectory, 'root-'));
  async function openCoordinator(root, options) {
    openCoordinators.push(await openScriptedCoordinator(root, options));
    return openCoordinators.at(-1);
  }
  return {
    createDirectory,
    createEmptyDatabase: () => postgres.createDatabase(),
    openCoordinator,
    createCoordinator: async (provider) =>
      openCoordinator(createDirectory(), { url: provider === 'sqlite' ? undefined : await postgres.createDatabase() }),
  };
}

export const executeSql = ({ location }, ...statements) =>
  runInTransaction(location, 'write', async (db) => {
    for (const statement of statements) await db.$executeRawUnsafe(statement);
  });

export const OPERATOR = { caller: { name: 'operator', role: 'operator', label: null } };

/** Seeds a match and a break on a page, an unsettled match, and a mission that is filling. Returns the page's seq. */
export async function seedTradingDay(coordinator) {
  await coordinator.blotter.commit((transaction) => {
    coordinator.runMissionUntilReviewed(transaction, 'mission-00000a');
    coordinator.runMissionUntilReviewed(transaction, 'mission-00000b', { verdict: 'object' });
  });
  const page = await coordinator.blotter.writePage('page:first', null);
  await coordinator.blotter.commit((transaction) => {
    coordinator.runMissionUntilReviewed(transaction, 'mission-00000c');
    coordinator.createOffer(transaction, 'mission-00000d');
    coordinator.startFill(transaction, 'mission-00000d');
  });
  return page;
}
