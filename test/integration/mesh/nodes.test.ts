import { cpSync, mkdirSync, readdirSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { verifyBlock } from '../../../src/mesh/blocks/mission-blocks.ts';
import { lexicalEncoder } from '../../../src/mesh/encoding/encoder.ts';
import { readLexiconData } from '../../../src/mesh/encoding/lexicon-files.ts';
import { BASELINE_POLICY, evaluateAdmission } from '../../../src/mesh/nodes/admission.ts';
import { LessonIndex } from '../../../src/mesh/rooms/lessons.ts';
import { scoreSets, tuningSets } from '../../helpers/labelled-sets.ts';
import { createMeshFixture, LABELLED_ROOM_DATA } from '../../helpers/mesh-fixture.ts';

function createTestMesh(rooms = LABELLED_ROOM_DATA.rooms) {
  const fixture = createMeshFixture(rooms);
  onTestFinished(fixture.remove);
  return fixture;
}
const getNodeDirectory = (fixture, node) => join(fixture.participants, 'xmesh', node);
function readStoredBlocks(fixture, node) {
  const database = new Database(join(getNodeDirectory(fixture, node), 'memory.db'));
  const blocks = database.prepare('SELECT block FROM memory ORDER BY seq').pluck().all();
  database.close();
  return blocks.map((block) => JSON.parse(block));
}

describe('a node', () => {
  test('persists a distinct private key under xmesh/ across restarts', () => {
    const fixture = createTestMesh([]);
    mkdirSync(join(fixture.participants, 'nodes'));
    const names = ['operator', 'lens-a', 'lens-A', 'lens-../../x', `lens-${'é'.repeat(300)}`];
    const getPublicKeys = () => names.map((name) => fixture.mesh.getNode(name).identity.publicKey);
    const before = getPublicKeys();
    fixture.restart();
    expect(getPublicKeys()).toEqual(before);
    expect(new Set(before).size).toBe(names.length);
    expect(readdirSync(fixture.participants)).toEqual(['nodes', 'xmesh']);
    expect(statSync(join(getNodeDirectory(fixture, 'seat-operator'), 'identity.json')).mode & 0o777).toBe(0o600);
  });

  test('does not replace a damaged key', () => {
    const fixture = createTestMesh([]);
    fixture.mesh.getNode('doer');
    fixture.restart(() => writeFileSync(join(getNodeDirectory(fixture, 'seat-doer'), 'identity.json'), '{"node'));
    expect(() => fixture.mesh.getNode('doer')).toThrow(/damaged/);
  });

  test('stores a signed remix of each block that its own anchors admit', () => {
    const fixture = createTestMesh([]);
    const sendBlock = (recipient, block) =>
      fixture.mesh.getNode(recipient).receive(block, fixture.mesh.getNode('doer').identity.publicKey);
    const intents = ['index the orders table in Postgres', 'backfill a nullable column', 'paint the shed'];
    const [first, related, unrelated] = intents.map((focus) => fixture.buildBlock({ focus }));
    sendBlock('operator', first);
    fixture.restart();
    for (const block of [first, related, unrelated]) sendBlock('operator', block);
    sendBlock('critic', unrelated);
    fixture.restart();
    const listRemixSources = (name) =>
      readStoredBlocks(fixture, `seat-${name}`).flatMap(
        (block) => verifyBlock(block, fixture.mesh.getNode(name).identity.publicKey).metadata.lineage.parents,
      );
    expect(listRemixSources('operator')).toEqual([first.metadata.key, related.metadata.key]);
    expect(listRemixSources('critic')).toEqual([unrelated.metadata.key]);
  });

  test('logs each invalid block and continues with the next', async () => {
    const fixture = createTestMesh([]);
    const critic = fixture.mesh.getNode('critic');
    critic.receive(null, '');
    critic.receive(fixture.buildBlock(), critic.identity.publicKey);
    critic.receive(fixture.buildBlock(), fixture.mesh.getNode('doer').identity.publicKey);
    await vi.waitFor(() => expect(fixture.logEntries).toHaveLength(2), 20_000);
    expect(readStoredBlocks(fixture, 'seat-critic')).toHaveLength(1);
  });

  test('rejects an unrelated block until its anchors have decayed', () => {
    const createAnchor = (feature, ageMs) => ({ vectors: { focus: new Map([[feature, 1]]) }, ageMs });
    const getDecision = (ageMs) =>
      evaluateAdmission(createAnchor('a', 0), [createAnchor('b', ageMs)], { ...BASELINE_POLICY, weights: { focus: 1 } })
        .decision;
    expect([0, 10 * 3_600_000].map(getDecision)).toEqual(['rejected', 'aligned']);
  });
});

describe('a standing room', () => {
  const INTENT = 'Write the migration plan for the orders table';
  const SIMILAR_INTENT = 'write a migration plan for the users table';
  const listLessonMissions = (fixture, intent) => fixture.routeOffer(intent).lessons.map(({ mission }) => mission);

  test('returns an upheld objection only for a similar intent, also after a restart', () => {
    const fixture = createTestMesh();
    fixture.addLesson('database', 'mission-1', INTENT, 'It had no rollback step.', 'upheld');
    fixture.restart();
    expect(fixture.routeOffer(SIMILAR_INTENT)).toMatchObject({
      room: 'database',
      lessons: [{ text: 'It had no rollback step.', mission: 'mission-1', consequence: 'upheld' }],
    });
    expect(fixture.routeOffer('Tune autovacuum on the Postgres replica')).toMatchObject({
      room: 'database',
      lessons: [],
    });
    expect(fixture.routeOffer('Write a haiku about autumn')).toMatchObject({ room: null, lessons: [] });
    expect(fixture.mesh.rooms.findLessons('billing', { intent: SIMILAR_INTENT, criteria: '' })).toEqual([]);
  });

  test('stores a lesson as a signed remix of its source block', () => {
    const fixture = createTestMesh();
    const source = fixture.addLesson('database', 'mission-1', INTENT, 'It had no rollback step.', 'upheld');
    fixture.restart();
    const [storedBlock] = readStoredBlocks(fixture, 'room-database');
    const { publicKey } = fixture.mesh.rooms.open(LABELLED_ROOM_DATA.rooms[0]);
    expect(verifyBlock(storedBlock, publicKey).metadata.lineage.parents).toEqual([source.metadata.key]);
  });

  test.each([
    ['Draft a mutual NDA for Globex', 'Draft an NDA for the Initech talks', 'Review the liability cap in the MSA'],
    ['Reconcile the March bank statement', 'reconcile our bank statements for April', 'Accrue the contractor invoices'],
  ])(
    'returns the lesson of "%s" for a similar intent, but not for another in its field',
    (lessonIntent, similarIntent, otherIntent) => {
      const fixture = createTestMesh([
        { name: 'office', charter: 'Contracts, legal review, bookkeeping and the month-end close.' },
      ]);
      fixture.addLesson('office', 'mission-1', lessonIntent, 'It used the wrong dates.', 'upheld');
      expect(listLessonMissions(fixture, similarIntent)).toEqual(['mission-1']);
      expect(fixture.routeOffer(otherIntent)).toMatchObject({ room: 'office', lessons: [] });
    },
  );

  test('returns at most four truncated lessons, with an upheld objection first', () => {
    const fixture = createTestMesh();
    for (let index = 0; index < 12; index++)
      if (index === 6) fixture.addLesson('database', 'mission-6', INTENT, 'No rollback. '.repeat(999), 'upheld');
      else
        fixture.addLesson('database', `mission-${index}`, index < 6 ? INTENT : SIMILAR_INTENT, `Wrote plan ${index}.`);
    const { lessons } = fixture.routeOffer(SIMILAR_INTENT);
    expect(lessons.map(({ consequence }) => consequence)).toEqual(['upheld', 'matched', 'matched', 'matched']);
    expect(lessons[0].text.length).toBeLessThan(900);
  });

  test('stores, retracts and replaces one lesson per mission', () => {
    const fixture = createTestMesh();
    for (const mission of ['mission-1', 'mission-2', 'mission-1'])
      fixture.addLesson('database', mission, INTENT, 'Done.');
    expect(fixture.mesh.rooms.describeLessons('database', 1)).toMatchObject({
      lessonCount: 2,
      lessons: [{ mission: 'mission-2' }],
    });
    expect(listLessonMissions(fixture, INTENT)).toHaveLength(1);
    fixture.mesh.rooms.retractLesson('database', 'mission-2');
    expect(listLessonMissions(fixture, INTENT)).toEqual(['mission-1']);
    fixture.addLesson('database', 'mission-1', INTENT, 'It dropped rows.', 'upheld');
    fixture.restart();
    expect(fixture.routeOffer(INTENT).lessons).toEqual([
      { mission: 'mission-1', text: 'It dropped rows.', consequence: 'upheld' },
    ]);
  });

  test('stores no lesson for a placement or for a match outside its charter', () => {
    const fixture = createTestMesh();
    fixture.routeOffer(INTENT);
    fixture.addLesson('database', 'mission-1', 'Write a haiku about autumn', 'Done.');
    expect(fixture.mesh.rooms.describeLessons('database', 9).lessonCount).toBe(0);
  });

  test('recovers from a truncated write-ahead log', () => {
    const fixture = createTestMesh();
    fixture.addLesson('database', 'mission-1', INTENT, 'First.');
    fixture.addLesson('database', 'mission-2', INTENT, 'Second.');
    const crashed = createTestMesh([]);
    cpSync(fixture.participants, crashed.participants, { recursive: true });
    const journal = join(getNodeDirectory(crashed, 'room-database'), 'memory.db-wal');
    truncateSync(journal, statSync(journal).size - 100);
    crashed.mesh.rooms.open(LABELLED_ROOM_DATA.rooms[0]);
    crashed.addLesson('database', 'mission-3', INTENT, 'Third.');
    expect(listLessonMissions(crashed, INTENT).sort()).toEqual(['mission-1', 'mission-3']);
  });

  test('with a corrupt store does not affect other rooms', () => {
    const fixture = createTestMesh();
    writeFileSync(join(getNodeDirectory(fixture, 'room-billing'), 'memory.db'), 'not a database'.repeat(99));
    expect(fixture.routeOffer(INTENT).room).toBe('database');
    expect(fixture.logEntries).toMatchObject([{ node: 'room-billing' }]);
  });

  test('makes the same decisions a year later', () => {
    const fixture = createTestMesh();
    fixture.addLesson('database', 'mission-1', INTENT, 'Done.');
    vi.setSystemTime(Date.now() + 365 * 86_400_000);
    onTestFinished(() => {
      vi.useRealTimers();
    });
    expect(fixture.routeOffer(INTENT).asked[0]).toEqual({
      room: 'database',
      admitted: true,
      why: expect.stringMatching(/^familiar.*mission-1/),
    });
    expect(fixture.routeOffer('paint the shed').room).toBeNull();
  });

  test('evicts its oldest match before any ruling when full', () => {
    const index = new LessonIndex(lexicalEncoder);
    for (const [createAnchor, consequence] of ['upheld', 'matched', 'matched'].entries())
      index.set({ mission: `mission-${createAnchor}`, consequence, ask: INTENT, text: '', at: createAnchor });
    expect(index.getEvictionCandidate().mission).toBe('mission-1');
  });

  test.each([
    ['Billing', 'Invoices', 'bad-room-name'],
    ['../x', 'Invoices', 'bad-room-name'],
    ['default', 'Invoices', 'bad-room-name'],
    ['mission-3f9a1c', 'Invoices', 'bad-room-name'],
    ['misc', 'Anything that we want to do', 'bad-charter'],
    ['long', 'invoices '.repeat(500), 'bad-charter'],
    ['database', 'Invoices', 'duplicate-room'],
  ])('named %s is rejected without creating a directory', (name, charter, code) => {
    const fixture = createTestMesh([LABELLED_ROOM_DATA.rooms[0]]);
    expect(() => fixture.mesh.rooms.open({ name, charter })).toThrow(expect.objectContaining({ code }));
    expect(readdirSync(getNodeDirectory(fixture, ''))).toEqual(['room-database']);
    expect(fixture.routeOffer(INTENT).room).toBe('database');
  });
});

describe('placement', () => {
  test('is not affected by checks, directories or letter case', () => {
    const fixture = createTestMesh();
    const checks = '\r\n- check: contains /srv/stripe/invoices/refund.md VAT billing'.repeat(200);
    const { asked } = fixture.routeOffer('Backfill the nullable column in plan.md');
    expect(
      fixture.routeOffer(`BACKFILL the nullable column in /srv/stripe/invoices/plan.md${checks}`, checks).asked,
    ).toEqual(asked);
    expect(asked[0]).toMatchObject({ room: 'database', admitted: true });
    expect(fixture.routeOffer(checks).room).toBeNull();
  });

  test('reports the ambiguity and selects no room if two fit equally', () => {
    const fixture = createTestMesh(['a', 'b'].map((name) => ({ name, charter: 'Invoices and refunds' })));
    const { room, asked } = fixture.routeOffer('Refund an invoice');
    expect(room).toBeNull();
    expect(asked.map(({ why }) => why.includes('another room fits'))).toEqual([true, true]);
  });

  test('is not affected by incidental words in a long offer', () => {
    const fixture = createTestMesh();
    const genericText = `Keep the public API the same for this version, since downstream crates depend on it, and do the work on a
      branch. The build must stay warning-free. Each lexeme should keep its line and column so that error messages hold.
      When finished, describe the approach in the commit message and give an example of the numbers.`;
    expect(
      fixture.routeOffer(`The tokenizer allocates a string for each lexeme: return slices. ${genericText}`).room,
    ).toBeNull();
    expect(
      fixture.routeOffer(`Annual plans get a whole invoice, not a prorated one: refund them. ${genericText}`).room,
    ).toBe('billing');
  });

  test('follows the first sentence if the rest is generic', () => {
    const genericText = 'Add tests, keep the existing ones passing, and update the docs if needed.';
    const fixture = createTestMesh();
    expect(fixture.routeOffer(`Refund the duplicate charges. ${genericText}`).room).toBe('billing');
    expect(fixture.routeOffer(`Implement pathfinding for the enemy units. ${genericText}`).room).toBeNull();
  });

  test('matches text in a script without spaces', () => {
    const fixture = createTestMesh([{ name: 'db', charter: '数据库迁移和索引' }]);
    expect(['为订单表写数据库迁移', '写一首秋天的诗'].map((intent) => fixture.routeOffer(intent).room)).toEqual([
      'db',
      null,
    ]);
  });

  test('matches a room by its name', () => {
    const fixture = createTestMesh([{ name: 'legal', charter: 'Whatever Dana would otherwise read first.' }]);
    expect(fixture.routeOffer('Redline the indemnity clause in the NDA').room).toBe('legal');
  });

  test('matches the words of a charter for a subject that is not in the lexicon', () => {
    const fixture = createTestMesh([
      ...LABELLED_ROOM_DATA.rooms,
      { name: 'bees', charter: 'Hives, honey, queens and swarms.' },
    ]);
    expect(fixture.routeOffer('Weigh the honey from each hive').room).toBe('bees');
  });

  test('meets its accuracy thresholds on the model-labelled tuning sets', () => {
    const score = scoreSets(tuningSets);
    expect(score.right / score.offers).toBeGreaterThan(0.87);
    expect(score.wrongRoom / score.offers).toBeLessThan(0.015);
  });
});

describe('the lexicon', () => {
  const { fields, families } = readLexiconData();

  test('encodes every entry as evidence for its field', () => {
    const unmatchedEntries = Object.entries(fields).flatMap(([field, tiers]) => {
      // One `loose` word is below the noise threshold, so each entry is paired with a `sure` word of another field.
      const sureWord = field === 'database' ? 'nda' : 'sql';
      const entries = Object.values(tiers).flat();
      return entries.filter((entry) => !lexicalEncoder.encodeSubject(`${entry} ${sureWord}`).has(`#${field}`));
    });
    expect(unmatchedEntries).toEqual([]);
  });

  test('lists only existing fields in its families', () => {
    expect(
      Object.values(families)
        .flat()
        .filter((field) => !(field in fields)),
    ).toEqual([]);
  });
});
