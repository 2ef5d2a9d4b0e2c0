import { type RouteName, routes } from './routes.ts';
import type { ErrorResponseBody, RequestBody, RequestQuery, ResponseBody } from './schemas.ts';

/** An error response from the service. `status` is 0 if no response came from it. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  /** The path parameter of the failed request: a mission key, an id or a name. */
  readonly requestedId?: string;

  constructor(
    readonly status: number,
    readonly error: ErrorResponseBody['error'],
    options?: ErrorOptions & { requestedId?: string },
  ) {
    super(error.message, options);
    this.requestedId = options?.requestedId;
  }
}

interface CallOptions<Name extends RouteName> {
  /** The route's path parameter: a mission key, an id or a name. */
  id?: string;
  query?: Partial<RequestQuery<Name>>;
  body?: RequestBody<Name>;
  idempotencyKey?: string;
  signal?: AbortSignal;
}

export interface TransportOptions {
  method?: string;
  body?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

type TransportResponse = Pick<Response, 'ok' | 'status' | 'json'>;

/** Sends authenticated requests to the service. Both methods throw `ApiError` unless the status is 2xx. */
export interface ApiClient<Result extends TransportResponse = Response> {
  /** Calls a JSON route, and returns its parsed response body. */
  call<Name extends RouteName>(name: Name, options?: CallOptions<Name>): Promise<ResponseBody<Name>>;
  /** Requests `path`, and returns the response with its body unread. `requestedId` is copied to the `ApiError`. */
  send(path: string, init: TransportOptions, requestedId?: string): Promise<Result>;
}

/** Creates a client that uses the global `fetch`, for the browser. */
export const createClient = (url: string, token: string): ApiClient =>
  createClientWithTransport((target, init) => fetch(target, init), url, token);

export const createUnreachableError = (url: string, cause: unknown): ApiError =>
  new ApiError(
    0,
    { code: 'unreachable', message: `xmesh does not answer at ${url}.`, hint: 'Start it: xmesh' },
    { cause },
  );

/** Adds the `mission-` prefix if it is missing: the Station's lists show keys without it, and users copy them. */
export const normalizeMissionKey = (input: string): string => input.trim().replace(/^(?=[0-9a-f]{6,}$)/i, 'mission-');

/** Creates the typed client of the CLI, the MCP server and the Station. `token` is a passcode or a session token. */
export function createClientWithTransport<Result extends TransportResponse>(
  transport: (target: URL, init: TransportOptions) => Promise<Result>,
  url: string,
  token: string,
): ApiClient<Result> {
  function createNotXmeshError(status: number, options?: ErrorOptions): ApiError {
    const message = `${url} returned status ${status} with a body that is not an xmesh response.`;
    return new ApiError(status, { code: 'not-xmesh', message }, options);
  }

  async function send(path: string, init: TransportOptions, requestedId?: string): Promise<Result> {
    const headers = { 'x-mesh-token': token, ...init.headers };
    const response = await transport(new URL(path, url), { ...init, headers }).catch((error: unknown) => {
      throw init.signal?.aborted ? error : createUnreachableError(url, error);
    });
    if (response.ok) return response;
    const errorBody = (await response.json().catch((error: unknown) => {
      throw createNotXmeshError(response.status, { cause: error });
    })) as Partial<ErrorResponseBody> | null;
    if (!errorBody?.error?.message) throw createNotXmeshError(response.status);
    throw new ApiError(response.status, errorBody.error, { requestedId });
  }

  async function call<Name extends RouteName>(
    name: Name,
    options: CallOptions<Name> = {},
  ): Promise<ResponseBody<Name>> {
    const { method, path } = routes[name];
    const id = path.includes(':key') ? normalizeMissionKey(options.id ?? '') : (options.id?.trim() ?? '');
    // URL normalization removes "", "." and "..", so the request would match another route.
    if (path.includes(':') && /^\.{0,2}$/.test(id)) {
      throw new ApiError(400, { code: 'bad-id', message: `${JSON.stringify(id)} is not a valid key, id or name.` });
    }
    const queryEntries = Object.entries(options.query ?? {}).filter(([, value]) => value !== undefined);
    const query = new URLSearchParams(queryEntries.map(([key, value]) => [key, String(value)]));
    const requestPath = path.replace(/:\w+/, encodeURIComponent(id.toWellFormed()));
    const init: TransportOptions = {
      method,
      body: method === 'POST' ? JSON.stringify(options.body ?? {}) : undefined,
      headers: options.idempotencyKey ? { 'idempotency-key': options.idempotencyKey } : {},
      signal: options.signal,
    };
    const response = await send(`${requestPath}?${query}`, init, id);
    return response.json().catch((error: unknown) => {
      throw error instanceof SyntaxError ? createNotXmeshError(response.status, { cause: error }) : error;
    });
  }

  return { call, send };
}
