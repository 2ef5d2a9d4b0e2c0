import { existsSync, renameSync, rmSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import { killProcessesByTag } from '../../process/supervise.ts';
import { ensureTemporalBinary } from './binary.ts';
import {
  findFreePorts,
  getLiveDataDirectory,
  LOOPBACK_ADDRESS,
  startTemporalProcess,
  type TemporalPorts,
  type TemporalProcessOptions,
  type TemporalStartResult,
} from './server-process.ts';

const MAX_START_ATTEMPTS = 4;
const MAX_RESTART_DELAY_MS = 10_000;
const UI_PORT_FILE = 'ui-port';

export interface EmbeddedTemporalOptions extends Omit<TemporalProcessOptions, 'binary'> {
  log: ServiceLogger;
  /** Called when the server is healthy again after it exited. */
  onRestart(): void;
}

interface EmbeddedTemporal {
  address: string;
  uiUrl: string;
  stop(): Promise<void>;
}

type ServerContext = EmbeddedTemporalOptions & TemporalProcessOptions & { stopping: AbortSignal };

/** Data that prevents the start is moved to `damaged/`, since every run can be restarted from the blotter. */
async function startWithDataRecovery(server: ServerContext, ports: TemporalPorts): Promise<TemporalStartResult> {
  const liveDirectory = getLiveDataDirectory(server.dataDirectory);
  const hadData = existsSync(liveDirectory);
  const firstResult = await startTemporalProcess(server, ports, server.stopping);
  if (firstResult.state !== 'failed' || !hadData) return firstResult;

  const damagedDirectory = join(server.dataDirectory, 'damaged');
  rmSync(damagedDirectory, { recursive: true, force: true });
  renameSync(liveDirectory, damagedDirectory);
  const secondResult = await startTemporalProcess(server, ports, server.stopping);
  if (secondResult.state === 'up') {
    const fields = { movedTo: damagedDirectory, reason: firstResult.reason };
    server.log.warn(fields, "Temporal's data was damaged: started with an empty database");
  } else {
    // The server also fails without the data, so the data may be intact.
    rmSync(liveDirectory, { recursive: true, force: true });
    renameSync(damagedDirectory, liveDirectory);
  }
  return secondResult;
}

/** Reuses the previous start's UI port, so that links to runs stay valid. */
async function choosePorts({ dataDirectory }: ServerContext): Promise<TemporalPorts> {
  try {
    return await findFreePorts({ ui: Number(await readFile(join(dataDirectory, UI_PORT_FILE), 'utf8')) });
  } catch {
    // The file is missing or invalid, or its port is in use.
    return findFreePorts();
  }
}

async function startServer(server: ServerContext): Promise<{ ports: TemporalPorts; exited: Promise<string> }> {
  for (let attempt = 1; ; attempt += 1) {
    const ports = await choosePorts(server);
    const result = await startWithDataRecovery(server, ports);
    if (result.state === 'up') {
      await writeFile(join(server.dataDirectory, UI_PORT_FILE), `${ports.ui}\n`).catch((error) =>
        server.log.warn({ cause: getErrorMessage(error) }, "could not save the Temporal UI's port"),
      );
      return { ports, exited: result.exited };
    }
    // The server picks its internal ports itself, so an exit with no message may mean that another process took one.
    const isSilentExit = /^exit code \d+$/.test(result.reason);
    if ((result.state === 'failed' && !isSilentExit) || attempt === MAX_START_ATTEMPTS) {
      throw new ServiceError(
        'unavailable',
        'temporal-failed',
        `The embedded Temporal server (${server.binary}) did not start: ${result.reason}`,
        'Check the free disk space and that this is the Temporal CLI 1.7 or later, or set TEMPORAL_ADDRESS to a cluster.',
      );
    }
  }
}

/** Restarts the server after each exit until `stopping`. The ports do not change, so connections and links stay valid. */
async function restartOnExit(server: ServerContext, ports: TemporalPorts, exited: Promise<string>): Promise<void> {
  const { log, stopping } = server;
  let reason = await exited;
  let delayMs = 0;
  while (!stopping.aborted) {
    log.warn({ reason }, 'The Temporal server is down: starting it again');
    const attemptStartMs = performance.now();
    try {
      await sleep(delayMs, undefined, { signal: stopping });
      const result = await startWithDataRecovery(server, ports);
      if (result.state === 'up') {
        setImmediate(() => {
          if (!stopping.aborted) server.onRestart();
        });
      }
      reason = result.state === 'up' ? await result.exited : result.reason;
      if (result.state !== 'failed') delayMs = Math.min(delayMs, 500);
    } catch (error) {
      reason = getErrorMessage(error);
    }
    const wasStable = performance.now() - attemptStartMs > 2 * MAX_RESTART_DELAY_MS;
    delayMs = wasStable ? 0 : Math.min(delayMs * 2 + 50, MAX_RESTART_DELAY_MS);
  }
}

export async function startEmbeddedTemporal(options: EmbeddedTemporalOptions): Promise<EmbeddedTemporal> {
  const { env, log, tag } = options;
  const [binary, orphanCount] = await Promise.all([ensureTemporalBinary(env, log), killProcessesByTag(tag)]);
  if (orphanCount > 0) log.warn({ orphans: orphanCount }, 'killed a Temporal server orphaned by a crash');

  const stopController = new AbortController();
  const server = { ...options, binary, stopping: stopController.signal };
  const { ports, exited } = await startServer(server);
  const stopped = restartOnExit(server, ports, exited);
  return {
    address: `${LOOPBACK_ADDRESS}:${ports.grpc}`,
    uiUrl: `http://${LOOPBACK_ADDRESS}:${ports.ui}`,
    stop() {
      stopController.abort();
      return stopped;
    },
  };
}
