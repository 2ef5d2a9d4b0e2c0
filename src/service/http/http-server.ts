import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import type { Settings } from '../../config/settings.ts';

const respondNotReady: RequestListener = (_request, response) => {
  const error = { code: 'not-ready', message: 'xmesh is starting or stopping.', hint: 'Try again in a moment.' };
  response.writeHead(503, { 'content-type': 'application/json', 'retry-after': '1' }).end(JSON.stringify({ error }));
};

/** Binds the port before the slow start-up steps, and responds with 503 until a request handler is set. */
export async function startHttpServer({ host, port }: Settings) {
  let requestHandler = respondNotReady;
  // `keepAliveTimeout` exceeds clients' idle timeouts, so the server never closes a connection that is being reused.
  const server = createServer({ keepAliveTimeout: 65_000 }, (request, response) => requestHandler(request, response));
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    const message = `Cannot listen on XMESH_HOST ${host} and XMESH_PORT ${port}: ${getErrorMessage(error)}`;
    throw new ServiceError(
      'unavailable',
      'cannot-listen',
      message,
      'Choose a free port, and an address of this machine.',
      {
        cause: error,
      },
    );
  }
  const connectHost = { '0.0.0.0': '127.0.0.1', '::': '::1' }[host] ?? host;
  const urlHost = connectHost.includes(':') ? `[${connectHost}]` : connectHost;
  return {
    url: `http://${urlHost}:${(server.address() as AddressInfo).port}`,
    setRequestHandler(handler: RequestListener | null): void {
      requestHandler = handler ?? respondNotReady;
    },
    close(): void {
      server.close().closeAllConnections();
    },
  };
}
