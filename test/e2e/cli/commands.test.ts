import { execFile } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { parse as parseToml } from 'smol-toml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createAgentHome } from '../../helpers/agents/agent-home.ts';
import { startScriptedModel } from '../../helpers/agents/scripted-model.ts';
import { connectMcp } from '../../helpers/mcp-client.ts';
import { runCli } from '../../helpers/run-cli.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  buildVerdictScript,
  PASSING_DOER_SCRIPT,
  spawnXmesh,
  startXmesh,
  waitUntil,
} from '../../helpers/service/xmesh.ts';
import { INIT_REPOSITORY_SCRIPT, runShellScript } from '../../helpers/workspace-fixture.ts';

const TIMEOUT_MS = 180_000;
const TIMEOUT_OPTIONS = { timeout: TIMEOUT_MS };
const CHECK_OPTION = ['--check', 'contains plan.md ROLLBACK'];
let xmesh;

const runXmesh = (args, { cwd, input, ...env } = {}) => runCli(args, { ...xmesh.env, ...env }, { cwd, input });
async function runXmeshJson(args, options?) {
  const { stdout, stderr } = await runXmesh([...args, '--json'], options);
  return JSON.parse(stdout || JSON.stringify({ stderr }));
}
const buildIntent = (parts?) => buildScriptedOffer(parts).intent;

beforeAll(async () => {
  xmesh = await startXmesh({ XMESH_MIND_SLOTS: '8' });
});
afterAll(() => xmesh?.remove());

describe.concurrent('missions', TIMEOUT_OPTIONS, () => {
  describe('an offer with every option', () => {
    let cwd;
    let offered;
    let successor;
    beforeAll(async () => {
      cwd = xmesh.createWorkspace();
      writeFileSync(join(cwd, 'criteria.txt'), '\uFEFFCHECK: file plan.md\r\n\r\n');
      const criteriaOptions = ['-f', 'criteria.txt', '-f', '-', '-c', 'Be brief.', ...CHECK_OPTION];
      const limitOptions = ['--max-usd', '$2.50', '--revisions', '1'];
      const workspaceOptions = ['--protect', 'test/**', '--protect', '*.lock', '--isolation', 'None'];
      const args = ['offer', buildIntent(), ...criteriaOptions, ...limitOptions, ...workspaceOptions];
      offered = await runXmeshJson(args, { cwd, input: '- check: not-contains plan.md TODO' });
      const input = 'More\nCHECK: run true';
      successor = await runXmeshJson(['offer', '-', '--after', offered.key, '--wait'], { input });
    }, TIMEOUT_MS);

    test('has each option as a field', () => {
      expect(offered).toMatchObject({ workspace: cwd, maxUsd: 2.5, revisions: 1, isolation: 'none', trigger: 'human' });
      expect(offered.protect).toHaveLength(2);
    });

    test('has the checks from a file, standard input and --check, in that order', () => {
      expect(offered.checks.map(({ kind }) => kind)).toEqual(['file', 'not-contains', 'contains']);
    });

    test('passes its workspace to an offer with --after', () => {
      expect(successor).toMatchObject({ workspace: cwd, after: offered.key, status: 'delivered' });
    });

    test('is reverted by undo', async () => {
      expect((await runXmesh(['undo', offered.key])).stdout).toContain('plan.md');
      expect(existsSync(join(cwd, 'plan.md'))).toBe(false);
    });
  });

  describe('a matched worktree mission', () => {
    let cwd;
    let offerResult;
    let diffResult;
    let firstMerge;
    let secondMerge;
    beforeAll(async () => {
      cwd = xmesh.createWorkspace();
      runShellScript(cwd, 'git init -q && git commit -q --allow-empty -m start');
      const intent = buildIntent({ doer: `echo busy; ${PASSING_DOER_SCRIPT}` });
      offerResult = await runXmesh(['offer', intent, ...CHECK_OPTION, '-w'], { cwd });
      const [, key] = /xmesh merge (\S+)/.exec(offerResult.stdout);
      diffResult = await runXmesh(['diff', key]);
      firstMerge = await runXmesh(['merge', key]);
      secondMerge = await runXmesh(['merge', key]);
    }, TIMEOUT_MS);

    test('offer --wait prints progress', () => expect(offerResult.stderr).toContain('step 1: busy'));
    test('offer --wait exits 0', () => expect(offerResult.code).toBe(0));
    test('diff prints its change', () => expect(diffResult.stdout).toContain('+ROLLBACK'));

    test('merge writes its change to the checkout', () => {
      expect(firstMerge).toMatchObject({ code: 0, stdout: expect.stringContaining('Merged 1 file') });
      expect(readFileSync(join(cwd, 'plan.md'), 'utf8')).toBe('ROLLBACK\n');
    });

    test('a second merge changes nothing', () => expect(secondMerge.stdout).toMatch(/^Merged nothing/));
  });

  describe('merge of a mission offered with `after`', () => {
    let predecessor;
    let failedMerge;
    let outOfOrderMerge;
    let inOrderMerge;
    beforeAll(async () => {
      const workspace = xmesh.createWorkspace();
      runShellScript(workspace, `touch a; ${INIT_REPOSITORY_SCRIPT}`);
      predecessor = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace }));
      const criteria = 'CHECK: run ! cat mine.txt';
      const { key } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: 'echo 2 > b', criteria, after: predecessor.key }),
      );
      writeFileSync(join(workspace, 'mine.txt'), 'my edit');
      failedMerge = await runXmesh(['merge', key]);
      runShellScript(workspace, 'rm mine.txt');
      outOfOrderMerge = await runXmesh(['merge', key]);
      await runXmesh(['merge', predecessor.key]);
      inOrderMerge = await runXmesh(['merge', key]);
    }, TIMEOUT_MS);

    test('prints the output of a check that fails on the merged tree', () => {
      expect(failedMerge).toMatchObject({ code: 4, stderr: expect.stringContaining('\n  my edit\n') });
    });

    test('warns if the predecessor is not merged', () => {
      expect(outOfOrderMerge).toMatchObject({ code: 0, stderr: expect.stringContaining(predecessor.key) });
    });

    test('does not warn once the predecessor is merged', () => {
      expect(inOrderMerge).toMatchObject({ code: 0, stderr: '' });
    });
  });

  test.each([
    [['status', 'mission-00000000'], '`xmesh status` lists them'],
    [['approve', 'card-00000000'], '`xmesh approve` lists them'],
    [['offer', 'x', '--revisions', '9'], '--help'],
    [['offer', 'x', '--max-usd', '0'], '--max-usd'],
    [['offer', 'x', '-C', 'absent'], 'pass another --workspace'],
    [['offer', 'x', '--check', 'npm test'], '--check "run npm test"'],
  ])('the error for %j names subcommands and options, not routes', async (args, expectedText) => {
    const { code, stderr } = await runXmesh(args, { cwd: xmesh.createWorkspace() });
    expect(code).toBe(2);
    expect(stderr).toContain(expectedText);
    expect(stderr).not.toContain('/api/');
    expect(stderr.trimEnd().split('\n').at(-1)).not.toContain('body');
  });

  describe('a mission that breaks', () => {
    let key;
    let shortKey;
    beforeAll(async () => {
      ({ key } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: ':', workspace: xmesh.createWorkspace() }),
      ));
      shortKey = key.replace('mission-', '');
    }, TIMEOUT_MS);

    test('is found by its key without the prefix', async () => {
      expect((await runXmeshJson(['status', shortKey])).key).toBe(key);
    });

    test('is suggested by a successor that never started', async () => {
      const { code, stdout } = await runXmesh(['offer', 'More', ...CHECK_OPTION, '--after', shortKey, '--wait']);
      expect(stdout).toContain(`Next\n  xmesh status ${key}`);
      expect(stdout).not.toContain('xmesh logs');
      expect(code).toBe(5);
    });
  });

  describe('a mission that matches after a revision', () => {
    let revision;
    beforeAll(async () => {
      const doer = `if [ -e plan.md ]; then ${PASSING_DOER_SCRIPT}; else echo no > plan.md; fi`;
      const args = ['offer', buildIntent({ doer }), ...CHECK_OPTION, '--revisions', '2', '--wait'];
      revision = await runXmeshJson(args, { cwd: xmesh.createWorkspace() });
    }, TIMEOUT_MS);

    test('--wait prints the last revision', () => {
      expect(revision).toMatchObject({ purpose: 'revision', provisional: { outcome: 'matched' } });
    });

    test('diff prints every attempt', async () => {
      const expected = new RegExp(`^# The earlier try ${revision.parent}[^]*\\+no\\n# Then this try[^]*\\+ROLLBACK`);
      expect((await runXmesh(['diff', revision.key])).stdout).toMatch(expected);
    });
  });

  describe('a mission that is abandoned while it fills', () => {
    let key;
    let timeoutResult;
    let abandonResult;
    let logsResult;
    beforeAll(async () => {
      const workspace = xmesh.createWorkspace();
      const doer = 'echo first; until [ -e go ]; do sleep 0.1; done; echo second; sleep 100';
      ({ key } = await xmesh.createOffer(buildScriptedOffer({ doer, workspace })));
      const logsProcess = await spawnXmesh(['logs', '-f', key], xmesh.env);
      await logsProcess.waitForOutput(/first/);
      timeoutResult = await runXmesh(['status', key, '--timeout', '0']);
      writeFileSync(join(workspace, 'go'), '');
      await logsProcess.waitForOutput(/second/);
      abandonResult = await runXmesh(['abandon', key]);
      logsResult = await logsProcess.closed;
    }, TIMEOUT_MS);

    test('status --timeout exits 6 while it is open', () => expect(timeoutResult.code).toBe(6));
    test('abandon prints its status', () => expect(abandonResult.stdout).toContain('withdrawn'));
    test('logs -f prints each step once', () => expect(logsResult.stdout).toBe('   1  first\n   2  second\n'));
    test('status --wait exits 5', async () => expect((await runXmesh(['status', key, '--wait'])).code).toBe(5));
  });

  describe('a card approved with --standing', () => {
    let replayKey;
    beforeAll(async () => {
      const doer = buildMessageScript({ type: 'blocked', capability: 'network', reason: 'needs the registry' });
      const { key } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer, workspace: xmesh.createWorkspace() }),
      );
      const [, cardId] = new RegExp(`(\\S+) +${key} +network`).exec((await runXmesh(['approve'])).stdout);
      replayKey = (await runXmeshJson(['approve', cardId, '--standing'])).replay;
    }, TIMEOUT_MS);

    test('gives the capability to the replay', async () => {
      expect((await xmesh.waitForReview(replayKey)).capabilities).toEqual(['network']);
    });

    test('creates a grant that can be revoked', async () => {
      const [, grantId] = /xmesh grants revoke (\S+)/.exec((await runXmesh(['grants'])).stdout);
      await runXmesh(['grants', 'revoke', grantId]);
      expect(await runXmeshJson(['grants'])).toEqual({ grants: [], next: null });
    });
  });

  test('review runs an absent review again', async () => {
    const { key } = await xmesh.runMissionUntilReviewed(
      buildScriptedOffer({ critic: buildVerdictScript('unable'), workspace: xmesh.createWorkspace() }),
    );
    const { code, stdout } = await runXmesh(['review', key, '--wait']);
    expect(code).toBe(5);
    expect(stdout.match(/critic: unable/g)).toHaveLength(2);
  });
});

describe('a break whose text has control characters', TIMEOUT_OPTIONS, () => {
  const CONTROL_TEXT = '\u001b]0;title\u0007\u009b31m\u202eevil\u2066\r\u007f';
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that must not be printed.
  const CONTROL_CHARACTER = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/;
  let key;
  let missionBeforeRuling;
  // The result of each command, before any ruling.
  const results = {};

  beforeAll(async () => {
    const doer = `printf '\\033[2J\\342\\200\\256\\n' | tee "$(printf 'a\\033b')"; ${PASSING_DOER_SCRIPT}`;
    const critic = buildVerdictScript('object', `bad ${CONTROL_TEXT} (f)`);
    const intent = buildIntent({ intent: `Work ${CONTROL_TEXT}`, doer, critic });
    results.offer = await runXmesh(['offer', intent, ...CHECK_OPTION, '--wait'], { cwd: xmesh.createWorkspace() });
    [key] = /mission-\w+/.exec(results.offer.stdout);
    results.eod = await runXmesh(['eod']);
    const commands = {
      overview: ['status'],
      status: ['status', key],
      statusJson: ['status', key, '--json'],
      logs: ['logs', key],
      diff: ['diff', key],
      breaks: ['breaks'],
      rca: ['rca', key],
      invalidSubcommand: [CONTROL_TEXT],
      invalidKey: ['status', CONTROL_TEXT],
      invalidOption: ['offer', 'x', '--max-usd', CONTROL_TEXT],
    };
    await Promise.all(
      Object.entries(commands).map(async ([name, args]) => {
        results[name] = await runXmesh(args);
      }),
    );
    missionBeforeRuling = await xmesh.getMission(key);
  }, TIMEOUT_MS);

  test('offer --wait exits 1', () => expect(results.offer.code).toBe(1));
  test('eod lists it', () => expect(results.eod.stdout).toMatch(new RegExp(`${key} +break +1 critic objection`)));

  test('no command prints a control character', () => {
    for (const { stdout, stderr } of Object.values(results)) expect(stdout + stderr).not.toMatch(CONTROL_CHARACTER);
  });

  test('status lists it under Breaks', () => {
    expect(results.overview.stdout).toMatch(new RegExp(`^Needs your attention\\n\\nBreaks\\n[^]*${key}`));
  });

  test('logs escapes the control characters', () => expect(results.logs.stdout).toContain('\\u001b[2J\\u202e'));
  test('rca names the implicated resource', () => expect(results.rca.stdout).toContain('Implicated: constitution'));

  test('status --json equals the REST response', () => {
    expect(JSON.parse(results.statusJson.stdout)).toEqual(missionBeforeRuling);
  });

  test('rule exits 2 for an unknown verdict', async () => {
    expect((await runXmesh(['rule', key, 'maybe'])).code).toBe(2);
  });

  test("rule exits 4 with the agent's passcode", async () => {
    expect((await runXmesh(['rule', key, 'validated'], { XMESH_PASSCODE: xmesh.agentPasscode })).code).toBe(4);
  });

  test('release exits 4', async () => expect((await runXmesh(['release', key])).code).toBe(4));

  describe('after it is dismissed', () => {
    let dismissedMission;
    beforeAll(async () => {
      dismissedMission = await runXmeshJson(['rule', key, 'Dismissed', '-m', 'agreed']);
    });

    test('the ruling has the note', () => expect(dismissedMission.ruling).toMatchObject({ note: 'agreed' }));

    test('replay --intent offers a mission that matches', async () => {
      const replay = await runXmeshJson(['replay', key, '--intent', buildIntent(), '--wait']);
      expect(replay).toMatchObject({ parent: key, provisional: { outcome: 'matched' } });
    });
  });
});

describe('the deployment', TIMEOUT_OPTIONS, () => {
  // The reports need a delivered mission and a page.
  beforeAll(async () => {
    await xmesh.runMissionUntilReviewed(buildScriptedOffer({ workspace: xmesh.createWorkspace() }));
    await xmesh.runEndOfDay();
  });

  describe.concurrent('subcommands', () => {
    describe.each([
      [['status'], '/api/commissions', 'STANDING'],
      [['breaks'], '/api/eod/breaks', 'break'],
      [['eod', '--list'], '/api/eod', 'MATCHED'],
      [['harness'], '/api/eod/harness', 'BOOKINGS'],
      [['budget'], '/api/budget', 'spent'],
    ])('%j', (args, path, expectedText) => {
      test(`prints the response of ${path} with --json`, async () => {
        expect(await runXmeshJson(args)).toEqual(await xmesh.get(path));
      });

      test('prints text without --json', async () => expect((await runXmesh(args)).stdout).toContain(expectedText));
    });

    describe('a minted credential', () => {
      let credentials;
      let resultBeforeRevoke;
      let resultAfterRevoke;
      beforeAll(async () => {
        const [passcode] = /xmesh_\w+/.exec(
          (await runXmesh(['credentials', 'mint', 'ci', '--budget-usd', '9'])).stdout,
        );
        ({ credentials } = await runXmeshJson(['credentials']));
        resultBeforeRevoke = await runXmesh(['budget'], { XMESH_PASSCODE: passcode });
        await runXmesh(['credentials', 'revoke', 'ci']);
        resultAfterRevoke = await runXmesh(['budget'], { XMESH_PASSCODE: passcode });
      });

      test('is listed', () => expect(credentials).toMatchObject([{ name: 'ci', role: 'agent', budgetUsd: 9 }]));
      test('is accepted', () => expect(resultBeforeRevoke.code).toBe(0));
      test('is rejected once it is revoked', () => expect(resultAfterRevoke.code).toBe(4));
    });

    test('rooms lists an opened room', async () => {
      await runXmesh(['rooms', 'open', 'billing', 'Invoices and refunds']);
      expect((await runXmesh(['rooms'])).stdout).toContain('billing, with 0 lesson(s)\n  Invoices and refunds');
    });

    test('station prints a link that opens an operator session', async () => {
      const passcode = (await runXmesh(['station'])).stdout.trim().split('#link=')[1];
      expect((await xmesh.post('/api/session', { passcode })).role).toBe('operator');
    });

    describe('mcp-config', () => {
      let codexConfig;
      beforeAll(async () => {
        codexConfig = parseToml((await runXmesh(['mcp-config', 'codex'])).stdout).mcp_servers.xmesh;
      });

      test('prints the same server for Codex and Cursor', async () => {
        expect(JSON.parse((await runXmesh(['mcp-config', 'Cursor'])).stdout).mcpServers.xmesh).toEqual(codexConfig);
      });

      test("prints the agent's passcode, not the operator's", async () => {
        const { stdout } = await runXmesh(['mcp-config']);
        expect(stdout).toContain(`--env XMESH_PASSCODE=${xmesh.agentPasscode}`);
        expect(stdout).not.toContain(xmesh.passcode);
      });

      test('prints settings with which an MCP client connects', async () => {
        const client = await connectMcp({ ...codexConfig.env, HOME: xmesh.createWorkspace() }, codexConfig);
        expect((await client.call('mesh_status').finally(client.close)).counts.delivered).toBeGreaterThan(0);
      });

      test('prints a command with which the pinned Claude Code connects', async () => {
        const model = await startScriptedModel();
        const user = createAgentHome(model.url, ['claude']);
        const script = `${(await runXmesh(['mcp-config', 'claude'])).stdout.trim()} && claude mcp list`;
        const env = { ...user.env, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' };
        const { stdout } = await promisify(execFile)('sh', ['-c', script], { env, cwd: user.home })
          .finally(user.remove)
          .finally(model.close);
        expect(stdout).toMatch(/xmesh: .*Connected/);
      });
    });

    test('doctor reports a healthy deployment', async () => {
      const { code, stdout } = await runXmesh(['doctor']);
      expect(stdout).toMatch(new RegExp(`ok +service +xmesh .* at ${xmesh.url}`));
      expect(stdout).toMatch(/ok +minds +doer: command/);
      expect(code).toBe(0);
    });

    test.each([[[]], [['start']], [['serve']]])('a second start on the root, by %j, exits 4', async (args) => {
      const { code, stderr } = await runXmesh(args);
      expect(stderr).toMatch(/^xmesh: Another xmesh is already running on .*\nStop it, .*\n$/);
      expect(code).toBe(4);
    });
  });
});

describe('a backup', TIMEOUT_OPTIONS, () => {
  let backupEnv;
  let backupResult;
  beforeAll(async () => {
    backupEnv = { XMESH_TEAM_ROOT: join(xmesh.createWorkspace(), 'copy') };
    backupResult = await runXmesh(['backup', backupEnv.XMESH_TEAM_ROOT]);
  });

  test('exits 0', () => expect(backupResult).toMatchObject({ code: 0 }));

  test('passes verify --rebuild', async () => {
    expect(await runXmeshJson(['verify', '--rebuild'], backupEnv)).toMatchObject({ intact: true });
  });

  test('fails verify with the checkpoint of a later page', async () => {
    const { checkpoint } = await xmesh.runEndOfDay();
    expect(await runXmesh(['verify', '--checkpoint', checkpoint], backupEnv)).toMatchObject({ code: 1 });
  });
});

test('--wait continues after the service restarts on another port', TIMEOUT_OPTIONS, async () => {
  const cwd = xmesh.createWorkspace();
  const doer = `echo started; until [ -e go ]; do sleep 0.1; done; ${PASSING_DOER_SCRIPT}`;
  const offerProcess = await spawnXmesh(['offer', buildIntent({ doer }), ...CHECK_OPTION, '--wait'], xmesh.env, {
    cwd,
  });
  await waitUntil(() => offerProcess.output.stderr.includes('step 1: started'));
  await xmesh.restart();
  writeFileSync(join(cwd, 'go'), '');
  const expectedNotice = expect.stringContaining('Waiting for it to start');
  expect(await offerProcess.closed).toMatchObject({ code: 0, stderr: expectedNotice });
});
