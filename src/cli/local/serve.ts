import { EXIT_CODES, reportFailure } from '../exit-codes.ts';

type ServiceRole = 'coordinator' | 'worker';

async function importStartFunction(role: ServiceRole) {
  if (role === 'worker') {
    const workerModule = await import('../../service/worker.ts');
    return workerModule.startWorker;
  }
  const coordinatorModule = await import('../../service/coordinator.ts');
  return coordinatorModule.startCoordinator;
}

/** Runs the coordinator or a worker until it stops. Calls `process.exit`, since native threads outlive the shutdown. */
export async function runForegroundService(role: ServiceRole): Promise<never> {
  const { runService } = await import('../../service/run-service.ts');
  const startService = await importStartFunction(role);
  const exitCode = await runService(startService).then(() => EXIT_CODES.ok, reportFailure);
  process.exit(exitCode);
}
