import { getErrorMessage } from '../../../common/errors.ts';
import type { Block } from '../../../domain/events/block-schema.ts';
import { type BlotterEvent, type EventBody, eventSchema } from '../../../domain/events/events.ts';
import { computeEventHash, formatEventSigningText, GENESIS_HASH } from '../../../domain/events/hash-chain.ts';
import { applyRegistryEvent, EMPTY_REGISTRY, type Registry } from '../../../domain/events/registry.ts';
import type { DatabaseClient } from '../../database/connection.ts';
import { scanTable } from '../../database/table-scan.ts';
import type { Event as EventRow } from '../../generated/sqlite/client.ts';
import { type DeploymentKey, findSignerKey, findUnauthorizedEvent, getExpectedBlockAuthor } from './authorship.ts';
import { checkBlobsExist, listReferencedBlobs } from './blobs.ts';
import type { FaultReporter } from './faults.ts';
import { checkPage } from './pages.ts';
import type { SignatureVerifier } from './signatures.ts';

export type AuditContext = {
  deployment: DeploymentKey;
  /** Returns the payload that a memory block's author signed. Throws if the block's own hashes are invalid. */
  getSigningPayload(block: Block): string | Uint8Array;
  verifySignature: SignatureVerifier;
  reportFault: FaultReporter;
};

/** Checks every event in seq order. Returns the counts and page seqs that `checkMissions` needs. */
export async function checkChain(db: DatabaseClient, context: AuditContext) {
  const { reportFault } = context;
  const summary = { events: 0, missionEvents: 0, pages: [] as number[] };
  let previous = { seq: 0, hash: GENESIS_HASH };
  let registry = EMPTY_REGISTRY;
  let pendingSignatureChecks: Promise<unknown> = Promise.resolve();

  for await (const rows of scanTable<EventRow>(db, { table: 'Event', key: ['seq'] })) {
    const signatureChecks: Promise<void>[] = [];
    const seqByBlobHash = new Map<string, number>();
    for (const row of rows) {
      if (row.seq !== previous.seq + 1)
        reportFault(`the chain has a gap: event ${row.seq} follows event ${previous.seq}`);
      else if (row.hash !== computeEventHash(previous.hash, row))
        reportFault(`event ${row.seq} does not match its hash`);
      previous = row;
      summary.events += 1;
      if (row.mission !== null) summary.missionEvents += 1;

      const body = parseEventBody(row, reportFault);
      if (!body) continue;
      const event = { ...row, body };
      const authorizationFault = findUnauthorizedEvent(registry, event, context.deployment);
      if (authorizationFault) reportFault(`event ${row.seq} (${body.kind}) ${authorizationFault}`);
      signatureChecks.push(
        checkEventSignature(registry, event, context),
        checkBlockSignature(registry, event, context),
      );
      if (row.mission === null) registry = applyRegistryEvent(registry, event);
      for (const hash of listReferencedBlobs(body)) seqByBlobHash.set(hash, row.seq);
      if (body.kind !== 'page') continue;
      summary.pages.push(row.seq);
      await checkPage(db, row.seq, body, reportFault);
    }
    await checkBlobsExist(db, seqByBlobHash, reportFault);
    // The thread pool verifies one batch's signatures while the next batch is read.
    await pendingSignatureChecks;
    pendingSignatureChecks = Promise.all(signatureChecks);
  }
  await pendingSignatureChecks;
  if (!registry.founder) reportFault('the blotter has no founding host event');
  return summary;
}

function parseEventBody({ seq, kind, mission, body }: EventRow, reportFault: FaultReporter): EventBody | null {
  try {
    const { data, error } = eventSchema.safeParse(JSON.parse(body));
    if (!data) throw new Error(`${error.issues[0]?.path.join('.')}: ${error.issues[0]?.message}`);
    if (data.kind !== kind) throw new Error(`column kind is ${kind}, but body.kind is ${data.kind}`);
    if (kind === 'offer' && mission === null) throw new Error('column mission is null in an offer');
    return data;
  } catch (error) {
    reportFault(`event ${seq} is malformed: ${getErrorMessage(error)}`);
    return null;
  }
}

async function checkEventSignature(
  registry: Registry,
  event: BlotterEvent & Pick<EventRow, 'hash' | 'signature'>,
  { verifySignature, reportFault }: AuditContext,
): Promise<void> {
  const { seq, node, hash, signature } = event;
  const key = findSignerKey(registry, event);
  if (!key) reportFault(`event ${seq} is signed by ${node}, which is not a registered host`);
  else if (!(await verifySignature(key, formatEventSigningText(hash), signature)))
    reportFault(`event ${seq} has a bad signature`);
}

async function checkBlockSignature({ nodes }: Registry, event: BlotterEvent, context: AuditContext): Promise<void> {
  const { seq, body } = event;
  if (!('block' in body) || !body.block) return;
  const { createdByNodeId: author, sig: signature } = body.block.metadata;
  const key = author === (getExpectedBlockAuthor(event) ?? author) && nodes.get(author)?.publicKey;
  try {
    if (key && (await context.verifySignature(key, context.getSigningPayload(body.block), signature))) return;
    context.reportFault(`the block in event ${seq} is not signed by the node expected as its author`);
  } catch (error) {
    context.reportFault(`event ${seq}: ${getErrorMessage(error)}`);
  }
}
