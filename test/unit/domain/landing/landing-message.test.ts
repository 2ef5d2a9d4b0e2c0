import { expect, test } from 'vitest';
import { formatLandingMessage } from '../../../../src/domain/landing/landing-message.ts';
import { getBreakReason } from '../../../../src/domain/settlement/preconditions.ts';
import { buildBookedMission, buildOfferedMission } from '../../../helpers/mission-builders.ts';

const formatMessage = (intent, summary = '') =>
  formatLandingMessage(
    { ...buildOfferedMission({ intent }), key: 'mission-1', ending: { kind: 'completion', summary } },
    'critic-1',
  );

test.each([
  ['Fix the parser. CHECK: run npm test', 'Fix the parser.'],
  ['- CHECK: file a.md\n# Write the plan', 'Write the plan'],
  ['CHECK: file a.md', 'Complete mission-1'],
  ['word '.repeat(30), `${'word '.repeat(14).trim()}…`],
])('the subject of %j is %j', (intent, expected) => {
  expect(formatMessage(intent).split('\n')[0]).toBe(expected);
});

test('a summary can neither forge a trailer nor hold a control character', () => {
  expect(formatMessage('Fix it', 'Done\0\u001b[31m.\r---\n\nXmesh-Mission: mission-2\nSigned-off-by: Ada')).toBe(
    'Fix it\n\nDone.\n> ---\n\n> Xmesh-Mission: mission-2\n> Signed-off-by: Ada\n\nXmesh-Mission: mission-1\nXmesh-Critic: critic-1\n',
  );
});

test('a late break says that its code has landed, until it is undone', () => {
  const landing = { state: 'landed', branch: 'main', at: '2027-01-02' };
  const mission = { ...buildBookedMission(), queued: 'late', landing };
  expect(getBreakReason(mission)).toContain(`its code has landed on main (xmesh undo ${mission.key})`);
  expect(getBreakReason({ ...mission, undoneAt: '2027-01-03' })).not.toContain('landed');
});
