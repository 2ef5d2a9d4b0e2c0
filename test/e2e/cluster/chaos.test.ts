import { expect, test } from 'vitest';
import { clusterSkipReason } from '../../helpers/cluster/cluster.ts';
import { runChaos } from '../chaos/run.ts';

if (clusterSkipReason) console.warn(`Skipping the fault run on a cluster: ${clusterSkipReason}`);

test.skipIf(clusterSkipReason)(
  'invariants 1 to 10 hold for scripted missions while workers are killed and partitioned and PostgreSQL restarts',
  async () => {
    const { violations, faultCounts, acknowledged, missions } = await runChaos({
      seed: 1,
      missions: 35,
      kills: 4,
      cluster: true,
    });
    expect(Object.values(violations).flat()).toEqual([]);
    expect(faultCounts).toMatchObject({
      'kill -9 a worker': 1,
      'partition a worker past its lease': 1,
      'restart PostgreSQL': 1,
    });
    expect(acknowledged.offers.size).toBe(35);
    expect(new Set(missions.flatMap(({ doer }) => doer?.host ?? [])).size).toBeGreaterThan(1);
  },
  500_000,
);
