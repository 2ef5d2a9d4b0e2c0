import { Client, Connection, type WorkflowHandle } from '@temporalio/client';
import { createTemporalNames } from '../../../src/temporal/client/names.ts';
import { waitForTemporalProcess } from '../processes.ts';
import { waitUntil } from './xmesh.ts';

/** Lists the ledger entries of mission `key`, oldest first, optionally only those of `role`. */
export async function listLedgerEntries(xmesh, key: string, role?: string) {
  const { dispatches } = await xmesh.get(`/api/dispatches?task=${key}`);
  return dispatches.reverse().filter((entry) => !role || entry.role === role);
}

export async function listEvents(xmesh, key: string, kind: string) {
  return (await xmesh.get(`/api/commissions/${key}/events`)).events.filter((event) => event.kind === kind);
}

/** Returns the parsed log entries whose `msg` equals `message`. */
export const findLogEntries = (xmesh, message: string) =>
  xmesh
    .getLog()
    .split('\n')
    .filter((line) => line.includes(`"msg":"${message}"`))
    .map((line) => JSON.parse(line));

export const waitForStatus = (xmesh, key: string, status: string) =>
  waitUntil(async () => {
    const mission = await xmesh.getMission(key);
    return mission.status === status && mission;
  }, `${key} to be ${status}`);

/** Creates a credential with role `agent`, and returns the request options that authenticate with it. */
export async function createAgentCredential(xmesh, name: string, budgetUsd?: number) {
  return { token: (await xmesh.post('/api/credentials', { name, role: 'agent', budgetUsd })).passcode };
}

/** Returns the budget account of the pair that includes `credentialName`, or undefined if nothing was charged to it. */
export const findBudgetAccount = async (xmesh, credentialName: string) =>
  (await xmesh.get('/api/budget')).pairs.find(({ pair }) => pair.includes(credentialName));

interface TemporalTestContext {
  client: Client;
  names: ReturnType<typeof createTemporalNames>;
  getWorkflowHandle(missionKey: string): WorkflowHandle;
}

/** Calls `callback` with a client of the service's embedded Temporal server, then closes the connection. */
export async function withTemporalClient<Result>(xmesh, callback: (context: TemporalTestContext) => Promise<Result>) {
  const port = /--port=(\d+)/.exec((await waitForTemporalProcess(xmesh)).args)[1];
  const connection = await Connection.connect({ address: `127.0.0.1:${port}` });
  const client = new Client({ connection });
  const names = createTemporalNames((await xmesh.get('/api/desk')).team, '');
  const getWorkflowHandle = (missionKey) => client.workflow.getHandle(names.formatWorkflowId(missionKey));
  return callback({ client, names, getWorkflowHandle }).finally(() => connection.close());
}
