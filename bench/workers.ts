// Three workers against one, and what a mission costs each part of a cluster: npx tsx bench/workers.ts
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startCluster } from '../test/helpers/cluster/cluster.ts';
import { buildScriptedOffer, buildVerdictScript, PASSING_DOER_SCRIPT } from '../test/helpers/service/xmesh.ts';
import { listProcessTree, measureMs, readCpuMs } from './measure.ts';

const SLOTS = 4;
// Enough that the opening burst of offers is a small part of a round.
const MISSIONS_PER_SLOT = 20;
const MISSIONS_ON_THREE = 3 * SLOTS * MISSIONS_PER_SLOT;
const TARGET = 2.7;
const IDLE_MS = 5000;
const OFFER = buildScriptedOffer({
  doer: `echo working; sleep 2; ${PASSING_DOER_SCRIPT}`,
  critic: `sleep 2; ${buildVerdictScript('approve')}`,
});

/** Missions offered to matched each second, with the same number waiting for each slot. */
async function measureMissionRate({ api }, workers: number, perSlot = MISSIONS_PER_SLOT): Promise<number> {
  const count = workers * SLOTS * perSlot;
  async function runMission() {
    const { key, provisional } = await api.waitForReview((await api.createOffer(OFFER)).key);
    if (provisional?.outcome !== 'matched') throw new Error(`${key} did not match: ${JSON.stringify(provisional)}`);
  }
  return (1000 * count) / (await measureMs(() => Promise.all(Array.from({ length: count }, runMission))));
}

/** PostgreSQL's CPU time, with that of its connections which have ended. */
function readPostgresCpuMs({ data }): number {
  const pid = Number.parseInt(readFileSync(join(data, 'postmaster.pid'), 'utf8'), 10);
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(13, 15);
  return readCpuMs(listProcessTree(pid)) + 10 * (Number(user) + Number(system));
}

/** Each part's CPU time while `work` runs. The agents' own is left out. */
async function measureCpuByProcess({ temporal, postgres }, coordinator, workers, work) {
  const readCpuTimes = () => ({
    desk: readCpuMs([coordinator.process.pid]),
    workers: readCpuMs(workers.map(({ process }) => process.pid)),
    PostgreSQL: readPostgresCpuMs(postgres),
    Temporal: readCpuMs([temporal.process.pid]),
  });
  const before = readCpuTimes();
  const elapsedMs = await measureMs(work);
  return Object.entries(readCpuTimes()).map(([part, ms]) => ({ part, ms: ms - before[part], elapsedMs }));
}

/** From the server's own log: each transaction, from getting the write lock to the end of its commit. */
async function collectTransactions({ data, psql, url }, work) {
  const logStatements = async (minimumMs) => {
    await psql(url(), `ALTER SYSTEM SET log_min_duration_statement = ${minimumMs}`);
    await psql(url(), 'SELECT pg_reload_conf()');
  };
  await logStatements(0);
  await work();
  await logStatements(-1);
  const [open, ended] = [new Map(), []];
  for (const entry of readFileSync(join(data, 'server.log'), 'utf8').split(/\n(?=\d{4}-)/)) {
    const [, day, time, pid, statement] =
      /^(\S+) (\S+) \S+ \[(\d+)\].*? (?:execute|statement)[^:]*: (.*)/s.exec(entry) ?? [];
    const [atMs, transaction] = [Date.parse(`${day}T${time}Z`), open.get(pid)];
    if (statement?.includes('pg_advisory_xact_lock')) open.set(pid, { sinceMs: atMs, writes: false });
    else if (transaction && statement?.startsWith('INSERT')) transaction.writes = true;
    else if (transaction && statement?.startsWith('COMMIT') && open.delete(pid))
      ended.push({ ...transaction, ms: atMs - transaction.sinceMs });
  }
  if (ended.length === 0) throw new Error("PostgreSQL's log shows no transaction under the write lock");
  return ended;
}

async function measureCosts(cluster, coordinator, workers, busy) {
  const { psql } = cluster.postgres;
  const readDatabaseBytes = async () =>
    Number(await psql(coordinator.env.XMESH_DATABASE_URL, 'SELECT pg_database_size(current_database())'));
  const before = await readDatabaseBytes();
  const transactions = await collectTransactions(cluster.postgres, () => measureMissionRate(coordinator, 3));
  const growthBytes = (await readDatabaseBytes()) - before;
  const idle = await measureCpuByProcess(cluster, coordinator, workers, () => sleep(IDLE_MS));
  const cpu = busy.flatMap(({ part, ms, elapsedMs }, index) => {
    const idleShare = idle[index].ms / idle[index].elapsedMs;
    return [
      [`CPU of ${part}, idle`, 1000 * idleShare, 'ms/s'],
      [`CPU of ${part}, above idle`, (ms - idleShare * elapsedMs) / MISSIONS_ON_THREE, 'ms/mission'],
    ];
  });
  const lock = [true, false].flatMap((writes) => {
    const matchingTransactions = transactions.filter((transaction) => transaction.writes === writes);
    const name = writes ? 'commits, lease renewals among them' : "catch-ups on other hosts' commits";
    return [
      [name, matchingTransactions.length / MISSIONS_ON_THREE, '/mission'],
      [
        `write lock held by ${name}`,
        matchingTransactions.reduce((sum, { ms }) => sum + ms, 0) / matchingTransactions.length,
        'ms each',
      ],
    ];
  });
  return [...cpu, ...lock, ['stored in PostgreSQL', growthBytes / 1024 / MISSIONS_ON_THREE, 'KiB/mission']];
}

async function measureCluster(withCosts: boolean) {
  const cluster = await startCluster();
  try {
    const coordinator = await cluster.createCoordinator();
    await coordinator.start();
    const workers = [];
    for (const _ of [1, 2, 3])
      workers.push(await cluster.createWorker(coordinator, { XMESH_MIND_SLOTS: String(SLOTS) }));
    await workers[0].join();
    // A process's first missions also load and compile its code, so each side has one round that does not count.
    await measureMissionRate(coordinator, 1, 1);
    const baseline = await measureMissionRate(coordinator, 1);
    await Promise.all(workers.slice(1).map((worker) => worker.join()));
    await measureMissionRate(coordinator, 3, 1);
    let ours = 0;
    const busy = await measureCpuByProcess(cluster, coordinator, workers, async () => {
      ours = await measureMissionRate(coordinator, 3);
    });
    const measure = 'three workers against one, with scripted agents that take two seconds';
    const rows = [
      { measure, ours, baseline, unit: 'missions/s', target: `≥ ${TARGET}×`, met: ours >= TARGET * baseline },
    ];
    return { rows, costs: withCosts ? await measureCosts(cluster, coordinator, workers, busy) : [] };
  } finally {
    await cluster.remove();
  }
}

export async function measureWorkers(): Promise<
  { measure: string; ours: number; baseline: number; unit: string; target: string; met: boolean }[]
> {
  return (await measureCluster(false)).rows;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { rows, costs } = await measureCluster(true);
  console.table(rows.map((row) => ({ ...row, ratio: (row.ours / row.baseline).toFixed(2) })));
  console.table(costs.map(([cost, value, unit]) => ({ cost, value: Number(value.toFixed(1)), unit })));
}
