import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { build } from 'esbuild';
import { packageFiles } from '../../src/config/package-files.ts';
import { findTool } from '../../src/config/tools.ts';
import { findFreePorts } from '../../src/temporal/server/server-process.ts';

const directory = join(packageFiles.root, '.cache', 'bench');
const [codePath, program] = [join(directory, 'textbook-workflows.js'), join(directory, 'textbook.mjs')];
let buildPromise;

/** Built ahead, as the product is, so that neither start pays for a compiler. */
async function buildBaseline() {
  mkdirSync(directory, { recursive: true });
  const workflowsPath = join(import.meta.dirname, 'textbook-workflows.ts');
  writeFileSync(codePath, (await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') })).code);
  const entryPoints = [join(import.meta.dirname, 'textbook-process.ts')];
  await build({ entryPoints, outfile: program, bundle: true, packages: 'external', platform: 'node', format: 'esm' });
}

export async function startTextbook() {
  buildPromise ??= buildBaseline();
  await buildPromise;
  const options = { binary: findTool('temporal', process.env), ports: await findFreePorts(), codePath };
  const start = performance.now();
  const child = fork(program, [JSON.stringify(options)], { execArgv: [] });
  const exited = once(child, 'exit');
  async function receiveResult() {
    const [result] = await Promise.race([once(child, 'message'), exited]);
    if (!child.connected) throw new Error('The textbook baseline failed.');
    return result;
  }
  const createMeasurement = (measure: string) => (count: number) => {
    child.send({ measure, count });
    return receiveResult();
  };
  await receiveResult();
  return {
    startMs: performance.now() - start,
    p50Ms: createMeasurement('p50Ms'),
    missionsPerSecond: createMeasurement('missionsPerSecond'),
    /** Settles missions that an earlier measure left open. */
    settledPerSecond: createMeasurement('settledPerSecond'),
    async stop() {
      child.send({});
      await exited;
    },
  };
}
