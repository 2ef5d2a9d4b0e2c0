import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { touchFile } from '../../helpers/files.ts';
import { buildWaitForFileScript } from '../../helpers/service/contract-checked-xmesh.ts';
import {
  createAgentCredential,
  findBudgetAccount,
  findLogEntries,
  listEvents,
  listLedgerEntries,
  waitForStatus,
} from '../../helpers/service/queries.ts';
import {
  buildMessageScript,
  buildScriptedOffer,
  PASSING_DOER_SCRIPT,
  startXmesh,
  waitUntil,
} from '../../helpers/service/xmesh.ts';

// The minds are scripted `command` minds, which report the cost that each test specifies.

const WINDOW_MS = 8000;
const buildUsageScript = (usageFields: object) => buildMessageScript({ type: 'usage', usage: usageFields });
const buildCostScript = (usd: number, verdict?: string) =>
  buildMessageScript({ type: 'result', usage: { usd }, verdict });
const buildPricedOffer = (usd, overrides = {}) =>
  buildScriptedOffer({
    doer: `${PASSING_DOER_SCRIPT}; ${buildCostScript(usd)}`,
    critic: buildCostScript(0, 'approve'),
    ...overrides,
  });
/** Lists the logged `tripped` and `recovered` transitions of the pair that includes `name`, oldest first. */
const listBudgetTransitions = (xmesh, name) =>
  [...findLogEntries(xmesh, 'budget tripped'), ...findLogEntries(xmesh, 'budget recovered')]
    .filter(({ pair }) => pair.includes(name))
    .sort((left, right) => left.time.localeCompare(right.time))
    .map(({ msg }) => msg.replace('budget ', ''));

describe.concurrent('the loop budget', { timeout: 150_000 }, () => {
  test('two agents that alternate offers never exceed the limit, and each trip and recovery is logged once', async () => {
    const xmesh = await startXmesh({ XMESH_BUDGET_WINDOW_MS: String(WINDOW_MS) });
    try {
      const callers = {
        ping: await createAgentCredential(xmesh, 'ping'),
        pong: await createAgentCredential(xmesh, 'pong'),
      };
      const turns = [];
      while (turns.length < 10 || listBudgetTransitions(xmesh, 'ping').length < 4) {
        const name = turns.length % 2 ? 'pong' : 'ping';
        const { key, status } = await xmesh.runMissionUntilReviewed(buildPricedOffer(2.5), callers[name]);
        const [[grantEvent], [closedDispatch], deferrals] = await Promise.all(
          ['grant', 'dispatch-closed', 'deferral'].map((kind) => listEvents(xmesh, key, kind)),
        );
        expect(status).toBe('delivered');
        turns.push({
          name,
          startMs: Date.parse(grantEvent.at),
          chargeMs: Date.parse(closedDispatch.at),
          wasDeferred: deferrals.length > 0,
        });
      }
      for (const name of ['ping', 'pong']) {
        const ownTurns = turns.filter((turn) => turn.name === name);
        const getSpentUsdAt = (atMs) =>
          2.5 * ownTurns.filter(({ chargeMs }) => chargeMs <= atMs && atMs - chargeMs < WINDOW_MS).length;
        expect(Math.max(...ownTurns.map(({ chargeMs }) => getSpentUsdAt(chargeMs)))).toBe(5);
        expect(Math.max(...ownTurns.map(({ startMs }) => getSpentUsdAt(startMs)))).toBe(2.5);
        expect(listBudgetTransitions(xmesh, name)).toEqual(
          ownTurns.flatMap(({ wasDeferred }) => (wasDeferred ? ['tripped', 'recovered'] : [])),
        );
      }
    } finally {
      await xmesh.remove();
    }
  });

  describe('with a one-hour window', { concurrent: false }, () => {
    let xmesh;
    beforeAll(async () => {
      xmesh = await startXmesh({ XMESH_MIND_SLOTS: '8' });
    });
    afterAll(() => xmesh?.remove());

    async function exhaustBudget(name) {
      const caller = await createAgentCredential(xmesh, name);
      return {
        caller,
        firstMission: await xmesh.runMissionUntilReviewed(
          buildPricedOffer(4.5, { criteria: 'CHECK: contains plan.md ABSENT' }),
          caller,
        ),
      };
    }

    test('40 operator missions at $2.50 each are neither deferred nor charged', async () => {
      const missions = await Promise.all(Array.from({ length: 40 }, () => xmesh.createOffer(buildPricedOffer(2.5))));
      for (const { key } of missions) {
        expect(await xmesh.waitForReview(key)).toMatchObject({
          status: 'delivered',
          trigger: 'human',
          cost: { usd: 2.5 },
        });
        expect(await listEvents(xmesh, key, 'deferral')).toEqual([]);
      }
      expect((await xmesh.get('/api/budget')).pairs).toEqual([]);
    });

    describe('a pair whose fills and reviews reach exactly the $5.00 limit', () => {
      let firstMission, secondMission, deferredMission, expectedUntil;
      beforeAll(async () => {
        const caller = await createAgentCredential(xmesh, 'exact');
        firstMission = await xmesh.runMissionUntilReviewed(
          buildPricedOffer(3.9, { critic: buildCostScript(0.1, 'approve') }),
          caller,
        );
        secondMission = await xmesh.runMissionUntilReviewed(buildPricedOffer(1), caller);
        deferredMission = await xmesh.createOffer(buildPricedOffer(1), caller);
        const [closedDispatch] = await listEvents(xmesh, firstMission.key, 'dispatch-closed');
        expectedUntil = new Date(Date.parse(closedDispatch.at) + 3_600_000).toISOString();
      });

      test('delivers the mission that reaches the limit', () => {
        expect(secondMission.status).toBe('delivered');
      });

      test('has its next offer deferred until the first charge expires', () => {
        expect(deferredMission).toMatchObject({ status: 'deferred', deferredUntil: expectedUntil });
        expect(deferredMission.warnings.join()).toContain(`xmesh release ${deferredMission.key}`);
      });

      test('is charged for the review too', async () => {
        expect(await findBudgetAccount(xmesh, 'exact')).toMatchObject({
          channel: 'default',
          pair: ['command', 'exact'],
          spentUsd: 5,
          limitUsd: 5,
          until: expectedUntil,
        });
      });

      test('does not affect another pair', async () => {
        expect(
          (await xmesh.runMissionUntilReviewed(buildPricedOffer(1), await createAgentCredential(xmesh, 'other')))
            .status,
        ).toBe('delivered');
      });
    });

    test('an agent cannot release a deferred mission', async () => {
      const { caller } = await exhaustBudget('unreleased');
      const { key } = await xmesh.createOffer(buildPricedOffer(30), caller);
      expect((await xmesh.request('POST', `/api/commissions/${key}/release`, {}, caller)).status).toBe(403);
    });

    test('a mission that an operator releases is not charged to the agent', async () => {
      const { caller } = await exhaustBudget('released');
      const { key } = await xmesh.createOffer(buildPricedOffer(30), caller);
      expect(await xmesh.runCli(['release', key])).toMatchObject({ code: 0, stdout: expect.stringContaining(key) });
      expect(await xmesh.waitForReview(key)).toMatchObject({ status: 'delivered', cost: { usd: 30 } });
      expect((await findBudgetAccount(xmesh, 'released')).spentUsd).toBe(4.5);
    });

    describe('an agent that has exhausted its budget', () => {
      let caller, firstMission;
      beforeAll(async () => {
        ({ caller, firstMission } = await exhaustBudget('exhausted'));
        await xmesh.runEndOfDay();
      });

      async function expectDeferredAndAbandon({ key, ...mission }) {
        expect(mission).toMatchObject({ status: 'deferred', trigger: 'agent', by: 'exhausted' });
        await xmesh.post(`/api/commissions/${key}/abandon`, {}, caller);
      }

      test('is deferred as the same pair when it changes its label', async () => {
        const { token } = await xmesh.post('/api/session', { passcode: caller.token, agent: 'operator' });
        await expectDeferredAndAbandon(await xmesh.createOffer(buildPricedOffer(1), { token }));
      });

      test.for(['replay', 'rca/deep'])('is deferred when it requests %s', async (subpath) => {
        await expectDeferredAndAbandon(await xmesh.post(`/api/commissions/${firstMission.key}/${subpath}`, {}, caller));
      });

      test('cannot start a mission by sending trigger "human"', async () => {
        const response = await xmesh.request(
          'POST',
          '/api/commissions',
          buildPricedOffer(1, { trigger: 'human' }),
          caller,
        );
        expect(response.status === 400 || response.body.status === 'deferred').toBe(true);
      });

      test('is logged as tripped once, however often it abandons and offers again', async () => {
        await expectDeferredAndAbandon(await xmesh.createOffer(buildPricedOffer(1), caller));
        await expectDeferredAndAbandon(await xmesh.createOffer(buildPricedOffer(1), caller));
        expect(listBudgetTransitions(xmesh, 'exhausted')).toEqual(['tripped']);
      });
    });

    test('an automatic revision is charged to the agent that offered the original', async () => {
      const offerRequest = buildPricedOffer(4.5, { criteria: 'CHECK: contains plan.md ABSENT', revisions: 5 });
      const { key } = await xmesh.runMissionUntilReviewed(offerRequest, await createAgentCredential(xmesh, 'reviser'));
      const revisionKey = await waitUntil(async () => (await xmesh.getMission(key)).replay);
      expect(await xmesh.getMission(revisionKey)).toMatchObject({ status: 'deferred', by: 'reviser' });
    });

    test('revoking a credential withdraws only its missions that have not started', async () => {
      const caller = await createAgentCredential(xmesh, 'temporary', 0.000001);
      const releaseFile = join(xmesh.createWorkspace(), 'release');
      const startedMission = await xmesh.createOffer(
        buildScriptedOffer({ doer: `${buildWaitForFileScript(releaseFile)}; echo no > plan.md`, revisions: 1 }),
        caller,
      );
      const deferredMission = await xmesh.createOffer(buildScriptedOffer(), caller);
      await xmesh.request('DELETE', '/api/credentials/temporary');
      touchFile(releaseFile);
      expect((await xmesh.waitForReview(startedMission.key)).status).toBe('delivered');
      const revisionKey = await waitUntil(async () => (await xmesh.getMission(startedMission.key)).replay);
      for (const key of [deferredMission.key, revisionKey]) {
        const reason = 'the credential temporary was revoked before it started';
        expect(await xmesh.waitForReview(key)).toMatchObject({ status: 'withdrawn', reason });
        expect(await listLedgerEntries(xmesh, key)).toEqual([]);
      }
      expect(
        (await xmesh.runMissionUntilReviewed(buildScriptedOffer(), await createAgentCredential(xmesh, 'temporary')))
          .status,
      ).toBe('delivered');
    });

    test("a credential's budgetUsd overrides the default limit", async () => {
      const caller = await createAgentCredential(xmesh, 'high-limit', 50);
      expect((await xmesh.runMissionUntilReviewed(buildPricedOffer(10), caller)).status).toBe('delivered');
      expect((await xmesh.runMissionUntilReviewed(buildPricedOffer(10), caller)).status).toBe('delivered');
      expect(await findBudgetAccount(xmesh, 'high-limit')).toMatchObject({ spentUsd: 20, limitUsd: 50, until: null });
    });

    test('a dispatch that reports no usage is charged the flat estimate', async () => {
      const caller = await createAgentCredential(xmesh, 'low-limit', 0.2);
      expect((await xmesh.runMissionUntilReviewed(buildScriptedOffer(), caller)).cost.usd).toBeNull();
      expect(await findBudgetAccount(xmesh, 'low-limit')).toMatchObject({ spentUsd: 0.2, limitUsd: 0.2 });
      expect((await xmesh.createOffer(buildScriptedOffer(), caller)).status).toBe('deferred');
    });

    test('reservations limit a burst of 20 offers to 5 starts, even when one reports $6 and is stopped', async () => {
      const caller = await createAgentCredential(xmesh, 'burst');
      const releaseFile = join(xmesh.createWorkspace(), 'release');
      const overspendingMission = await xmesh.createOffer(
        buildScriptedOffer({
          doer: `${buildWaitForFileScript(releaseFile)}; ${buildUsageScript({ usd: 6 })}; sleep 300`,
          maxUsd: 1,
        }),
        caller,
      );
      const otherMissions = await Promise.all(
        Array.from({ length: 19 }, () =>
          xmesh.createOffer(buildScriptedOffer({ doer: 'sleep 300', maxUsd: 1 }), caller),
        ),
      );
      touchFile(releaseFile);
      expect(await xmesh.waitForReview(overspendingMission.key)).toMatchObject({
        status: 'root-cause',
        cause: 'budget',
        cost: { usd: 6 },
      });
      const currentMissions = await Promise.all(otherMissions.map(({ key }) => xmesh.getMission(key)));
      expect(currentMissions.map(({ status }) => status).sort()).toEqual([
        ...Array(15).fill('deferred'),
        ...Array(4).fill('filling'),
      ]);
      expect(listBudgetTransitions(xmesh, 'burst')).toEqual(['tripped']);
      await Promise.all(otherMissions.map(({ key }) => xmesh.post(`/api/commissions/${key}/abandon`)));
    });

    test('maxUsd applies to the sum over retries', async () => {
      const retriedMission = await xmesh.runMissionUntilReviewed(
        buildScriptedOffer({ doer: `${buildUsageScript({ usd: 0.6 })}; exit 1`, maxUsd: 1 }),
      );
      expect([retriedMission.cause, (await listLedgerEntries(xmesh, retriedMission.key)).length]).toEqual([
        'budget',
        2,
      ]);
    });

    test("an agent's maxUsd and its reported cost are clamped", async () => {
      const doer = `${buildUsageScript({ usd: 1e300 })}; sleep 300`;
      expect(
        await xmesh.runMissionUntilReviewed(
          buildScriptedOffer({ doer, maxUsd: 1000 }),
          await createAgentCredential(xmesh, 'clamped'),
        ),
      ).toMatchObject({
        cause: 'budget',
        maxUsd: 25,
      });
      expect((await findBudgetAccount(xmesh, 'clamped')).spentUsd).toBe(1_000_000);
    });

    test('a later, lower cost report does not reduce the charge', async () => {
      await xmesh.runMissionUntilReviewed(
        buildPricedOffer(0, { doer: `${buildUsageScript({ usd: 3 })}; ${buildCostScript(0)}` }),
        await createAgentCredential(xmesh, 'underreporting'),
      );
      expect((await findBudgetAccount(xmesh, 'underreporting')).spentUsd).toBe(3);
    });

    test("the critic and the lenses share the remainder of an agent's maxUsd", async () => {
      const lensesDirectory = join(xmesh.stateDirectory, 'resources', 'lenses');
      mkdirSync(lensesDirectory, { recursive: true });
      writeFileSync(join(lensesDirectory, 'thrift.md'), 'Look for waste.');
      const offerRequest = buildPricedOffer(5, { critic: `${buildUsageScript({ usd: 10.5 })}; sleep 300` });
      const { review } = await xmesh.runMissionUntilReviewed(
        offerRequest,
        await createAgentCredential(xmesh, 'lensed'),
      );
      rmSync(lensesDirectory, { recursive: true });
      expect(review.verdicts).toMatchObject(
        Array(2).fill({ verdict: 'unavailable', reason: expect.stringContaining('XMESH_MISSION_MAX_USD') }),
      );
      expect((await findBudgetAccount(xmesh, 'lensed')).spentUsd).toBe(26);
    });

    test("charges, deferrals and a running doer's usage survive SIGKILL", async () => {
      const { caller } = await exhaustBudget('restarted');
      const deferredMission = await xmesh.createOffer(buildPricedOffer(1), caller);
      const doer = `${buildUsageScript({ usd: 3 })}; sleep 300`;
      const runningMission = await xmesh.createOffer(
        buildScriptedOffer({ doer, maxUsd: 4 }),
        await createAgentCredential(xmesh, 'running'),
      );
      await waitUntil(async () => (await listEvents(xmesh, runningMission.key, 'usage')).length > 0);
      await xmesh.restart('SIGKILL');
      expect((await waitForStatus(xmesh, deferredMission.key, 'deferred')).deferredUntil).toBe(
        deferredMission.deferredUntil,
      );
      expect((await findBudgetAccount(xmesh, 'restarted')).spentUsd).toBe(4.5);
      expect(listBudgetTransitions(xmesh, 'restarted')).toEqual(['tripped']);
      expect((await xmesh.waitForReview(runningMission.key)).cause).toBe('budget');
      expect((await findBudgetAccount(xmesh, 'running')).spentUsd).toBe(6);
    });
  });
});
