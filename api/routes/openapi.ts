import { OpenAPIRegistry, OpenApiGeneratorV31 } from '@asteasolutions/zod-to-openapi';
import { z } from 'zod';
import { type RouteName, routes } from '../../src/contract/routes.ts';
import { errorSchema, schemas } from '../../src/contract/schemas.ts';

const toJsonContent = (schema: z.ZodType) => ({ 'application/json': { schema } });
const security = [{ token: [] }, { bearer: [] }] as Record<string, string[]>[];

const UNTYPED_ROUTES = [
  ['/api/stream', 'text/event-stream', 'Blotter events and evidence steps, resumable by Last-Event-ID'],
  ['/api/openapi.json', 'application/json', 'This document'],
  ['/metrics', 'text/plain', 'Prometheus metrics'],
] as const;

/** Generates the document from the route table and schemas that `createApp` mounts. */
export function generateOpenApiDocument(version: string) {
  const registry = new OpenAPIRegistry();
  registry.registerComponent('securitySchemes', 'token', { type: 'apiKey', in: 'header', name: 'x-mesh-token' });
  registry.registerComponent('securitySchemes', 'bearer', { type: 'http', scheme: 'bearer' });

  for (const [name, { method, path, access, status, summary }] of Object.entries(routes)) {
    const { body, query, response }: { body?: z.ZodType; query?: z.ZodObject; response: z.ZodType } =
      schemas[name as RouteName];
    const [, parameter] = /:(\w+)/.exec(path) ?? [];
    registry.registerPath({
      operationId: name,
      method: method.toLowerCase() as Lowercase<typeof method>,
      path: path.replace(/:(\w+)/, '{$1}'),
      summary: access === 'operator' ? `${summary} (operators only)` : summary,
      security: access === 'open' ? [] : security,
      request: {
        params: parameter ? z.object({ [parameter]: z.string() }) : undefined,
        query,
        body: body && { content: toJsonContent(body) },
      },
      responses: {
        [status]: { description: summary, content: toJsonContent(response) },
        default: { description: 'An error', content: toJsonContent(errorSchema) },
      },
    });
  }
  for (const [path, type, summary] of UNTYPED_ROUTES) {
    const content = { [type]: { schema: {} } };
    registry.registerPath({
      method: 'get',
      path,
      summary,
      security,
      responses: { 200: { description: summary, content } },
    });
  }
  return new OpenApiGeneratorV31(registry.definitions).generateDocument({
    openapi: '3.1.0',
    info: { title: 'xmesh', version },
  });
}
