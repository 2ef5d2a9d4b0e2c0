import { z } from 'zod';
import { getErrorMessage } from '../../common/errors.ts';
import type { ServiceLogger } from '../../common/logger.ts';
import type { Block } from '../../domain/events/block-schema.ts';
import type { Identity } from '../blocks/identity.ts';
import { verifyBlock } from '../blocks/mission-blocks.ts';
import type { Encoder } from '../encoding/encoder.ts';
import { type AdmissionPolicy, BASELINE_POLICY, type CategoryVectors, evaluateAdmission } from './admission.ts';
import { type NodeStore, openNodeStore, type StoreEntry } from './node-store.ts';
import { CONTENT_WEIGHTS, createRemix, encodeContent, getCategoryTexts } from './remix.ts';

const ROLE_NODE_POLICY: AdmissionPolicy = { ...BASELINE_POLICY, weights: CONTENT_WEIGHTS };
const MAX_ANCHORS = 16;
const MAX_STORED_BLOCKS = 2000;
const MAX_QUEUED_BLOCKS = 512;
const BATCH_SIZE = 16;
const BATCH_DELAY_MS = 200;

const blockSummarySchema = z.object({ at: z.number(), texts: z.record(z.string(), z.string()) });
type BlockSummary = z.infer<typeof blockSummarySchema>;
type ReceivedBlock = { block: Block; senderKey: string };

/** The mesh node of the operator, a doer or a reviewer. It evaluates received blocks asynchronously, in batches. */
export class RoleNode {
  readonly #queue: ReceivedBlock[] = [];
  #anchors: { at: number; vectors: CategoryVectors }[] = [];
  #store: NodeStore<BlockSummary> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #droppedCount = 0;
  #isClosed = false;

  constructor(
    readonly identity: Identity,
    private readonly options: { nodeDirectory: string; encoder: Encoder; log: ServiceLogger },
  ) {}

  receive(block: Block, senderKey: string): void {
    if (this.#isClosed) return;
    if (this.#queue.length < MAX_QUEUED_BLOCKS) this.#queue.push({ block, senderKey });
    else this.#droppedCount += 1;
    this.#scheduleBatch(BATCH_DELAY_MS);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    if (this.#queue.length > 0) this.#processBatch(this.#queue.splice(0));
    this.#store?.close();
  }

  #scheduleBatch(delayMs: number): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#processBatch(this.#queue.splice(0, BATCH_SIZE));
      if (this.#queue.length > 0) this.#scheduleBatch(0);
    }, delayMs).unref();
  }

  #processBatch(batch: readonly ReceivedBlock[]): void {
    const { log } = this.options;
    const node = this.identity.name;
    if (this.#droppedCount > 0)
      log.warn({ node, dropped: this.#droppedCount }, 'A node was sent more blocks than it can queue');
    this.#droppedCount = 0;
    try {
      this.#store ??= this.#openStoreAndLoadAnchors();
      const admitted = batch.flatMap((received) => this.#admitDelivery(received) ?? []);
      if (admitted.length === 0) return;
      this.#store.write(admitted);
      this.#store.keepNewest(MAX_STORED_BLOCKS);
    } catch (error) {
      log.error(
        { node, nodeDirectory: this.options.nodeDirectory, reason: getErrorMessage(error) },
        'A node cannot use its store',
      );
    }
  }

  #openStoreAndLoadAnchors(): NodeStore<BlockSummary> {
    const { nodeDirectory, encoder } = this.options;
    const store = openNodeStore(nodeDirectory, { note: blockSummarySchema, synced: false });
    this.#anchors = store
      .listNewest(MAX_ANCHORS)
      .map(({ at, texts }) => ({ at, vectors: encodeContent(texts, encoder) }));
    return store;
  }

  #verifyDelivery({ block, senderKey }: ReceivedBlock): Block | null {
    try {
      return verifyBlock(block, senderKey);
    } catch (error) {
      this.options.log.warn(
        { node: this.identity.name, reason: getErrorMessage(error) },
        'A node refused a malformed block',
      );
      return null;
    }
  }

  #admitDelivery(received: ReceivedBlock): StoreEntry<BlockSummary> | null {
    const block = this.#verifyDelivery(received);
    if (!block) return null;
    const now = Date.now();
    const texts = getCategoryTexts(block);
    const vectors = encodeContent(texts, this.options.encoder);
    const anchors = this.#anchors.map((anchor) => ({ vectors: anchor.vectors, ageMs: now - anchor.at }));
    const { decision } = evaluateAdmission(
      { vectors, ageMs: now - block.metadata.createdTimestamp },
      anchors,
      ROLE_NODE_POLICY,
    );
    if (decision === 'redundant' || decision === 'rejected') return null;
    this.#anchors = [{ at: now, vectors }, ...this.#anchors].slice(0, MAX_ANCHORS);
    const remix = createRemix(this.identity, block, {}, this.options.encoder);
    return { id: block.metadata.key, note: { at: now, texts }, block: remix };
  }
}
