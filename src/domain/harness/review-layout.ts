import type { SnapshotFile } from '../mission/snapshot-file.ts';
import { computeShortHash } from './harness.ts';

/** One file of a reviewer's copy. If `blobHash` is null, `note` replaces the content. */
export type ReviewEntry = { path: string; type: SnapshotFile['type']; blobHash: string | null; note: string };

/** The directory for entries that have no workspace path. Its name hashes `files`, so no doer's file can be in it. */
export const getReviewDirectory = (files: readonly SnapshotFile[]): string =>
  `.xmesh-${computeShortHash(JSON.stringify(files))}`;

export const PARENT_DIRECTORY_NAME = '__parent__';

const escapeParents = (path: string): string => path.replace(/(?<=^|\/)\.\.(?=\/)/g, PARENT_DIRECTORY_NAME);

/** Lists each file's booked content at its own path, and its previous content under the review directory. */
export function listReviewEntries(files: readonly SnapshotFile[]): ReviewEntry[] {
  const directory = getReviewDirectory(files);
  return files.flatMap(({ path, change, type, hash, before, bytes, stored, beforeStored, confidential }) => {
    const describeMissing = (missingHash: string | null) =>
      `[${confidential ? 'confidential' : 'not kept'}: ${missingHash ? `SHA-256 ${missingHash}` : 'unreadable'}`;
    const entries: ReviewEntry[] = [];
    if (change !== 'deleted') {
      entries.push({
        path: path.startsWith('../') ? `${directory}/after/${escapeParents(path)}` : path,
        type,
        blobHash: stored ? hash : null,
        note: `${describeMissing(hash)}, ${bytes} bytes]\n`,
      });
    }
    if (change !== 'unchanged' && before !== null) {
      entries.push({
        path: `${directory}/before/${escapeParents(path)}`,
        type: 'file',
        blobHash: beforeStored ? before : null,
        note: `${describeMissing(before)}]\n`,
      });
    }
    return entries;
  });
}
