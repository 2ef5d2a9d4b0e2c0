import { createHmac, randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { BUILT_IN_CREDENTIALS } from '../../src/commands/admin/credentials.ts';
import type { CoordinatorContext } from '../../src/commands/context.ts';
import { ServiceError } from '../../src/common/errors.ts';
import { PASSCODE_PREFIX } from '../../src/common/redaction.ts';
import { sha256 } from '../../src/domain/events/hash-chain.ts';
import type { Caller } from '../../src/domain/mission/offer.ts';

const SESSION_TTL_MS = 30 * 24 * 60 * 60 * 1000;
const LOGIN_CODE_TTL_MS = 60 * 60 * 1000;
const MAX_LOGIN_CODES = 100;

type Credential = Pick<Caller, 'name' | 'role'> & { digest: string };
/** `nonce` makes two sessions opened in one millisecond distinct. Tokens from earlier versions have none. */
type SessionClaims = Caller & { untilMs: number; nonce?: string };

/** Resolves passcodes, session tokens and login codes to callers. */
export interface Authenticator {
  /** Returns the caller for a passcode or session token. Throws a 401 error if `token` is missing or invalid. */
  authenticate(token: string | undefined): Caller;
  /** Returns the digest and expiry time of a valid session token, or undefined for any other token, such as a passcode. */
  findSession(token: string): { digest: string; until: string } | undefined;
  /** Exchanges a passcode, or a login code if `isLocal`, for a session token. A non-null `label` forces role "agent". */
  openSession(
    passcode: string,
    label: string | null,
    isLocal: boolean,
  ): { token: string; role: Caller['role']; team: string };
  /**
   * Returns a single-use URL that signs in as `credentialName` (default: the operator). The login code is in the URL
   * fragment, which a browser never sends, so it appears in no server log.
   */
  createLoginLink(url: string, credentialName?: string): string;
}

/**
 * Secrets are compared by SHA-256 digest, so timing reveals nothing about them. Session tokens are signed, not stored:
 * a session survives a restart, and ends when it or the credential that opened it is revoked.
 */
export function createAuthenticator(
  { blotter, identity, team }: CoordinatorContext,
  passcodes: { operator: string; agent: string },
): Authenticator {
  const secret = identity.sign('xmesh-session-secret-v1');
  const operator: Credential = {
    name: BUILT_IN_CREDENTIALS.operator,
    role: 'operator',
    digest: sha256(passcodes.operator),
  };
  const agent: Credential = { name: BUILT_IN_CREDENTIALS.agent, role: 'agent', digest: sha256(passcodes.agent) };
  const listCredentials = (): Credential[] => [agent, operator, ...blotter.activeState.registry.credentials.values()];
  // Expiry is checked against the wall clock, because the cache's `ttl` clock stops while the host is suspended.
  const loginCodes = new LRUCache<string, { digest: string | undefined; untilMs: number }>({ max: MAX_LOGIN_CODES });

  const findCredentialByPasscode = (passcode: string) => {
    const digest = sha256(passcode);
    return listCredentials().find((credential) => credential.digest === digest);
  };

  function signSessionToken(claims: string, { digest }: Credential): string {
    const signature = createHmac('sha256', secret).update(`${claims} ${digest}`).digest('hex').slice(0, 40);
    return `${PASSCODE_PREFIX}${signature}.${claims}`;
  }

  function verifySessionToken(token: string): SessionClaims | undefined {
    const [, claims] = token.split('.');
    if (!claims) return undefined;
    const digest = sha256(token);
    if (blotter.activeState.registry.revokedSessions.has(digest)) return undefined;
    if (!listCredentials().some((credential) => sha256(signSessionToken(claims, credential)) === digest))
      return undefined;
    const session = JSON.parse(Buffer.from(claims, 'base64url').toString()) as SessionClaims;
    return session.untilMs > Date.now() ? session : undefined;
  }

  function redeemLoginCode(code: string): Credential | undefined {
    const loginCode = loginCodes.get(sha256(code));
    loginCodes.delete(sha256(code));
    if (!loginCode || loginCode.untilMs <= Date.now()) return undefined;
    return listCredentials().find(({ digest }) => digest === loginCode.digest);
  }

  const createUnauthenticatedError = (message: string) =>
    new ServiceError(
      'unauthenticated',
      'refused',
      message,
      `This is team ${team}; another tenant's passcode is not valid here. Set the x-mesh-token header to the content of the file passcode, or agent-passcode, in this team's state directory.`,
    );

  return {
    authenticate(token: string | undefined): Caller {
      if (!token) throw createUnauthenticatedError('This route requires a passcode or a session token.');
      const credential = findCredentialByPasscode(token);
      const caller = credential
        ? { name: credential.name, role: credential.role, label: null }
        : verifySessionToken(token);
      if (!caller) throw createUnauthenticatedError('The passcode or session token is invalid, expired or revoked.');
      return { name: caller.name, role: caller.role, label: caller.label };
    },

    findSession(token) {
      const session = verifySessionToken(token);
      return session && { digest: sha256(token), until: new Date(session.untilMs).toISOString() };
    },

    openSession(passcode: string, label: string | null, isLocal: boolean) {
      const credential = findCredentialByPasscode(passcode) ?? (isLocal ? redeemLoginCode(passcode) : undefined);
      if (!credential)
        throw createUnauthenticatedError(
          '`passcode` is invalid. A link works once, for 1 hour, and only from a loopback address.',
        );
      const role = label === null ? credential.role : 'agent';
      const nonce = randomBytes(12).toString('hex');
      const session: SessionClaims = {
        name: credential.name,
        role,
        label,
        untilMs: Date.now() + SESSION_TTL_MS,
        nonce,
      };
      return {
        token: signSessionToken(Buffer.from(JSON.stringify(session)).toString('base64url'), credential),
        role,
        team,
      };
    },

    createLoginLink(url, credentialName = BUILT_IN_CREDENTIALS.operator) {
      const code = PASSCODE_PREFIX + randomBytes(20).toString('hex');
      const digest = listCredentials().find(({ name }) => name === credentialName)?.digest;
      loginCodes.set(sha256(code), { digest, untilMs: Date.now() + LOGIN_CODE_TTL_MS });
      return `${url}/#link=${code}`;
    },
  };
}
