import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const RETRY_DELAY_MS = 250;

/** Creates a client that retries each request, with one Idempotency-Key, until its status is below 500 or `signal` aborts. */
export function createRetryingClient(api, signal: AbortSignal) {
  const counts = { retryCount: 0 };
  async function sendRequest(method, path, body?, headers = {}) {
    while (true) {
      signal.throwIfAborted();
      // A connection error is expected while the service is down.
      const response = await api.sendRequest(method, path, body, headers).catch(() => null);
      if (response && response.status < 500) return response;
      await sleep(RETRY_DELAY_MS, undefined, { signal });
      counts.retryCount += 1;
    }
  }
  async function get(path) {
    const { status, body } = await sendRequest('GET', path);
    if (status !== 200) throw new Error(`GET ${path} returned status ${status}; expected 200: ${JSON.stringify(body)}`);
    return body;
  }
  return {
    counts,
    get,
    post: (path, body = {}, headers = {}) =>
      sendRequest('POST', path, body, { 'idempotency-key': randomUUID(), ...headers }),
    async listAll(path, field) {
      const items = [];
      let cursor = '';
      while (cursor !== null) {
        const page = await get(`${path}?limit=1000&cursor=${cursor}`);
        items.push(...page[field]);
        cursor = page.next;
      }
      return items;
    },
  };
}
