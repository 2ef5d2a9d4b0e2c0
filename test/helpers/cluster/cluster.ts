import { join } from 'node:path';
import { type CleanupStack, createCleanupStack } from '../../../src/common/cleanup-stack.ts';
import { findTool } from '../../../src/config/tools.ts';
import { buildLaunchPrefix } from '../../../src/temporal/server/dynamic-loader.ts';
import { TUNING_FLAGS } from '../../../src/temporal/server/tuning.ts';
import { createAgentHome } from '../agents/agent-home.ts';
import { postgresSkipReason, startPostgres } from '../servers/postgres.ts';
import { SCRIPTED_MIND_SETTINGS, waitUntil } from '../service/xmesh.ts';
import { createApiClient, createClusterMember, spawnBackgroundProcess } from './member.ts';
import { createNetwork, namespacesSkipReason } from './network.ts';

export const clusterSkipReason = namespacesSkipReason ?? postgresSkipReason;
export const TEMPORAL_PORT = 7233;
const TEMPORAL_NAMESPACE = 'trading-floor';

function createStandaloneTemporal(hub, home) {
  const databaseFile = join(home.root, 'temporal.db');
  const listenFlags = [
    '--ip=0.0.0.0',
    `--port=${TEMPORAL_PORT}`,
    '--http-port=7243',
    `--namespace=${TEMPORAL_NAMESPACE}`,
  ];
  const argv = [
    ...buildLaunchPrefix(findTool('temporal', process.env)),
    'server',
    'start-dev',
    '--headless',
    `--db-filename=${databaseFile}`,
  ];
  const describeNamespaceScript = `printf 'GET /api/v1/namespaces/${TEMPORAL_NAMESPACE} HTTP/1.0\\r\\n\\r\\n' | socat -,ignoreeof TCP:${hub.address}:7243`;
  const temporal = {
    process: undefined,
    async start() {
      temporal.process = spawnBackgroundProcess([...hub.wrapper, ...argv, ...listenFlags, ...TUNING_FLAGS], {
        HOME: home.home,
        PATH: home.env.PATH,
      });
      // The script exits non-zero until the namespace exists.
      const isReady = () =>
        hub.runShell(`sleep 0.1; ${describeNamespaceScript} | grep -q ' 200 '`).then(Boolean, () => false);
      await waitUntil(isReady, 'Temporal to start');
    },
    kill: () => temporal.process?.kill(),
  };
  return temporal;
}

/**
 * Starts a standalone Temporal server and PostgreSQL in a hub network namespace. Coordinators and workers with scripted
 * minds are added afterwards: coordinators run in the hub, and each worker has its own namespace.
 */
export async function startCluster(commonSettings = {}) {
  const cleanup = createCleanupStack();
  try {
    return await startClusterServices(commonSettings, cleanup);
  } catch (error) {
    await cleanup.close();
    throw error;
  }
}

async function startClusterServices(commonSettings, cleanup: CleanupStack) {
  const home = createAgentHome('http://127.0.0.1:9', []);
  cleanup.add(home.remove);
  const { hub, addHost, remove } = await createNetwork();
  cleanup.add(remove);
  const temporal = createStandaloneTemporal(hub, home);
  cleanup.add(temporal.kill);
  const temporalStarted = Promise.allSettled([temporal.start()]);
  const postgres = await startPostgres({ listen: hub.address, wrapper: hub.nsenterPrefix });
  cleanup.add(postgres.remove);
  const [temporalStart] = await temporalStarted;
  if (temporalStart.status === 'rejected') throw temporalStart.reason;

  let memberCount = 0;
  function addMember(args, settings, wrapper) {
    memberCount += 1;
    const env = {
      ...home.env,
      ...SCRIPTED_MIND_SETTINGS,
      TEMPORAL_ADDRESS: `${hub.address}:${TEMPORAL_PORT}`,
      TEMPORAL_NAMESPACE: TEMPORAL_NAMESPACE,
      XMESH_TEAM_ROOT: join(home.root, `root-${memberCount}`),
      XMESH_PORT: String(8800 + memberCount),
      ...commonSettings,
      ...settings,
    };
    const member = createClusterMember(args, env, wrapper);
    cleanup.add(() => member.stop('SIGKILL'));
    return member;
  }

  return {
    home,
    hub,
    temporal,
    postgres,
    /** Creates a coordinator without starting it. Unless `settings` override them, it has a new database and 0 slots. */
    async createCoordinator(settings = {}) {
      const XMESH_DATABASE_URL = settings.XMESH_DATABASE_URL ?? (await postgres.createDatabase());
      const coordinator = addMember([], { XMESH_MIND_SLOTS: '0', XMESH_DATABASE_URL, ...settings }, hub.wrapper);
      // A Unix socket file is reachable from every network namespace, so this process calls the API through one.
      const socketPath = join(home.root, `api-${memberCount}`);
      const socatAddresses = [
        `UNIX-LISTEN:${socketPath},fork,backlog=1024`,
        `TCP:127.0.0.1:${coordinator.env.XMESH_PORT}`,
      ];
      cleanup.add(spawnBackgroundProcess([...hub.wrapper, 'socat', ...socatAddresses], home.env).kill);
      const api = createApiClient(
        () => ({ socketPath }),
        () => coordinator.readSecret('passcode'),
      );
      return Object.assign(coordinator, { api });
    },
    /** Creates a worker without starting it. Its `join` starts it and waits until the coordinator lists it as open. */
    async createWorker(coordinator, settings = {}, innerWrapper = []) {
      const { wrapper, ...networkControls } = await addHost();
      const worker = addMember(['worker'], { XMESH_DATABASE_URL: coordinator.env.XMESH_DATABASE_URL, ...settings }, [
        ...wrapper,
        ...innerWrapper,
      ]);
      const isOpen = async () =>
        (await coordinator.api.get('/api/desk')).hosts.some((host) => host.name === worker.name && host.open);
      async function join() {
        worker.name = await worker.start();
        await waitUntil(isOpen);
      }
      return Object.assign(worker, networkControls, { join, isOpen });
    },
    remove: cleanup.close,
  };
}
