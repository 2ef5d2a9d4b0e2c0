import type { BlotterEvent, EventBody } from '../../../domain/events/events.ts';
import type { Registry } from '../../../domain/events/registry.ts';

/** The team root's public key: the trust anchor, and the only audit input that is not read from the blotter. */
export type DeploymentKey = { nodeId: string; publicKey: string };

// Event kinds that a worker may sign, about itself and its agents. Only the coordinator may sign the others.
const WORKER_EVENT_KINDS = new Set<EventBody['kind']>([
  'accept',
  'dispatch-opened',
  'session',
  'usage',
  'activity',
  'dispatch-closed',
  'completion',
  'failure',
  'booking',
  'recall',
  'pause',
  'unpause',
]);

function isWorkerAuthorized(body: EventBody): boolean {
  if (body.kind === 'host') return body.team === null;
  if (body.kind === 'node') return body.role === 'seat';
  if (body.kind === 'verdict') return !body.seat.startsWith('judge:');
  return WORKER_EVENT_KINDS.has(body.kind);
}

/** Returns the public key of the event's signer. A host's first `host` event contains its own key. */
export const findSignerKey = ({ hosts }: Registry, { node, body }: BlotterEvent): string | undefined =>
  hosts.get(node)?.publicKey ?? (body.kind === 'host' ? body.publicKey : undefined);

/** Returns why the event's signer was not authorized, given the `registry` before the event, or null if it was. */
export function findUnauthorizedEvent(
  registry: Registry,
  { node, body }: BlotterEvent,
  deployment: DeploymentKey,
): string | null {
  if (body.kind === 'host') {
    if (body.publicKey !== (registry.hosts.get(node)?.publicKey ?? body.publicKey))
      return 'changes the key of its host';
    const isDeploymentKey = node === deployment.nodeId && body.publicKey === deployment.publicKey;
    if (body.team !== null && !registry.founder && !isDeploymentKey)
      return "founds the blotter with a key that is not this root's";
    if (body.team !== null && !registry.founder) return null;
  }
  if (body.kind === 'node' && registry.nodes.has(body.nodeId)) return 'enrols a node again';
  return node === registry.founder?.node || isWorkerAuthorized(body) ? null : "is not signed with the deployment's key";
}

/** Returns the id of the node that must have signed the event's block, if the event determines one. */
export function getExpectedBlockAuthor({ node, body }: BlotterEvent): string | undefined {
  if (body.kind === 'offer' || body.kind === 'ruling') return node;
  if (body.kind === 'accept') return body.doer;
  return body.kind === 'verdict' ? body.reviewer : undefined;
}
