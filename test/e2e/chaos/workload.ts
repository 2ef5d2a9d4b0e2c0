import { setTimeout as sleep } from 'node:timers/promises';
import { buildScriptedOffer } from '../../helpers/service/xmesh.ts';
import { SCENARIOS } from './scenarios.ts';
import { createSeededRandom } from './seeded-random.ts';

export const isReviewed = ({ bookedAt, review }) => bookedAt !== null && review.state !== 'pending';

/** Creates the client workload. `acknowledged` records every result that the service returned to a client. */
export function createWorkload({ seed, client, sharedWorkspaces, agentPasscode, signal }) {
  const acknowledged = {
    offers: new Map(),
    replays: new Map(),
    withdrawals: new Set(),
    rejectedWithdrawals: new Set(),
    rulings: new Map(),
    missionSnapshots: new Map(),
    events: new Map(),
    pages: [],
    agentRulingStatuses: [],
  };
  const agentHeaders = { 'x-mesh-token': agentPasscode };
  const sleepUnlessAborted = (durationMs) => sleep(durationMs, undefined, { signal });

  async function post(path, body, expectedStatuses, headers?) {
    const response = await client.post(path, body, headers);
    if (expectedStatuses.includes(response.status)) return response;
    throw new Error(
      `POST ${path} returned status ${response.status}; expected one of [${expectedStatuses}]: ${JSON.stringify(response.body)}`,
    );
  }

  let pendingEndOfDay = null;
  /** Concurrent callers share one request. Otherwise each mission would have its own page. */
  function runEndOfDay() {
    pendingEndOfDay ??= sleepUnlessAborted(300)
      .then(() => post('/api/eod', {}, [200]))
      .then(({ body }) => acknowledged.pages.push(body))
      .finally(() => {
        pendingEndOfDay = null;
      });
    return pendingEndOfDay;
  }

  async function waitForReview(key) {
    while (true) {
      const mission = await client.get(`/api/commissions/${key}?wait=20`);
      if (!isReviewed(mission)) continue;
      acknowledged.missionSnapshots.set(key, mission);
      return mission;
    }
  }

  async function withdrawMission(key, random) {
    await sleepUnlessAborted(random.drawInteger(0, 1000));
    const { status } = await post(`/api/commissions/${key}/abandon`, {}, [200, 409]);
    acknowledged[status === 200 ? 'withdrawals' : 'rejectedWithdrawals'].add(key);
  }

  async function submitRulings(key, random) {
    while (!(await client.get(`/api/commissions/${key}`)).settlement) await runEndOfDay();
    const path = `/api/lifecycle/${key}`;
    if (random.drawBoolean(0.2))
      acknowledged.agentRulingStatuses.push((await client.post(path, { verdict: 'validated' }, agentHeaders)).status);
    const verdicts = random.drawBoolean(0.5) ? ['validated', 'dismissed'] : ['dismissed', 'validated'];
    for (const verdict of verdicts.slice(random.drawInteger(0, 1))) {
      await post(path, { verdict }, [200]);
      acknowledged.rulings.set(key, [...(acknowledged.rulings.get(key) ?? []), verdict]);
    }
  }

  /** Offers one mission, then randomly withdraws it, rules on it or replays it. */
  async function runScenario(scenarioIndex) {
    const random = createSeededRandom(seed, 'story', scenarioIndex);
    // The first missions take the scenarios in order, so that a short run covers as many as possible.
    const name =
      Object.keys(SCENARIOS).filter((scenarioName) => SCENARIOS[scenarioName].weight > 0)[scenarioIndex] ??
      random.pickWeighted(SCENARIOS);
    const { doer, critic, criteria, revisions, sharedWorkspace, byAgent, abandon } = SCENARIOS[name];
    const offerFields = { ...(criteria && { criteria }), revisions, workspace: sharedWorkspaces[sharedWorkspace] };
    const offerRequest = buildScriptedOffer({
      intent: `Scripted scenario ${scenarioIndex}: ${name}`,
      doer,
      critic,
      ...offerFields,
    });
    await sleepUnlessAborted(random.drawInteger(0, 400));
    const { key } = (await post('/api/commissions', offerRequest, [201], byAgent ? agentHeaders : {})).body;
    acknowledged.offers.set(key, name);
    if (abandon) await withdrawMission(key, random);
    const { provisional } = await waitForReview(key);
    if (random.drawBoolean(0.2))
      acknowledged.events.set(key, (await client.get(`/api/commissions/${key}/events`)).events);
    const rulingProbability = provisional.outcome === 'break' ? 0.6 : 0.2;
    if (provisional.outcome !== 'no-counterparty' && random.drawBoolean(rulingProbability))
      await submitRulings(key, random);
    if (!abandon && !revisions && random.drawBoolean(0.1)) {
      const replayKey = (await post(`/api/commissions/${key}/replay`, {}, [201])).body.key;
      acknowledged.replays.set(replayKey, key);
      await waitForReview(replayKey);
    }
  }

  async function deliverMission(name, workspace) {
    const { doer, critic } = SCENARIOS[name];
    const offerRequest = buildScriptedOffer({
      intent: `Scripted scenario ${acknowledged.offers.size}: ${name}`,
      doer,
      critic,
      workspace,
    });
    const { key } = (await post('/api/commissions', offerRequest, [201])).body;
    acknowledged.offers.set(key, name);
    return waitForReview(key);
  }

  return { acknowledged, runScenario, deliverMission, runEndOfDay, waitForReview };
}
