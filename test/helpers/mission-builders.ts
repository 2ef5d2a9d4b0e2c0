import { applyEvent, applySettlement } from '../../src/domain/events/mission-reducer.ts';
import { matchBooking } from '../../src/domain/settlement/matching.ts';

// Builders of events and missions for tests of the pure domain rules. Missions come from the real event reducer.

const buildBlockStub = (key) => ({ metadata: { key } });
const LIMITS = { deadlineMs: 1, stallMs: 1, runTimeoutMs: 1, settleMs: 1 };
export const FIRST_EVENT_TIME_MS = Date.UTC(2027, 0, 1);
let lastSequenceNumber = 0;

/** Applies each event body to `mission` in order, with increasing sequence numbers and timestamps. */
export const applyEvents = (mission, ...bodies) =>
  bodies.reduce((state, body) => {
    lastSequenceNumber += 1;
    const timestamp = new Date(FIRST_EVENT_TIME_MS + lastSequenceNumber).toISOString();
    return applyEvent(state, {
      seq: lastSequenceNumber,
      at: timestamp,
      naturalKey: `${lastSequenceNumber}`,
      node: 'desk',
      mission: state?.key ?? `mission-${lastSequenceNumber}`,
      body,
    });
  }, mission);

export const buildOfferedMission = (overrides = {}) =>
  applyEvents(undefined, {
    kind: 'offer',
    block: buildBlockStub('offer'),
    offer: {
      intent: 'work',
      checks: [],
      workspace: `/work/${lastSequenceNumber}`,
      place: 'desk',
      isolation: 'none',
      after: null,
      revisions: 0,
      protect: [],
      inherited: [],
      trigger: 'human',
      by: 'operator',
      room: null,
      purpose: 'offer',
      parent: null,
      host: null,
      ...overrides,
    },
  });

export const buildGrantEvent = (role, host = 'desk', account = null) => ({
  kind: 'grant',
  seat: role,
  host,
  account,
  harness: null,
  limits: LIMITS,
});

export const buildCheckResult = (passed, substantive = true) => ({
  kind: 'contains',
  path: '/work/a',
  needle: 'x',
  passed,
  substantive,
  reason: null,
});

export const buildBookedMission = ({
  status = 'delivered',
  checks = [buildCheckResult(true)],
  seats: roles = ['critic'],
  from: offeredMission = buildOfferedMission(),
} = {}) =>
  applyEvents(
    offeredMission,
    {
      kind: 'accept',
      host: 'desk',
      doer: 'doer-node',
      mind: { kind: 'claude', identity: 'claude' },
      harness: { stamp: 'stamp', reviewers: roles.map((role) => ({ seat: role })) },
      block: buildBlockStub('accept'),
    },
    {
      kind: 'booking',
      status,
      cause: status === 'root-cause' ? 'failed' : null,
      checks,
      files: [],
      block: buildBlockStub('completion'),
    },
  );

export const buildVerdictEvent = (
  role,
  verdict,
  { reason = `${role} says so`, late = false, reviewer = `${role}-node` } = {},
) => ({
  kind: 'verdict',
  seat: role,
  round: 1,
  reviewer,
  verdict,
  reason,
  late,
  block: null,
});

export const buildRulingEvent = (verdict) => ({
  kind: 'ruling',
  verdict,
  note: null,
  by: 'operator',
  block: buildBlockStub('ruling'),
});

export function buildSettledMission(mission) {
  const matchResult = matchBooking(mission);
  return applySettlement(mission, { page: 1, ...matchResult, paid: matchResult.outcome === 'matched' });
}
