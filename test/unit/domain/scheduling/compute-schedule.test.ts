import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { doPathsOverlap } from '../../../../src/common/paths/containment.ts';
import { computeSchedule } from '../../../../src/domain/scheduling/compute-schedule.ts';
import {
  applyEvents,
  buildBookedMission,
  buildGrantEvent,
  buildOfferedMission,
  FIRST_EVENT_TIME_MS,
} from '../../../helpers/mission-builders.ts';

const PROPERTY_OPTIONS = { seed: 20270104, numRuns: 300 };
const HOUR_MS = 3_600_000;
const USD = 1_000_000;

const createHost = (slots, overrides = {}) => ({
  id: 'desk',
  team: 'team',
  open: true,
  slots,
  sandbox: true,
  doer: { kind: 'claude', identity: 'claude' },
  critic: { kind: 'codex', identity: 'codex' },
  ...overrides,
});

const runSchedule = (missions, { slots = 4, charges = [], ...overrides } = {}) =>
  computeSchedule({
    missions,
    hosts: [createHost(slots)],
    pauses: new Map(),
    tripped: new Map(),
    listCharges: (account) => (account.includes('bot') ? charges : []),
    getLimitMicroUsd: () => 5 * USD,
    windowMs: HOUR_MS,
    nowMs: FIRST_EVENT_TIME_MS,
    ...overrides,
  });
const listAssignedKeys = (decision) => decision.assignments.map(({ key }) => key);
const createAgentMission = (by = 'bot', overrides = {}) => buildOfferedMission({ trigger: 'agent', by, ...overrides });

describe('computeSchedule', () => {
  test('in any completion order, fills every mission within the slot limit, and overlapping workspaces in offer order', () => {
    const workspaces = fc.array(fc.constantFrom('/a', '/a/b', '/a/b/c', '/a/d', '/ab', '/e'), {
      minLength: 1,
      maxLength: 12,
    });
    const property = fc.property(
      workspaces,
      fc.integer({ min: 1, max: 4 }),
      fc.infiniteStream(fc.nat()),
      (paths, slots, completionChoices) => {
        let openMissions = paths.map((workspace) => buildOfferedMission({ workspace }));
        while (openMissions.length > 0) {
          const keys = listAssignedKeys(runSchedule(openMissions, { slots }));
          openMissions = openMissions.map((mission) =>
            keys.includes(mission.key) ? applyEvents(mission, buildGrantEvent('doer')) : mission,
          );
          const filling = openMissions.filter(({ grants }) => grants.length > 0);
          expect(filling.length).toBeGreaterThan(0);
          expect(filling.length).toBeLessThanOrEqual(slots);
          for (const mission of filling) {
            const earliestOverlapping = openMissions.find(({ offer }) =>
              doPathsOverlap(offer.workspace, mission.offer.workspace),
            );
            expect([earliestOverlapping, mission.grants.length]).toEqual([mission, 1]);
          }
          const completedMission = filling[completionChoices.next().value % filling.length];
          openMissions = openMissions.filter((mission) => mission !== completedMission);
        }
      },
    );
    fc.assert(property, PROPERTY_OPTIONS);
  });

  test('starts worktree missions of one workspace concurrently', () => {
    const missions = [1, 2, 3].map(() => buildOfferedMission({ workspace: '/repo', isolation: 'worktree' }));
    expect(listAssignedKeys(runSchedule(missions))).toHaveLength(3);
  });

  describe('when the budget defers the first of two missions in a workspace', () => {
    const deferredMission = createAgentMission('bot', { workspace: '/w' });
    const operatorMission = buildOfferedMission({ workspace: '/w' });
    const otherPairMission = createAgentMission('other');
    const chargeExpiryMs = FIRST_EVENT_TIME_MS - 1000 + HOUR_MS;
    const decision = runSchedule([deferredMission, operatorMission, otherPairMission], {
      charges: [{ atMs: FIRST_EVENT_TIME_MS - 1000, microUsd: 5 * USD }],
    });

    test("starts the second mission and another pair's mission", () => {
      expect(listAssignedKeys(decision)).toEqual([operatorMission.key, otherPairMission.key]);
    });

    test('defers the first until the charge expires', () => {
      expect(decision.waits.get(deferredMission.key)).toMatchObject({ deferred: true, untilMs: chargeExpiryMs });
    });

    test('requests a pass at that time', () => {
      expect(decision.nextRunAtMs).toBe(chargeExpiryMs);
    });
  });

  test.each([
    [0, 5],
    [3, 2],
  ])('with %i of 5 USD spent, reservations allow %i of 20 concurrent offers', (spentUsd, expectedCount) => {
    const missions = Array.from({ length: 20 }, () => createAgentMission());
    const charges = spentUsd > 0 ? [{ atMs: FIRST_EVENT_TIME_MS, microUsd: spentUsd * USD }] : [];
    expect(listAssignedKeys(runSchedule(missions, { slots: 20, charges }))).toHaveLength(expectedCount);
  });

  test('assigns a reviewer while every doer slot is occupied', () => {
    const filling = applyEvents(buildOfferedMission(), buildGrantEvent('doer'));
    const delivered = buildBookedMission();
    expect(runSchedule([filling, delivered], { slots: 1 }).assignments).toMatchObject([
      { key: delivered.key, role: 'critic' },
    ]);
  });

  test('keeps a reviewer pending after 23 hours without a slot', () => {
    expect(
      runSchedule([buildBookedMission()], { slots: 0, nowMs: FIRST_EVENT_TIME_MS + 23 * HOUR_MS }).unassignable,
    ).toEqual([]);
  });

  test('reports a reviewer as unassignable after 25 hours without a slot', () => {
    expect(
      runSchedule([buildBookedMission()], { slots: 0, nowMs: FIRST_EVENT_TIME_MS + 25 * HOUR_MS }).unassignable,
    ).toMatchObject([{ role: 'critic' }]);
  });
});

describe('the doer kind, when the coordinator has no doer', () => {
  const coordinator = createHost(0, { doer: null, critic: null });
  const createWorker = (kind, overrides = {}) =>
    createHost(4, { id: `${kind}-worker`, team: null, workspace: null, doer: { kind, identity: kind }, ...overrides });
  const createMission = (overrides = {}) => buildOfferedMission({ place: 'own', ...overrides });
  const listAssignedHosts = (missions, workers) =>
    runSchedule(missions, { hosts: [coordinator, ...workers] }).assignments.map((assignment) => assignment.host);
  const claude = createWorker('claude');
  const codex = createWorker('codex');
  const lostClaude = createWorker('claude', { open: false });

  test('is that of the earliest registered live worker', () => {
    expect(listAssignedHosts([createMission()], [claude, codex])).toEqual([claude.id]);
  });

  test('ignores a worker whose lease has expired', () => {
    expect(listAssignedHosts([createMission()], [lostClaude, codex])).toEqual([codex.id]);
  });

  test('ignores a worker with no slots', () => {
    expect(listAssignedHosts([createMission()], [createWorker('claude', { slots: 0 }), codex])).toEqual([codex.id]);
  });

  test('does not change while a worker restarts within its lease', () => {
    expect(listAssignedHosts([createMission()], [{ ...lostClaude, recoverable: true }, codex])).toEqual([]);
  });

  test('does not change back when the first worker reconnects while a mission is active', () => {
    const filling = applyEvents(createMission(), buildGrantEvent('doer', codex.id));
    expect(listAssignedHosts([filling, createMission()], [claude, codex])).toEqual([codex.id]);
  });

  test("does not block a mission in its predecessor's directory on a worker of another kind", () => {
    const unblocked = { kind: 'unblocked', by: 'predecessor', base: null, host: codex.id };
    const successor = applyEvents(createMission({ after: 'predecessor' }), unblocked);
    expect(listAssignedHosts([successor], [claude, codex])).toEqual([codex.id]);
  });

  test("does not move a started mission's budget account when it changes", () => {
    const account = { channel: 'default', pair: ['bot', 'claude'] };
    const started = applyEvents(
      createAgentMission('bot', { place: 'own' }),
      buildGrantEvent('doer', claude.id, account),
    );
    const recalled = applyEvents(started, { kind: 'recall', grant: started.grants[0].id, reason: 'lease expired' });
    const { assignments: grants } = runSchedule([recalled], { hosts: [coordinator, lostClaude, codex] });
    expect(grants).toEqual([{ key: recalled.key, role: 'doer', host: codex.id, account: null }]);
  });

  test("keeps a pair tripped at its credential's limit when it changes", () => {
    const { heldAccounts: held } = runSchedule([], {
      hosts: [coordinator, lostClaude, codex],
      tripped: new Map([['default claude robot', { channel: 'default', pair: ['claude', 'robot'] }]]),
      charges: [{ atMs: FIRST_EVENT_TIME_MS, microUsd: USD }],
      getLimitMicroUsd: (credential) => (credential === 'robot' ? USD : 5 * USD),
    });
    expect([...held.keys()]).toEqual(['default claude robot']);
  });
});
