import { once } from 'node:events';
import {
  type ClientRequest,
  request as createHttpRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestOptions,
  type ServerResponse,
} from 'node:http';
import { request as createHttpsRequest } from 'node:https';
import { connect, isIP, type LookupFunction, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { getUrlPort } from '../common/proxy-variables.ts';
import { buildAuthorizationHeader } from '../config/basic-authentication.ts';
import { type EgressRoute, getSocketHost } from './egress-policy.ts';

/** A client's request that the policy has allowed. */
export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  target: URL;
  route: EgressRoute;
  /** Aborted when the client disconnects. */
  signal: AbortSignal;
}

const HOP_BY_HOP_HEADER = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect)$/;

function selectEndToEndHeaders({ headers, headersDistinct }: IncomingMessage): OutgoingHttpHeaders {
  // Without its Content-Length, a body would be parsed as the next message.
  const connectionOptions = (headers.connection ?? '')
    .toLowerCase()
    .split(/\s*,\s*/)
    .filter((name) => name !== 'content-length');
  return Object.fromEntries(
    Object.entries(headersDistinct).filter(
      ([name]) => !HOP_BY_HOP_HEADER.test(name) && !connectionOptions.includes(name),
    ),
  );
}

const buildUpgradeHeaders = ({ headers }: IncomingMessage) => ({ connection: 'Upgrade', upgrade: headers.upgrade });

/** Connects only to the addresses that the policy checked: a second DNS query could return others. */
function buildPinnedLookup({ addresses }: EgressRoute & { kind: 'direct' }) {
  const lookup: LookupFunction = (_hostname, _options, callback) => process.nextTick(callback, null, addresses);
  return { lookup, autoSelectFamily: true };
}

function createRequest(server: URL, options: RequestOptions): ClientRequest {
  const host = getSocketHost(server);
  // By default, the TLS server name is taken from the Host header, which is the target's even if `server` is a proxy.
  const allOptions = { ...options, host, port: getUrlPort(server), servername: isIP(host) ? '' : host, agent: false };
  return server.protocol === 'https:' ? createHttpsRequest(allOptions) : createHttpRequest(allOptions);
}

function createProxiedRequest(proxyUrl: URL, options: RequestOptions & { headers: OutgoingHttpHeaders }) {
  if (!/^https?:$/.test(proxyUrl.protocol))
    throw new Error(`the configured proxy must be http: or https:; got ${proxyUrl.protocol}`);
  const headers = { ...options.headers, ...buildAuthorizationHeader('proxy-authorization', proxyUrl) };
  return createRequest(proxyUrl, { ...options, headers });
}

const createProxyRefusal = ({ statusCode }: IncomingMessage) =>
  new Error(`the configured proxy responded with status ${statusCode}`);

/** Resolves when the head of the response arrives. `socket` is set if the connection has left HTTP. */
const waitForResponse = (request: ClientRequest) =>
  new Promise<{ message: IncomingMessage; socket?: Socket }>((resolve, reject) => {
    const resolveWithSocket = (message: IncomingMessage, socket: Socket, head: Buffer) => {
      socket.unshift(head);
      resolve({ message, socket });
    };
    request.on('response', (message) => resolve({ message }));
    request.on('connect', resolveWithSocket).on('upgrade', resolveWithSocket).on('error', reject);
  });

/** Copies bytes in both directions. One direction can end before the other. */
function joinSockets(client: Socket, server: Socket): void {
  server.allowHalfOpen = true;
  server.setNoDelay();
  server.on('error', () => client.destroy()).on('close', () => client.destroySoon());
  client.on('close', () => (client.readableEnded ? server.destroySoon() : server.destroy()));
  if (client.destroyed) server.destroy();
  else client.pipe(server).pipe(client);
}

async function connectToTarget({ target, route, signal }: Exchange): Promise<Socket> {
  const port = getUrlPort(target);
  if (route.kind === 'direct') {
    const socket = connect({ host: getSocketHost(target), port, ...buildPinnedLookup(route) });
    // As an option of `connect`, `signal` would also discard what the client wrote just before it disconnected.
    await once(socket, 'connect', { signal }).catch((error) => {
      socket.destroy();
      throw error;
    });
    return socket;
  }
  const host = `${target.hostname}:${port}`;
  const request = createProxiedRequest(route.proxyUrl, { method: 'CONNECT', path: host, headers: { host }, signal });
  const { message, socket } = await waitForResponse(request.end());
  if (socket && message.statusCode === 200) return socket;
  socket?.destroy();
  throw createProxyRefusal(message);
}

/** Serves a CONNECT request. */
export async function openTunnel(exchange: Exchange): Promise<void> {
  const server = await connectToTarget(exchange);
  exchange.request.socket.write('HTTP/1.1 200 Connection Established\r\n\r\n');
  joinSockets(exchange.request.socket, server);
}

/** Serves a request with an absolute URI. With `isUpgrade`, the target may switch the connection's protocol. */
export async function forwardRequest({ request, response, target, route, signal }: Exchange, isUpgrade = false) {
  // `target.pathname` is normalized, which would invalidate a signed URL.
  const path = (request.url ?? '').replace(/^\w+:\/\/[^/?]*\/?/, '/');
  const headers = {
    ...selectEndToEndHeaders(request),
    ...(isUpgrade && buildUpgradeHeaders(request)),
    ...(request.headers['transfer-encoding'] && { 'transfer-encoding': 'chunked' }),
    host: target.host,
  };
  const options = { method: request.method, headers, signal };
  const outgoing =
    route.kind === 'direct'
      ? createRequest(target, { ...options, path, ...buildPinnedLookup(route) })
      : createProxiedRequest(route.proxyUrl, { ...options, path: `${target.origin}${path}` });
  const { message, socket } = await waitForResponse(isUpgrade ? outgoing.end() : request.pipe(outgoing));
  if (route.kind === 'proxied' && message.statusCode === 407) throw createProxyRefusal(message);
  if (socket && !isUpgrade) {
    socket.destroy();
    throw new Error('it switched protocols, but the request has no Upgrade header');
  }
  const responseHeaders = { ...selectEndToEndHeaders(message), ...(socket && buildUpgradeHeaders(message)) };
  response.writeHead(message.statusCode ?? 502, message.statusMessage, responseHeaders).flushHeaders();
  if (socket) joinSockets(request.socket, socket);
  else await pipeline(message, response);
}
