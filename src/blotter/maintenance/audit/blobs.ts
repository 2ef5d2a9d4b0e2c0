import { join } from '@prisma/client/runtime/client';
import type { EventBody, StoredHarness } from '../../../domain/events/events.ts';
import { sha256 } from '../../../domain/events/hash-chain.ts';
import type { DatabaseClient } from '../../database/connection.ts';
import { scanBlobs } from '../../database/table-scan.ts';
import type { FaultReporter } from './faults.ts';

const HASHES_PER_READ = 1000;

const listBriefHashes = (reviewers: StoredHarness['reviewers']): string[] =>
  reviewers.flatMap(({ brief }) => brief ?? []);

export function listReferencedBlobs(body: EventBody): string[] {
  if (body.kind === 'review-again') return listBriefHashes(body.reviewers);
  if (body.kind === 'offer') return body.offer.hidden ? [body.offer.hidden.blob] : [];
  if (body.kind === 'booking')
    return [
      body.diff,
      body.hiddenResults ?? null,
      ...body.files.flatMap((file) => [file.stored ? file.hash : null, file.beforeStored ? file.before : null]),
    ].filter((hash) => hash !== null);
  const harness = 'harness' in body && body.harness;
  return harness ? [harness.template, harness.constitution, harness.rubric, ...listBriefHashes(harness.reviewers)] : [];
}

/** Reports missing blobs. `seqByHash` maps each blob hash to the seq of an event that references it. */
export async function checkBlobsExist(
  db: DatabaseClient,
  seqByHash: ReadonlyMap<string, number>,
  reportFault: FaultReporter,
): Promise<void> {
  const hashes = [...seqByHash.keys()];
  for (let start = 0; start < hashes.length; start += HASHES_PER_READ) {
    const missingHashes = new Set(hashes.slice(start, start + HASHES_PER_READ));
    const existingRows = await db.$queryRaw<
      { hash: string }[]
    >`SELECT "hash" FROM "Blob" WHERE "hash" IN (${join([...missingHashes])})`;
    for (const { hash } of existingRows) missingHashes.delete(hash);
    for (const hash of missingHashes)
      reportFault(`event ${seqByHash.get(hash)} references the blob ${hash}, which is missing`);
  }
}

export async function checkBlobHashes(db: DatabaseClient, reportFault: FaultReporter): Promise<void> {
  for await (const blobs of scanBlobs(db)) {
    for (const { hash, content } of blobs)
      if (sha256(content) !== hash) reportFault(`the blob ${hash} does not match its hash`);
  }
}
