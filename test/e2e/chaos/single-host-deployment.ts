import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CleanupStack } from '../../../src/common/cleanup-stack.ts';
import { sendSignal } from '../../../src/process/process-tree.ts';
import { createAgentHome } from '../../helpers/agents/agent-home.ts';
import { createApiClient, createClusterMember } from '../../helpers/cluster/member.ts';
import { findProcessesByEnvironment } from '../../helpers/processes.ts';
import { SCRIPTED_MIND_SETTINGS, waitUntil } from '../../helpers/service/xmesh.ts';

/** Creates a single-host deployment, on SQLite and the embedded Temporal server, with the faults that apply to it. */
export async function createSingleHostDeployment(environment, cleanup: CleanupStack) {
  const home = createAgentHome('http://127.0.0.1:9', []);
  cleanup.add(home.remove);
  const root = join(home.root, 'team');
  const hostSettings = { XMESH_TEAM_ROOT: root, OWN_ROOT: root, XMESH_PORT: '0', XMESH_MIND_SLOTS: '12' };
  const coordinator = createClusterMember([], {
    ...home.env,
    ...SCRIPTED_MIND_SETTINGS,
    ...environment.settings,
    ...hostSettings,
  });
  let port = null;
  const api = createApiClient(
    () => ({ host: '127.0.0.1', port }),
    () => coordinator.readSecret('passcode'),
  );
  async function start() {
    ({ port } = new URL(await coordinator.start()));
    // Another program may bind the freed port, and must not receive this run's requests.
    coordinator.process.exited.then(() => {
      port = null;
    });
  }
  const sendRequest = (...requestArguments) =>
    port ? api.sendRequest(...requestArguments) : Promise.reject(new Error('the service is down'));

  const listTemporalProcesses = () =>
    findProcessesByEnvironment(`HOME=${home.home}`).filter(({ command }) => command.includes('temporal server'));
  async function killTemporal() {
    const servers = await waitUntil(() => {
      const running = listTemporalProcesses();
      return running.length > 0 && running;
    }, 'a Temporal server to kill');
    for (const { pid } of servers) sendSignal(pid, 'SIGKILL');
  }
  const killTemporalAndCoordinator = () => killTemporal().then(() => coordinator.stop('SIGKILL'));
  async function killWhileStarting(random) {
    await coordinator.stop('SIGKILL');
    await coordinator.spawn();
    await sleep(random.drawInteger(200, 1200));
    await coordinator.stop('SIGKILL');
  }
  async function deleteTemporalData() {
    await killTemporalAndCoordinator();
    await waitUntil(() => listTemporalProcesses().length === 0);
    rmSync(join(coordinator.stateDirectory, 'temporal'), { recursive: true, force: true, maxRetries: 5 });
  }
  const withRestart = (injectFault) => (random) => injectFault(random).then(start);

  return {
    home,
    coordinator,
    members: [coordinator],
    api: { sendRequest },
    start,
    restartCoordinator: (onStopped) => coordinator.stop('SIGKILL').then(onStopped).then(start),
    faults: {
      'kill -9 xmesh': { weight: 7, inject: withRestart(() => coordinator.stop('SIGKILL')) },
      'kill -9 Temporal': { weight: 5, inject: () => killTemporal().then(() => sleep(500)) },
      'kill -9 both': { weight: 4, inject: withRestart(killTemporalAndCoordinator) },
      'kill -9 xmesh, and again as it starts': { weight: 1, inject: withRestart(killWhileStarting) },
      "kill -9 both, and delete Temporal's data": { weight: 2, inject: withRestart(deleteTemporalData) },
      'SIGTERM xmesh': { weight: 2, inject: withRestart(() => coordinator.stop()) },
    },
    waitForPartitionsToEnd: async () => {},
  };
}
