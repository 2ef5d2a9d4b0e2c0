import { setMaxListeners } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type CleanupStack, createCleanupStack } from '../../../src/common/cleanup-stack.ts';
import { killAllProcesses } from '../../../src/process/process-tree.ts';
import { createAuditLog, waitForAuditEntry } from '../../helpers/agents/audit-log.ts';
import { findProcessesByEnvironment } from '../../helpers/processes.ts';
import { INVARIANT_CHECKS } from './invariants.ts';
import { createLandingFault } from './landing-fault.ts';
import { createMergeFault } from './merge-fault.ts';
import { createRetryingClient } from './retrying-client.ts';
import { createRunEnvironment } from './run-environment.ts';
import { SABOTAGES } from './sabotage.ts';
import { createSeededRandom } from './seeded-random.ts';
import { createSingleHostDeployment } from './single-host-deployment.ts';
import { createWorkload, isReviewed } from './workload.ts';

// After the last fault, the run aborts if no scenario finishes for this long.
const PROGRESS_TIMEOUT_MS = 90_000;
const READ_TIMEOUT_MS = 180_000;
const READ_CONCURRENCY = 8;

/** Each round starts an equal share of the scenarios, then injects one fault. Returns the count of each fault. */
async function injectFaults(
  { seed, missions, kills, stopSignal },
  deployment,
  { startScenario, waitForAgentActivity, midway },
  logProgress,
) {
  const faultCounts = {};
  let startedCount = 0;
  for (let round = 0; round <= kills && !stopSignal.aborted; round += 1) {
    const targetCount = (missions * (round + 1)) / (kills + 1);
    for (; startedCount < targetCount; startedCount += 1) startScenario(startedCount);
    if (round === kills) break;
    const random = createSeededRandom(seed, 'fault', round);
    // Most faults wait until agents are running again. The others interrupt the recovery itself.
    if (random.drawBoolean(0.8)) await waitForAgentActivity();
    await sleep(random.drawBoolean(0.15) ? random.drawInteger(1500, 3200) : random.drawInteger(0, 700));
    // The first rounds take the faults in order, so that a short run covers as many as possible.
    const name = Object.keys(deployment.faults)[round] ?? random.pickWeighted(deployment.faults);
    logProgress(`fault ${round + 1} of ${kills}: ${name}`);
    await deployment.faults[name].inject(random);
    faultCounts[name] = (faultCounts[name] ?? 0) + 1;
    if (round === Math.floor((kills - 1) / 2)) await midway();
  }
  await deployment.waitForPartitionsToEnd();
  return faultCounts;
}

/** Runs every scenario to completion, or until `PROGRESS_TIMEOUT_MS` passes with none finishing. */
async function runWorkload(options, deployment, environment, sabotage, logProgress) {
  const workloadController = new AbortController();
  const signal = AbortSignal.any([workloadController.signal, options.stopSignal]);
  setMaxListeners(0, signal);
  const client = createRetryingClient(deployment.api, signal);
  const agentPasscode = deployment.coordinator.readSecret('agent-passcode');
  const workload = createWorkload({
    seed: options.seed,
    client,
    sharedWorkspaces: environment.sharedWorkspaces,
    agentPasscode,
    signal,
  });
  const pendingScenarios = [];
  const clientErrors = [];
  const mergeViolations = [];
  const inject = createMergeFault({ deployment, environment, workload, client, violations: mergeViolations });
  deployment.faults['kill -9 xmesh during a merge'] = { weight: 2, inject };
  const landingViolations = [];
  deployment.faults['kill -9 xmesh during a landing'] = {
    weight: 3,
    inject: createLandingFault({ deployment, environment, workload, client, violations: landingViolations }),
  };
  let progressTimer: NodeJS.Timeout | undefined;
  const trackScenario = (name, pendingScenario) =>
    pendingScenario.then(
      () => progressTimer?.refresh(),
      (error) =>
        clientErrors.push(`${name}: ${signal.aborted ? 'did not finish before the run was aborted' : error.message}`),
    );

  async function settleAllMissions() {
    // No client waits for an automatic revision, so poll until every mission is reviewed.
    while (true) {
      const missions = await client.listAll('/api/commissions', 'commissions');
      const unreviewed = missions.filter((mission) => !isReviewed(mission));
      if (unreviewed.length === 0) break;
      for (const { key } of unreviewed) await workload.waitForReview(key);
    }
    await workload.runEndOfDay();
  }

  try {
    const startScenario = (scenarioIndex) =>
      pendingScenarios.push(trackScenario(`scenario ${scenarioIndex}`, workload.runScenario(scenarioIndex)));
    const hooks = {
      startScenario,
      waitForAgentActivity: () => waitForAuditEntry(environment.auditDirectory),
      midway: () => sabotage?.midway?.(deployment),
    };
    const faultCounts = await injectFaults(options, deployment, hooks, logProgress);
    progressTimer = setTimeout(() => workloadController.abort(), PROGRESS_TIMEOUT_MS);
    await Promise.all(pendingScenarios);
    await trackScenario('the last end of day', settleAllMissions());
    return {
      acknowledged: workload.acknowledged,
      retryCount: client.counts.retryCount,
      faultCounts,
      clientErrors,
      mergeViolations,
      landingViolations,
    };
  } finally {
    clearTimeout(progressTimer);
    workloadController.abort();
  }
}

async function readBlotter({ api }, stopSignal) {
  const client = createRetryingClient(api, AbortSignal.any([AbortSignal.timeout(READ_TIMEOUT_MS), stopSignal]));
  const missions = await client.listAll('/api/commissions', 'commissions');
  const pages = await client.listAll('/api/eod', 'pages');
  const unreadMissions = missions.values();
  async function readEvents() {
    for (const mission of unreadMissions)
      mission.events = (await client.get(`/api/commissions/${mission.key}/events`)).events;
  }
  await Promise.all(Array.from({ length: READ_CONCURRENCY }, readEvents));
  for (const page of pages) page.lines = await client.listAll(`/api/eod/${page.id}/lines`, 'lines');
  const { nodes: authority } = await client.get('/api/authority');
  return { missions: new Map(missions.map((mission) => [mission.key, mission])), pages, authority };
}

async function runChaosInDirectory(directory, options, cleanup: CleanupStack, logProgress) {
  const environment = createRunEnvironment(directory);
  const readAuditLog = createAuditLog(environment.auditDirectory);
  const createDeployment = options.cluster
    ? (await import('./cluster-deployment.ts')).createClusterDeployment
    : createSingleHostDeployment;
  const deployment = await createDeployment(environment, cleanup);
  const listRunProcesses = (...substrings) => findProcessesByEnvironment(`HOME=${deployment.home.home}`, ...substrings);
  cleanup.add(() => killAllProcesses(async () => listRunProcesses().map(({ pid }) => pid)));
  const sabotage = SABOTAGES[options.sabotage];
  sabotage?.before?.(deployment);
  await deployment.start();

  const { acknowledged, clientErrors, mergeViolations, landingViolations, ...workloadResult } = await runWorkload(
    options,
    deployment,
    environment,
    sabotage,
    logProgress,
  );
  options.stopSignal.throwIfAborted();
  const remainingAgents = listRunProcesses('XMESH_MISSION=');
  await sabotage?.after?.(deployment, acknowledged);
  const blotter = await readBlotter(deployment, options.stopSignal);
  const logs = deployment.members.map((member) => member.getLog());
  // A second signal ends a worker's drain if a mission never finishes.
  const secondSignalTimer = setInterval(() => deployment.members.map((member) => member.stop()), 10_000);
  await Promise.all(deployment.members.map((member) => member.stop())).finally(() => clearInterval(secondSignalTimer));
  const orphanedProcesses = [...remainingAgents, ...listRunProcesses('XMESH_TAG_')];
  const checkpoint = acknowledged.pages.at(-1)?.checkpoint;
  const verifyResult = await deployment.coordinator.runCli([
    'verify',
    '--json',
    ...(checkpoint ? ['--checkpoint', checkpoint] : []),
  ]);

  const observations = { ...blotter, acknowledged, countAuditEntries: readAuditLog(), orphanedProcesses, verifyResult };
  const checkResults = Object.entries(INVARIANT_CHECKS).map(([name, check]) => [name, [...check(observations)]]);
  const violations = Object.fromEntries([
    ...checkResults,
    ['invariant 11: landed once or not at all', landingViolations],
    ['an interrupted merge leaves every file whole', mergeViolations],
    ['every client received an expected response', clientErrors],
  ]);
  return { ...workloadResult, missions: [...blotter.missions.values()], acknowledged, violations, logs };
}

/** Runs the fault run in temporary directories. Kills every process that it started, also when it throws. */
export async function runChaos(options, logProgress = (_line) => {}) {
  const cleanup = createCleanupStack();
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-chaos-')));
  cleanup.add(() => rmSync(directory, { recursive: true, force: true }));
  try {
    return await runChaosInDirectory(
      directory,
      { stopSignal: new AbortController().signal, ...options },
      cleanup,
      logProgress,
    );
  } finally {
    await cleanup.close();
  }
}
