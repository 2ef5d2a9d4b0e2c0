import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { ServiceError } from '../common/errors.ts';
import { PASSCODE_PREFIX } from '../common/redaction.ts';
import { isWorkerRoot, locateRoot } from '../config/root-paths.ts';
import {
  type ApiClient,
  ApiError,
  createClientWithTransport,
  createUnreachableError,
  type TransportOptions,
} from './client.ts';
import { routes } from './routes.ts';

const TEAM_CHECK_TIMEOUT_MS = 30_000;

export type ApiCaller = Pick<ApiClient, 'call'>;

/** The location of a running service, and the passcode for it. */
export interface ServiceConnection {
  url: string;
  passcode: string;
  /** Creates a client that sends `token`: a passcode, a session token, or "" for a route with open access. */
  createCaller(token: string): ApiCaller;
}

/** Avoids Node's `fetch`, which takes longer to load than a command takes to run, and times out after five minutes. */
async function sendHttpRequest(target: URL, { body, ...options }: TransportOptions) {
  const { request } = process.getBuiltinModule(target.protocol === 'https:' ? 'node:https' : 'node:http');
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(target, options, resolve).on('error', reject).end(body);
  });
  const text = Buffer.concat(await response.toArray()).toString();
  const status = response.statusCode ?? 0;
  return { status, ok: status >= 200 && status < 300, json: async () => JSON.parse(text) };
}

/** The file's trimmed content, or undefined if it is empty or cannot be read. */
export function readStateFile(file: string): string | undefined {
  try {
    return readFileSync(file, 'utf8').trim() || undefined;
  } catch {
    // The service may never have started on this root. Each caller reports the missing value.
    return undefined;
  }
}

function readConnectionSettings(env: NodeJS.ProcessEnv) {
  const url = env.XMESH_URL?.trim().replace(/\/+$/, '');
  const passcode = env.XMESH_PASSCODE?.trim();
  if (url && !(/^https?:\/\//i.test(url) && URL.canParse(url))) {
    throw new ServiceError('invalid', 'bad-setting', 'XMESH_URL must be a URL such as http://127.0.0.1:8787.');
  }
  if (passcode && /[^!-~]/.test(passcode)) {
    throw new ServiceError(
      'invalid',
      'bad-setting',
      `XMESH_PASSCODE must be printable ASCII with no spaces, such as ${PASSCODE_PREFIX}3f9a….`,
    );
  }
  return { url, passcode };
}

/**
 * Throws unless the listener at `url` belongs to `team`. The URL file remains after a crash, and another process may
 * then bind that port. The request needs no passcode, since the service's 401 response includes its team id.
 */
async function assertListenerTeam(
  url: string,
  team: string | undefined,
  stateDirectory: string,
  signal: AbortSignal,
): Promise<void> {
  const response = await sendHttpRequest(new URL(routes.desk.path, url), { signal }).catch((error: unknown) => {
    throw createUnreachableError(url, error);
  });
  // A body that is not JSON comes from another program, which is reported below.
  const responseBody = await response.json().catch(() => null);
  if (responseBody?.error?.code === 'not-ready') throw new ApiError(response.status, responseBody.error);
  if (team && responseBody?.team === team) return;
  throw new ApiError(0, {
    code: 'other-listener',
    message: `The listener at ${url} is not the xmesh service of ${stateDirectory}, so it was sent no passcode.`,
    hint: 'Start this one (xmesh), or set both XMESH_URL and XMESH_PASSCODE to use another.',
  });
}

/** Locates the service by XMESH_URL and XMESH_PASSCODE, or else by the current files in the state tree. */
export async function discoverService(
  env: NodeJS.ProcessEnv,
  passcodeFile: 'passcode' | 'agentPasscode',
  signal = AbortSignal.timeout(TEAM_CHECK_TIMEOUT_MS),
): Promise<ServiceConnection> {
  const { state, files } = locateRoot(env);
  const settings = readConnectionSettings(env);
  const url = settings.url || readStateFile(files.url);
  if (!url && isWorkerRoot(env)) {
    const message = `${state} is a worker's root, and a worker serves no API.`;
    throw new ServiceError(
      'unavailable',
      'worker-root',
      message,
      "Set XMESH_URL and XMESH_PASSCODE to its coordinator's.",
    );
  }
  if (!url) {
    const hint = 'Start it: xmesh. For one that runs elsewhere, set XMESH_TEAM_ROOT, or XMESH_URL and XMESH_PASSCODE.';
    throw new ApiError(0, { code: 'unreachable', message: `xmesh is not running on ${state}.`, hint });
  }
  const passcode = settings.passcode || readStateFile(files[passcodeFile]);
  if (!passcode) {
    const message = `There is no passcode for ${url} in ${files[passcodeFile]}.`;
    throw new ServiceError('unauthenticated', 'no-passcode', message, 'Set XMESH_PASSCODE, or XMESH_TEAM_ROOT.');
  }
  if (!(settings.url && settings.passcode)) await assertListenerTeam(url, readStateFile(files.team), state, signal);
  return { url, passcode, createCaller: (token) => createClientWithTransport(sendHttpRequest, url, token) };
}

/** Whether the service is down or restarting, so that a retry may succeed. */
export const isServiceUnavailable = (error: unknown): boolean =>
  error instanceof ApiError && (error.status === 0 || error.status === 503);

/** Formats the message and the hint of a local error or of an error response. */
export function formatErrorWithHint(error: ServiceError | ApiError): string {
  const { message, hint } = error instanceof ApiError ? error.error : error;
  return hint ? `${message}\n${hint}` : message;
}
