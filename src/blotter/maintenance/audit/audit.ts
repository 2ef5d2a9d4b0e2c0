import { ServiceError } from '../../../common/errors.ts';
import { formatPageId } from '../../../domain/events/events.ts';
import { formatEventSigningText } from '../../../domain/events/hash-chain.ts';
import type { DatabaseClient, DatabaseProvider } from '../../database/connection.ts';
import { findChainHead } from '../maintenance-transaction.ts';
import { hasCurrentProjections } from '../projection-version.ts';
import { checkBlobHashes } from './blobs.ts';
import { type AuditContext, checkChain } from './chain.ts';
import { createFaultCollector } from './faults.ts';
import { checkMissions } from './missions.ts';
import { createSignatureVerifier } from './signatures.ts';
import { checkTriggers } from './triggers.ts';

export type AuditResult = {
  intact: boolean;
  events: number;
  missions: number;
  pages: number;
  faults: string[];
  /** False if the projections are of an older version, which the next start rebuilds. */
  projectionsChecked: boolean;
};
type AuditCheckpoint = { seq: number; hash: string; signature: string };
type AuditOptions = Pick<AuditContext, 'deployment' | 'getSigningPayload'> & { checkpoint?: AuditCheckpoint };

export function parseCheckpoint(text: string): AuditCheckpoint {
  const [, seq, hash, signature] = /^"?(\d{1,9})\.([0-9a-f]{64})\.([\w-]{86})"?$/.exec(text.trim()) ?? [];
  if (seq && hash && signature) return { seq: Number(seq), hash, signature };
  const hint = 'Pass the complete `checkpoint` field of a page.';
  throw new ServiceError(
    'invalid',
    'bad-checkpoint',
    'The value is not a checkpoint: expected <seq>.<hash>.<signature>.',
    hint,
  );
}

/** Runs every integrity check without writing. `db` must be a transaction, so that all checks see one snapshot. */
export async function auditBlotter(
  db: DatabaseClient,
  provider: DatabaseProvider,
  { checkpoint, ...options }: AuditOptions,
): Promise<AuditResult> {
  const { reportFault, listFaults } = createFaultCollector();
  const context = { ...options, reportFault, verifySignature: createSignatureVerifier() };
  if (checkpoint) await checkCheckpoint(db, provider, checkpoint, context);
  await checkTriggers(db, provider, reportFault);
  const chain = await checkChain(db, context);
  await checkBlobHashes(db, reportFault);
  const projectionsChecked = await hasCurrentProjections(db, provider);
  const missionCount = await checkMissions(db, chain, reportFault, { checkProjections: projectionsChecked });
  const faults = listFaults();
  return {
    intact: faults.length === 0,
    events: chain.events,
    missions: missionCount,
    pages: chain.pages.length,
    faults,
    projectionsChecked,
  };
}

async function checkCheckpoint(
  db: DatabaseClient,
  provider: DatabaseProvider,
  checkpoint: AuditCheckpoint,
  { deployment, verifySignature, reportFault }: AuditContext,
) {
  const { seq, hash, signature } = checkpoint;
  if (!(await verifySignature(deployment.publicKey, formatEventSigningText(hash), signature)))
    return reportFault("the checkpoint is not signed with this root's key");
  const event = await findChainHead(db, provider, seq);
  if (!event) reportFault(`the blotter is truncated: the checkpoint's ${formatPageId(seq)} is missing`);
  else if (event.hash !== hash)
    reportFault(`the blotter is truncated or rewritten: the hash of event ${seq} differs from the checkpoint's`);
}
