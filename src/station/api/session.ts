import { type ApiClient, ApiError, createClient } from '../../contract/client.ts';
import { createStore } from '../lib/store.ts';

const TOKEN_STORAGE_KEY = 'xmesh-token';
const REVOKE_TIMEOUT_MS = 15_000;

type SessionState =
  | { state: 'signing-in' | 'signing-out' }
  | { state: 'signed-out'; error: Error | null }
  | { state: 'signed-in'; token: string };

function loadStoredSession(error: Error | null = null): SessionState {
  const token = localStorage.getItem(TOKEN_STORAGE_KEY);
  return token ? { state: 'signed-in', token } : { state: 'signed-out', error };
}

export const sessionStore = createStore(loadStoredSession());
// Another tab signed in or out. `key` is null when the storage was cleared.
addEventListener('storage', ({ key }) => {
  if (key === TOKEN_STORAGE_KEY || key === null) sessionStore.set(loadStoredSession());
});

function clearSession(error: Error | null): void {
  localStorage.removeItem(TOKEN_STORAGE_KEY);
  sessionStore.set({ state: 'signed-out', error });
}

/** Revokes the session. If the request fails, the token is still deleted locally and the error is shown. */
export async function signOut(): Promise<void> {
  const session = sessionStore.get();
  if (session.state !== 'signed-in') return;
  localStorage.removeItem(TOKEN_STORAGE_KEY);
  sessionStore.set({ state: 'signing-out' });
  try {
    await createClient(location.origin, session.token).call('revokeSession', {
      signal: AbortSignal.timeout(REVOKE_TIMEOUT_MS),
    });
    clearSession(null);
  } catch (error) {
    const isAlreadyInvalid = error instanceof ApiError && error.status === 401;
    const message = `This browser is signed out, but its session token could not be revoked: ${(error as Error).message}`;
    clearSession(isAlreadyInvalid ? null : new Error(message, { cause: error }));
  }
}

export async function signIn(passcode: string): Promise<void> {
  const { token } = await createClient(location.origin, '').call('openSession', { body: { passcode } });
  localStorage.setItem(TOKEN_STORAGE_KEY, token);
  sessionStore.set({ state: 'signed-in', token });
}

/** Exchanges the code in `#link=<code>` for a session, after removing it from the URL and the history. */
function redeemLoginLink(): void {
  const [, code] = /^#link=(.+)/.exec(location.hash) ?? [];
  if (!code) return;
  history.replaceState(null, '', '#/');
  sessionStore.set({ state: 'signing-in' });
  signIn(code).catch((error: Error) => sessionStore.set(loadStoredSession(error)));
}

/** Redeems a login link in the current URL, and any that is opened in this tab later. Call it before rendering. */
export function listenForLoginLinks(): void {
  redeemLoginLink();
  // `popstate` precedes `hashchange`, and would make the router render the link as an unknown path.
  addEventListener('popstate', redeemLoginLink);
  addEventListener('hashchange', redeemLoginLink);
}

/** Calls `sendRequest` with a client that has the session's token. A 401 response clears the session. */
export async function withSessionClient<Result>(sendRequest: (client: ApiClient) => Promise<Result>): Promise<Result> {
  const session = sessionStore.get();
  try {
    return await sendRequest(createClient(location.origin, session.state === 'signed-in' ? session.token : ''));
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && sessionStore.get() === session) {
      clearSession(new Error('Your session has ended. Sign in again.', { cause: error }));
    }
    throw error;
  }
}

export const callApi: ApiClient['call'] = (name, options) => withSessionClient((client) => client.call(name, options));

/** `crypto.randomUUID` is undefined outside a secure context, such as plain HTTP from another device. */
export const createIdempotencyKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');
