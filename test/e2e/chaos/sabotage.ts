import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';

// Each sabotage violates an invariant from outside the product, to show that the checks can fail. `before` runs before
// the first start, `midway` after half of the faults, and `after` when all missions are settled.

async function runWhileStopped({ coordinator, start }, action) {
  await coordinator.stop();
  action(coordinator.stateDirectory);
  await start();
}

const createSqlSabotage = (sql) => ({
  needsSqlite: true,
  after: (deployment) =>
    runWhileStopped(deployment, (stateDirectory) => new Database(join(stateDirectory, 'blotter.db')).exec(sql).close()),
});

function copyBlotter(sourceDirectory, targetDirectory) {
  const listBlotterFiles = (directory) => readdirSync(directory).filter((name) => name.startsWith('blotter.db'));
  for (const name of listBlotterFiles(targetDirectory)) rmSync(join(targetDirectory, name));
  for (const name of listBlotterFiles(sourceDirectory))
    cpSync(join(sourceDirectory, name), join(targetDirectory, name));
}

/** Runs two concurrent copies of the doer's command for one mission, as a premature retry would. */
async function startTwoDoers({ coordinator, home }, acknowledged) {
  const [key] = acknowledged.offers.keys();
  async function startDoer() {
    const options = { env: { ...coordinator.env, XMESH_MISSION: key }, cwd: home.home };
    const doer = spawn('sh', ['-c', coordinator.env.XMESH_MISSION_COMMAND], options);
    doer.stdin.end('DO: echo working; exec sleep 60\n');
    await once(doer.stdout, 'data');
    return doer;
  }
  for (const doer of [await startDoer(), await startDoer()]) doer.kill('SIGKILL');
}

export const SABOTAGES = {
  2: {
    description: 'an offer is reworded in the database',
    ...createSqlSabotage(`DROP TRIGGER "Event_no_update";
      UPDATE "Event" SET "body" = replace("body", 'Scripted scenario', 'Tampered scenario') WHERE "kind" = 'offer'`),
  },
  5: {
    description: "a page's line is deleted",
    ...createSqlSabotage(
      `DROP TRIGGER "PageLine_no_delete"; DELETE FROM "PageLine" WHERE "seq" = (SELECT MAX("seq") FROM "PageLine")`,
    ),
  },
  6: {
    description: 'the doer is paid one unit too many',
    ...createSqlSabotage(`UPDATE "Tally" SET "value" = "value" + 1 WHERE "name" LIKE 'authority|%'`),
  },
  7: { description: 'two doers are started on one mission', after: startTwoDoers },
  8: {
    description: 'the sandbox is switched off',
    before({ members }) {
      for (const { env } of members) env.XMESH_SANDBOX = 'off';
    },
  },
  9: {
    description: 'the blotter is restored from a copy taken midway',
    needsSqlite: true,
    midway: (deployment) =>
      runWhileStopped(deployment, (stateDirectory) => copyBlotter(stateDirectory, deployment.home.home)),
    after: (deployment) =>
      runWhileStopped(deployment, (stateDirectory) => copyBlotter(deployment.home.home, stateDirectory)),
  },
};
