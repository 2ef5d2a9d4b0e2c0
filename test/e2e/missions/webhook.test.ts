import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildMessageScript, buildScriptedOffer, buildVerdictScript, waitUntil } from '../../helpers/service/xmesh.ts';

const notifications = [];
/** Response statuses for the next requests; 200 when empty. Null sends no response. */
const queuedStatuses = [];
const server = createServer(async (request, response) => {
  const status = queuedStatuses.length > 0 ? queuedStatuses.shift() : 200;
  notifications.push({ status, type: request.headers['content-type'], ...(await json(request)) });
  if (status) response.writeHead(status).end();
});

let xmesh;
beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  xmesh = await startContractCheckedXmesh({
    XMESH_NOTIFY_URL: `http://127.0.0.1:${server.address().port}/hook-secret`,
  });
});
afterAll(async () => {
  await xmesh?.remove();
  server.close().closeAllConnections();
});

const findNotifications = (text) => notifications.filter((message) => message.text.includes(text));
const waitForDelivery = (text) => waitUntil(() => findNotifications(text).find(({ status }) => status === 200), text);
const runBlockedMission = (capability) =>
  xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: buildMessageScript({ type: 'blocked', capability }) }));

test('notifies once for each of a page with breaks, a late break, a root cause, a card and a budget trip, and for nothing else', async () => {
  const startIndex = notifications.length;
  const { key } = await xmesh.settleMission((await xmesh.runMissionUntilReviewed()).key);
  const objected = await xmesh.settleMission(
    (await xmesh.runMissionUntilReviewed(buildScriptedOffer({ critic: buildVerdictScript('object') }))).key,
  );
  await xmesh.postRuling(objected.key, 'dismissed');
  await xmesh.postRuling(key, 'dismissed');
  await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: 'exit 3' }));
  await runBlockedMission('network');
  const { passcode: token } = await xmesh.post('/api/credentials', { name: 'limited', role: 'agent', budgetUsd: 1e-6 });
  await xmesh.runMissionUntilReviewed(buildScriptedOffer(), { token });
  await xmesh.createOffer(buildScriptedOffer(), { token });
  await waitForDelivery('limited');
  expect(notifications.slice(startIndex).map(({ text }) => /: (\w+ \w+)/.exec(text)[1])).toEqual([
    'End of',
    'Late break',
    'Root cause',
    'Approval card',
    'Budget tripped',
  ]);
});

test("escapes Slack markup in an agent's text", async () => {
  const { key } = await runBlockedMission('<!channel> & <http://x|y>');
  expect(await waitForDelivery(key)).toMatchObject({
    type: 'application/json',
    text: expect.stringContaining('&lt;!channel&gt; &amp; &lt;http://x|y&gt;'),
    mrkdwn: false,
  });
});

describe('a failed delivery', () => {
  let rejected;
  let retried;
  const listStatuses = ({ key }) => findNotifications(key).map(({ status }) => status);
  beforeAll(async () => {
    queuedStatuses.push(404, 503, 429);
    rejected = await runBlockedMission('network');
    retried = await runBlockedMission('network');
    await waitForDelivery(retried.key);
  });

  test('is not retried after status 404', () => {
    expect(listStatuses(rejected)).toEqual([404]);
  });

  test('is retried after status 503 or 429', () => {
    expect(listStatuses(retried)).toEqual([503, 429, 200]);
  });

  test("does not log the URL's path", () => {
    expect(xmesh.getLog()).not.toContain('hook-secret');
  });
});

test('an unresponsive receiver blocks neither settlement nor shutdown, and is notified after a restart', async () => {
  queuedStatuses.push(...Array(20).fill(null));
  const { key } = await runBlockedMission('network');
  await waitUntil(() => findNotifications(key).length > 0);
  expect((await xmesh.settleMission((await xmesh.runMissionUntilReviewed()).key)).authority).toBe(1);
  expect(await xmesh.stop()).toBe(0);
  queuedStatuses.length = 0;
  await xmesh.start();
  await waitForDelivery(key);
});
