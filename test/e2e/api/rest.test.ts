import { mkdirSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { routes } from '../../../src/contract/routes.ts';
import { startContractCheckedXmesh } from '../../helpers/service/contract-checked-xmesh.ts';
import { buildScriptedOffer, SCRIPTED_MIND_SETTINGS, spawnXmesh } from '../../helpers/service/xmesh.ts';

let xmesh;
/** Another team on the same host, with no agent installed. */
let otherTeam;
let agent;
beforeAll(async () => {
  const noMinds = Object.fromEntries(Object.keys(SCRIPTED_MIND_SETTINGS).map((name) => [name, undefined]));
  [xmesh, otherTeam] = await Promise.all([startContractCheckedXmesh(), startContractCheckedXmesh(noMinds)]);
  agent = { token: xmesh.agentPasscode };
});
afterAll(() => Promise.all([xmesh?.remove(), otherTeam?.remove()]));

const UNKNOWN_KEY = 'mission-000000';
const buildRoutePath = ({ path }, id = UNKNOWN_KEY) => path.replace(/:\w+/, id);
const fetchRaw = (path, headers = {}, init = {}) =>
  fetch(xmesh.url + path, { headers: { 'x-mesh-token': xmesh.passcode, ...headers }, ...init });
const buildOffer = (fields) => ({ intent: 'Work', ...fields });
const withIdempotencyKey = (key, options = {}) => ({ ...options, headers: { 'idempotency-key': key } });

describe('bad input', () => {
  const listMissionsAndDispatches = async () => ({
    keys: (await xmesh.get('/api/commissions')).commissions.map(({ key }) => key),
    dispatchCount: (await xmesh.get('/api/dispatches')).dispatches.length,
  });
  // No refused request may create a mission or run an agent.
  beforeEach(async () => {
    const initialState = await listMissionsAndDispatches();
    return async () => expect(await listMissionsAndDispatches()).toEqual(initialState);
  });

  test.for([
    ['no body', '', 'bad-body', '`intent`: it is required'],
    ['a form', 'intent=work', 'bad-json', 'not valid JSON'],
    ['null', 'null', 'bad-body', 'expected object'],
    ['deep nesting', `${'['.repeat(200_000)}${']'.repeat(200_000)}`, 'bad-body', 'expected object'],
    ['a blank intent', buildOffer({ intent: ' \r\n' }), 'bad-body', 'say what is to be done'],
    ['a misspelt field', buildOffer({ critera: 'x' }), 'bad-body', 'critera'],
    ['criteria that are a number', buildOffer({ criteria: 3 }), 'bad-body', 'criteria'],
    ['a negative maxUsd', buildOffer({ maxUsd: -1 }), 'bad-body', 'maxUsd'],
    ['an excessive maxUsd', buildOffer({ maxUsd: 1e308 }), 'bad-body', 'maxUsd'],
    ['six revisions', buildOffer({ revisions: 6 }), 'bad-body', 'revisions'],
    ['an unknown isolation', buildOffer({ isolation: 'docker' }), 'bad-body', 'isolation'],
    ['a worktree of no repository', buildOffer({ isolation: 'worktree' }), 'bad-isolation', 'no git repository'],
    ['an unknown predecessor', buildOffer({ after: UNKNOWN_KEY }), 'bad-after', UNKNOWN_KEY],
    ['a protected path outside the workspace', buildOffer({ protect: ['../x'] }), 'bad-protect', '../x'],
    [
      'a glob with too many wildcards',
      buildOffer({ protect: [`${'*a'.repeat(12)}b`] }),
      'bad-protect',
      'has 12 wildcards',
    ],
    ['a relative workspace', buildOffer({ workspace: 'here' }), 'bad-workspace', 'absolute'],
    ['a NUL in the workspace', buildOffer({ workspace: '/a\0b' }), 'bad-workspace', 'absolute'],
    [
      'an overlong workspace path',
      buildOffer({ workspace: `/${'a'.repeat(9000)}` }),
      'bad-workspace',
      'not a directory',
    ],
    ['a workspace that contains the state directory', buildOffer({ workspace: '/' }), 'bad-workspace', 'state'],
    ['an unknown check', buildOffer({ criteria: 'CHECK: matches a b' }), undefined, 'CHECK: matches a b'],
    ['an empty needle', buildOffer({ criteria: 'CHECK: contains a.txt ""' }), undefined, 'contains a.txt'],
    ['a count of 0', buildOffer({ criteria: 'CHECK: contains-at-least a 0 b' }), undefined, 'a 0 b'],
    ['a check outside the workspace', buildOffer({ criteria: 'CHECK: file ../x' }), undefined, 'outside'],
    ['an absolute check with no workspace', buildOffer({ criteria: 'CHECK: file /srv/x' }), 'check-path', '/srv/x'],
    ['a NUL in a check', buildOffer({ criteria: 'CHECK: run a\0b' }), undefined, 'CHECK'],
    [
      '201 checks',
      buildOffer({ criteria: Array.from({ length: 201 }, (_, index) => `CHECK: file f${index}`) }),
      undefined,
      '200',
    ],
  ])('%s is refused with its cause and a hint', async ([, body, code, cause]) => {
    const { status, body: response } = await xmesh.request('POST', '/api/worlds', body);
    expect([status, response.error]).toEqual([
      400,
      { code: code ?? expect.any(String), message: expect.stringContaining(cause), hint: expect.any(String) },
    ]);
  });

  test('refuses a body over 1 MiB', async () => {
    expect(await xmesh.postExpectingError('/api/worlds', buildOffer({ criteria: 'x'.repeat(2 ** 20) }))).toBe(
      '413 too-large',
    );
  });

  test('refuses a body that is not UTF-8', async () => {
    const latin1Body = Buffer.from('{"intent": "café"}', 'latin1');
    expect((await fetchRaw('/api/worlds', {}, { method: 'POST', body: latin1Body })).status).toBe(400);
  });

  test('refuses a workspace that is a file, a link to the state directory, or missing', async () => {
    const directory = xmesh.createWorkspace();
    writeFileSync(join(directory, 'file'), '');
    symlinkSync(xmesh.stateDirectory, join(directory, 'link'));
    for (const name of ['file', 'link', 'missing']) {
      expect(await xmesh.postExpectingError('/api/worlds', buildOffer({ workspace: join(directory, name) }))).toBe(
        '400 bad-workspace',
      );
    }
  });

  test("refuses a workspace or a check path in the user's .ssh directory", async () => {
    const { home } = xmesh.home;
    mkdirSync(join(home, '.ssh'));
    for (const fields of [{ workspace: join(home, '.ssh') }, { workspace: home, criteria: 'CHECK: file .ssh/id_rsa' }])
      expect(await xmesh.postExpectingError('/api/worlds', buildOffer(fields))).toBe('400 secret-path');
  });

  test('every route refuses a malformed id or body', async () => {
    for (const route of Object.values(routes)) {
      const attempts = [];
      if (route.path.includes(':'))
        for (const id of [UNKNOWN_KEY, '%00', '%ff', "'%20OR%201=1--", 'page-99999999999', '__proto__'])
          attempts.push([buildRoutePath(route, id)]);
      if (route.method === 'POST')
        for (const body of ['[]', '7', '{', '{"x":1}']) attempts.push([buildRoutePath(route), body]);
      for (const [path, body] of attempts)
        expect((await xmesh.request(route.method, path, body)).status, `${path} ${body}`).toBeGreaterThanOrEqual(400);
    }
  });

  test('refuses a malformed query', async () => {
    for (const query of ['limit=0', 'limit=1001', 'limit=x', 'limit=1&limit=2', 'cursor=x', 'status=lost'])
      expect((await xmesh.request('GET', `/api/commissions?${query}`)).body.error.code).toBe('bad-query');
    expect((await xmesh.request('GET', '/api/dispatches?task=%00')).status).toBe(400);
  });

  test('refuses an unsupported method', async () => {
    expect((await xmesh.request('PUT', '/api/worlds')).body.error.code).toBe('no-such-route');
  });
});

test('accepts an offer with a BOM, CRLF, list markers, control characters and any content type', async () => {
  const offer = {
    ...buildScriptedOffer({ intent: 'Odd \0 \ud800 text' }),
    criteria: ['- check: Contains plan.md ROLLBACK\r\n'],
  };
  const headers = { 'content-type': 'text/plain; charset=ISO-8859-1' };
  const { key, warnings } = await xmesh.post('/api/worlds', `\uFEFF${JSON.stringify(offer)}`, { headers });
  expect([warnings, (await xmesh.waitForReview(key.toUpperCase())).provisional.outcome]).toEqual([[], 'matched']);
});

test('warns that an offer with no checks will be a break', async () => {
  expect((await xmesh.post('/api/commissions/preview', buildOffer())).warnings).toEqual([
    expect.stringContaining('a break'),
  ]);
});

test('a replay is refused when its workspace is gone', async () => {
  const { key, workspace } = await xmesh.runMissionUntilReviewed(
    buildScriptedOffer({ workspace: xmesh.createWorkspace() }),
  );
  rmSync(workspace, { recursive: true });
  expect(await xmesh.postMissionActionExpectingError(key, 'replay')).toBe('400 bad-workspace');
  expect((await xmesh.replayUntilReviewed(key, { workspace: xmesh.createWorkspace() })).provisional.outcome).toBe(
    'matched',
  );
});

describe('authorization', () => {
  test('each route requires its documented role', async () => {
    const { token: session, role } = await xmesh.post('/api/session', { passcode: xmesh.passcode, agent: 'scout' });
    expect(role).toBe('agent');
    const extraRoutes = ['/api/stream', '/api/openapi.json', '/metrics'].map((path) => ({ method: 'GET', path }));
    const agentRoutes = [];
    for (const route of [...Object.values(routes), ...extraRoutes]) {
      const getStatus = async (token) =>
        (await xmesh.request(route.method, buildRoutePath(route), undefined, { token })).status;
      expect((await getStatus('')) === 401).toBe(route !== routes.health && route !== routes.openSession);
      if (route.method === 'GET' || route === routes.revokeSession) continue;
      const [byPasscode, bySession] = [await getStatus(agent.token), await getStatus(session)];
      expect(bySession).toBe(byPasscode);
      if (byPasscode !== 403) agentRoutes.push(route.path.split('/').at(-1));
    }
    expect(agentRoutes.join(' ')).toBe('session commissions worlds preview deep replay abandon');
  });

  test('an agent cannot list credentials', async () => {
    expect((await xmesh.request('GET', '/api/credentials', undefined, agent)).status).toBe(403);
  });

  test('passcode files have mode 0600', async () => {
    for (const name of ['passcode', 'agent-passcode'])
      expect(statSync(join(xmesh.stateDirectory, name)).mode & 0o777).toBe(0o600);
  });

  test('a session is a valid bearer token only with unmodified claims', async () => {
    const { token } = await xmesh.post('/api/session', { passcode: `${agent.token}\n` });
    const getStatus = async (bearer) =>
      (await fetch(`${xmesh.url}/api/desk`, { headers: { authorization: `Bearer ${bearer}` } })).status;
    const [signature, claims] = token.split('.');
    const escalatedClaims = Buffer.from(claims, 'base64url').toString().replace('"role":"agent"', '"role":"operator"');
    expect([
      await getStatus(token),
      await getStatus(`${signature}.${Buffer.from(escalatedClaims).toString('base64url')}`),
    ]).toEqual([200, 401]);
  });

  test("an agent's credential determines a mission's trigger and owner", async () => {
    const other = { token: (await xmesh.post('/api/credentials', { name: 'Other', role: 'agent' })).passcode };
    const agentMission = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ trigger: 'human', by: 'operator', capabilities: ['network'] }),
      other,
    );
    expect(agentMission).toMatchObject({ trigger: 'agent', by: 'other', capabilities: [] });
    for (const action of ['replay', 'abandon'])
      expect(await xmesh.postMissionActionExpectingError(agentMission.key, action, {}, agent)).toBe('403 not-yours');
    const replay = await xmesh.replayUntilReviewed(agentMission.key, {}, other);
    expect((await xmesh.get('/api/commissions?by=other')).commissions.map(({ key }) => key)).toEqual([
      replay.key,
      agentMission.key,
    ]);
  });

  test('refuses a duplicate credential name', async () => {
    await xmesh.post('/api/credentials', { name: 'taken', role: 'operator' });
    for (const name of ['taken', 'operator'])
      expect(await xmesh.postExpectingError('/api/credentials', { name, role: 'agent' })).toBe('409 duplicate');
  });

  test('a passcode is neither listed nor logged', async () => {
    const { passcode } = await xmesh.post('/api/credentials', { name: 'unlisted', role: 'operator' });
    expect(JSON.stringify(await xmesh.get('/api/credentials')) + xmesh.getLog()).not.toContain(passcode);
  });

  test('a login code is valid once, and only until its credential is revoked with its sessions', async () => {
    const { passcode } = await xmesh.post('/api/credentials', { name: 'ada', role: 'operator' });
    const createLoginCode = async () =>
      (await xmesh.post('/api/session/link', {}, { token: passcode })).url.split('=')[1];
    const redeemedCode = await createLoginCode();
    const unredeemedCode = await createLoginCode();
    const { token } = await xmesh.post('/api/session', { passcode: redeemedCode });
    expect(await xmesh.postExpectingError('/api/session', { passcode: redeemedCode })).toBe('401 refused');
    expect(await xmesh.runMissionUntilReviewed(buildScriptedOffer(), { token })).toMatchObject({
      trigger: 'human',
      by: 'ada',
    });

    await xmesh.request('DELETE', '/api/credentials/ada');
    for (const revokedToken of [passcode, token])
      expect(await xmesh.postExpectingError('/api/eod', {}, { token: revokedToken })).toBe('401 refused');
    expect(await xmesh.postExpectingError('/api/session', { passcode: unredeemedCode })).toBe('401 refused');
  });
});

describe('one deployment for each team', () => {
  test("another team's passcode is refused with this team's id, and never its path", async () => {
    const [ownStatus, otherStatus] = await Promise.all([xmesh, otherTeam].map(({ get }) => get('/api/desk')));
    const { status, body } = await xmesh.request('POST', '/api/session', { passcode: otherTeam.passcode });
    expect([status, body.team, body.error.hint]).toEqual([
      401,
      ownStatus.team,
      expect.stringContaining("another tenant's"),
    ]);
    expect(otherStatus.team).not.toBe(ownStatus.team);
    expect(JSON.stringify(body)).not.toContain(xmesh.home.root);
  });

  test("a team does not list another team's missions", async () => {
    const { commissions } = await otherTeam.get('/api/commissions');
    await xmesh.runMissionUntilReviewed();
    expect((await otherTeam.get('/api/commissions')).commissions.map(({ key }) => key)).toEqual(
      commissions.map(({ key }) => key),
    );
  });

  test('a second process on the same root exits without affecting the first', async () => {
    const { code, stderr } = await (await spawnXmesh([], xmesh.env)).closed;
    expect([code > 0, stderr]).toEqual([true, expect.stringMatching(/already/i)]);
    expect((await xmesh.runMissionUntilReviewed()).provisional.outcome).toBe('matched');
  });

  test('with no agent installed it starts, warns, and books no-mind', async () => {
    const { key, warnings } = await otherTeam.createOffer(buildScriptedOffer());
    expect(warnings).toEqual([expect.stringContaining('No agent is installed')]);
    expect(await otherTeam.waitForReview(key)).toMatchObject({ status: 'root-cause', cause: 'no-mind' });
  });

  test('a session survives a restart with XMESH_WORKSPACE, which is the default and the root of all workspaces', async () => {
    const workspaceRoot = otherTeam.createWorkspace();
    mkdirSync(`${workspaceRoot}-sibling`);
    const outside = await otherTeam.runMissionUntilReviewed(buildOffer({ workspace: `${workspaceRoot}-sibling` }));
    const session = await otherTeam.post('/api/session', { passcode: otherTeam.passcode });
    await otherTeam.restart('SIGTERM', { XMESH_WORKSPACE: workspaceRoot });
    onTestFinished(() => otherTeam.restart('SIGTERM', { XMESH_WORKSPACE: undefined }));
    expect((await otherTeam.createOffer(buildOffer(), session)).workspace).toBe(workspaceRoot);
    expect(await otherTeam.postExpectingError('/api/worlds', buildOffer({ workspace: outside.workspace }))).toBe(
      '400 bad-workspace',
    );
    expect(await otherTeam.postMissionActionExpectingError(outside.key, 'replay')).toBe('400 bad-workspace');
  });
});

test('concurrent and later requests with the same Idempotency-Key and caller get the first response', async () => {
  const postRepeatedly = async (path, body) => {
    const responses = await Promise.all([1, 2, 3, 4].map(() => xmesh.post(path, body, withIdempotencyKey('k'))));
    for (const response of [...responses, await xmesh.post(path, body, withIdempotencyKey('k'))])
      expect(response).toEqual(responses[0]);
    return responses[0];
  };
  const initialPageCount = (await xmesh.get('/api/eod')).pages.length;
  expect(await xmesh.postExpectingError('/api/commissions', {}, withIdempotencyKey('k'))).toBe('400 bad-body');
  const { key } = await postRepeatedly('/api/commissions', buildScriptedOffer({ intent: 'Only once' }));
  expect((await xmesh.post('/api/worlds', buildScriptedOffer(), withIdempotencyKey('k'))).key).toBe(key);
  expect((await xmesh.runMissionUntilReviewed(buildScriptedOffer(), withIdempotencyKey('k', agent))).key).not.toBe(key);
  await xmesh.waitForReview(key);
  await postRepeatedly('/api/eod');
  await postRepeatedly(`/api/lifecycle/${key}`, { verdict: 'dismissed' });
  expect(await xmesh.findQueuedBreak(key)).toMatchObject({ late: true });
  await xmesh.waitForReview((await postRepeatedly(`/api/commissions/${key}/replay`)).key);
  await postRepeatedly('/api/credentials', { name: 'twice', role: 'agent' });
  expect((await xmesh.get('/api/commissions?q=only+once')).commissions).toHaveLength(2);
  expect((await xmesh.get('/api/eod')).pages).toHaveLength(initialPageCount + 1);
});

test('lists are sorted newest first, and their cursors return each item once', async () => {
  await Promise.all([1, 2, 3].map(() => xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: ':' }))));
  const { id } = await xmesh.runEndOfDay();
  // Each list needs more than one page of 2 items.
  await xmesh.runEndOfDay();
  await xmesh.runEndOfDay();
  for (const name of ['one', 'two', 'three']) {
    await xmesh.post('/api/rooms', { name, charter: 'Bees, hives and honey.' });
    await xmesh.post('/api/credentials', { name, role: 'agent' });
  }
  const newest = (await xmesh.get('/api/rooms?limit=2')).rooms;
  expect(newest.map(({ name }) => name)).toEqual(['three', 'two']);
  const lists = {
    rooms: 'rooms',
    nodes: 'nodes',
    credentials: 'credentials',
    commissions: 'commissions',
    dispatches: 'dispatches',
    pages: 'eod',
    breaks: 'eod/breaks',
    lines: `eod/${id}/lines`,
  };
  for (const [field, path] of Object.entries(lists)) {
    const listedItems = [];
    for (let cursor = ''; cursor !== null; ) {
      const page = await xmesh.get(`/api/${path}?limit=2&cursor=${cursor}`);
      listedItems.push(...page[field]);
      cursor = page.next;
    }
    expect(listedItems.length).toBeGreaterThan(2);
    expect(listedItems).toEqual((await xmesh.get(`/api/${path}`))[field]);
    const times = listedItems.map((item) => item.offeredAt ?? item.at);
    expect(times).toEqual(times.toSorted().reverse());
  }
});

test('revoking each credential as it is listed skips none', async () => {
  for (const name of ['first', 'second', 'third']) await xmesh.post('/api/credentials', { name, role: 'agent' });
  for (let cursor = ''; cursor !== null; ) {
    const { credentials, next } = await xmesh.get(`/api/credentials?limit=2&cursor=${cursor}`);
    for (const { name } of credentials) await xmesh.request('DELETE', `/api/credentials/${name}`);
    cursor = next;
  }
  expect(await xmesh.get('/api/credentials')).toEqual({ credentials: [], next: null });
});

/** Reads the stream's messages up to and including the first that satisfies `isLast`. */
async function readStream(response, isLast) {
  const messages = [];
  let text = '';
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const parts = (text + chunk).split('\n\n');
    text = parts.pop();
    for (const [, id, type, data] of parts.map((part) => /^id: (.*)\nevent: (.*)\ndata: (.*)$/.exec(part) ?? [])) {
      if (id) messages.push({ id, type, ...JSON.parse(data) });
      if (id && isLast(messages.at(-1))) return messages;
    }
  }
  return messages;
}

test('the stream resumes after Last-Event-ID with no message lost or repeated', async () => {
  const isVerdict = ({ kind }) => kind === 'verdict';
  const stream = await fetchRaw('/api/stream');
  const { key } = await xmesh.createOffer(buildScriptedOffer({ doer: 'echo one; echo two' }));
  const live = await readStream(stream, isVerdict);
  expect(live[0]).toMatchObject({ type: 'event', kind: 'offer', mission: key });
  expect(live.filter(({ type }) => type === 'step').map(({ text }) => text)).toEqual(['one', 'two']);
  const resumeIndex = live.findIndex(({ type }) => type === 'step');
  const resumed = await readStream(await fetchRaw('/api/stream', { 'last-event-id': live[resumeIndex].id }), isVerdict);
  const toSortedIds = (messages) => messages.map(({ seq, n: stepIndex }) => `${seq} ${stepIndex}`).sort();
  expect(toSortedIds(resumed)).toEqual(toSortedIds(live.slice(resumeIndex + 1)));
  // The verdict that ended `live` may be another mission's, and a later test expects an idle stream.
  await xmesh.waitForReview(key);
});

test('the stream refuses a malformed Last-Event-ID', async () => {
  expect((await fetchRaw('/api/stream', { 'last-event-id': 'yesterday' })).status).toBe(400);
});

test('a stream ends when its credential is revoked', async () => {
  const { passcode } = await xmesh.post('/api/credentials', { name: 'watcher', role: 'agent' });
  const stream = await fetchRaw('/api/stream', { 'x-mesh-token': passcode });
  await xmesh.request('DELETE', '/api/credentials/watcher');
  expect(await readStream(stream, () => false)).toEqual([]);
});

test('OpenAPI describes every route', async () => {
  const { openapi, paths } = await xmesh.get('/api/openapi.json');
  expect(openapi).toBe('3.1.0');
  for (const { method, path, status } of Object.values(routes))
    expect(paths[path.replace(/:(\w+)/, '{$1}')][method.toLowerCase()].responses).toHaveProperty(String(status));
  const { schema } = paths['/api/worlds'].post.requestBody.content['application/json'];
  expect([schema.required, schema.properties.revisions.maximum]).toEqual([['intent'], 5]);
});

test('the metrics agree with the blotter', async () => {
  await xmesh.runMissionUntilReviewed();
  const metrics = await (await fetchRaw('/metrics')).text();
  const { commissions } = await xmesh.get('/api/commissions?status=delivered');
  expect(metrics).toContain(`xmesh_missions{status="delivered"} ${commissions.length}\n`);
  expect(metrics).not.toMatch(/^xmesh_budget\w+ /m);
  expect(metrics).toContain(`xmesh_breaks_queued ${(await xmesh.get('/api/eod/breaks')).breaks.length}\n`);
});
