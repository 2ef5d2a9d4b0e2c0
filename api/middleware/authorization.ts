import type { Request, RequestHandler } from 'express';
import { ServiceError } from '../../src/common/errors.ts';
import type { Caller } from '../../src/domain/mission/offer.ts';
import type { Authenticator } from './authenticator.ts';

const ANONYMOUS_CALLER: Caller = { name: '', role: 'agent', label: null };

/** Returns the passcode or session token from the `x-mesh-token` header, or else from `Authorization: Bearer`. */
export function getRequestToken(request: Request): string | undefined {
  const bearerToken = /^bearer\s+(.+)$/i.exec(request.get('authorization') ?? '')?.[1];
  return (request.get('x-mesh-token') ?? bearerToken)?.trim();
}

/** Creates middleware that authenticates the request, checks its role, and sets `response.locals.caller`. */
export function requireRole(authenticator: Authenticator, access: 'open' | 'agent' | 'operator'): RequestHandler {
  return (request, response, next) => {
    const caller = access === 'open' ? ANONYMOUS_CALLER : authenticator.authenticate(getRequestToken(request));
    if (access === 'operator' && caller.role !== 'operator') {
      const message = `${request.method} ${request.path} requires role "operator"; credential "${caller.name}" is authenticated with role "${caller.role}".`;
      throw new ServiceError('forbidden', 'operator-only', message, 'Ask an operator to send this request.');
    }
    response.locals.caller = caller;
    next();
  };
}
