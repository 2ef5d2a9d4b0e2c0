import type { HostContext } from '../../commands/context.ts';
import type { BlotterEvent } from '../../domain/events/events.ts';

const RECIPIENT_BY_EVENT_KIND: Partial<Record<BlotterEvent['body']['kind'], string>> = {
  offer: 'doer',
  booking: 'critic',
  verdict: 'operator',
  ruling: 'doer',
};

/** Delivers the event's block to the recipient node for its kind. That node decides whether to store it. */
export function deliverBlock({ blotter, mesh }: HostContext, { body }: BlotterEvent): void {
  const recipient = RECIPIENT_BY_EVENT_KIND[body.kind];
  if (!recipient || !('block' in body) || !body.block) return;
  const author = blotter.activeState.registry.nodes.get(body.block.metadata.createdByNodeId);
  if (author) mesh.getNode(recipient).receive(body.block, author.publicKey);
}
