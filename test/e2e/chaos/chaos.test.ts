import { test } from 'vitest';
import { runChaos } from './run.ts';

const RUN_TIMEOUT_MS = 400_000;

test.concurrent(
  'invariants 1 to 11 hold for scripted missions through one fault of each kind',
  async ({ expect }) => {
    const { violations, faultCounts, acknowledged, missions } = await runChaos({ seed: 1, missions: 35, kills: 8 });
    expect(Object.values(violations).flat()).toEqual([]);
    expect(Object.keys(faultCounts)).toHaveLength(8);
    expect(acknowledged.offers.size).toBe(38);
    expect(
      Math.min(
        acknowledged.rulings.size,
        acknowledged.replays.size,
        acknowledged.withdrawals.size,
        acknowledged.pages.length,
      ),
    ).toBeGreaterThan(0);
    expect(missions.some(({ events }) => events.some(({ result }) => result === 'interrupted'))).toBe(true);
  },
  RUN_TIMEOUT_MS,
);

test.concurrent(
  'invariant 9: the run fails when the blotter is restored from a copy taken midway',
  async ({ expect }) => {
    const { violations } = await runChaos({ seed: 2, missions: 6, kills: 1, sabotage: 9 });
    expect(violations['invariant 9: what was acknowledged survives'].join()).toMatch(/the offer mission-\w+ is lost/);
    expect(violations['invariant 2: nothing changed or deleted'].join()).toContain('xmesh verify exited 1');
  },
  RUN_TIMEOUT_MS,
);
