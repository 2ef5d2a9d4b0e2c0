import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { routes } from '../../../src/contract/routes.ts';
import { errorSchema, schemas } from '../../../src/contract/schemas.ts';
import { startXmesh } from './xmesh.ts';

function assertResponseMatchesContract(method, path, { status, body }) {
  if (status >= 500) throw new Error(`${method} ${path} returned status ${status}: ${JSON.stringify(body)}`);
  if (status >= 400) {
    errorSchema.parse(body);
    return;
  }
  const routeName = (Object.keys(routes) as (keyof typeof routes)[]).find((name) => {
    const pathPattern = new RegExp(`^${routes[name].path.replace(/:\w+/, '[^/]+')}(\\?|$)`);
    return routes[name].method === method && pathPattern.test(path);
  });
  if (!routeName) return;
  const expectedStatus = routes[routeName].status;
  if (status !== expectedStatus)
    throw new Error(`Route ${routeName} returned status ${status}; expected ${expectedStatus}.`);
  schemas[routeName].response.parse(body);
}

const createCurlTransport =
  (xmesh) =>
  async (method, path, body?, { token = xmesh.passcode } = {}) => {
    const methodArguments = method === 'POST' ? ['-d', JSON.stringify(body ?? {})] : ['-X', method];
    const curlArguments = [
      '-sS',
      '-H',
      `x-mesh-token: ${token}`,
      ...methodArguments,
      '-w',
      '\n%{http_code}',
      xmesh.url + path,
    ];
    const { stdout } = await promisify(execFile)('curl', curlArguments, { env: xmesh.env });
    return { status: Number(stdout.slice(-3)), body: JSON.parse(stdout.slice(0, -3)) };
  };

/** Starts the built service with a client that throws on a 5xx response or a body that fails its contract schema. */
export async function startContractCheckedXmesh(settings = {}, { curl = false, ...options } = {}) {
  const xmesh = await startXmesh(settings, options);
  const sendRequest = curl ? createCurlTransport(xmesh) : xmesh.request;
  const toMissionPath = (key, subpath) => `/api/commissions/${key}/${subpath}`;
  return Object.assign(xmesh, {
    async request(method, path, body?, options?) {
      const response = await sendRequest(method, path, body, options);
      assertResponseMatchesContract(method, path, response);
      return response;
    },
    /** Sends a POST that is expected to fail, and returns "<status> <error code>". */
    async postExpectingError(path, body = {}, options?) {
      const response = await xmesh.request('POST', path, body, options);
      return `${response.status} ${response.body.error?.code}`;
    },
    getMissionResource: (key, subpath) => xmesh.get(toMissionPath(key, subpath)),
    postMissionAction: (key, subpath, body?, options?) => xmesh.post(toMissionPath(key, subpath), body, options),
    postMissionActionExpectingError: (key, subpath, body?, options?) =>
      xmesh.postExpectingError(toMissionPath(key, subpath), body, options),
    replayUntilReviewed: async (key, overrides?, options?) =>
      xmesh.waitForReview((await xmesh.postMissionAction(key, 'replay', overrides, options)).key),
    postRuling: (key, verdict, note?) => xmesh.post(`/api/lifecycle/${key}`, { verdict, note }),
    settleMission: (key) => xmesh.runEndOfDay().then(() => xmesh.getMission(key)),
    findQueuedBreak: async (key) =>
      (await xmesh.get('/api/eod/breaks?limit=1000')).breaks.find((entry) => entry.key === key),
    getAttentionKind: async (key) =>
      (await xmesh.get('/api/eod/breaks?limit=1000')).attention.find((entry) => entry.key === key)?.kind,
    getTotalAuthority: async () =>
      (await xmesh.get('/api/authority')).nodes.reduce((sum, node) => sum + node.authority, 0),
    getEvidenceText: async (key) =>
      (await xmesh.getMissionResource(key, 'evidence')).steps.map(({ text }) => text).join('\n'),
  });
}

/** Builds a shell script that blocks until `path` exists. */
export const buildWaitForFileScript = (path) => `until [ -e ${path} ]; do sleep 0.05; done`;
/** Builds a shell script that exits 0 if the mind's brief contains `text` outside its `DO:` and `REVIEW:` lines. */
export const buildBriefContainsScript = (text) =>
  `printf '%s\\n' "$brief" | grep -v -e '^DO: ' -e '^REVIEW: ' | grep -qF '${text}'`;
