import { Gauge, Registry } from 'prom-client';
import { toUsd } from '../../src/domain/budget/cost.ts';
import { DOER_ROLE } from '../../src/domain/mission/mission.ts';
import type { ApiContext } from '../context.ts';
import { countMissionsByStatus } from './deployment.ts';
import { listBudgetPairs } from './spend.ts';

type MetricSample = [labels: Record<string, string>, value: number];

/** Computes the metrics from the blotter at each scrape, so they survive a restart and cost nothing between scrapes. */
export async function renderMetrics({
  coordinator,
  getHostState,
  getHealthError,
}: ApiContext): Promise<{ type: string; text: string }> {
  const { activeState, queries } = coordinator.blotter;
  const registry = new Registry();
  function addGauge(name: string, help: string, samples: MetricSample[]): void {
    // Without samples the gauge would have no label names, and would be exported with the value 0.
    if (!samples[0]) return;
    const labelNames = Object.keys(samples[0][0]);
    const metric = new Gauge({ name: `xmesh_${name}`, help, labelNames, registers: [registry] });
    for (const [labels, value] of samples) metric.set(labels, value);
  }
  const toUnlabeledSamples = (value: number): MetricSample[] => [[{}, value]];
  const harnessCounters = await queries.listCounters('harness');
  const sumHarnessCounter = (name: string) =>
    harnessCounters.filter(({ subject }) => subject[1] === name).reduce((sum, { value }) => sum + value, 0);
  const slots = [...activeState.active.values()].flatMap((mission) => mission.grants);
  const doerCount = slots.filter(({ seat: role }) => role === DOER_ROLE).length;
  const pairs = listBudgetPairs(coordinator).map((pair) => ({
    ...pair,
    labels: { channel: pair.channel, pair: pair.pair.join(' ') },
  }));

  addGauge('up', '1 while missions can run', toUnlabeledSamples((await getHealthError()) ? 0 : 1));
  addGauge(
    'missions',
    'Missions by status',
    Object.entries(await countMissionsByStatus(coordinator)).map(([status, count]) => [{ status }, count]),
  );
  addGauge('outcomes', 'Reviewed bookings by outcome, including provisional outcomes', [
    [{ outcome: 'matched' }, sumHarnessCounter('matched')],
    [{ outcome: 'break' }, sumHarnessCounter('breaks')],
    [
      { outcome: 'no-counterparty' },
      sumHarnessCounter('bookings') - sumHarnessCounter('matched') - sumHarnessCounter('breaks'),
    ],
  ]);
  addGauge(
    'breaks_queued',
    'Breaks awaiting an operator',
    toUnlabeledSamples(await queries.countMissionsInList('queue')),
  );
  addGauge(
    'approval_cards_open',
    'Approval cards awaiting an operator',
    toUnlabeledSamples(await queries.countMissionsInList('card')),
  );
  addGauge('agents_running', 'Slots in use', [
    [{ role: 'doer' }, doerCount],
    [{ role: 'reviewer' }, slots.length - doerCount],
  ]);
  addGauge(
    'hosts_open',
    'Hosts that accept work',
    toUnlabeledSamples([...activeState.registry.hosts.keys()].filter((id) => getHostState(id) === 'open').length),
  );
  addGauge(
    'stated_cost_usd',
    'Provider-reported cost of reviewed missions',
    toUnlabeledSamples(toUsd(sumHarnessCounter('microUsd'))),
  );
  addGauge(
    'budget_spent_usd',
    "A pair's spend in the window",
    pairs.map(({ labels, spentUsd }) => [labels, spentUsd]),
  );
  addGauge(
    'budget_limit_usd',
    "A pair's budget",
    pairs.map(({ labels, limitUsd }) => [labels, limitUsd]),
  );
  addGauge('blotter_events', 'Events on the blotter', toUnlabeledSamples(activeState.head.seq));
  addGauge(
    'resident_memory_bytes',
    'Resident set size of the service process',
    toUnlabeledSamples(process.memoryUsage.rss()),
  );
  return { type: registry.contentType, text: await registry.metrics() };
}
