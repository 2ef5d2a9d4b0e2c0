import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { getBodyOrThrow, spawnXmesh } from '../service/xmesh.ts';

const REQUEST_TIMEOUT_MS = 60_000;
const COMMAND_TIMEOUT_MS = 300_000;

/** Creates a handle for one restartable xmesh process on its team root. */
export function createClusterMember(args: string[], env, wrapper = []) {
  let previousLog = '';
  const member = {
    env,
    stateDirectory: join(env.XMESH_TEAM_ROOT, 'xmesh'),
    process: undefined,
    async spawn() {
      previousLog += member.process?.output.stderr ?? '';
      member.process = await spawnXmesh(args, env, { wrapper });
    },
    /** Starts the process, and returns the coordinator's URL or the worker's name. */
    async start() {
      await member.spawn();
      return (await member.process.waitForOutput(/(?:listening on|xmesh worker) (\S+)/))[1];
    },
    stop: (signal: NodeJS.Signals = 'SIGTERM') => member.process?.sendSignal(signal),
    getLog: () => previousLog + (member.process?.output.stderr ?? ''),
    readSecret: (name) => readFileSync(join(member.stateDirectory, name), 'utf8').trim(),
    /** Runs an `xmesh` subcommand, killing it after `COMMAND_TIMEOUT_MS`, and returns its exit code and output. */
    async runCli(commandArguments) {
      const command = await spawnXmesh(commandArguments, env, { wrapper });
      const killTimer = setTimeout(() => command.sendSignal('SIGKILL'), COMMAND_TIMEOUT_MS);
      return command.closed.finally(() => clearTimeout(killTimer));
    },
  };
  return member;
}

/** Spawns a supporting program, such as Temporal or socat, and discards its output. */
export function spawnBackgroundProcess([program, ...args]: string[], env) {
  const child = spawn(program, args, { env, stdio: 'ignore' });
  const exited = once(child, 'exit');
  return {
    pid: child.pid,
    async kill() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

/** Creates a REST client. `getAddress` is called for each request, and returns a host and port or a `socketPath`. */
export function createApiClient(getAddress: () => object, getPasscode: () => string) {
  async function sendRequest(method, path, body?, headers = {}) {
    const outgoingRequest = request({
      ...getAddress(),
      method,
      path,
      agent: false,
      headers: { 'x-mesh-token': getPasscode(), ...headers },
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    outgoingRequest.on('error', () => {}); // An error after the response has started rejects `toArray` instead.
    const [response] = await once(outgoingRequest.end(JSON.stringify(body)), 'response');
    return { status: response.statusCode, body: JSON.parse(Buffer.concat(await response.toArray()).toString()) };
  }
  const sendOrThrow = (method, path, body?, headers?) => getBodyOrThrow(sendRequest(method, path, body, headers));
  return {
    sendRequest,
    get: (path) => sendOrThrow('GET', path),
    post: (path, body = {}) => sendOrThrow('POST', path, body),
    createOffer: (offerRequest, headers?) => sendOrThrow('POST', '/api/commissions', offerRequest, headers),
    getMission: (key) => sendOrThrow('GET', `/api/commissions/${key}`),
    waitForReview: (key) => sendOrThrow('GET', `/api/commissions/${key}?wait=55`),
    listEvents: async (key) => (await sendOrThrow('GET', `/api/commissions/${key}/events`)).events,
  };
}
