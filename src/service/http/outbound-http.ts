import type { RequestInit, Response } from 'undici';
import { buildAuthorizationHeader } from '../../config/basic-authentication.ts';

type RequestOptions = Pick<RequestInit, 'method' | 'body' | 'redirect' | 'signal'> & {
  headers?: Record<string, string>;
  /** The source of the proxy variables. */
  env: NodeJS.ProcessEnv;
};

/**
 * Sends one request through the proxy that `env` configures, and closes the connection after `readResponse` settles.
 * Credentials in `url` are sent as Basic authentication, and appear in no error.
 */
export async function sendRequest<Result>(
  url: string,
  { env, headers, ...init }: RequestOptions,
  readResponse: (response: Response) => Promise<Result>,
): Promise<Result> {
  // Imported on first use, to keep undici out of start-up.
  const { createProxyDispatcher, fetch } = await import('./proxy-dispatcher.ts');
  const target = new URL(url);
  const allHeaders = { ...headers, ...buildAuthorizationHeader('authorization', target) };
  target.username = '';
  target.password = '';
  const dispatcher = createProxyDispatcher(env);
  try {
    return await readResponse(await fetch(target, { ...init, headers: allHeaders, dispatcher }));
  } catch (error) {
    throw findRootCause(error);
  } finally {
    await dispatcher.destroy();
  }
}

/** `fetch` reports every network error as "fetch failed", with the specific error nested in `cause`. */
const findRootCause = (error: unknown): unknown =>
  error instanceof Error && error.cause instanceof Error && error.cause.message ? findRootCause(error.cause) : error;
