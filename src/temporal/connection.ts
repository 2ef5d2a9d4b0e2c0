import type { NativeConnection } from '@temporalio/worker';
import { SEARCH_ATTRIBUTE_NAMES } from '../../workflows/search-attributes.ts';
import { getErrorMessage, ServiceError } from '../common/errors.ts';
import type { ServiceLogger } from '../common/logger.ts';
import { type EmbeddedTemporalOptions, startEmbeddedTemporal } from './server/embedded-server.ts';

const CONNECT_TIMEOUT_MS = 15_000;
const EMBEDDED_NAMESPACE = 'default';
const INDEXED_VALUE_TYPE_KEYWORD = 2;

export interface TemporalConnection {
  connection: NativeConnection;
  namespace: string;
  /** Null for an external cluster. */
  uiUrl: string | null;
  /** Closes the connection and stops an embedded server. Temporal workers must shut down first. */
  stop(): Promise<void>;
}

/** Connects to the cluster at TEMPORAL_ADDRESS if it is set, and otherwise starts an embedded server. */
export const openTemporal = (options: EmbeddedTemporalOptions): Promise<TemporalConnection> =>
  options.env.TEMPORAL_ADDRESS?.trim() ? connectToCluster(options.env) : connectToEmbeddedServer(options);

/** `--search-attribute` applies only to a new database, so one that an earlier version created gets them here. */
async function addMissingSearchAttributes({ operatorService }: NativeConnection, log: ServiceLogger): Promise<void> {
  const namespace = EMBEDDED_NAMESPACE;
  try {
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    const missingNames = SEARCH_ATTRIBUTE_NAMES.filter((name) => !(name in customAttributes));
    if (missingNames.length === 0) return;
    const searchAttributes = Object.fromEntries(missingNames.map((name) => [name, INDEXED_VALUE_TYPE_KEYWORD]));
    await operatorService.addSearchAttributes({ namespace, searchAttributes });
  } catch (error) {
    log.warn({ cause: getErrorMessage(error) }, "could not register xmesh's search attributes; runs use the memo");
  }
}

async function connectToEmbeddedServer(options: EmbeddedTemporalOptions): Promise<TemporalConnection> {
  const server = await startEmbeddedTemporal(options);
  try {
    const { NativeConnection } = await import('@temporalio/worker');
    const connection = await NativeConnection.connect({ address: server.address });
    await addMissingSearchAttributes(connection, options.log);
    return {
      connection,
      namespace: EMBEDDED_NAMESPACE,
      uiUrl: server.uiUrl,
      stop: () => connection.close().finally(server.stop),
    };
  } catch (error) {
    await server.stop();
    throw error;
  }
}

async function connectToCluster(env: NodeJS.ProcessEnv): Promise<TemporalConnection> {
  const [{ NativeConnection }, { loadClientConnectConfig }] = await Promise.all([
    import('@temporalio/worker'),
    import('@temporalio/envconfig'),
  ]);
  const overrideEnvVars = Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value?.trim() ? [[name, value.trim()]] : [])),
  );
  let openedConnection: NativeConnection | undefined;
  try {
    const { connectionOptions, namespace = 'default' } = loadClientConnectConfig({ overrideEnvVars });
    const connection = await NativeConnection.connect(connectionOptions);
    openedConnection = connection;
    await connection.withDeadline(Date.now() + CONNECT_TIMEOUT_MS, () =>
      connection.workflowService.describeNamespace({ namespace }),
    );
    return { connection, namespace, uiUrl: null, stop: () => connection.close() };
  } catch (error) {
    await openedConnection?.close();
    throw new ServiceError(
      'unavailable',
      'temporal-unreachable',
      `Cannot use the Temporal cluster at TEMPORAL_ADDRESS (${overrideEnvVars.TEMPORAL_ADDRESS}): ${getErrorMessage(error)}`,
      'Check the host:port, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS*, or unset TEMPORAL_ADDRESS for an embedded server.',
      { cause: error },
    );
  }
}
