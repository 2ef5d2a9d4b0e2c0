import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { get } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SEARCH_ATTRIBUTE_NAMES } from '../../../workflows/search-attributes.ts';
import { getErrorMessage } from '../../common/errors.ts';
import { superviseProcess } from '../../process/supervise.ts';
import { buildLaunchPrefix } from './dynamic-loader.ts';
import { GO_RUNTIME_ENV, TUNING_FLAGS } from './tuning.ts';

export const LOOPBACK_ADDRESS = '127.0.0.1';
const START_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 10;
const PROBE_TIMEOUT_MS = 2000;
const MAX_STDERR_LENGTH = 2000;

export interface TemporalPorts {
  grpc: number;
  http: number;
  ui: number;
}

export interface TemporalProcessOptions {
  binary: string;
  env: NodeJS.ProcessEnv;
  dataDirectory: string;
  /** Identifies the process, so that the next start can kill it after a crash. */
  tag: string;
}

/** `exited` resolves with the reason for the exit. */
export type TemporalStartResult =
  { state: 'up'; exited: Promise<string> } | { state: 'port-taken' | 'interrupted' | 'failed'; reason: string };

export const getLiveDataDirectory = (dataDirectory: string): string => join(dataDirectory, 'live');

/** Rejects if a port in `requested` is in use, and picks any free port for the others. The server picks its internal ports. */
export async function findFreePorts(requested: Partial<TemporalPorts> = {}): Promise<TemporalPorts> {
  const servers = { grpc: createServer(), http: createServer(), ui: createServer() };
  async function bindPort(name: keyof TemporalPorts): Promise<number> {
    await once(servers[name].listen(requested[name] ?? 0, LOOPBACK_ADDRESS), 'listening');
    return (servers[name].address() as AddressInfo).port;
  }
  try {
    // The UI's port is bound first, so that it is not picked for another.
    return { ui: await bindPort('ui'), grpc: await bindPort('grpc'), http: await bindPort('http') };
  } finally {
    for (const server of Object.values(servers)) server.close();
  }
}

/** The port opens shortly before the server is healthy, and the server prints its banner 0.7 s after that. */
const isHealthy = (port: number) =>
  new Promise<boolean>((resolve) => {
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    get({ host: LOOPBACK_ADDRESS, port, path: '/api/v1/system-info', agent: false, signal }, (response) =>
      resolve(response.resume().statusCode === 200),
    ).on('error', () => resolve(false));
  });

function buildServerCommand({ binary, dataDirectory, env }: TemporalProcessOptions, ports: TemporalPorts) {
  const argv = [
    ...buildLaunchPrefix(binary),
    'server',
    'start-dev',
    '--log-level=error',
    `--db-filename=${join(getLiveDataDirectory(dataDirectory), 'temporal.db')}`,
    `--ip=${LOOPBACK_ADDRESS}`,
    `--port=${ports.grpc}`,
    `--http-port=${ports.http}`,
    `--ui-port=${ports.ui}`,
    ...SEARCH_ATTRIBUTE_NAMES.map((name) => `--search-attribute=${name}=Keyword`),
    ...TUNING_FLAGS,
  ];
  return { argv, cwd: '/', env: { PATH: env.PATH, HOME: env.HOME, ...GO_RUNTIME_ENV } };
}

/** Starts the server once. Unless the result is `up`, no process remains. */
export async function startTemporalProcess(
  options: TemporalProcessOptions,
  ports: TemporalPorts,
  stopping: AbortSignal,
): Promise<TemporalStartResult> {
  // Otherwise another Temporal server on these ports could pass the health check.
  const portError = await findFreePorts(ports).then(() => null, getErrorMessage);
  if (portError) return { state: 'port-taken', reason: portError };

  mkdirSync(getLiveDataDirectory(options.dataDirectory), { recursive: true, mode: 0o700 });
  const timeoutController = new AbortController();
  const signal = AbortSignal.any([stopping, timeoutController.signal]);
  let stderr = '';
  let isRunning = true;
  const onLine = (line: string, stream: 'stdout' | 'stderr') => {
    if (stream === 'stderr') stderr = `${stderr}\n${line}`.slice(-MAX_STDERR_LENGTH);
  };
  // A graceful stop takes the server a second and saves nothing: its commits are in SQLite's write-ahead log.
  const superviseOptions = { tag: options.tag, signal, onLine, killOnAbort: true };
  const exited = superviseProcess(buildServerCommand(options, ports), superviseOptions).then((exit) => {
    isRunning = false;
    const status = exit.signal ?? `exit code ${exit.code}`;
    return { wasKilled: Boolean(exit.signal), reason: exit.spawnError ?? `${status}${stderr}` };
  });

  const deadlineMs = performance.now() + START_TIMEOUT_MS;
  while (isRunning && !signal.aborted) {
    await sleep(POLL_INTERVAL_MS);
    if (await isHealthy(ports.http)) {
      stderr = '';
      return { state: 'up', exited: exited.then(({ reason }) => reason) };
    }
    if (performance.now() > deadlineMs) timeoutController.abort();
  }

  const { reason, wasKilled } = await exited;
  if (timeoutController.signal.aborted) {
    return { state: 'failed', reason: `not healthy within ${START_TIMEOUT_MS} ms${stderr}` };
  }
  if (stderr.includes('address already in use')) return { state: 'port-taken', reason };
  // A kill is no evidence that the data is damaged.
  return { state: stopping.aborted || wasKilled ? 'interrupted' : 'failed', reason };
}
