import type { RequestHandler } from 'express';
import type { z } from 'zod';
import { type RouteName, routes } from '../../src/contract/routes.ts';
import { schemas } from '../../src/contract/schemas.ts';
import { sha256 } from '../../src/domain/events/hash-chain.ts';
import type { Caller } from '../../src/domain/mission/offer.ts';
import type { RouteHandlers } from '../context.ts';
import { getRequestToken } from './authorization.ts';
import type { IdempotentRunner } from './idempotency.ts';
import { omitServerAssignedFields, parseJsonBody, validateInput } from './input-validation.ts';

const OFFER_ROUTES = new Set<RouteName>(['offer', 'offerWorld', 'preview', 'replay']);
const LONG_POLL_ROUTES = new Set<RouteName>(['mission', 'abandon']);
// The responses of these routes contain secrets, so they are never stored for idempotent retries.
const SECRET_RESPONSE_ROUTES = new Set<RouteName>(['openSession', 'stationLink', 'mintCredential']);
const LOOPBACK_ADDRESS = /^(::1$|(::ffff:)?127\.)/;

/** Scopes an Idempotency-Key to one credential, route and path parameter. The result is stored as a natural key. */
function computeRequestId(caller: Caller, routeName: RouteName, pathParameter: string, idempotencyKey: string): string {
  const action = routeName === 'offerWorld' ? 'offer' : routeName;
  return `request:${sha256(JSON.stringify([caller.name, caller.role, action, pathParameter, idempotencyKey]))}`;
}

/** Creates the Express handler that validates a request's input, calls `handlers[routeName]` and sends its JSON. */
export function createRouteHandler(
  routeName: RouteName,
  handlers: RouteHandlers,
  runIdempotently: IdempotentRunner,
): RequestHandler {
  const { method, status } = routes[routeName];
  const routeSchemas: { body?: z.ZodType; query?: z.ZodType; response: z.ZodType } = schemas[routeName];

  return async (request, response) => {
    const caller: Caller = response.locals.caller;
    const pathParameter = String(Object.values(request.params)[0] ?? '')
      .toLowerCase()
      .replaceAll('\0', '');
    const idempotencyKey = method === 'POST' ? request.get('idempotency-key') : undefined;
    const requestId = idempotencyKey ? computeRequestId(caller, routeName, pathParameter, idempotencyKey) : undefined;
    const disconnectController = new AbortController();
    if (LONG_POLL_ROUTES.has(routeName)) {
      response.on('close', () => {
        if (!response.writableEnded) disconnectController.abort();
      });
    }

    async function invokeHandler(): Promise<string> {
      const parsedBody = parseJsonBody(request.body);
      const body = OFFER_ROUTES.has(routeName) ? omitServerAssignedFields(parsedBody) : parsedBody;
      const query = Object.fromEntries(Object.entries(request.query).filter(([, value]) => value !== ''));
      const call = {
        request: { caller, id: requestId },
        id: pathParameter,
        query: routeSchemas.query && validateInput(routeSchemas.query, query, 'query'),
        body: routeSchemas.body && validateInput(routeSchemas.body, body, 'body'),
        token: getRequestToken(request),
        isLocal: LOOPBACK_ADDRESS.test(request.socket.remoteAddress ?? ''),
        signal: disconnectController.signal,
      };
      // The cast is safe: each handler's type derives from its route's schemas, which have just validated `call`.
      return JSON.stringify(await handlers[routeName](call as never));
    }

    const isIdempotent = requestId !== undefined && !SECRET_RESPONSE_ROUTES.has(routeName);
    const json = await (isIdempotent ? runIdempotently(requestId, status, invokeHandler) : invokeHandler());
    response.status(status).set({ 'content-type': 'application/json', 'cache-control': 'no-store' }).end(`${json}\n`);
  };
}
