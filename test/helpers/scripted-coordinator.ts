import { join } from 'node:path';
import { openBlotter } from '../../src/blotter/blotter.ts';
import type { BlotterTransaction } from '../../src/blotter/write/transaction.ts';
import { type CoordinatorContext, registerNode } from '../../src/commands/context.ts';
import { bookMission, getEndingNaturalKey } from '../../src/commands/missions/booking.ts';
import { storeCurrentHarness } from '../../src/commands/missions/current-harness.ts';
import { appendOffer, EMPTY_LINEAGE } from '../../src/commands/missions/offer.ts';
import { recordVerdict } from '../../src/commands/settlement/verdict.ts';
import { packageFiles } from '../../src/config/package-files.ts';
import { lockTeamRoot } from '../../src/config/team-root.ts';
import { computeMeteredMicroUsd } from '../../src/domain/budget/budget.ts';
import { UNKNOWN_COST } from '../../src/domain/budget/cost.ts';
import { buildDispatchClosedEvent } from '../../src/domain/budget/ledger.ts';
import { isSubstantive, parseChecks } from '../../src/domain/criteria/criteria.ts';
import { computeEvidenceHash } from '../../src/domain/events/hash-chain.ts';
import { DOER_ROLE } from '../../src/domain/mission/mission.ts';
import { CRITIC_ROLE } from '../../src/domain/settlement/review.ts';
import { createMissionBlock } from '../../src/mesh/blocks/mission-blocks.ts';
import { openMesh } from '../../src/mesh/mesh.ts';
import { openHarnessSource } from '../../src/minds/harness-files.ts';
import { getDispatchClosedNaturalKey } from '../../src/scheduler/slot-revocation.ts';

const CRITERIA = 'CHECK: file plan.md\nCHECK: contains plan.md ROLLBACK';
const MIND = { kind: 'command', model: null, identity: 'command:scripted' };
const LIMITS = { deadlineMs: 3_600_000, stallMs: 600_000, runTimeoutMs: 60_000, settleMs: 300_000 };
const OFFER_DEFAULTS = { place: 'own', isolation: 'none', maxUsd: null, after: null, revisions: 0, protect: [] };
const PLACEMENT_DEFAULTS = { room: null, asked: [], lessons: [], trigger: 'human', by: 'operator', label: null };
const silentLogger = { info() {}, warn() {}, error() {} };

/**
 * Opens a real team root, blotter and commands with no service and no agents: the events of a doer or a critic are
 * appended directly. For `role: 'worker'`, pass the coordinator's database as `url`. The root's lock is released at once.
 */
export async function openScriptedCoordinator(path: string, { url = undefined, role = 'desk' } = {}) {
  const env = { XMESH_TEAM_ROOT: path, XMESH_DATABASE_URL: url };
  const root = lockTeamRoot(env, role);
  root.release();
  const mesh = openMesh({ participants: root.participants, log: silentLogger });
  const { identity } = mesh.getNode(role === 'desk' ? 'operator' : 'worker');
  const location = url ? { provider: 'postgresql', url } : { provider: 'sqlite', file: root.files.blotter };
  const migrationsDirectory = packageFiles.migrations;
  const blotter = await openBlotter({
    location,
    prismaDirectory: migrationsDirectory,
    signer: identity,
    budgetWindowMs: 60_000,
    log: silentLogger,
  });
  const harnessStore = openHarnessSource({
    defaults: packageFiles.resources,
    overrides: root.files.resources,
    log: silentLogger,
  });
  const currentHarnessTexts = harnessStore.getCurrent('command');
  const coordinator: CoordinatorContext = {
    blotter,
    mesh,
    identity,
    redact: (text) => text,
    version: packageFiles.version,
    isCriticEnabled: true,
    budget: { missionMaxUsd: 25 },
    harness: { getCurrent: () => currentHarnessTexts },
  };
  const host = identity.nodeId;
  await blotter.commit((transaction) => {
    if (transaction.registry.hosts.has(host)) return;
    const team = role === 'desk' ? root.team : null;
    const hostCapacity = { slots: 4, leaseMs: 15_000, doer: MIND, critic: MIND, workspace: null, sandbox: true };
    transaction.append(null, { kind: 'host', name: 'scripted', publicKey: identity.publicKey, team, ...hostCapacity });
    registerNode(transaction, identity);
  });

  const assignSlot = (transaction: BlotterTransaction, key, missionRole, harness) =>
    transaction.append(key, { kind: 'grant', seat: missionRole, host, harness, account: null, limits: LIMITS });

  function openDispatch(transaction: BlotterTransaction, key, missionRole) {
    const executor = { host, engine: 'scripted', adapter: 'command', model: null };
    transaction.append(key, { kind: 'dispatch-opened', seat: missionRole, role: missionRole, round: 1, ...executor });
  }

  function closeDispatch(transaction: BlotterTransaction, key, { result = 'completed', cost = UNKNOWN_COST } = {}) {
    const mission = transaction.getCachedMission(key);
    const { id } = mission.dispatches.at(-1);
    const dispatchResult = { result, reason: null, cost, session: null, models: [], runningMs: 1200, worked: true };
    transaction.append(
      key,
      buildDispatchClosedEvent(mission, id, { ...dispatchResult, meteredMicroUsd: computeMeteredMicroUsd(cost) }),
      getDispatchClosedNaturalKey(id),
    );
  }

  function createOffer(transaction: BlotterTransaction, key, { intent = 'Write the plan', parent = null } = {}) {
    const workspace = join(root.missions, key);
    const offerRequest = { intent, criteria: CRITERIA, checks: parseChecks([CRITERIA], workspace).checks, workspace };
    appendOffer(coordinator, transaction, key, {
      ...offerRequest,
      ...OFFER_DEFAULTS,
      ...EMPTY_LINEAGE,
      ...PLACEMENT_DEFAULTS,
      parent,
      purpose: 'offer',
    });
  }

  function startFill(transaction: BlotterTransaction, key) {
    const { block: parentBlock, offer } = transaction.getCachedMission(key);
    const harness = storeCurrentHarness(coordinator, transaction, 'command');
    const doer = mesh.getNode('doer').identity;
    assignSlot(transaction, key, DOER_ROLE, harness);
    registerNode(transaction, doer);
    const blockFields = { mission: key, room: key, at: transaction.nowMs, parents: [parentBlock], focus: offer.intent };
    const block = createMissionBlock(doer, { step: 'accept', ...blockFields, commitment: harness.stamp });
    const workingCopyFields = { workspace: offer.workspace, dir: offer.workspace, base: null };
    transaction.append(key, {
      kind: 'accept',
      host,
      doer: doer.nodeId,
      mind: MIND,
      harness,
      ...workingCopyFields,
      block,
    });
    openDispatch(transaction, key, DOER_ROLE);
  }

  /** Ends and books the fill. `doerOutcome` is `passing`, `failing` (one check fails) or `crashed`. */
  function finishFill(transaction: BlotterTransaction, key, { doerOutcome = 'passing', cost = undefined } = {}) {
    const { offer } = transaction.getCachedMission(key);
    const steps = ['read README.md', 'write plan.md', 'run grep -c ROLLBACK plan.md'].map((text, index) => ({
      n: index + 1,
      at: transaction.now,
      text,
    }));
    transaction.appendSteps(key, steps);
    closeDispatch(transaction, key, { result: doerOutcome === 'crashed' ? 'failed' : 'completed', cost });
    const endEvent =
      doerOutcome === 'crashed'
        ? { kind: 'failure', cause: 'failed', reason: 'the scripted doer exited with 1', capability: null }
        : { kind: 'completion', summary: 'Scripted work: wrote plan.md.', lastDenial: null };
    transaction.append(key, endEvent, getEndingNaturalKey(key));

    const planContent = `${key}${doerOutcome === 'passing' ? ' ROLLBACK' : ''}\n`;
    const checks = offer.checks.map((check) => {
      const passed = check.kind === 'file' || doerOutcome === 'passing';
      return { ...check, substantive: isSubstantive(check), passed, reason: passed ? null : 'plan.md lacks it' };
    });
    const file = {
      path: 'plan.md',
      change: 'added',
      type: 'file',
      before: null,
      bytes: planContent.length,
      stored: true,
    };
    bookMission(coordinator, transaction, transaction.getCachedMission(key), endEvent, {
      checks,
      files: [{ ...file, hash: transaction.storeBlob(planContent) }],
      diff: transaction.storeBlob(`--- /dev/null\n+++ b/plan.md\n@@ -0,0 +1 @@\n+${planContent}`),
      evidence: { steps: steps.length, hash: computeEvidenceHash(steps) },
      commit: null,
      branch: null,
    });
  }

  function reviewMission(transaction: BlotterTransaction, key, { verdict = 'approve', cost = undefined } = {}) {
    if (transaction.getCachedMission(key).booking.status !== 'delivered') return;
    assignSlot(transaction, key, CRITIC_ROLE, null);
    openDispatch(transaction, key, CRITIC_ROLE);
    closeDispatch(transaction, key, { cost });
    const reason = verdict === 'object' ? 'Scripted objection under (f): step 2 is gone.' : `scripted: ${verdict}`;
    recordVerdict(coordinator, transaction, transaction.getCachedMission(key), CRITIC_ROLE, { verdict, reason });
  }

  return {
    ...coordinator,
    env,
    location,
    createOffer,
    startFill,
    finishFill,
    reviewMission,
    runMissionUntilReviewed(transaction, key, options = {}) {
      for (const appendStage of [createOffer, startFill, finishFill, reviewMission])
        appendStage(transaction, key, options);
    },
    async close() {
      await blotter.close();
      mesh.close();
    },
  };
}
