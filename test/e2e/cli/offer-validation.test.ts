import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectMcp } from '../../helpers/mcp-client.ts';
import { buildScriptedOffer, startXmesh } from '../../helpers/service/xmesh.ts';

// Validation of an offer on the built service, through REST, MCP and the CLI.

const SECRET = 'made-up-token-4f9c1e';
const AMBIGUOUS_LINE = 'Checks: run the tests first';
const PREVIEW_ROUTE = '/api/commissions/preview';

let xmesh;
beforeAll(async () => {
  xmesh = await startXmesh({ POSTGRES_PASSWORD: 'postgres', DEPLOY_TOKEN: SECRET });
}, 120_000);
afterAll(() => xmesh?.remove());

const buildOffer = (line, fields = {}) =>
  buildScriptedOffer({ criteria: `CHECK: contains plan.md ROLLBACK\n${line}`, ...fields });

async function openMcpClient(env = {}) {
  const client = await connectMcp({ ...xmesh.env, ...env });
  onTestFinished(client.close);
  return client;
}

function createRepository(config = {}) {
  const directory = xmesh.createWorkspace();
  const runGit = (...args) => execFileSync('git', args, { cwd: directory, env: xmesh.env });
  runGit('init', '--quiet');
  for (const entry of Object.entries(config)) runGit('config', ...entry);
  return directory;
}

function createHomeSubdirectory(homeDirectory = xmesh.env.HOME) {
  const directory = mkdtempSync(join(homeDirectory, 'project-'));
  return { directory, tildePath: `~/${basename(directory)}` };
}

describe('a misspelled clause', () => {
  test('is rejected at the offer', async () => {
    expect(await xmesh.request('POST', '/api/commissions', buildOffer('CHEK: run false'))).toMatchObject({
      status: 400,
      body: { error: { code: 'unreadable-check', message: expect.stringContaining('“CHECK: run false”') } },
    });
  });

  test.each([
    ['--criteria', 'CHEK: run false'],
    ['--check', 'check: something else'],
  ])('makes xmesh check %s %j exit 2', async (option, value) => {
    expect((await xmesh.runCli(['check', '--check', 'run true', option, value])).code).toBe(2);
  });
});

describe('an ambiguous line gets a warning', () => {
  const expectedWarning = expect.stringContaining(`“${AMBIGUOUS_LINE}” is not a clause`);

  test.each(['/api/commissions', PREVIEW_ROUTE])('from POST %s', async (route) => {
    expect((await xmesh.post(route, buildOffer(AMBIGUOUS_LINE))).warnings).toEqual([expectedWarning]);
  });

  test('from mesh_mission', async () => {
    const offer = buildOffer(AMBIGUOUS_LINE, { workspace: xmesh.createWorkspace() });
    expect((await (await openMcpClient()).tryCall('mesh_mission', offer)).text).toEqual(expectedWarning);
  });

  test.each(['offer', 'check'])('from xmesh %s', async (command) => {
    const result = await xmesh.runCli([command, AMBIGUOUS_LINE, '--check', 'run true'], {
      cwd: xmesh.createWorkspace(),
    });
    expect(result).toMatchObject({ code: 0, stderr: expectedWarning });
  });

  test('from xmesh replay', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(buildOffer(AMBIGUOUS_LINE, { doer: ':' }));
    expect((await xmesh.runCli(['replay', key])).stderr).toEqual(expectedWarning);
  });
});

describe('with POSTGRES_PASSWORD=postgres', () => {
  test('not-contains is graded against the word', async () => {
    const mission = await xmesh.runMissionUntilReviewed(
      buildOffer('CHECK: not-contains c.yml postgres', { doer: 'echo postgres > c.yml' }),
    );
    expect(mission.checks[1]).toMatchObject({ needle: 'postgres', passed: false });
  });

  test('the doer is given the word', async () => {
    const offer = {
      intent: 'Use the postgres driver',
      doer: 'echo "$brief" > brief',
      workspace: xmesh.createWorkspace(),
    };
    await xmesh.runMissionUntilReviewed(buildScriptedOffer(offer));
    expect(readFileSync(join(offer.workspace, 'brief'), 'utf8')).toContain('Use the postgres driver');
  });
});

describe.each([
  ['intent', `Deploy with ${SECRET}`],
  ['criteria', [`CHECK: regex a.md ${SECRET}`]],
  ['protect', [`${SECRET}/**`]],
  ['workspace', `/srv/${SECRET}`],
])('a secret in %s', (fieldName, value) => {
  async function postToEveryRoute() {
    const { key } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: ':' }));
    const routes = ['/api/commissions', PREVIEW_ROUTE, `/api/commissions/${key}/replay`];
    return Promise.all(routes.map((route) => xmesh.request('POST', route, { intent: 'Work', [fieldName]: value })));
  }

  test('is rejected in an offer, a preview and a replay', async () => {
    const expected = { code: 'secret-in-offer', message: expect.stringContaining(`\`${fieldName}\``) };
    expect((await postToEveryRoute()).map(({ body }) => body.error)).toMatchObject([expected, expected, expected]);
  });

  test('is in no response, log or database file', async () => {
    const responses = JSON.stringify(await postToEveryRoute());
    const databaseFiles = readdirSync(xmesh.stateDirectory).filter((name) => name.startsWith('blotter.db'));
    const contents = databaseFiles.map((name) => readFileSync(join(xmesh.stateDirectory, name), 'latin1'));
    expect([responses, xmesh.getLog(), ...contents].filter((text) => text.includes(SECRET))).toHaveLength(0);
  });
});

describe('a leading ~', () => {
  test("is the user's home directory in xmesh offer", async () => {
    const HOME = xmesh.createWorkspace();
    const { directory, tildePath } = createHomeSubdirectory(HOME);
    const args = ['offer', 'Work', `--workspace=${tildePath}`, `--protect=${tildePath}/test`, '--json'];
    const { stdout } = await xmesh.runCli(args, { HOME });
    expect(JSON.parse(stdout)).toMatchObject({ workspace: directory, protect: ['./test'] });
  });

  test('is expanded in xmesh check', async () => {
    const { directory, tildePath } = createHomeSubdirectory();
    writeFileSync(join(directory, 'criteria.md'), 'CHECK: contains criteria.md CHECK');
    const args = ['check', `--workspace=${tildePath}`, `--criteria-file=${tildePath}/criteria.md`];
    expect((await xmesh.runCli(args, { cwd: xmesh.createWorkspace() })).code).toBe(0);
  });

  test('is expanded in xmesh backup', async () => {
    const { directory, tildePath } = createHomeSubdirectory();
    const { stdout } = await xmesh.runCli(['backup', `${tildePath}/copy`, '--json'], { cwd: xmesh.createWorkspace() });
    expect(JSON.parse(stdout).destination).toBe(join(directory, 'copy'));
  });

  test("is the service's home directory over REST", async () => {
    const { directory, tildePath } = createHomeSubdirectory();
    expect((await xmesh.post(PREVIEW_ROUTE, buildScriptedOffer({ workspace: tildePath }))).workspace).toBe(directory);
  });

  test("is the client's home directory over MCP", async () => {
    const HOME = xmesh.createWorkspace();
    const { directory, tildePath } = createHomeSubdirectory(HOME);
    const client = await openMcpClient({ HOME });
    expect((await client.call('mesh_mission', buildScriptedOffer({ workspace: tildePath }))).workspace).toBe(directory);
  });
});

describe('the fallback to in-place isolation', () => {
  const FILTER_CONFIG = { 'filter.crypt.clean': 'cat' };

  test('names an absolute check path as the reason', async () => {
    const workspace = createRepository();
    const { warnings } = await xmesh.createOffer(buildOffer(`CHECK: file ${workspace}/plan.md`, { workspace }));
    expect(warnings).toEqual([expect.stringMatching(/fills in place.*absolute path/)]);
  });

  test("names the repository's filter as the reason", async () => {
    const { warnings } = await xmesh.post(
      PREVIEW_ROUTE,
      buildScriptedOffer({ workspace: createRepository(FILTER_CONFIG) }),
    );
    expect(warnings).toEqual([expect.stringMatching(/fills in place.*filter\.crypt\.clean/)]);
  });

  test('is not reported once isolation "none" is requested', async () => {
    const offer = buildScriptedOffer({ workspace: createRepository(FILTER_CONFIG) });
    await xmesh.post(PREVIEW_ROUTE, offer);
    expect((await xmesh.createOffer({ ...offer, isolation: 'none' })).warnings).toEqual([]);
  });

  test('is not reported outside a repository', async () => {
    expect((await xmesh.createOffer(buildScriptedOffer({ workspace: xmesh.createWorkspace() }))).warnings).toEqual([]);
  });
});
