// Scenarios that populate a fixture. Each drives a released xmesh over REST and returns the fixture's manifest.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildMessageScript, buildVerdictScript, waitUntil } from '../../helpers/service/xmesh.ts';
import { createDirtyCheckout } from './checkouts.ts';

/** Two doers and two critics block, so every later offer waits for a slot. */
export const SCENARIO_SETTINGS = { XMESH_MIND_SLOTS: '2', FIXTURE_WRITER: '1' };

/** Only the release that writes the fixture has FIXTURE_WRITER set. */
const buildRecordingOnlyScript = (script) => `if [ -n "$FIXTURE_WRITER" ]; then ${script}; fi`;
const BLOCK = 'sleep 3600';

const EDIT_EXISTING_FILES = 'echo mission >> app.txt; rm obsolete.txt; echo MODE=overwritten > .env';
const WRITE_RESULT = 'cat untracked.txt staged.txt node_modules/dependency/index.js > result.txt';
const FULL_WORK = `${EDIT_EXISTING_FILES}; ${WRITE_RESULT}`;
const REPORT_USAGE = `${buildMessageScript({ type: 'session', id: 'first' })}; ${buildMessageScript({ type: 'usage', usage: { usd: 0.25 } })}`;
/** The resumed doer does not repeat the edits, so they are delivered only if the upgrade keeps them. */
const INTERRUPTED_WORK = `${buildRecordingOnlyScript(`${EDIT_EXISTING_FILES}; ${REPORT_USAGE}; echo blocked; ${BLOCK}`)}; ${WRITE_RESULT}`;
const INTERRUPTED_REVIEW = `${buildRecordingOnlyScript(BLOCK)}; grep -q untracked result.txt && ${buildVerdictScript('approve')}`;
const OBJECTION = buildVerdictScript('object', 'The index locks the orders table: build it concurrently.');
const SUCCESSOR_WORK = 'cp result.txt successor.txt';
const ROOM = { name: 'database', charter: 'Schema changes, migrations and query tuning for our Postgres database.' };
const CRITERIA = 'CHECK: contains result.txt untracked\nCHECK: run grep -q mission app.txt';

export const buildIntent = (title, doer, critic = '') => `${title}\nDO: ${doer}${critic && `\nREVIEW: ${critic}`}`;

function createRecorder(xmesh, directory) {
  const missions = {};
  async function offerMission(name, { doer = FULL_WORK, critic, title = name, token, ...fields } = {}) {
    const predecessor = missions[fields.after];
    const workspace = fields.workspace ?? predecessor?.workspace ?? createDirtyCheckout(join(directory, 'work', name));
    const offer = { intent: buildIntent(title, doer, critic), criteria: CRITERIA, ...fields, workspace };
    const { key } = await xmesh.createOffer({ ...offer, after: predecessor?.key }, { token });
    missions[name] = { key, workspace };
    return key;
  }
  async function runMission(name, options) {
    return (await xmesh.waitForReview(await offerMission(name, options))).key;
  }
  async function replayMission(name, parentName, token) {
    const parent = missions[parentName];
    const changes = { intent: buildIntent(name, 'echo replay >> app.txt') };
    const { key } = await xmesh.post(`/api/commissions/${parent.key}/replay`, changes, { token });
    missions[name] = { key, workspace: parent.workspace };
    await xmesh.waitForReview(key);
  }
  return { missions, offerMission, runMission, replayMission };
}

async function recordSettledMissions(xmesh, { missions, runMission, replayMission }, token) {
  await runMission('matchedWorktree');
  await runMission('matchedInPlace', { isolation: 'none' });
  await runMission('breakToRule', { critic: OBJECTION });
  await runMission('breakToReplay', { critic: OBJECTION });
  await runMission('validatedWorktree', { critic: OBJECTION });
  await runMission('dismissedInPlace', { isolation: 'none', criteria: 'CHECK: contains result.txt absent' });
  await runMission('lateBreak');
  await runMission('roomLesson', { title: ROOM.charter, doer: 'echo index > index.sql', criteria: 'CHECK: run false' });
  await runMission('replayedParent', { critic: OBJECTION, token });
  await runMission('chainFirst');
  await runMission('protectedPath', { protect: ['app.{txt,md}'] });
  const blocked = buildMessageScript({ type: 'blocked', capability: 'network', reason: 'scripted' });
  const doer = `if [ -z "$XMESH_CAPABILITIES" ]; then ${blocked}; else ${FULL_WORK}; fi`;
  await runMission('openCard', { doer });
  await runMission('deniedCard', { doer });
  const { approvals } = await xmesh.get('/api/approvals');
  const card = approvals.find((approval) => JSON.stringify(approval).includes(missions.deniedCard.key));
  await xmesh.post(`/api/approvals/${card.id}`, { decision: 'denied' });
  await xmesh.post(`/api/commissions/${await runMission('merged')}/merge`);
  await xmesh.post(`/api/commissions/${await runMission('undone', { isolation: 'none' })}/undo`);
  await xmesh.post(
    `/api/commissions/${await runMission('unreviewed', { critic: buildVerdictScript('unable') })}/review`,
  );
  await xmesh.waitForReview(missions.unreviewed.key);
  await xmesh.waitForReview((await xmesh.post(`/api/commissions/${missions.protectedPath.key}/rca/deep`)).key);
  await xmesh.runEndOfDay();

  await xmesh.post(`/api/lifecycle/${missions.validatedWorktree.key}`, { verdict: 'validated', note: 'acceptable' });
  await xmesh.post(`/api/lifecycle/${missions.dismissedInPlace.key}`, { verdict: 'dismissed', note: 'upheld' });
  await xmesh.post(`/api/lifecycle/${missions.roomLesson.key}`, { verdict: 'dismissed', note: 'Add the index.' });
  await xmesh.post(`/api/lifecycle/${missions.lateBreak.key}`, { verdict: 'dismissed', note: 'wrong table' });
  await replayMission('replayChild', 'replayedParent', token);
  return xmesh.runEndOfDay();
}

async function recordOpenMissions(xmesh, { missions, offerMission, runMission }) {
  const waitForResponse = (path, isReady) => waitUntil(async () => isReady(await xmesh.get(path)), path);
  // The first mission exhausts this budget, so the next two are deferred.
  const { passcode: token } = await xmesh.post('/api/credentials', { name: 'limited', role: 'agent', budgetUsd: 0.1 });
  await runMission('unsettledWorktree', { token, doer: `${FULL_WORK}; ${REPORT_USAGE}` });
  await offerMission('deferred', { token });
  await xmesh.post(`/api/commissions/${await offerMission('released', { token })}/release`);
  await xmesh.waitForReview(missions.released.key);
  await runMission('unsettledInPlace', { isolation: 'none' });
  for (const [suffix, isolation] of Object.entries({ Worktree: 'worktree', InPlace: 'none' })) {
    const key = await offerMission(`inReview${suffix}`, { isolation, critic: INTERRUPTED_REVIEW });
    await waitForResponse(`/api/dispatches?task=${key}`, ({ dispatches }) => dispatches[0]?.role === 'critic');
  }
  for (const [suffix, isolation] of Object.entries({ Worktree: 'worktree', InPlace: 'none' })) {
    const key = await offerMission(`filling${suffix}`, { isolation, doer: INTERRUPTED_WORK });
    await waitForResponse(`/api/commissions/${key}/evidence`, ({ steps }) => steps.at(-1)?.text === 'blocked');
  }
  await offerMission('waitingInPlace', { isolation: 'none' });
  await offerMission('waitingWorktree');
  // The mission must still start from the content at the time of its offer.
  writeFileSync(join(missions.waitingWorktree.workspace, 'untracked.txt'), 'edited after the offer\n');
  const successor = { doer: SUCCESSOR_WORK, criteria: 'CHECK: contains successor.txt untracked' };
  await offerMission('afterSettled', { ...successor, after: 'chainFirst' });
  await offerMission('chainWaiting');
  await offerMission('afterWaiting', { ...successor, after: 'chainWaiting' });
  await xmesh.post(`/api/commissions/${await offerMission('withdrawn')}/abandon`, { reason: 'not needed' });
}

/** The responses that no later event changes, by path. */
async function recordResponses(xmesh, missions) {
  const { pages } = await xmesh.get('/api/eod');
  const paths = ['/api/credentials', ...pages.flatMap(({ id }) => [`/api/eod/${id}`, `/api/eod/${id}/lines`])];
  for (const { key } of Object.values(missions)) {
    const path = `/api/commissions/${key}`;
    const { settlement, changed, status } = await xmesh.getMission(key);
    if (settlement) paths.push(path, `${path}/blocks`);
    if (status === 'delivered' && changed.length > 0) paths.push(`${path}/diff`, `${path}/evidence`);
  }
  const responses = {};
  for (const path of paths) {
    // runUrl contains a port that changes at each start.
    responses[path] = { ...(await xmesh.get(path)), runUrl: undefined };
  }
  return responses;
}

async function recordTradingDay(xmesh, directory) {
  const recorder = createRecorder(xmesh, directory);
  const { missions } = recorder;
  const mintCredential = async (name) => (await xmesh.post('/api/credentials', { name, role: 'agent' })).passcode;
  const passcodes = { valid: await mintCredential('builder'), revoked: await mintCredential('retired') };
  await xmesh.request('DELETE', '/api/credentials/retired');
  await xmesh.post('/api/rooms', ROOM);
  const { checkpoint } = await recordSettledMissions(xmesh, recorder, passcodes.valid);
  await recordOpenMissions(xmesh, recorder);
  for (const mission of Object.values(missions)) {
    mission.events = (await xmesh.get(`/api/commissions/${mission.key}/events`)).events;
  }
  const { rooms } = await xmesh.get('/api/rooms');
  if (rooms[0].lessons.length === 0) throw new Error(`The room "${ROOM.name}" recorded no lesson.`);
  return { missions, passcodes, checkpoint, rooms, responses: await recordResponses(xmesh, missions) };
}

/** Format 1 accepts this glob, and then backtracks exponentially while it books the mission. */
async function recordExponentialGlob(xmesh, directory) {
  const { missions, offerMission } = createRecorder(xmesh, directory);
  const fileName = `${'a'.repeat(40)}c`;
  const protect = [`${'{a,a}'.repeat(40)}b`];
  await offerMission('exponentialGlob', { isolation: 'none', protect, doer: `${FULL_WORK}; touch ${fileName}` });
  await waitUntil(() => existsSync(join(missions.exponentialGlob.workspace, fileName)));
  const isUnresponsive = () =>
    fetch(`${xmesh.url}/api/health`, { signal: AbortSignal.timeout(5000) }).then(
      () => false,
      () => true,
    );
  await waitUntil(isUnresponsive);
  return { missions, fileName };
}

export const SCENARIOS = {
  stopped: { record: recordTradingDay, signal: 'SIGTERM' },
  killed: { record: recordTradingDay, signal: 'SIGKILL' },
  'exponential-glob': { record: recordExponentialGlob, signal: 'SIGKILL', onlyFormat: '1' },
};
