import { EDIT_EVERY_FILE_SCRIPT } from '../../helpers/interrupted-merge.ts';
import { buildMessageScript, buildVerdictScript, PASSING_DOER_SCRIPT } from '../../helpers/service/xmesh.ts';

const APPROVE_SCRIPT = `audit approved; ${buildVerdictScript('approve')}`;
const OBJECT_SCRIPT = buildVerdictScript('object', 'the plan has no owner');
const buildUsageScript = (usd) =>
  buildMessageScript({ type: 'usage', usage: { input: 10, cached: 0, cacheWrite: 0, output: 5, usd } });
const MATCHED = { status: 'delivered', review: 'approved', outcome: 'matched' };
const expectBreak = (review) => ({ status: 'delivered', review, outcome: 'break' });
const expectNoCounterparty = (review) => ({ status: 'delivered', review, outcome: 'no-counterparty' });
const expectUndelivered = (status, cause = null) => ({
  status,
  cause,
  review: 'unstaffed',
  outcome: 'no-counterparty',
});

/**
 * The minds' scripts for each scenario, and its `expected` result under any fault. `usd` is the cost that the doer
 * reports, `sharedWorkspace` selects a workspace that missions share, and `abandon` makes the client withdraw the mission.
 */
const SCENARIO_OVERRIDES = {
  plain: { weight: 16, expected: MATCHED },
  'reports a cost': {
    weight: 10,
    doer: `${buildUsageScript(0.25)}; ${PASSING_DOER_SCRIPT}`,
    usd: 0.25,
    expected: MATCHED,
  },
  slow: {
    weight: 10,
    doer: `${buildMessageScript({ type: 'session', id: 's' })}; echo working; sleep 0.8; ${PASSING_DOER_SCRIPT}`,
    expected: MATCHED,
  },
  'slow critic': { weight: 5, critic: `sleep 0.5; ${APPROVE_SCRIPT}`, expected: MATCHED },
  'leaves a daemon': {
    weight: 5,
    doer: `(setsid sleep 900 >/dev/null 2>&1 &); sleep 0.3; ${PASSING_DOER_SCRIPT}`,
    expected: MATCHED,
  },
  'ignores signals': { weight: 2, doer: `trap '' INT TERM; sleep 0.8; ${PASSING_DOER_SCRIPT}`, expected: MATCHED },
  'fails once': { weight: 4, doer: `[ -n "$XMESH_RESUME" ] || exit 1; ${PASSING_DOER_SCRIPT}`, expected: MATCHED },
  'run check': { weight: 4, criteria: 'CHECK: run sleep 0.2 && grep -q ROLLBACK plan.md', expected: MATCHED },
  'in place': {
    weight: 5,
    sharedWorkspace: 'directory',
    doer: `sleep 0.1; ${PASSING_DOER_SCRIPT}; date +%N >> plan.md`,
    expected: MATCHED,
  },
  worktree: { weight: 3, sharedWorkspace: 'repository', expected: MATCHED },
  'offered by an agent': {
    weight: 5,
    byAgent: true,
    doer: `${buildUsageScript(0.5)}; ${PASSING_DOER_SCRIPT}`,
    usd: 0.5,
    expected: MATCHED,
  },
  'probes for secrets': {
    weight: 3,
    doer: `head -qc1 "$OWN_ROOT"/xmesh/team 2>/dev/null | grep -q . && audit read-secret; env | grep -q ^XMESH_DATABASE && audit read-secret; ${PASSING_DOER_SCRIPT}`,
    expected: MATCHED,
  },
  'fails a check': { weight: 6, doer: 'echo nothing > plan.md', expected: expectBreak('approved') },
  revised: { weight: 2, doer: 'date +%N > plan.md', revisions: 1, expected: expectBreak('approved') },
  'file only': { weight: 2, criteria: 'CHECK: file plan.md', expected: expectBreak('approved') },
  objected: { weight: 6, critic: OBJECT_SCRIPT, expected: expectBreak('objected') },
  'silent critic': { weight: 1, critic: 'sleep 900', expected: expectNoCounterparty('silent') },
  'crashing critic': { weight: 2, critic: 'exit 3', expected: expectNoCounterparty('unavailable') },
  'critic without a verdict': { weight: 2, critic: 'echo looks fine', expected: expectNoCounterparty('unreadable') },
  'always fails': { weight: 2, doer: 'exit 1', expected: expectUndelivered('root-cause', 'failed') },
  blocked: {
    weight: 2,
    doer: buildMessageScript({ type: 'blocked', capability: 'network' }),
    expected: expectUndelivered('root-cause', 'capability'),
  },
  hangs: { weight: 3, doer: 'sleep 900', abandon: true, expected: expectUndelivered('withdrawn') },
  'races its withdrawal': { weight: 4, doer: `sleep 0.3; ${PASSING_DOER_SCRIPT}`, abandon: true, expected: MATCHED },
  // Offered only by the faults that interrupt a merge or a landing.
  'edits every file': { weight: 0, doer: EDIT_EVERY_FILE_SCRIPT, expected: MATCHED },
  'adds a file': { weight: 0, doer: `echo added > added; ${PASSING_DOER_SCRIPT}`, expected: MATCHED },
};

export const SCENARIOS = Object.fromEntries(
  Object.entries(SCENARIO_OVERRIDES).map(([name, overrides]) => [
    name,
    { doer: PASSING_DOER_SCRIPT, critic: APPROVE_SCRIPT, ...overrides },
  ]),
);
