import type { Blotter } from '../../src/blotter/blotter.ts';

/** Resolves to the JSON response body for `requestId`, and calls `invokeHandler` only if none is stored or pending. */
export type IdempotentRunner = (
  requestId: string,
  status: number,
  invokeHandler: () => Promise<string>,
) => Promise<string>;

/**
 * Returns the first response to every repeat of a request. The request id is also the natural key of the request's
 * event, so a request that was committed without storing its response still takes effect only once.
 */
export function createIdempotentRunner(blotter: Blotter): IdempotentRunner {
  const pendingResponses = new Map<string, Promise<string>>();

  const loadOrCreateResponse: IdempotentRunner = async (requestId, status, invokeHandler) => {
    const storedResponse = await blotter.queries.findResponse(requestId);
    if (storedResponse) return storedResponse.body;
    const body = await invokeHandler();
    await blotter.saveResponse({ id: requestId, status, body }).catch(() => {
      // The request's effect is already durable, so a failure to store its response must not fail the request.
    });
    return body;
  };

  return (requestId, status, invokeHandler) => {
    const response =
      pendingResponses.get(requestId) ??
      loadOrCreateResponse(requestId, status, invokeHandler).finally(() => pendingResponses.delete(requestId));
    pendingResponses.set(requestId, response);
    return response;
  };
}
