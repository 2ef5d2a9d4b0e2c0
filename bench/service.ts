import { randomUUID } from 'node:crypto';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { buildVerdictScript, startXmesh } from '../test/helpers/service/xmesh.ts';

const INSTANT_MINDS = {
  XMESH_MISSION_COMMAND: 'echo "ROLLBACK for $XMESH_MISSION" > plan.md; echo wrote the plan',
  XMESH_MISSION_COMMAND_B: buildVerdictScript('approve'),
};

/** Starts the built service with default settings and scripted minds that return at once. They run in the sandbox. */
export async function startBenchmarkService(settings = {}) {
  const xmesh = await startXmesh({ ...INSTANT_MINDS, XMESH_MIND_PATHS: undefined, ...settings });
  if ((await xmesh.get('/api/desk')).sandbox !== 'on') throw new Error('The benchmarks need the sandbox.');
  // The client shares the service's cores, and node:http uses less CPU than fetch.
  const agent = new Agent({ keepAlive: true });
  const callApi = (method, path, body?) =>
    new Promise((resolve, reject) => {
      const options = { method, agent, headers: { 'x-mesh-token': xmesh.passcode } };
      const readResponse = (response) =>
        json(response).then(
          (answer) => (answer.error ? reject(new Error(answer.error.message)) : resolve(answer)),
          reject,
        );
      request(xmesh.url + path, options, readResponse)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
  const offerMission = () =>
    callApi('POST', '/api/commissions', {
      intent: `Write the migration plan for service ${randomUUID()} to plan.md`,
      criteria: 'CHECK: file plan.md\nCHECK: contains plan.md ROLLBACK',
    });
  async function runMission() {
    const mission = await callApi('GET', `/api/commissions/${(await offerMission()).key}?wait=600`);
    if (mission.provisional?.outcome !== 'matched')
      throw new Error(`A mission did not match: ${JSON.stringify(mission)}`);
  }
  return { xmesh, callApi, offerMission, runMission };
}
