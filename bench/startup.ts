import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { getBuildDirectory } from '../test/helpers/service/build-directory.ts';
import { computeMedian, measureMs, type ResultRow, withMaximumRatio } from './measure.ts';
import { startBenchmarkService } from './service.ts';

const ROUNDS = 30;
const INITIALIZE_PARAMS = {
  protocolVersion: '2025-06-18',
  capabilities: {},
  clientInfo: { name: 'bench', version: '1' },
};

/** From the spawn to the answer to `tools/list`. */
async function measureToolListMs(program: string, env): Promise<number> {
  const start = performance.now();
  const child = spawn(process.execPath, [program], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  const sendMessage = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const responses = createInterface(child.stdout)[Symbol.asyncIterator]();
  sendMessage({ id: 1, method: 'initialize', params: INITIALIZE_PARAMS });
  await responses.next();
  sendMessage({ method: 'notifications/initialized' });
  sendMessage({ id: 2, method: 'tools/list' });
  const { tools } = JSON.parse((await responses.next()).value).result;
  const elapsedMs = performance.now() - start;
  child.kill();
  await once(child, 'exit');
  if (tools.length !== 5) throw new Error('xmesh-mcp did not list its five tools.');
  return elapsedMs;
}

export async function measureStartup(): Promise<ResultRow[]> {
  const { xmesh, runMission } = await startBenchmarkService();
  for (let index = 0; index < 20; index += 1) await runMission();
  const [buildDirectory, { env }] = [await getBuildDirectory(), xmesh];
  const measureProcessMs = (...args) =>
    measureMs(() => {
      if (spawnSync(process.execPath, args, { env }).status !== 0) throw new Error(`${args.join(' ')} failed.`);
    });
  const times = { bare: [], status: [], mcp: [] };
  for (let round = 0; round < ROUNDS; round += 1) {
    times.bare.push(await measureProcessMs('-e', '0'));
    times.status.push(await measureProcessMs(join(buildDirectory, 'xmesh.js'), 'status'));
    times.mcp.push(await measureToolListMs(join(buildDirectory, 'xmesh-mcp.js'), env));
  }
  await xmesh.remove();
  const buildRow = (measure, ours) =>
    withMaximumRatio(5, {
      measure: `${measure}, against \`node -e 0\``,
      ours: computeMedian(ours),
      baseline: computeMedian(times.bare),
      unit: 'ms',
    });
  return [buildRow('`xmesh-mcp` to its tool list', times.mcp), buildRow('`xmesh status`', times.status)];
}
