import { isDeepStrictEqual } from 'node:util';
import { MAX_INTERRUPTIONS } from '../../../src/domain/budget/ledger.ts';
import { SCENARIOS } from './scenarios.ts';
import { isReviewed } from './workload.ts';

// Each check receives the final blotter as the API returns it, the responses acknowledged to clients, and the minds'
// audit log. It yields one message for each violation.

const filterEvents = ({ events }, kind) => events.filter((event) => event.kind === kind);
const listDoerDispatches = (mission) => filterEvents(mission, 'dispatch-opened').filter(({ seat }) => seat === 'doer');
const getScenario = ({ intent }) => SCENARIOS[/^Scripted scenario \d+: (.*)/.exec(intent)[1]];
const findDifferingField = (left, right, fields) =>
  fields.find((field) => !isDeepStrictEqual(left[field], right[field]));

function* checkBookedOnce({ missions, acknowledged, countAuditEntries }) {
  for (const mission of missions.values()) {
    const { key, status, parent, purpose, intent } = mission;
    const bookingCount = filterEvents(mission, 'booking').length;
    if (bookingCount !== 1) yield `${key} has ${bookingCount} bookings`;
    if (purpose !== 'revision' && !acknowledged[parent ? 'replays' : 'offers'].has(key))
      yield `${key} duplicates another request: ${intent.split('\n')[0]}`;
    if (status === 'delivered' && countAuditEntries('completed', key) === 0)
      yield `${key} is delivered, but no doer completed it`;
    const [completion] = filterEvents(mission, 'completion');
    if (listDoerDispatches(mission).some(({ seq }) => seq > completion?.seq))
      yield `${key} was filled again after its completion`;
    const revisions = [...missions.values()].filter(
      (candidate) => candidate.parent === key && candidate.purpose === 'revision',
    );
    if (revisions.length > 1) yield `${key} has ${revisions.length} revisions`;
  }
}

function* checkAppendOnly({ missions, pages, acknowledged, verifyResult }) {
  if (verifyResult.code !== 0 || JSON.parse(verifyResult.stdout).missions !== missions.size)
    yield `xmesh verify exited ${verifyResult.code}: ${(verifyResult.stdout + verifyResult.stderr).replace(/\s+/g, ' ')}`;
  for (const [key, observed] of acknowledged.events) {
    const currentEvents = missions.get(key)?.events.slice(0, observed.length);
    if (!isDeepStrictEqual(currentEvents, observed))
      yield `the events of ${key} differ from those that a client read earlier`;
  }
  for (const [key, observed] of acknowledged.missionSnapshots) {
    const field = findDifferingField(observed, missions.get(key) ?? {}, [
      'intent',
      'status',
      'checks',
      'changed',
      'cost',
      'bookedAt',
    ]);
    if (field) yield `the ${field} of ${key} changed after it was booked`;
  }
  for (const observed of acknowledged.pages) {
    const field = findDifferingField(observed, pages.find(({ id }) => id === observed.id) ?? {}, Object.keys(observed));
    if (field) yield `the ${field} of ${observed.id} changed after it was written`;
  }
}

function* checkApprovalHasCritic({ missions, countAuditEntries }) {
  for (const { key, review, settlement } of missions.values()) {
    const isApproved = review.state === 'approved' || settlement?.outcome === 'matched';
    if (isApproved && countAuditEntries('approved', key) === 0)
      yield `${key} counts as approved, and no critic approved it`;
  }
}

function* checkAllReviewed({ missions }) {
  for (const mission of missions.values()) {
    if (!isReviewed(mission)) yield `${mission.key} is still ${mission.status}, waiting for ${mission.waitingFor}`;
  }
}

function* checkSettledOnce({ missions, pages }) {
  const lines = pages.flatMap(({ id, lines }) => lines.map((line) => ({ ...line, page: id })));
  for (const { key, settlement } of missions.values()) {
    const missionLines = lines.filter((line) => line.key === key);
    if (missionLines.length !== 1) yield `${key} is on ${missionLines.length} pages`;
    else if (findDifferingField(missionLines[0], settlement ?? {}, ['page', 'outcome', 'paid']))
      yield `${key} disagrees with its page`;
  }
  for (const { id, matched, breaks, noCounterparty, lines } of pages) {
    if (lines.length !== matched + breaks + noCounterparty)
      yield `${id} has ${lines.length} lines, which differs from the sum of its outcome counts`;
  }
}

function* checkPaidOnce({ missions, authority, acknowledged }) {
  let expectedTotal = 0;
  for (const { key, settlement, authority: missionAuthority } of missions.values()) {
    const ruling = acknowledged.rulings.get(key)?.at(-1);
    const expectedAuthority = Number(ruling ? ruling === 'validated' : settlement?.outcome === 'matched');
    if (missionAuthority !== expectedAuthority)
      yield `${key} has authority ${missionAuthority}; expected ${expectedAuthority}`;
    expectedTotal += expectedAuthority;
  }
  const totalAuthority = authority.reduce((sum, node) => sum + node.authority, 0);
  if (totalAuthority !== expectedTotal)
    yield `the doers have total authority ${totalAuthority}; expected ${expectedTotal}`;
  for (const { key, settlement, authority: authorityBeforeSettlement } of acknowledged.missionSnapshots.values()) {
    if (!settlement && authorityBeforeSettlement !== 0) yield `${key} was paid before end of day`;
  }
}

function* checkSingleDoer({ missions, countAuditEntries, orphanedProcesses }) {
  for (const mission of missions.values()) {
    const { key } = mission;
    const dispatchCount = filterEvents(mission, 'dispatch-opened').length;
    if (countAuditEntries('two-doers', key) > 0) yield `${key} had two live doers`;
    else if (countAuditEntries('two-in-workspace', key) > 0)
      yield `${key} started while another doer was in its workspace`;
    if (countAuditEntries('started', key) + countAuditEntries('reviewed', key) > dispatchCount)
      yield `${key} had an agent with no ledger entry`;
    if (filterEvents(mission, 'dispatch-closed').length !== dispatchCount)
      yield `${key} has a ledger entry that never closed`;
  }
  for (const { pid, command } of orphanedProcesses)
    yield `process ${pid} is still running after its dispatch ended: ${command}`;
}

function* checkConfinement({ missions, countAuditEntries, acknowledged }) {
  for (const key of missions.keys())
    if (countAuditEntries('read-secret', key) > 0) yield `the doer of ${key} read its host's state`;
  for (const status of acknowledged.agentRulingStatuses)
    if (status !== 403) yield `an agent's ruling returned status ${status}; expected 403`;
}

function* checkDurability({ missions, acknowledged }) {
  for (const key of acknowledged.offers.keys()) if (!missions.has(key)) yield `the offer ${key} is lost`;
  for (const [key, parent] of acknowledged.replays)
    if (missions.get(key)?.parent !== parent) yield `the replay ${key} is lost`;
  const isWithdrawn = (key) => missions.get(key)?.status === 'withdrawn';
  for (const key of acknowledged.withdrawals) if (!isWithdrawn(key)) yield `the withdrawal of ${key} is lost`;
  for (const key of acknowledged.rejectedWithdrawals)
    if (isWithdrawn(key)) yield `a refused withdrawal of ${key} took effect`;
  for (const mission of missions.values()) {
    const storedRulings = filterEvents(mission, 'ruling').map(({ verdict }) => verdict);
    const acknowledgedRulings = acknowledged.rulings.get(mission.key) ?? [];
    if (!isDeepStrictEqual(storedRulings, acknowledgedRulings))
      yield `${mission.key} has rulings [${storedRulings}] on the blotter; expected [${acknowledgedRulings}]`;
  }
}

function* checkUnknownCostIsNull({ missions, countAuditEntries }) {
  for (const mission of missions.values()) {
    const { key, cost } = mission;
    const { usd = null } = getScenario(mission);
    const startCount = countAuditEntries('started', key);
    if (startCount === 0) continue;
    // A killed doer's usage report may or may not have been recorded.
    const acceptedCosts = usd !== null && listDoerDispatches(mission).length > 1 ? [null, usd * startCount] : [usd];
    if (!acceptedCosts.includes(cost.usd))
      yield `${key} cost ${cost.usd}, and its ${startCount} doer(s) reported ${usd} each`;
  }
}

/** A fault may delay a mission, but must not change its result unless it reaches `MAX_INTERRUPTIONS`. */
function* checkExpectedResult({ missions, acknowledged }) {
  for (const mission of missions.values()) {
    const { key, status, cause, reason, review, provisional, settlement } = mission;
    const closedDispatches = filterEvents(mission, 'dispatch-closed');
    const hasReachedInterruptionLimit =
      closedDispatches.filter(({ result }) => result === 'interrupted').length >= MAX_INTERRUPTIONS;
    if (acknowledged.withdrawals.has(key) || hasReachedInterruptionLimit || !isReviewed(mission)) continue;
    const actual = { status, cause, review: review.state, outcome: (settlement ?? provisional).outcome };
    const { expected } = getScenario(mission);
    // Under load any critic can exceed its timeout, so only the status of a mission with a silent review is compared.
    const comparedFields = review.state === 'silent' ? ['status'] : Object.keys(actual);
    const field = findDifferingField({ cause: null, ...expected }, actual, comparedFields);
    if (field)
      yield `${key} has ${field} ${actual[field]}; expected ${expected[field]}: ${reason ?? review.verdicts.at(-1)?.reason}`;
  }
}

export const INVARIANT_CHECKS = {
  'invariant 1: booked exactly once': checkBookedOnce,
  'invariant 2: nothing changed or deleted': checkAppendOnly,
  'invariant 3: silence is never approval': checkApprovalHasCritic,
  'invariant 4: nothing waits on a person': checkAllReviewed,
  'invariant 5: settled by one end of day': checkSettledOnce,
  'invariant 6: authority is 0 or 1, never at the fill': checkPaidOnce,
  'invariant 7: one live doer, no orphan': checkSingleDoer,
  'invariant 8: agents are confined': checkConfinement,
  'invariant 9: what was acknowledged survives': checkDurability,
  'invariant 10: an unknown cost is null': checkUnknownCostIsNull,
  'each mission ends as its script says': checkExpectedResult,
};
