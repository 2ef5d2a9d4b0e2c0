import { once } from 'node:events';
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildPlaybackScript, startXmeshWithFakeClis } from '../../helpers/agents/fake-agent-clis.ts';
import { touchFile, waitForFile } from '../../helpers/files.ts';
import { createUniqueSleep } from '../../helpers/processes.ts';
import { buildWaitForFileScript } from '../../helpers/service/contract-checked-xmesh.ts';
import {
  createAgentCredential,
  findBudgetAccount,
  findLogEntries,
  listEvents,
  listLedgerEntries,
  waitForStatus,
} from '../../helpers/service/queries.ts';
import { buildScriptedOffer, PASSING_DOER_SCRIPT, waitUntil } from '../../helpers/service/xmesh.ts';

// The minds are fake CLIs that print streams recorded from the real CLIs.

const CLAUDE_SUCCESS_SCRIPT = `${PASSING_DOER_SCRIPT}; ${buildPlaybackScript('claude-doer-success')}`;
const CODEX_SUCCESS_SCRIPT = `${PASSING_DOER_SCRIPT}; ${buildPlaybackScript('codex-doer-success')}`;
const buildErrorResultScript = (recordingName) =>
  `${buildPlaybackScript(recordingName)} | sed '$s/"is_error":false/"is_error":true/'`;
const RESET_DELAY_SECONDS = 6;

/** Builds a shell script whose first run reports a 429 and writes the reset time to `resetFile`. Later runs execute `nextScript`. */
const buildRateLimitOnceScript = (resetFile, nextScript) =>
  `if [ -e ${resetFile} ]; then ${nextScript}; else reset=$(($(date +%s) + ${RESET_DELAY_SECONDS})); echo $reset > ${resetFile}; ${buildPlaybackScript('claude-429')} | sed "s/1799107200/$reset/"; exit 1; fi`;
const readResetTimeMs = (resetFile) => Number(readFileSync(resetFile)) * 1000;

describe.concurrent('vendors', { timeout: 120_000 }, () => {
  describe('with Claude as the doer', { concurrent: false }, () => {
    let xmesh;
    const notifications = [];
    const webhookServer = createServer(async (request, response) => {
      notifications.push((await json(request)).text);
      response.end();
    });
    beforeAll(async () => {
      await once(webhookServer.listen(0, '127.0.0.1'), 'listening');
      xmesh = await startXmeshWithFakeClis('claude', {
        XMESH_NOTIFY_URL: `http://127.0.0.1:${webhookServer.address().port}`,
      });
    });
    afterAll(async () => {
      await xmesh?.remove();
      webhookServer.close().closeAllConnections();
    });

    test('a doer that hangs after its result is killed, and the mission is delivered with its cost', async () => {
      const uniqueSleep = createUniqueSleep();
      const mission = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: `${CLAUDE_SUCCESS_SCRIPT}; ${uniqueSleep.command}` }),
      );
      expect(mission).toMatchObject({ status: 'delivered', cost: { usd: 0.0216 }, review: { state: 'approved' } });
      expect(uniqueSleep.listPids()).toEqual([]);
    });

    test('a doer fails if its result is both a success and an error', async () => {
      const mission = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: `${PASSING_DOER_SCRIPT}; ${buildErrorResultScript('claude-doer-success')}` }),
      );
      expect(mission).toMatchObject({ status: 'root-cause', cause: 'failed' });
    });

    test("a resumed session's cumulative cost is counted once", async () => {
      const keepTotalsOnlyScript = `sed 's/model_usage_since_last_result/unread/'`;
      const doer = `case "$args" in *'--resume 6ac60d72-'*) ${buildPlaybackScript('claude-resume')};; *) ${buildErrorResultScript('claude-doer-success')};; esac | ${keepTotalsOnlyScript}`;
      const { key, status, cost } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
      expect([status, cost.usd]).toEqual(['delivered', 0.036]);
      expect((await listLedgerEntries(xmesh, key, 'doer')).map(({ cost_usd }) => cost_usd)).toEqual([0.0216, 0.0144]);
    });

    test('a rejected resume starts a new session and does not count as a retry', async () => {
      const newSessionScript = `echo >> tries; if [ $(wc -l < tries) = 3 ]; then ${CLAUDE_SUCCESS_SCRIPT}; else ${buildErrorResultScript('claude-doer-success')}; fi`;
      const doer = `case "$args" in *--resume*) ${buildPlaybackScript('claude-resume-rejected')};; *) ${newSessionScript};; esac`;
      const { key, status } = await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer }));
      expect(status).toBe('delivered');
      expect((await listLedgerEntries(xmesh, key, 'doer')).map(({ cost_usd }) => cost_usd)).toEqual([
        0.0216, 0, 0.0216, 0, 0.0216,
      ]);
    });

    test('a doer whose every dispatch reports a rejected resume fails after three dispatches', async () => {
      const { key, cause } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: buildPlaybackScript('claude-resume-rejected') }),
      );
      expect([cause, (await listLedgerEntries(xmesh, key)).length]).toEqual(['failed', 3]);
    });

    test('an unknown model is not retried', async () => {
      const { key, cause } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: buildPlaybackScript('claude-unknown-model') }),
      );
      expect([cause, (await listLedgerEntries(xmesh, key)).length]).toEqual(['failed', 1]);
    });

    test('a dispatch that cannot spawn its process is recorded as refused, with no failure and no charge', async () => {
      chmodSync(join(xmesh.binDirectory, 'claude'), 0o644);
      const { key, cause } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer(),
        await createAgentCredential(xmesh, 'refused'),
      );
      chmodSync(join(xmesh.binDirectory, 'claude'), 0o755);
      expect(cause).toBe('no-mind');
      expect(await listLedgerEntries(xmesh, key)).toMatchObject(
        Array(3).fill({ refused: true, failed: false, cost_usd: 0 }),
      );
      expect(await findBudgetAccount(xmesh, 'refused')).toBeUndefined();
    });

    test('a doer that is abandoned before its result is charged the usage that it reported', async () => {
      const millionTokensScript = `${buildPlaybackScript('claude-resume')} | head -n 3 | sed 's/"input_tokens":1000/"input_tokens":1000000/'`;
      const caller = await createAgentCredential(xmesh, 'abandoning');
      const { key } = await xmesh.createOffer(
        buildScriptedOffer({ doer: `${millionTokensScript}; sleep 300` }),
        caller,
      );
      await waitUntil(async () => (await xmesh.get(`/api/commissions/${key}/evidence`)).steps.length > 0);
      await xmesh.post(`/api/commissions/${key}/abandon`, {}, caller);
      expect(await xmesh.waitForReview(key)).toMatchObject({ status: 'withdrawn', cost: { usd: null } });
      expect((await findBudgetAccount(xmesh, 'abandoning')).spentUsd).toBe(3.001215);
    });

    test("a rate limit defers the vendor's missions until its reset time, and does not count as a retry", async () => {
      const resetFile = join(xmesh.createWorkspace(), 'reset');
      const failTwiceScript = `echo >> tries; [ $(wc -l < tries) = 3 ] || exit 1; ${CLAUDE_SUCCESS_SCRIPT}`;
      const firstMission = await xmesh.createOffer(
        buildScriptedOffer({ doer: buildRateLimitOnceScript(resetFile, failTwiceScript) }),
      );
      await waitUntil(() => findLogEntries(xmesh, 'vendor paused').length > 0);
      const secondMission = await xmesh.createOffer(buildScriptedOffer({ doer: CLAUDE_SUCCESS_SCRIPT }));
      for (const { key } of [firstMission, secondMission])
        expect((await xmesh.waitForReview(key)).status).toBe('delivered');
      const [, ...laterEntries] = [
        ...(await listLedgerEntries(xmesh, firstMission.key, 'doer')),
        ...(await listLedgerEntries(xmesh, secondMission.key, 'doer')),
      ];
      expect(laterEntries.map(({ at }) => Date.parse(at) >= readResetTimeMs(resetFile))).toEqual([
        true,
        true,
        true,
        true,
      ]);
      expect((await listEvents(xmesh, firstMission.key, 'deferral'))[0].deferral.reason).toContain('rate limit');
    });

    test('a failed login pauses the vendor, with no retry, until a probe succeeds', async () => {
      touchFile(join(xmesh.binDirectory, 'logged-out'));
      const { key, cause } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: buildPlaybackScript('claude-401') }),
      );
      expect([cause, (await listLedgerEntries(xmesh, key)).length]).toEqual(['failed', 1]);
      const deferredMission = await xmesh.createOffer(buildScriptedOffer({ doer: CLAUDE_SUCCESS_SCRIPT }));
      const listProbeEntries = async () =>
        (await xmesh.get('/api/dispatches')).dispatches.filter(({ role }) => role === 'probe');
      await waitUntil(async () => (await listProbeEntries()).some(({ failed }) => failed));
      expect(await xmesh.getMission(deferredMission.key)).toMatchObject({
        status: 'deferred',
        waitingFor: expect.stringContaining('login'),
      });

      rmSync(join(xmesh.binDirectory, 'logged-out'));
      expect((await xmesh.waitForReview(deferredMission.key)).status).toBe('delivered');
      expect((await listProbeEntries())[0]).toMatchObject({ failed: false, task: null });
      expect(findLogEntries(xmesh, 'vendor paused').filter(({ until }) => until === null)).toHaveLength(1);
      expect(notifications.filter((text) => text.includes('Failed login'))).toEqual([
        expect.stringContaining('missions for claude wait for a claude login that works'),
      ]);
    });
  });

  describe('with Claude as the critic', { concurrent: false }, () => {
    let xmesh;
    beforeAll(async () => {
      xmesh = await startXmeshWithFakeClis('codex', {
        XMESH_BUDGET_USD: '0.01',
        XMESH_CRITIC_SETTLE_MS: String((RESET_DELAY_SECONDS - 1) * 1000),
      });
    });
    afterAll(() => xmesh?.remove());

    test('a critic is unavailable if its result is both a success and an error', async () => {
      const mission = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: CODEX_SUCCESS_SCRIPT, critic: buildErrorResultScript('claude-critic-approve') }),
      );
      expect(mission).toMatchObject({ review: { state: 'unavailable' }, provisional: { outcome: 'no-counterparty' } });
    });

    test("a critic's wait for a rate-limit reset does not count towards its settlement window", async () => {
      const resetFile = join(xmesh.createWorkspace(), 'reset');
      const { key, review } = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({
          doer: CODEX_SUCCESS_SCRIPT,
          critic: buildRateLimitOnceScript(resetFile, buildPlaybackScript('claude-critic-approve')),
        }),
      );
      expect(review).toMatchObject({ state: 'approved', verdicts: [{ round: 1 }] });
      const [, secondEntry] = await listLedgerEntries(xmesh, key, 'critic');
      expect(Date.parse(secondEntry.at)).toBeGreaterThanOrEqual(readResetTimeMs(resetFile));
    });

    test("time during which the service is suspended does not count towards the critic's settlement window", async () => {
      const [startedFile, releaseFile] = ['started', 'release'].map((name) => join(xmesh.createWorkspace(), name));
      const critic = `touch ${startedFile}; ${buildWaitForFileScript(releaseFile)}; ${buildPlaybackScript('claude-critic-approve')}`;
      const { key } = await xmesh.createOffer(buildScriptedOffer({ doer: CODEX_SUCCESS_SCRIPT, critic }));
      await waitForFile(startedFile);
      xmesh.process.sendSignal('SIGSTOP');
      await sleep(RESET_DELAY_SECONDS * 1000);
      xmesh.process.sendSignal('SIGCONT');
      // Long enough for the workflow's timer, which has fired, to reach the reviewer.
      await sleep(1500);
      touchFile(releaseFile);
      expect((await xmesh.waitForReview(key)).review.state).toBe('approved');
    });

    test('invariant 10: a doer that reports tokens but no price has a null cost and is charged an estimate', async () => {
      const caller = { token: xmesh.agentPasscode };
      const firstMission = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: CODEX_SUCCESS_SCRIPT }),
        caller,
      );
      expect(firstMission.cost).toMatchObject({ input: 3000, cached: 12_000, output: 600, usd: null });
      // The doer's tokens at the estimate's prices, and the cost that the critic reported.
      expect((await findBudgetAccount(xmesh, 'agent')).spentUsd).toBe(0.036);
      await waitForStatus(
        xmesh,
        (await xmesh.createOffer(buildScriptedOffer({ doer: CODEX_SUCCESS_SCRIPT }), caller)).key,
        'deferred',
      );
    });
  });
});

describe('with a service for each test', { timeout: 120_000 }, () => {
  const RATE_LIMITED_SCRIPT = `${buildPlaybackScript('claude-429')} | sed "s/1799107200/$(($(date +%s) + 3600))/"; exit 1`;
  const listPauseEnds = async (xmesh) => (await xmesh.get('/api/desk')).pauses.map((pause) => pause.until);

  async function startLoggedOutService() {
    const xmesh = await startXmeshWithFakeClis('claude');
    onTestFinished(() => xmesh.remove());
    touchFile(join(xmesh.binDirectory, 'logged-out'));
    return xmesh;
  }

  /** Starts a doer that blocks until the returned function is called, which resolves when its dispatch has closed. */
  async function startBlockedDoer(xmesh, script) {
    const [startedFile, releaseFile] = ['started', 'release'].map((name) => join(xmesh.createWorkspace(), name));
    const { key } = await xmesh.createOffer(
      buildScriptedOffer({ doer: `touch ${startedFile}; ${buildWaitForFileScript(releaseFile)}; ${script}` }),
    );
    await waitForFile(startedFile);
    return () => {
      touchFile(releaseFile);
      return waitUntil(async () => (await listEvents(xmesh, key, 'dispatch-closed')).length > 0);
    };
  }

  test("a doer's rate limit does not replace a failed-login pause", async () => {
    const xmesh = await startLoggedOutService();
    const finishRateLimitedDoer = await startBlockedDoer(xmesh, RATE_LIMITED_SCRIPT);
    await xmesh.runMissionUntilReviewed(buildScriptedOffer({ doer: buildPlaybackScript('claude-401') }));
    await finishRateLimitedDoer();
    expect(await listPauseEnds(xmesh)).toEqual([null]);
  });

  test('a failed login replaces a rate-limit pause', async () => {
    const xmesh = await startLoggedOutService();
    const finishLoggedOutDoer = await startBlockedDoer(xmesh, buildPlaybackScript('claude-401'));
    await xmesh.createOffer(buildScriptedOffer({ doer: RATE_LIMITED_SCRIPT }));
    await waitUntil(async () => (await listPauseEnds(xmesh)).length > 0);
    await finishLoggedOutDoer();
    expect(await listPauseEnds(xmesh)).toEqual([null]);
  });

  test("a probe's rate limit does not replace a failed-login pause", async () => {
    const xmesh = await startLoggedOutService();
    const script = `#!/bin/sh\nif grep -q '^DO: '; then ${buildPlaybackScript('claude-401')}; else ${RATE_LIMITED_SCRIPT}; fi`;
    writeFileSync(join(xmesh.binDirectory, 'claude'), script);
    await xmesh.runMissionUntilReviewed(buildScriptedOffer());
    await waitUntil(async () =>
      (await xmesh.get('/api/dispatches')).dispatches.some(({ role, failed }) => role === 'probe' && failed),
    );
    expect(await listPauseEnds(xmesh)).toEqual([null]);
  });

  test("a host that restarts with another doer kind does not resume the previous kind's session", async () => {
    const xmesh = await startXmeshWithFakeClis('claude');
    onTestFinished(() => xmesh.remove());
    const { key } = await xmesh.createOffer(
      buildScriptedOffer({ doer: `${buildPlaybackScript('claude-doer-success')} | head -n 1; sleep 300` }),
    );
    const { session } = await waitUntil(async () =>
      (await listLedgerEntries(xmesh, key)).find((entry) => entry.session),
    );
    const argumentsFile = join(xmesh.createWorkspace(), 'arguments');
    writeFileSync(
      join(xmesh.binDirectory, 'codex'),
      `#!/bin/sh\necho "$*" >> ${argumentsFile}; cat > /dev/null; ${CODEX_SUCCESS_SCRIPT}`,
    );
    await xmesh.restart('SIGTERM', { XMESH_MISSION_MIND: 'codex', XMESH_MISSION_CRITIC: 'off' });
    await waitForStatus(xmesh, key, 'delivered');
    expect(readFileSync(argumentsFile, 'utf8')).not.toContain(session);
  });
});
