import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { packageFiles } from '../../src/config/package-files.ts';
import { startPostgres } from '../../test/helpers/servers/postgres.ts';
import { computeMedian, measureEachMs, measureRate } from '../measure.ts';

const [PACKAGE, VERSION] = ['@dbos-inc/dbos-sdk', '5.3'];

/** It is installed into the cache, so that it is no dependency of the product. */
function loadDbos() {
  const directory = join(packageFiles.root, '.cache', 'bench', 'dbos');
  if (!existsSync(join(directory, 'node_modules', PACKAGE))) {
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, 'package.json'), '{}');
    execFileSync('npm', ['install', '--silent', `${PACKAGE}@${VERSION}`], { cwd: directory, stdio: 'inherit' });
  }
  return createRequire(join(directory, 'package.json'))(PACKAGE).DBOS;
}

/** Five empty durable steps for each mission, on PostgreSQL. */
export async function measureDbos(missionCount: number) {
  const DBOS = loadDbos();
  const postgres = await startPostgres();
  try {
    const steps = ['offer', 'accept', 'fill', 'grade', 'review'];
    const mission = DBOS.registerWorkflow(
      async () => {
        for (const name of steps) await DBOS.runStep(async () => {}, { name });
      },
      { name: 'mission' },
    );
    DBOS.setConfig({
      name: 'baseline',
      systemDatabaseUrl: await postgres.createDatabase(),
      logLevel: 'error',
      runAdminServer: false,
    });
    await DBOS.launch();
    const runMission = () => DBOS.withNextWorkflowID(randomUUID(), mission);
    await measureRate(missionCount / 4, runMission);
    const p50Ms = computeMedian(await measureEachMs(30, runMission));
    return { p50Ms, missionsPerSecond: await measureRate(missionCount, runMission) };
  } finally {
    await DBOS.shutdown();
    await postgres.remove();
  }
}
