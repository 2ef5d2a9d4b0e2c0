import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runInTransaction } from '../../../src/blotter/maintenance/maintenance-transaction.ts';
import { lockTeamRoot } from '../../../src/config/team-root.ts';
import { ZERO_COST } from '../../../src/domain/budget/cost.ts';
import { computeEventHash, createPageLinesHasher, formatCheckpoint } from '../../../src/domain/events/hash-chain.ts';
import { rebuildRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { executeSql, PROVIDERS, seedTradingDay, setUpDatabases } from '../../helpers/servers/databases.ts';
import { postgresSkipReason } from '../../helpers/servers/postgres.ts';

const databases = setUpDatabases();
const [MATCHED_KEY, BREAK_KEY, UNSETTLED_KEY, FILLING_KEY] = ['a', 'b', 'c', 'd'].map(
  (letter) => `mission-00000${letter}`,
);
const getFaultReport = async (coordinator, options) => (await verifyRoot(coordinator.env, options)).faults.join('\n');

/** Simulates the database's owner: disables the triggers, runs `statements`, and restores the triggers. */
async function executeWithoutTriggers(coordinator, ...statements) {
  if (coordinator.location.provider === 'postgresql')
    return executeSql(coordinator, 'SET LOCAL session_replication_role = replica', ...statements);
  const triggers = await runInTransaction(
    coordinator.location,
    'read',
    (db) => db.$queryRaw`SELECT name, sql FROM sqlite_master WHERE type = 'trigger'`,
  );
  return executeSql(
    coordinator,
    ...triggers.map(({ name }) => `DROP TRIGGER "${name}"`),
    ...statements,
    ...triggers.map(({ sql }) => sql),
  );
}

const findEventBody = async ({ blotter }, key, kind) =>
  (await blotter.queries.listMissionEvents(key)).find(({ body }) => body.kind === kind).body;

describe.each(PROVIDERS)('on %s', (provider) => {
  async function createSeededBlotter() {
    const coordinator = await databases.createCoordinator(provider);
    const page = await seedTradingDay(coordinator);
    return { coordinator, page, checkpoint: formatCheckpoint(await coordinator.blotter.queries.findEventBySeq(page)) };
  }

  test('each kind of edit to an append-only table is reported', async () => {
    const { coordinator } = await createSeededBlotter();
    const edits = [
      [
        `UPDATE "Event" SET "body" = REPLACE("body", 'the plan', 'a poem') WHERE "seq" = 3`,
        /event 3 does not match its hash[\s\S]*event 3: The block is malformed/,
      ],
      [
        `UPDATE "Event" SET "signature" = (SELECT "signature" FROM "Event" WHERE "seq" = 1) WHERE "seq" = 4`,
        /event 4 has a bad signature/,
      ],
      [
        `UPDATE "Event" SET "node" = 'stranger' WHERE "seq" = 8`,
        /event 8 is signed by stranger, which is not a registered host/,
      ],
      [
        `UPDATE "Step" SET "text" = 'ran the tests' WHERE "mission" = '${MATCHED_KEY}' AND "n" = 2`,
        /evidence of mission-00000a does not match/,
      ],
      [
        `INSERT INTO "Step" VALUES (900, '${UNSETTLED_KEY}', 4, '', 'ran the tests')`,
        /evidence of mission-00000c does not match/,
      ],
      [
        `INSERT INTO "Step" VALUES (901, 'mission-ffffff', 1, '', 'x')`,
        /some evidence belongs to a mission that was never offered/,
      ],
      [
        `UPDATE "Blob" SET "content" = (SELECT "content" FROM "Blob" ORDER BY "hash" LIMIT 1)`,
        /the blob \w+ does not match its hash/,
      ],
      [
        `DELETE FROM "Blob" WHERE "hash" = '${(await findEventBody(coordinator, MATCHED_KEY, 'booking')).diff}'`,
        /references the blob \w+, which is missing/,
      ],
      [`UPDATE "PageLine" SET "room" = 'billing' WHERE "key" = '${MATCHED_KEY}'`, /its room on page-\d+ is billing/],
      [
        `UPDATE "PageLine" SET "payee" = 'me' WHERE "key" = '${MATCHED_KEY}'`,
        /lines of page-\d+ do not match its hash[\s\S]*invariant 6/,
      ],
      [
        `UPDATE "PageLine" SET "outcome" = 'matched' WHERE "key" = '${BREAK_KEY}'`,
        /counts 1 as matched, and has 2[\s\S]*invariant 3/,
      ],
      [`DELETE FROM "PageLine" WHERE "key" = '${BREAK_KEY}'`, /mission-00000b: invariant 5: it is missing from page/],
      [
        `INSERT INTO "PageLine" SELECT "seq", 9999, "key", "outcome", "reason", "payee", "room" FROM "Provisional"`,
        /mission-00000c: invariant 5/,
      ],
      [`UPDATE "Event" SET "body" = '{"kind":"grant"}' WHERE "seq" = 4`, /event 4 is malformed/],
      [`UPDATE "Event" SET "body" = 'not JSON' WHERE "seq" = 6`, /events of mission-00000a cannot be folded/],
      [
        `DELETE FROM "Event" WHERE "seq" = 3`,
        /event 4 follows event 2[\s\S]*some events belong to a mission that was never offered/,
      ],
    ];
    let faults = await getFaultReport(coordinator);
    expect(faults).toBe('');
    for (const [statement, fault] of edits) {
      expect(faults).not.toMatch(fault);
      await executeWithoutTriggers(coordinator, statement);
      faults = await getFaultReport(coordinator);
      expect(faults).toMatch(fault);
    }
  });

  test('each damaged projection is reported until it is rebuilt', async () => {
    const { coordinator } = await createSeededBlotter();
    for (const [table, statement] of [
      ['Mission', `UPDATE "Mission" SET "state" = REPLACE("state", '"object"', '"approve"')`],
      ['Mission', `UPDATE "Mission" SET "active" = FALSE`],
      ['Mission', `INSERT INTO "Mission" VALUES (999, 'mission-ffffff', 'offered', 'me', TRUE, '', '{}', NULL, NULL)`],
      ['Word', 'DELETE FROM "Word" WHERE "seq" = (SELECT MIN("seq") FROM "Word")'],
      ['Provisional', `UPDATE "Provisional" SET "payee" = 'me'`],
      ['Listing', 'DELETE FROM "Listing"'],
      ['Tally', `UPDATE "Tally" SET "value" = 2 WHERE "name" LIKE 'authority%'`],
    ]) {
      await executeSql(coordinator, statement);
      expect(await getFaultReport(coordinator)).toMatch(new RegExp(`^the projection ${table} .*--rebuild.*$`));
      expect(await rebuildRoot(coordinator.env)).toEqual({ missions: 4 });
    }
    expect(await getFaultReport(coordinator)).toBe('');
  });

  test('a rebuild is rejected while the root is locked', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const { release } = lockTeamRoot(coordinator.env, 'desk');
    await expect(rebuildRoot(coordinator.env).finally(release)).rejects.toMatchObject({ code: 'root-in-use' });
  });

  test('invariant 2: a missing or disabled trigger is reported', async () => {
    const { coordinator } = await createSeededBlotter();
    await executeSql(
      coordinator,
      provider === 'sqlite' ? 'DROP TRIGGER "Step_no_delete"' : 'ALTER TABLE "Step" DISABLE TRIGGER ALL',
    );
    expect(await getFaultReport(coordinator)).toBe('invariant 2: no trigger keeps the table Step append-only');
  });

  test('truncation is detected only with a checkpoint, even after new events are appended', async () => {
    const { coordinator, page, checkpoint } = await createSeededBlotter();
    expect(await getFaultReport(coordinator, { checkpoint: ` ${checkpoint}\r\n` })).toBe('');
    await executeWithoutTriggers(
      coordinator,
      `DELETE FROM "Event" WHERE "seq" >= ${page}`,
      'DELETE FROM "PageLine"',
      `DELETE FROM "Step" WHERE "mission" = '${UNSETTLED_KEY}'`,
    );
    await rebuildRoot(coordinator.env);
    expect(await getFaultReport(coordinator)).toBe('');
    expect(await getFaultReport(coordinator, { checkpoint })).toMatch(
      /truncated: the checkpoint's page-\d+ is missing/,
    );

    const reopened = await databases.openCoordinator(coordinator.env.XMESH_TEAM_ROOT, {
      url: coordinator.env.XMESH_DATABASE_URL,
    });
    await reopened.blotter.commit((transaction) => reopened.runMissionUntilReviewed(transaction, FILLING_KEY));
    expect(await getFaultReport(coordinator, { checkpoint })).toMatch(/truncated or rewritten/);
  });

  test('a malformed checkpoint is rejected', async () => {
    const { coordinator, checkpoint } = await createSeededBlotter();
    await expect(verifyRoot(coordinator.env, { checkpoint: checkpoint.slice(0, -1) })).rejects.toMatchObject({
      code: 'bad-checkpoint',
    });
  });

  test('verify reads one snapshot during concurrent writes', async () => {
    const { coordinator } = await createSeededBlotter();
    let isVerified = false;
    const verifying = verifyRoot(coordinator.env).finally(() => {
      isVerified = true;
    });
    for (let index = 0; !isVerified && index < 200; index += 1)
      await coordinator.blotter.commit((transaction) =>
        coordinator.runMissionUntilReviewed(transaction, `mission-1000${index}0`),
      );
    expect((await verifying).faults).toEqual([]);
  });
});

test('validly signed events are reported with the invariant that they violate', async () => {
  const coordinator = await databases.createCoordinator('sqlite');
  await seedTradingDay(coordinator);
  const booking = await findEventBody(coordinator, MATCHED_KEY, 'booking');
  const verdict = await findEventBody(coordinator, MATCHED_KEY, 'verdict');
  const violations = [
    [MATCHED_KEY, booking, /mission-00000a, event \d+: invariant 1: it is booked again/],
    [MATCHED_KEY, await findEventBody(coordinator, MATCHED_KEY, 'completion'), /invariant 1: it ends again/],
    [UNSETTLED_KEY, { ...verdict, block: null }, /invariant 3: no reviewer has signed/],
    [UNSETTLED_KEY, { ...verdict, reviewer: 'another' }, /block in event \d+ is not signed by the node/],
    [
      UNSETTLED_KEY,
      { kind: 'ruling', verdict: 'validated', note: null, by: 'me', block: verdict.block },
      /invariant 6: it is ruled on before/,
    ],
    [
      FILLING_KEY,
      await findEventBody(coordinator, FILLING_KEY, 'grant'),
      /invariant 7: it is granted to a second doer/,
    ],
    [
      FILLING_KEY,
      await findEventBody(coordinator, FILLING_KEY, 'dispatch-opened'),
      /invariant 7: a second doer starts/,
    ],
  ];
  await coordinator.blotter.commit(async (transaction) => {
    for (const key of [MATCHED_KEY, UNSETTLED_KEY]) await transaction.findMission(key);
    for (const [key, body] of violations) transaction.append(key, body);
    transaction.append(FILLING_KEY, { kind: 'completion', summary: '', lastDenial: null });
    transaction.append(FILLING_KEY, { ...booking, evidence: null, cost: ZERO_COST });
    transaction.append(null, {
      kind: 'page',
      date: null,
      matched: 0,
      breaks: 0,
      noCounterparty: 0,
      pending: 0,
      warning: null,
      linesHash: createPageLinesHasher().digest(),
    });
  });
  const faults = await getFaultReport(coordinator);
  for (const [, , fault] of violations) expect(faults).toMatch(fault);
  expect(faults).toMatch(/invariant 10: its cost \(input\) is not known, and is booked as 0/);
  expect(faults).toMatch(/mission-00000c: invariant 5: it is missing from page/);
});

test('an edit with a recomputed hash fails the signature check', async () => {
  const coordinator = await databases.createCoordinator('sqlite');
  const [first, second] = await runInTransaction(coordinator.location, 'read', (db) => db.event.findMany());
  const at = '2001-01-01T00:00:00.000Z';
  await executeWithoutTriggers(
    coordinator,
    `UPDATE "Event" SET "at" = '${at}', "hash" = '${computeEventHash(first.hash, { ...second, at })}' WHERE "seq" = 2`,
  );
  expect(await getFaultReport(coordinator)).toBe('event 2 has a bad signature');
});

test("another deployment's blotter and checkpoint fail the key check", async () => {
  const local = await databases.createCoordinator('sqlite');
  const foreign = await databases.createCoordinator('sqlite');
  const checkpoint = formatCheckpoint(await foreign.blotter.queries.findEventBySeq(await seedTradingDay(foreign)));
  await Promise.all([local.close(), foreign.close()]);
  writeFileSync(local.location.file, readFileSync(foreign.location.file));
  expect(await getFaultReport(local)).toMatch(/founds the blotter with a key that is not this root's/);
  expect(await getFaultReport(local, { checkpoint })).toMatch(/checkpoint is not signed with this root's key/);
});

test.skipIf(postgresSkipReason)('coordinator-only events signed by a worker are reported', async () => {
  const coordinator = await databases.createCoordinator('postgresql');
  const worker = await databases.openCoordinator(databases.createDirectory(), {
    url: coordinator.env.XMESH_DATABASE_URL,
    role: 'worker',
  });
  await seedTradingDay(coordinator);
  await worker.blotter.commit((transaction) => worker.finishFill(transaction, FILLING_KEY, { doerOutcome: 'crashed' }));
  expect(await getFaultReport(coordinator)).toBe('');
  await worker.blotter.commit((transaction) => {
    worker.runMissionUntilReviewed(transaction, 'mission-00000e');
    transaction.append(null, {
      kind: 'credential',
      name: 'me',
      role: 'operator',
      budgetUsd: null,
      digest: '',
      by: 'me',
    });
  });
  await worker.blotter.writePage('page:mine', null);
  const faults = await getFaultReport(coordinator);
  for (const kind of ['offer', 'grant', 'credential', 'page'])
    expect(faults).toContain(`(${kind}) is not signed with the deployment's key`);
});

test.skipIf(postgresSkipReason)("verify rejects a worker's root", async () => {
  const { env } = await databases.createCoordinator('postgresql');
  const worker = await databases.openCoordinator(databases.createDirectory(), {
    url: env.XMESH_DATABASE_URL,
    role: 'worker',
  });
  await expect(verifyRoot(worker.env)).rejects.toMatchObject({ code: 'no-deployment-key' });
});

async function createStoppedSqliteRoot() {
  const coordinator = await databases.createCoordinator('sqlite');
  await seedTradingDay(coordinator);
  await coordinator.close();
  return { env: coordinator.env, file: coordinator.location.file, bytes: readFileSync(coordinator.location.file) };
}

test('verify does not modify the database file', async () => {
  const { env, file, bytes } = await createStoppedSqliteRoot();
  expect(await getFaultReport({ env })).toBe('');
  expect(readFileSync(file).equals(bytes)).toBe(true);
});

test('verify rejects a truncated database file', async () => {
  const { env, file, bytes } = await createStoppedSqliteRoot();
  writeFileSync(file, bytes.subarray(0, bytes.length / 2));
  await expect(verifyRoot(env)).rejects.toThrow(/Cannot read the blotter/);
});

test('verify rejects an empty database file', async () => {
  const { env, file } = await createStoppedSqliteRoot();
  writeFileSync(file, '');
  await expect(verifyRoot(env)).rejects.toMatchObject({ code: 'no-blotter' });
});

test.each([
  ['verify', verifyRoot],
  ['rebuild', rebuildRoot],
])('%s rejects a missing root without creating it', async (_name, runCommand) => {
  const parent = databases.createDirectory();
  await expect(runCommand({ XMESH_TEAM_ROOT: join(parent, 'typo') })).rejects.toMatchObject({ code: 'no-blotter' });
  expect(readdirSync(parent)).toEqual([]);
});
