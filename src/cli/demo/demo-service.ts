import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { type ApiCaller, discoverService } from '../../contract/connection.ts';

const LOG_TAIL_LENGTH = 2000;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

export type DemoService = { api: ApiCaller; directory: string };

/** Starts the service on a temporary root and a free port, calls `runScenarios`, then stops it and removes the root. */
export async function withDemoService(
  mindSettings: NodeJS.ProcessEnv,
  runScenarios: (demoService: DemoService) => Promise<void>,
): Promise<void> {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-demo-')));
  const inheritedVariables = Object.entries(process.env).filter(([name]) => !/^(XMESH|TEMPORAL)_/.test(name));
  const env = {
    ...Object.fromEntries(inheritedVariables),
    ...mindSettings,
    XMESH_TEAM_ROOT: join(directory, 'root'),
    XMESH_PORT: '0',
  };
  const service = spawn(process.execPath, [join(import.meta.dirname, 'xmesh.js')], {
    env,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const exited = once(service, 'exit');
  let logTail = '';
  service.stderr.setEncoding('utf8').on('data', (text: string) => {
    logTail = (logTail + text).slice(-LOG_TAIL_LENGTH);
  });
  let receivedSignal: string | undefined;
  const handleSignal = (signal: string) => {
    receivedSignal = signal;
    service.kill();
  };
  for (const signal of SIGNALS) process.on(signal, handleSignal);

  try {
    // The service prints its banner once it is ready.
    const isReady = await Promise.race([once(service.stdout, 'data').then(() => true), exited.then(() => false)]);
    if (!isReady) throw new ServiceError('unavailable', 'no-demo', "The demo's service did not start.", logTail.trim());
    const { passcode, createCaller } = await discoverService(env, 'passcode');
    await runScenarios({ api: createCaller(passcode), directory });
  } finally {
    service.kill();
    await exited;
    rmSync(directory, { recursive: true, force: true });
    for (const signal of SIGNALS) process.off(signal, handleSignal);
    if (receivedSignal) process.kill(process.pid, receivedSignal);
  }
}
