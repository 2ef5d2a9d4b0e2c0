import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createAgentHome } from '../agents/agent-home.ts';
import { getBuildDirectory } from './build-directory.ts';

/** Builds a `command` mind that evaluates the brief's lines prefixed `<linePrefix>: `, or `defaultScript` if it has none. */
const buildCommandMindScript = (linePrefix: string, defaultScript: string) =>
  `brief=$(cat); script=$(printf '%s\\n' "$brief" | sed -n 's/^${linePrefix}: //p'); [ -n "$script" ] || script=${JSON.stringify(defaultScript)}; eval "$script"`;

/** Builds a shell script that prints `message` as one line of the command mind's protocol. */
export const buildMessageScript = (message: object) =>
  `printf '%s\\n' '${JSON.stringify(message).replaceAll("'", `'\\''`)}'`;
export const buildVerdictScript = (verdictValue: string, text = 'scripted') =>
  buildMessageScript({ type: 'result', verdict: verdictValue, text });

export const SCRIPTED_MIND_SETTINGS = {
  XMESH_MISSION_MIND: 'command',
  XMESH_MISSION_COMMAND: buildCommandMindScript('DO', ':'),
  XMESH_MISSION_MIND_B: 'command',
  XMESH_MISSION_COMMAND_B: buildCommandMindScript('REVIEW', buildVerdictScript('approve')),
};

export const PASSING_DOER_SCRIPT = 'echo ROLLBACK > plan.md';

/** Builds an offer for the scripted minds. `doer` and `critic` are one-line shell scripts that can read `$brief`. */
export const buildScriptedOffer = ({
  doer = PASSING_DOER_SCRIPT,
  critic = '',
  intent = 'Scripted work',
  ...offerFields
} = {}) => ({
  intent: `${intent}\nDO: ${doer}${critic && `\nREVIEW: ${critic}`}`,
  criteria: 'CHECK: file plan.md\nCHECK: contains plan.md ROLLBACK',
  ...offerFields,
});

/** Polls `probe` until it returns a truthy value, and returns that value. Throws after `timeoutMs`. */
export async function waitUntil(probe, description = String(probe), timeoutMs = 45_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(25)) {
    const result = await probe();
    if (result) return result;
  }
  throw new Error(`Timed out after ${timeoutMs} ms waiting for: ${description}`);
}

/** Spawns the built `xmesh` with exactly `env`. `wrapper` is a command prefix, such as `nsenter`. */
export async function spawnXmesh(args: string[], env, { cwd = env.HOME, wrapper = [] } = {}) {
  const [program, ...programArguments] = [
    ...wrapper,
    process.execPath,
    join(await getBuildDirectory(), 'xmesh.js'),
    ...args,
  ];
  const child = spawn(program, programArguments, { env, cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const closed = once(child, 'close').then(([code]) => ({ code, ...output }));
  const exited = once(child, 'exit').then(([code]) => code);
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  return {
    pid: child.pid,
    output,
    closed,
    exited,
    isRunning,
    sendSignal(name: NodeJS.Signals) {
      child.kill(name);
      return exited;
    },
    async waitForOutput(pattern: RegExp, timeoutMs?: number) {
      await waitUntil(() => pattern.test(output.stdout) || !isRunning(), `xmesh to print ${pattern}`, timeoutMs);
      const match = pattern.exec(output.stdout);
      if (!match) throw new Error(`xmesh exited before it printed ${pattern}: ${(await closed).stderr}`);
      return match;
    },
  };
}

/**
 * Starts the built service on a temporary team root, with a clean environment and scripted `command` minds. With
 * `modelUrl`, the minds are the pinned CLIs, which call that scripted model. A setting of `undefined` unsets the variable.
 */
export async function startXmesh(
  settings = {},
  { modelUrl = '', installed = modelUrl ? ['claude', 'codex'] : [] } = {},
) {
  const home = createAgentHome(modelUrl || 'http://127.0.0.1:9', installed);
  const root = join(home.root, 'team');
  const env = {
    ...home.env,
    // Scripted minds signal to a test through files beside the team root.
    ...(!modelUrl && { ...SCRIPTED_MIND_SETTINGS, XMESH_MIND_PATHS: home.root }),
    XMESH_TEAM_ROOT: root,
    XMESH_PORT: '0',
    ...settings,
  };
  const readSecret = (name) => readFileSync(join(env.XMESH_TEAM_ROOT, 'xmesh', name), 'utf8').trim();
  let previousLog = '';

  const xmesh = {
    env,
    home,
    root: env.XMESH_TEAM_ROOT,
    stateDirectory: join(env.XMESH_TEAM_ROOT, 'xmesh'),
    url: '',
    passcode: '',
    agentPasscode: '',
    process: undefined,

    /** Starts the service on the same team root, with `envOverrides` added to its environment. */
    async start(envOverrides = {}) {
      previousLog += xmesh.process?.output.stderr ?? '';
      xmesh.process = await spawnXmesh([], Object.assign(env, envOverrides));
      [, xmesh.url] = await xmesh.process.waitForOutput(/listening on (\S+)/);
      xmesh.passcode = readSecret('passcode');
      xmesh.agentPasscode = readSecret('agent-passcode');
      return xmesh;
    },
    stop: (signal: NodeJS.Signals = 'SIGTERM') => xmesh.process.sendSignal(signal),
    restart: (signal: NodeJS.Signals = 'SIGTERM', envOverrides = {}) =>
      xmesh.stop(signal).then(() => xmesh.start(envOverrides)),
    async remove() {
      // After SIGKILL, only the next start kills the orphaned child processes.
      const wasKilled = xmesh.process && !xmesh.process.isRunning() && (await xmesh.process.exited) === null;
      if (wasKilled) await xmesh.start();
      await xmesh.process?.sendSignal('SIGTERM');
      home.remove();
    },
    getLog: () => previousLog + xmesh.process.output.stderr,
    /** Runs an `xmesh` subcommand, and returns its exit code and output. */
    runCli: async (args, { cwd = env.HOME, ...envOverrides } = {}) =>
      (await spawnXmesh(args, { ...env, ...envOverrides }, { cwd })).closed,
    /** Creates an empty directory that the service accepts as a workspace. */
    createWorkspace() {
      const parentDirectory = env.XMESH_WORKSPACE ?? join(home.root, 'work');
      mkdirSync(parentDirectory, { recursive: true });
      return mkdtempSync(join(parentDirectory, 'w-'));
    },

    async request(method, path, body?, { token = xmesh.passcode, headers = {} } = {}) {
      const text = typeof body === 'string' ? body : JSON.stringify(body);
      const response = await fetch(xmesh.url + path, {
        method,
        body: text,
        headers: { 'x-mesh-token': token, ...headers },
      });
      return { status: response.status, body: await response.json() };
    },
    /** `get` and `post` return the response body, and throw on a status of 300 or above. */
    get: (path, options?) => getBodyOrThrow(xmesh.request('GET', path, undefined, options)),
    post: (path, body = {}, options?) => getBodyOrThrow(xmesh.request('POST', path, body, options)),
    createOffer: (offerRequest, options?) => xmesh.post('/api/commissions', offerRequest, options),
    getMission: (key) => xmesh.get(`/api/commissions/${key}`),
    waitForReview: (key) => xmesh.get(`/api/commissions/${key}?wait=50`),
    runMissionUntilReviewed: async (offerRequest = buildScriptedOffer(), options?) =>
      xmesh.waitForReview((await xmesh.createOffer(offerRequest, options)).key),
    runEndOfDay: () => xmesh.post('/api/eod'),
  };
  return xmesh.start().catch((error) => {
    home.remove();
    throw error;
  });
}

/** Returns the body of `pendingResponse`. Throws "<status> <body>" on a status of 300 or above. */
export async function getBodyOrThrow(pendingResponse) {
  const { status, body } = await pendingResponse;
  if (status >= 300) throw new Error(`${status} ${JSON.stringify(body)}`);
  return body;
}
