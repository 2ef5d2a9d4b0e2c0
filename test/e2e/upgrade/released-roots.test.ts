// The current build opens team roots that released commits wrote. Only REST, the CLI and the user's files are examined.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { spawnXmesh, startXmesh } from '../../helpers/service/xmesh.ts';
import { DIRTY_FILES, readWorkingFiles } from './checkouts.ts';
import { RELEASED_COMMITS, RESTORE_TIMEOUT_MS, restoreFixture } from './fixtures.ts';
import { buildIntent } from './scenarios.ts';

const { 'obsolete.txt': _deleted, ...KEPT_FILES } = DIRTY_FILES;
const RESULT = 'untracked\nstaged\ndependency\n';
/** A worktree's `.env` is ignored, so a merge leaves the user's own. */
const MERGED_FILES = { ...KEPT_FILES, 'app.txt': 'committed\nuncommitted\nmission\n', 'result.txt': RESULT };
const REPLAYED_FILES = { ...MERGED_FILES, 'app.txt': `${MERGED_FILES['app.txt']}replay\n` };

const IN_PLACE = ['unsettledInPlace', 'inReviewInPlace', 'fillingInPlace', 'waitingInPlace'];
const IN_WORKTREE = ['unsettledWorktree', 'inReviewWorktree', 'fillingWorktree', 'deferred', 'released'];

const FIXTURES = Object.keys(RELEASED_COMMITS).flatMap((format) => ['stopped', 'killed'].map((name) => [format, name]));

describe.each(FIXTURES)('a format %s root that was %s', (format, name) => {
  let fixture;
  let manifest;
  let xmesh;
  /** Observations from before any test changed the root. */
  const initial = { responses: {} };

  const getKey = (mission) => manifest.missions[mission].key;
  const readCheckout = (mission) => readWorkingFiles(manifest.missions[mission].workspace);
  const postAction = (mission, action, body = {}) => xmesh.post(`/api/commissions/${getKey(mission)}/${action}`, body);
  const getDeskStatus = async (token) => (await xmesh.request('GET', '/api/desk', undefined, { token })).status;

  async function verifyRoot(teamRoot) {
    const env = { HOME: fixture.directory, XMESH_TEAM_ROOT: teamRoot };
    const { stdout, stderr } = await (await spawnXmesh(['verify', '--json', '--checkpoint', manifest.checkpoint], env))
      .closed;
    return stdout ? JSON.parse(stdout) : { stderr };
  }

  beforeAll(async () => {
    fixture = await restoreFixture(format, name);
    manifest = fixture.manifest;
    initial.verification = await verifyRoot(fixture.teamRoot);
    xmesh = await startXmesh({ XMESH_TEAM_ROOT: fixture.teamRoot });
    for (const path of Object.keys(manifest.responses)) initial.responses[path] = await xmesh.get(path);
    await Promise.all(Object.values(manifest.missions).map(({ key }) => xmesh.waitForReview(key)));
    await xmesh.runEndOfDay();
    initial.breaks = (await xmesh.get('/api/eod/breaks')).breaks;
    initial.approvals = (await xmesh.get('/api/approvals')).approvals;
  }, RESTORE_TIMEOUT_MS);

  afterAll(async () => {
    await xmesh?.remove();
    fixture?.release();
  });

  test('verifies before its first start', () => {
    expect(initial.verification).toMatchObject({ intact: true, faults: [] });
  });

  test('verifies after its open missions have settled', async () => {
    expect(await verifyRoot(fixture.teamRoot)).toMatchObject({ intact: true, faults: [] });
  });

  test('returns the recorded missions, diffs, evidence, blocks, pages and credentials', () => {
    for (const [path, recorded] of Object.entries(manifest.responses)) {
      // doer.host is the current name of the host.
      const expected = recorded.doer ? { ...recorded, doer: { ...recorded.doer, host: expect.any(String) } } : recorded;
      expect(initial.responses[path], path).toMatchObject(expected);
    }
  });

  test('returns the recorded events of every mission', async () => {
    for (const { key, events: recordedEvents } of Object.values(manifest.missions)) {
      const { events } = await xmesh.get(`/api/commissions/${key}/events`);
      expect(events.slice(0, recordedEvents.length)).toMatchObject(recordedEvents);
    }
  });

  test('finds a mission by a word of its intent', async () => {
    expect((await xmesh.get('/api/commissions?q=lateBreak')).commissions).toMatchObject([{ key: getKey('lateBreak') }]);
  });

  test('queues exactly the unresolved breaks', () => {
    const expected = ['breakToRule', 'breakToReplay', 'lateBreak', 'protectedPath'].map(getKey);
    expect(initial.breaks.map(({ key }) => key).sort()).toEqual(expected.sort());
  });

  test('keeps the room and its lessons', async () => {
    expect((await xmesh.get('/api/rooms')).rooms).toMatchObject(manifest.rooms);
  });

  test('accepts the minted credential', async () => {
    expect(await getDeskStatus(manifest.passcodes.valid)).toBe(200);
  });

  test('refuses the revoked credential', async () => {
    expect(await getDeskStatus(manifest.passcodes.revoked)).toBe(401);
  });

  test('accepts the session token', async () => {
    expect(await getDeskStatus(manifest.sessionToken)).toBe(200);
  });

  test.each([...IN_PLACE, ...IN_WORKTREE, 'waitingWorktree'])('settles %s as a paid match', async (mission) => {
    expect(await xmesh.getMission(getKey(mission))).toMatchObject({
      changed: ['app.txt', 'obsolete.txt', 'result.txt'],
      settlement: { outcome: 'matched' },
      authority: 1,
    });
  });

  test('pays a break that is ruled validated', async () => {
    const ruled = await xmesh.post(`/api/lifecycle/${getKey('breakToRule')}`, { verdict: 'validated' });
    expect(ruled).toMatchObject({ authority: 1, queued: false });
  });

  test('replays the mission of an open approval card with the granted capability', async () => {
    const card = initial.approvals.find(({ key }) => key === getKey('openCard'));
    const { replay } = await xmesh.post(`/api/approvals/${card.id}`, { decision: 'granted' });
    expect(await xmesh.waitForReview(replay)).toMatchObject({
      capabilities: ['network'],
      provisional: { outcome: 'matched' },
    });
  });

  test.each(['matchedWorktree', 'validatedWorktree', ...IN_WORKTREE])('merges %s', async (mission) => {
    await postAction(mission, 'merge');
    expect(readCheckout(mission)).toEqual(MERGED_FILES);
  });

  test('starts a waiting mission from the checkout as it was at the offer', async () => {
    await postAction('waitingWorktree', 'merge');
    expect(readCheckout('waitingWorktree')).toEqual({ ...MERGED_FILES, 'untracked.txt': 'edited after the offer\n' });
  });

  test.each([
    ['chainFirst', 'afterSettled'],
    ['chainWaiting', 'afterWaiting'],
  ])('merges the chain of %s and %s', async (first, second) => {
    await postAction(first, 'merge');
    await postAction(second, 'merge');
    expect(readCheckout(second)).toEqual({ ...MERGED_FILES, 'successor.txt': RESULT });
  });

  test("merges a recorded replay together with its parent's changes", async () => {
    await postAction('replayChild', 'merge');
    expect(readCheckout('replayChild')).toEqual(REPLAYED_FILES);
  });

  test("merges a new replay together with its recorded parent's changes", async () => {
    const { key } = await postAction('breakToReplay', 'replay', {
      intent: buildIntent('Retry', 'echo replay >> app.txt'),
    });
    await xmesh.waitForReview(key);
    await xmesh.post(`/api/commissions/${key}/merge`);
    expect(readCheckout('breakToReplay')).toEqual(REPLAYED_FILES);
  });

  test.each(['matchedInPlace', 'dismissedInPlace', ...IN_PLACE])('undoes %s, including .env', async (mission) => {
    await postAction(mission, 'undo');
    expect(readCheckout(mission)).toEqual(DIRTY_FILES);
  });
});
