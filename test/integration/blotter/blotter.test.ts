import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createNewestRange } from '../../../src/blotter/read/queries.ts';
import { appendRuling, validateRuling } from '../../../src/commands/settlement/ruling.ts';
import { requestReviewAgain } from '../../../src/commands/settlement/verdict.ts';
import { listPendingReviewers } from '../../../src/domain/settlement/review.ts';
import { rebuildRoot, verifyRoot } from '../../../src/service/maintenance/maintenance.ts';
import { executeSql, OPERATOR, PROVIDERS, seedTradingDay, setUpDatabases } from '../../helpers/servers/databases.ts';
import { postgresSkipReason } from '../../helpers/servers/postgres.ts';

const databases = setUpDatabases();
const listFaults = async (coordinator) => (await verifyRoot(coordinator.env)).faults;
const buildUnpauseEvent = (name) => ({ kind: 'unpause', host: name, vendor: 'claude' });

describe.each(PROVIDERS)('on %s', (provider) => {
  test('invariant 2: no row of an append-only table can be updated, replaced or deleted', async () => {
    const coordinator = await databases.createCoordinator(provider);
    await seedTradingDay(coordinator);
    for (const [table, key] of Object.entries({ Event: 'seq', Step: 'id', Blob: 'hash', PageLine: 'seq' })) {
      const duplicateRows = `INTO "${table}" SELECT * FROM "${table}" WHERE TRUE`;
      for (const statement of [
        `UPDATE "${table}" SET "${key}" = "${key}"`,
        `DELETE FROM "${table}"`,
        `INSERT ${duplicateRows} ON CONFLICT ("${key}") DO UPDATE SET "${key}" = excluded."${key}"`,
        provider === 'sqlite' ? `INSERT OR REPLACE ${duplicateRows}` : `TRUNCATE "${table}"`,
      ]) {
        await expect(executeSql(coordinator, statement), statement).rejects.toThrow(/append-only/);
      }
    }
    expect(await verifyRoot(coordinator.env)).toMatchObject({ intact: true, missions: 4, pages: 1, faults: [] });
  });

  test('a job that throws is reverted without affecting other jobs in its transaction', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const { blotter } = coordinator;
    const outcomes = await Promise.allSettled([
      blotter.commit((transaction) => coordinator.createOffer(transaction, 'mission-00000a')),
      blotter.commit((transaction) => {
        coordinator.startFill(transaction, 'mission-00000a');
        coordinator.runMissionUntilReviewed(transaction, 'mission-00000b');
        throw new Error('injected failure');
      }),
      blotter.commit((transaction) => coordinator.runMissionUntilReviewed(transaction, 'mission-00000c')),
    ]);
    expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect(await blotter.queries.listMissionEvents('mission-00000a')).toHaveLength(1);
    expect(await blotter.queries.findMission('mission-00000b')).toBeUndefined();
    expect(await blotter.queries.listSteps('mission-00000b')).toEqual([]);
    expect(await listFaults(coordinator)).toEqual([]);
  });

  const appendOnce = ({ blotter }) =>
    blotter.commit(
      async (transaction) =>
        ((await transaction.findEvent('once')) ?? transaction.append(null, buildUnpauseEvent('a'), 'once')).seq,
    );

  test('invariant 1: a repeated append finds the first event by its natural key', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const [firstSeq, concurrentSeq] = await Promise.all([appendOnce(coordinator), appendOnce(coordinator)]);
    expect([concurrentSeq, await appendOnce(coordinator)]).toEqual([firstSeq, firstSeq]);
  });

  test('invariant 1: a duplicate natural key is rejected without leaving a gap in the chain', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const firstSeq = await appendOnce(coordinator);
    await expect(
      coordinator.blotter.commit((transaction) => transaction.append(null, buildUnpauseEvent('b'), 'once')),
    ).rejects.toThrow(/not record/);
    expect(
      (await coordinator.blotter.commit((transaction) => transaction.append(null, buildUnpauseEvent('c')))).seq,
    ).toBe(firstSeq + 1);
    expect(await listFaults(coordinator)).toEqual([]);
  });

  test('invariant 5: concurrent end-of-day runs put each booking on exactly one page', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const { blotter } = coordinator;
    const [, first, repeat, , second, third] = await Promise.all([
      blotter.commit((transaction) => coordinator.runMissionUntilReviewed(transaction, 'mission-00000a')),
      blotter.writePage('page:1', null),
      blotter.writePage('page:1', null),
      blotter.commit((transaction) => coordinator.runMissionUntilReviewed(transaction, 'mission-00000b')),
      blotter.writePage('page:2', null),
      blotter.writePage('page:3', null),
    ]);
    const listPageKeys = async (page) =>
      (await blotter.queries.listPageLines(page, createNewestRange(9))).map(({ key }) => key);
    expect(repeat).toBe(first);
    expect(await Promise.all([first, second, third].map(listPageKeys))).toEqual([
      ['mission-00000a'],
      ['mission-00000b'],
      [],
    ]);
    expect(await listFaults(coordinator)).toEqual([]);
  });

  test('invariant 5: a page that fails at its last step is rolled back with its payouts', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const { blotter } = coordinator;
    await blotter.commit((transaction) => coordinator.runMissionUntilReviewed(transaction, 'mission-00000a'));
    blotter.setPreCommitHook(() => Promise.reject(new Error('the disk is full')));
    await expect(blotter.writePage('page:1', null)).rejects.toThrow(/disk is full/);
    expect(await verifyRoot(coordinator.env)).toMatchObject({ pages: 0, faults: [] });
    expect(await blotter.queries.listCounters('authority')).toEqual([]);

    blotter.setPreCommitHook(async () => {});
    await blotter.writePage('page:1', null);
    expect(await blotter.queries.listCounters('authority')).toMatchObject([{ value: 1 }]);
  });

  test('NUL and lone surrogates are stored unchanged and are searchable', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const intent = 'a\0b \ud800 c \udfff 😀 100% \\u0000';
    await coordinator.blotter.commit((transaction) =>
      coordinator.runMissionUntilReviewed(transaction, 'mission-00000a', { intent }),
    );
    expect((await coordinator.blotter.queries.findMission('mission-00000a')).offer.intent).toBe(intent);
    const countMatches = async (query) =>
      (await coordinator.blotter.queries.listMissions({ q: query }, createNewestRange(9))).length;
    expect(await Promise.all([intent, '\0', '\ud800', '😀', '😁'].map(countMatches))).toEqual([1, 1, 1, 1, 0]);
    expect(await listFaults(coordinator)).toEqual([]);
  });

  test('a search matches each query word as a prefix, for common and rare words', async () => {
    const coordinator = await databases.createCoordinator(provider);
    const commonWords = Array.from({ length: 60 }, (_value, index) => `x${index}`).join(' ');
    const intents = ['Fix the Billing-API', 'bill the cafe\u0301', '迁移数据库', ...Array(40).fill(commonWords)];
    const toMissionKey = (index) => `mission-${index.toString(16).padStart(6, 'a')}`;
    await coordinator.blotter.commit((transaction) =>
      intents.map((intent, index) => coordinator.runMissionUntilReviewed(transaction, toMissionKey(index), { intent })),
    );
    for (const [query, expected] of [
      ['bill', [1, 0]],
      ['API  billing!', [0]],
      ['illing', []],
      ['billing café', []],
      ['CAFÉ', [1]],
      ['数据', [2]],
      ['mission-aaaaa2', [2]],
      ['x', [42, 41, 40]],
      ['x bill', []],
    ]) {
      const missions = await coordinator.blotter.queries.listMissions({ q: query }, createNewestRange(3));
      expect([query, missions.map(({ key }) => key)]).toEqual([query, expected.map(toMissionKey)]);
    }
  });

  const reopen = ({ env }) => databases.openCoordinator(env.XMESH_TEAM_ROOT, { url: env.XMESH_DATABASE_URL });

  test('reopening the blotter restores the active state', async () => {
    const coordinator = await databases.createCoordinator(provider);
    await seedTradingDay(coordinator);
    const { head, active, registry } = coordinator.blotter.activeState;
    expect((await reopen(coordinator)).blotter.activeState).toMatchObject({ head, active, registry });
  });

  test('a blotter with an unknown migration is rejected', async () => {
    const coordinator = await databases.createCoordinator(provider);
    await executeSql(
      coordinator,
      `INSERT INTO "_prisma_migrations" ("id", "checksum", "migration_name") VALUES ('x', 'x', '9999_next')`,
    );
    await expect(reopen(coordinator)).rejects.toMatchObject({ code: 'newer-blotter' });
    await expect(verifyRoot(coordinator.env)).rejects.toMatchObject({ code: 'newer-blotter' });
  });

  test('after any history, the projections equal those rebuilt from the events', async () => {
    const actionArbitrary = fc.record({
      action: fc.constantFrom(
        'offer',
        'advance',
        'advance',
        'trade',
        'page',
        'validated',
        'dismissed',
        'replay',
        'again',
        'late',
      ),
      missionIndex: fc.nat(),
      byPerson: fc.boolean(),
      doerOutcome: fc.constantFrom('passing', 'passing', 'failing', 'crashed'),
      verdict: fc.constantFrom('approve', 'approve', 'object', 'silent'),
    });
    const history = fc.array(fc.array(actionArbitrary, { minLength: 1, maxLength: 3 }), {
      minLength: 60,
      maxLength: 60,
    });
    const property = fc.asyncProperty(history, async (batches) => {
      const coordinator = await databases.createCoordinator(provider);
      const keys = [];
      for (const batch of batches) await Promise.all(batch.map((action) => applyAction(coordinator, keys, action)));
      expect(await verifyRoot(coordinator.env)).toMatchObject({ missions: keys.length, faults: [] });
      const listMissions = () => coordinator.blotter.queries.listMissions({}, createNewestRange(1000));
      const before = await listMissions();
      expect(await rebuildRoot(coordinator.env)).toEqual({ missions: keys.length });
      expect(await listMissions()).toEqual(before);
      expect(await listFaults(coordinator)).toEqual([]);
    });
    await fc.assert(property, { seed: 7, numRuns: 3, endOnFailure: true });
  });
});

async function applyAction(coordinator, keys, { action, missionIndex, byPerson, ...script }) {
  const { blotter } = coordinator;
  const key = keys[missionIndex % keys.length];
  const expectConflict = (error) => expect(error.status).toBe(409);
  function allocateKey() {
    keys.push(`mission-${String(keys.length).padStart(6, '0')}`);
    return keys.at(-1);
  }
  if (action === 'page') return blotter.writePage(`page:${missionIndex}`, null);
  if (action === 'offer' || action === 'trade' || !key)
    return blotter.commit((transaction) =>
      coordinator[action === 'offer' ? 'createOffer' : 'runMissionUntilReviewed'](transaction, allocateKey(), script),
    );
  if (action === 'again') return requestReviewAgain(coordinator, OPERATOR, key).catch(expectConflict);
  if (action === 'validated' || action === 'dismissed')
    return validateRuling(coordinator, key, { verdict: action }).then(
      (input) => blotter.commit((transaction) => appendRuling(coordinator, transaction, OPERATOR, key, input)),
      expectConflict,
    );
  return blotter.commit(async (transaction) => {
    const mission = await transaction.findMission(key);
    if (!mission.accept) coordinator.startFill(transaction, key);
    else if (!mission.booking) coordinator.finishFill(transaction, key, script);
    else if (listPendingReviewers(mission).length > 0) coordinator.reviewMission(transaction, key, script);
    else if (action === 'late' && mission.settlement) {
      const objection = { seat: 'judge:a', round: 1, reviewer: 'a', verdict: 'object', reason: 'no', block: null };
      transaction.append(key, { kind: 'verdict', ...objection, late: true });
    } else if (action === 'replay') {
      const replay = allocateKey();
      coordinator.runMissionUntilReviewed(transaction, replay, { ...script, parent: key });
      transaction.append(key, { kind: 'replayed', replay, by: 'operator', byPerson });
    }
  });
}

test.skipIf(postgresSkipReason)('concurrent hosts write and observe one gapless, ordered chain', async () => {
  const coordinator = await databases.createCoordinator('postgresql');
  const openWorker = () =>
    databases.openCoordinator(databases.createDirectory(), { url: coordinator.env.XMESH_DATABASE_URL, role: 'worker' });
  const hosts = [coordinator, ...(await Promise.all([openWorker(), openWorker(), openWorker()]))];
  const refreshAll = () => Promise.all(hosts.map(({ blotter }) => blotter.refresh()));
  await refreshAll();
  const startSeq = coordinator.blotter.activeState.head.seq;
  const seqsByHost = hosts.map(({ blotter }) => {
    const seqs = [];
    blotter.subscribe(({ events }) => seqs.push(...events.map(({ seq }) => seq)));
    return seqs;
  });
  await Promise.all(
    hosts.map(async ({ blotter }) => {
      for (let index = 0; index < 20; index += 1) {
        await blotter.commit(async (transaction) => {
          transaction.append(null, buildUnpauseEvent('each'));
          if (!(await transaction.findEvent(`raced:${index}`)))
            transaction.append(null, buildUnpauseEvent('one'), `raced:${index}`);
        });
      }
    }),
  );
  await refreshAll();
  const expectedSeqs = Array.from({ length: 100 }, (_value, index) => startSeq + index + 1);
  expect(seqsByHost).toEqual(hosts.map(() => expectedSeqs));
  expect(await verifyRoot(coordinator.env)).toMatchObject({ events: startSeq + 100, faults: [] });
});
