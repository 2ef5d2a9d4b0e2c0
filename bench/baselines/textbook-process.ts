// The textbook design in a process of its own, as the service is in one. It answers each message with one figure.
import { randomUUID } from 'node:crypto';
import { on } from 'node:events';
import { computeMedian, measureEachMs, measureRate } from '../measure.ts';
import { startBareTemporal } from './temporal.ts';

const { binary, ports, codePath } = JSON.parse(process.argv[2]);
const stepResolvers = new Map();
const waitForStep = (step, key) => new Promise((resolve) => stepResolvers.set(`${step} ${key}`, resolve));
const activities = Object.fromEntries(
  ['offer', 'accept', 'fill', 'grade', 'review', 'settle'].map((step) => [
    step,
    async (key) => stepResolvers.get(`${step} ${key}`)?.(),
  ]),
);
const temporal = await startBareTemporal(binary, ports, codePath, activities);
const requests = on(process, 'message');
process.send('ready');

const { Client, Connection } = await import('@temporalio/client');
const connection = await Connection.connect({ address: temporal.address });
const { workflow } = new Client({ connection });
const keys = [];
function runMission() {
  const key = randomUUID();
  keys.push(key);
  return Promise.all([
    waitForStep('review', key),
    workflow.start('textbookMission', { workflowId: key, taskQueue: 'textbook', args: [key] }),
  ]);
}
const settleMission = (key) => Promise.all([waitForStep('settle', key), workflow.getHandle(key).signal('settle')]);

const MEASUREMENTS = {
  p50Ms: async (count) => computeMedian(await measureEachMs(count, runMission)),
  missionsPerSecond: (count) => measureRate(count, runMission),
  settledPerSecond: (count) => measureRate(count, () => settleMission(keys.pop())),
};
for await (const [{ measure, count }] of requests) {
  if (!measure) break;
  process.send(await MEASUREMENTS[measure](count));
}
await connection.close();
await temporal.stop();
process.disconnect();
