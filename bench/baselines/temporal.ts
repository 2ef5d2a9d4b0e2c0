import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const isListening = (port: number) =>
  new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(socket.destroy())).on('error', () => resolve(false));
  });

/** A persistent dev server with every default, and a worker on it. It imports little, since its start is timed. */
export async function startBareTemporal(binary: string, ports, codePath: string, activities = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'xmesh-baseline-'));
  const flags = [
    `--db-filename=${directory}/temporal.db`,
    `--port=${ports.grpc}`,
    `--ui-port=${ports.ui}`,
    '--log-level=error',
  ];
  const server = spawn(binary, ['server', 'start-dev', ...flags], { stdio: 'ignore' });
  const { DefaultLogger, NativeConnection, Runtime, Worker } = await import('@temporalio/worker');
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  while (server.exitCode === null && !(await isListening(ports.grpc))) await sleep(10);
  const connection = await NativeConnection.connect({ address: `127.0.0.1:${ports.grpc}` });
  const worker = await Worker.create({ connection, taskQueue: 'textbook', workflowBundle: { codePath }, activities });
  const running = worker.run();
  return {
    address: `127.0.0.1:${ports.grpc}`,
    async stop() {
      worker.shutdown();
      await running;
      await connection.close();
      server.kill();
      await once(server, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}
