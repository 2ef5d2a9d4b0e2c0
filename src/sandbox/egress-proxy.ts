import { hash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { getErrorMessage } from '../common/errors.ts';
import { encodeBasicCredential } from '../config/basic-authentication.ts';
import { parseExactHost } from '../domain/mission/host-pattern.ts';
import { type Exchange, forwardRequest, openTunnel } from './egress-forwarding.ts';
import { createEgressPolicy, type EgressPolicyOptions } from './egress-policy.ts';

export interface EgressProxyOptions extends EgressPolicyOptions {
  /** A Unix socket, or a free port of 127.0.0.1. */
  listen: { path: string } | { port: 0 };
  /**
   * Called for each denied request. `host` includes a port that is not the default.
   * With `isListed`, the host was denied because it resolves to a local address, so granting it changes nothing.
   */
  onDeniedHost(host: string, details: { hasProviderCredential: boolean; isListed: boolean }): void;
}

export interface EgressProxy {
  /** Null for a Unix socket. */
  port: number | null;
  /** `user:password`, which needs no escaping in a URL. */
  providerCredential: string;
  /** Destroys every open connection. */
  close(): Promise<void>;
}

/** Returns null unless the request's target is `host:port` (for CONNECT) or an absolute URI, with a valid host. */
function parseTarget({ method, url = '' }: IncomingMessage): URL | null {
  if (method === 'CONNECT') {
    const host = parseExactHost(url);
    return host?.port ? new URL(`${host.port === 80 ? 'http' : 'https'}://${url}`) : null;
  }
  const httpUrl = url.replace(/^ws/i, 'http');
  const target = /^https?:\/\//i.test(httpUrl) && URL.canParse(httpUrl) ? new URL(httpUrl) : null;
  return target && parseExactHost(target.host) ? target : null;
}

function sendError(response: ServerResponse, status: number, message: string): void {
  const body = `${message}\n`;
  const headers = { 'content-type': 'text/plain', 'content-length': Buffer.byteLength(body), connection: 'close' };
  if (response.headersSent) response.destroy();
  else response.writeHead(status, headers).end(body);
}

/** Node creates no response for a CONNECT or Upgrade request, and stops handling its socket's errors. */
function createSocketResponse(request: IncomingMessage, head: Buffer): ServerResponse {
  const { socket } = request;
  socket.on('error', () => socket.destroy()).unshift(head);
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  return response.on('finish', () => socket.destroySoon());
}

/** Starts an HTTP forward proxy that reaches only `allowedHosts`, and `providerUrls` for the holder of a credential. */
export async function startEgressProxy(options: EgressProxyOptions): Promise<EgressProxy> {
  const selectRoute = createEgressPolicy(options);
  const providerCredential = `xmesh:${randomBytes(24).toString('hex')}`;
  const expectedDigest = hash('sha256', encodeBasicCredential(providerCredential), 'buffer');

  async function serveRequest(
    request: IncomingMessage,
    response: ServerResponse,
    forward: (exchange: Exchange) => Promise<void>,
  ): Promise<void> {
    const target = parseTarget(request);
    if (!target) return sendError(response, 400, 'xmesh: a proxy request needs an absolute URI, or CONNECT host:port.');
    const authorization = (request.headers['proxy-authorization'] ?? '').replace(/^basic +/i, 'Basic ');
    const hasProviderCredential = timingSafeEqual(hash('sha256', authorization, 'buffer'), expectedDigest);
    const disconnection = new AbortController();
    response.on('close', () => disconnection.abort());
    try {
      const route = await selectRoute(target, hasProviderCredential);
      if (route.kind !== 'denied')
        return await forward({ request, response, target, route, signal: disconnection.signal });
      options.onDeniedHost(route.host, { hasProviderCredential, isListed: route.isListed });
      sendError(response, 403, route.message);
    } catch (error) {
      // The message of an AggregateError, which has one error for each address, is empty.
      const cause = getErrorMessage(error instanceof AggregateError ? error.errors[0] : error);
      sendError(response, 502, `xmesh: cannot reach ${target.host}: ${cause}`);
    }
  }

  const sockets = new Set<Socket>();
  // A request or a response can stream for as long as a model takes.
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0, requireHostHeader: false })
    .on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))))
    .on('request', (request, response) => serveRequest(request, response, forwardRequest))
    .on('connect', (request, _socket, head) => serveRequest(request, createSocketResponse(request, head), openTunnel))
    .on('upgrade', (request, _socket, head) =>
      serveRequest(request, createSocketResponse(request, head), (exchange) => forwardRequest(exchange, true)),
    );
  await once(server.listen('path' in options.listen ? options.listen : { port: 0, host: '127.0.0.1' }), 'listening');
  const address = server.address();
  return {
    port: typeof address === 'string' ? null : (address?.port ?? null),
    providerCredential,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      }),
  };
}
