import express, { type Express } from 'express';
import { ServiceError } from '../src/common/errors.ts';
import { type RouteName, routes } from '../src/contract/routes.ts';
import type { ApiContext, RouteHandlers } from './context.ts';
import { getRequestToken, requireRole } from './middleware/authorization.ts';
import { createErrorHandler } from './middleware/error-handler.ts';
import { createIdempotentRunner } from './middleware/idempotency.ts';
import { createRouteHandler } from './middleware/route-handler.ts';
import { createDeploymentHandlers } from './routes/deployment.ts';
import { streamEvents } from './routes/event-stream.ts';
import { createLandingHandlers } from './routes/landings.ts';
import { createMissionHandlers } from './routes/missions.ts';
import { createReportHandlers } from './routes/report.ts';
import { createSettlementHandlers } from './routes/settlement.ts';
import { createSpendHandlers } from './routes/spend.ts';

const SECURITY_HEADERS = {
  'content-security-policy':
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
};

export function createApp(context: ApiContext): Express {
  const { coordinator, authenticator } = context;
  const handlers: RouteHandlers = {
    ...createDeploymentHandlers(context),
    ...createLandingHandlers(context),
    ...createMissionHandlers(context),
    ...createReportHandlers(context),
    ...createSettlementHandlers(context),
    ...createSpendHandlers(context),
  };
  const runIdempotently = createIdempotentRunner(coordinator.blotter);
  // `curl -d` sends a form content type, so every body is parsed as JSON regardless of its Content-Type.
  const readBody = express.raw({ type: () => true, limit: '1mb' });
  const requireAgent = requireRole(authenticator, 'agent');

  const app = express().disable('x-powered-by');
  app.use((_request, response, next) => {
    response.set(SECURITY_HEADERS);
    next();
  });
  for (const [name, { method, path, access }] of Object.entries(routes)) {
    const middleware = [requireRole(authenticator, access), ...(method === 'POST' ? [readBody] : [])];
    const routeHandler = createRouteHandler(name as RouteName, handlers, runIdempotently);
    app[method.toLowerCase() as Lowercase<typeof method>](path, ...middleware, routeHandler);
  }
  app.get('/api/stream', requireAgent, (request, response) =>
    streamEvents(coordinator.blotter, request, response, () =>
      Boolean(authenticator.authenticate(getRequestToken(request))),
    ),
  );
  app.get('/api/openapi.json', requireAgent, async (_request, response) => {
    const openApiModule = await import('./routes/openapi.ts');
    response.json(openApiModule.generateOpenApiDocument(coordinator.version));
  });
  app.get('/metrics', requireAgent, async (_request, response) => {
    const metricsModule = await import('./routes/metrics.ts');
    const { type, text } = await metricsModule.renderMetrics(context);
    response.type(type).send(text);
  });
  app.use(express.static(context.stationDirectory));
  app.use('/api', requireAgent);
  app.use(({ method, path }) => {
    throw new ServiceError(
      'missing',
      'no-such-route',
      `There is no route ${method} ${path}.`,
      'GET /api/openapi.json lists the routes.',
    );
  });
  return app.use(createErrorHandler(coordinator));
}
