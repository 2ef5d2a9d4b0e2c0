import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { getEarnedAuthority } from '../../../../src/domain/mission/mission.ts';
import { matchBooking } from '../../../../src/domain/settlement/matching.ts';
import { isRepeatRuling } from '../../../../src/domain/settlement/preconditions.ts';
import { summarizeReview } from '../../../../src/domain/settlement/review.ts';
import {
  applyEvents,
  buildBookedMission,
  buildCheckResult,
  buildRulingEvent,
  buildSettledMission,
  buildVerdictEvent,
} from '../../../helpers/mission-builders.ts';

const PROPERTY_OPTIONS = { seed: 20270104, numRuns: 300 };
const ABSENCES = ['silent', 'unavailable', 'unreadable', 'unable'];
const createApprovedMission = (options?) =>
  applyEvents(buildBookedMission(options), buildVerdictEvent('critic', 'approve'));
const createObjectedMission = (options?) =>
  applyEvents(buildBookedMission(options), buildVerdictEvent('critic', 'object'));

describe('the matching table', () => {
  const splitVerdicts = [buildVerdictEvent('judge:a', 'approve'), buildVerdictEvent('judge:b', 'object')];
  test.each([
    [
      'no-counterparty',
      'booked root-cause (failed)',
      buildBookedMission({ status: 'root-cause', checks: [buildCheckResult(false)] }),
    ],
    ['no-counterparty', 'booked withdrawn', buildBookedMission({ status: 'withdrawn' })],
    [
      'break',
      'delivered with 1/2 checks passing',
      createObjectedMission({ checks: [buildCheckResult(true, false), buildCheckResult(false, false)] }),
    ],
    [
      'break',
      'delivered on file-existence checks only — no substantive check ran',
      createObjectedMission({ checks: [buildCheckResult(true, false)] }),
    ],
    ['break', '1 critic objection(s) against a delivery', applyEvents(createObjectedMission(), ...splitVerdicts)],
    [
      'break',
      'cross-node judges split on the completion record (2 judges)',
      applyEvents(createApprovedMission(), ...splitVerdicts),
    ],
    ['no-counterparty', 'review unstaffed', buildBookedMission({ seats: [] })],
    ['matched', null, createApprovedMission()],
  ])('the first row that applies decides: %s, %s', (outcome, reason, mission) => {
    expect(matchBooking(mission)).toEqual({ outcome, reason });
  });

  const verdicts = fc.array(
    fc.record({
      seat: fc.constantFrom('critic', 'lens:a', 'judge:a', 'judge:b'),
      verdict: fc.constantFrom('approve', 'object', ...ABSENCES),
      late: fc.boolean(),
      byDoer: fc.boolean(),
    }),
    { maxLength: 5 },
  );

  test('invariant 3: a match requires a finished review with a timely approval from a node other than the doer', () => {
    let matchCount = 0;
    const property = fc.property(
      verdicts,
      fc.constantFrom([], ['critic'], ['critic', 'lens:a']),
      (castVerdicts, seats) => {
        const events = castVerdicts.map(({ seat, verdict, late, byDoer }) =>
          buildVerdictEvent(seat, verdict, { late, ...(byDoer && { reviewer: 'doer-node' }) }),
        );
        if (matchBooking(applyEvents(buildBookedMission({ seats }), ...events)).outcome !== 'matched') return;
        matchCount += 1;
        expect(castVerdicts.some(({ verdict, late, byDoer }) => verdict === 'approve' && !late && !byDoer)).toBe(true);
        for (const seat of seats) expect(castVerdicts.map((verdict) => verdict.seat)).toContain(seat);
      },
    );
    fc.assert(property, { ...PROPERTY_OPTIONS, numRuns: 2000 });
    expect(matchCount).toBeGreaterThan(20);
  });

  test.each(ABSENCES)('the critic absence %s settles as no-counterparty', (absence) => {
    expect(matchBooking(applyEvents(buildBookedMission(), buildVerdictEvent('critic', absence)))).toEqual({
      outcome: 'no-counterparty',
      reason: `review ${absence}`,
    });
  });

  describe('duplicate verdicts', () => {
    const objection = { reason: 'No rollback.' };
    const mission = applyEvents(
      buildBookedMission({ seats: ['critic', 'lens:a'] }),
      buildVerdictEvent('critic', 'object', objection),
      buildVerdictEvent('lens:a', 'object', { reason: ' No  rollback.\n' }),
      buildVerdictEvent('judge:a', 'approve'),
      buildVerdictEvent('judge:a', 'approve'),
    );

    test('two approvals from one node count once', () => {
      expect(summarizeReview(mission).approvals).toBe(1);
    });

    test('objections that differ only in whitespace count once', () => {
      expect(summarizeReview(mission).objections).toMatchObject([objection]);
    });
  });
});

describe('rulings', () => {
  const applyRuling = (mission, verdict) =>
    isRepeatRuling(mission, verdict) ? mission : applyEvents(mission, buildRulingEvent(verdict));

  test.each([
    ['approved', createApprovedMission()],
    ['objected', createObjectedMission()],
  ])('invariant 6: an %s delivery earns no authority before settlement', (_reviewState, mission) => {
    expect(getEarnedAuthority(mission)).toBe(0);
  });

  test('invariant 6: rulings change only the authority, which is 0 or 1 and follows the latest one', () => {
    const rulings = fc.array(fc.constantFrom('validated', 'dismissed'), { minLength: 1, maxLength: 8 });
    const property = fc.property(
      fc.constantFrom(createApprovedMission(), createObjectedMission()),
      rulings,
      (mission, verdicts) => {
        const settledMission = buildSettledMission(mission);
        const ruledMission = verdicts.reduce(applyRuling, settledMission);
        expect(getEarnedAuthority(ruledMission)).toBe(verdicts.at(-1) === 'validated' ? 1 : 0);
        expect([ruledMission.booking, ruledMission.settlement]).toEqual([
          settledMission.booking,
          settledMission.settlement,
        ]);
      },
    );
    fc.assert(property, PROPERTY_OPTIONS);
  });

  describe('dismissing a matched booking', () => {
    const dismissedOnce = applyRuling(buildSettledMission(createApprovedMission()), 'dismissed');
    const dismissedTwice = applyRuling(dismissedOnce, 'dismissed');

    test('queues a late break', () => expect(dismissedOnce.queued).toBe('late'));

    test('a second time clears the late break', () => expect(dismissedTwice.queued).toBe(null));

    test('a third time has no effect', () => expect(applyRuling(dismissedTwice, 'dismissed')).toBe(dismissedTwice));
  });

  describe('a late objection to a matched delivery', () => {
    const mission = applyEvents(
      buildSettledMission(createApprovedMission()),
      buildVerdictEvent('judge:a', 'object', { late: true }),
    );

    test('queues a late break', () => expect(mission.queued).toBe('late'));

    test('keeps the authority until a ruling', () => expect(getEarnedAuthority(mission)).toBe(1));

    test('keeps the outcome', () => expect(matchBooking(mission).outcome).toBe('matched'));
  });

  describe('a replay', () => {
    const buildReplayedEvent = (byPerson) => ({ kind: 'replayed', replay: 'mission-next', by: 'someone', byPerson });

    test('by an agent leaves the break queued', () => {
      expect(applyEvents(buildSettledMission(createObjectedMission()), buildReplayedEvent(false)).queued).toBe('break');
    });

    test('by an operator clears the break', () => {
      expect(applyEvents(buildSettledMission(createObjectedMission()), buildReplayedEvent(true)).queued).toBe(null);
    });

    test('by an operator before settlement keeps the break out of the queue', () => {
      const mission = buildSettledMission(applyEvents(createObjectedMission(), buildReplayedEvent(true)));
      expect(mission).toMatchObject({ queued: null, settlement: { outcome: 'break' } });
    });
  });
});
