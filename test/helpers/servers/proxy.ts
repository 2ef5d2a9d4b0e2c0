import { once } from 'node:events';
import { request as createRequest, createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';

/** 127.0.0.1 in IPv4-mapped form. xmesh proxies it like a remote host, and a direct connection stays on loopback. */
export const PROXIED_HOST = '[::ffff:7f00:1]';

export const encodeBasicAuth = (credentials) => `Basic ${Buffer.from(credentials).toString('base64')}`;

/** Listens on a free loopback port until the current test ends, and returns that port. */
export async function listenDuringTest(server, address = '127.0.0.1') {
  await once(server.listen(0, address), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Starts an HTTP proxy that forwards only to 127.0.0.1. With `credentials` ("user:password"), it requires them. */
export async function startProxy({ credentials = undefined } = {}) {
  const requests = [];
  const isAuthorized = ({ headers }) => !credentials || headers['proxy-authorization'] === encodeBasicAuth(credentials);
  const server = createServer((request, response) => {
    if (!isAuthorized(request)) return response.writeHead(407).end();
    const { method, url, headers } = request;
    requests.push(`${method} ${url}`);
    const { port, pathname } = new URL(url);
    const upstream = createRequest({ host: '127.0.0.1', port, path: pathname, method, headers }, (upstreamResponse) =>
      upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers)),
    );
    // `pipeline` destroys its streams on an error, and the client under test reports the failure.
    pipeline(request, upstream, () => {});
  });
  server.on('connect', (request, socket) => {
    if (!isAuthorized(request)) return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    requests.push(`CONNECT ${request.url}`);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(request.url.split(':').at(-1)), '127.0.0.1'), socket, () => {});
  });
  const address = `127.0.0.1:${await listenDuringTest(server)}`;
  return { address, url: `http://${address}`, requests };
}
