import { z } from 'zod';

/** One file of a booking's snapshot, by its path relative to the workspace. */
export const snapshotFileSchema = z.object({
  path: z.string(),
  /** `unchanged` is a file that only a check names. */
  change: z.enum(['added', 'modified', 'deleted', 'unchanged']),
  type: z.enum(['file', 'executable', 'symlink']),
  /** SHA-256 of the content as booked (a symlink's content is its target); null once deleted. */
  hash: z.string().nullable(),
  /** SHA-256 of the content before the mission; null for an added file. */
  before: z.string().nullable(),
  bytes: z.number(),
  /** False where only the hash is kept. */
  stored: z.boolean(),
  /** True where the content that `before` names is stored too. */
  beforeStored: z.boolean().optional(),
  /** True for a file that may hold secrets, of which only the hashes are booked. */
  confidential: z.boolean().optional(),
});
export type SnapshotFile = z.infer<typeof snapshotFileSchema>;

/** The files of a chain of tries, oldest first, as one change: each from its first `before` to its last content. */
export function combineTrySnapshots(tries: readonly (readonly SnapshotFile[])[]): SnapshotFile[] {
  const filesByPath = new Map<string, SnapshotFile>();
  for (const file of tries.flat()) {
    const earlierFile = filesByPath.get(file.path);
    if (!earlierFile || earlierFile.change === 'unchanged') filesByPath.set(file.path, file);
    else if (file.change !== 'unchanged') {
      const changeIfPresent = earlierFile.before === null && earlierFile.change !== 'modified' ? 'added' : 'modified';
      const change = file.change === 'deleted' ? 'deleted' : changeIfPresent;
      filesByPath.set(file.path, {
        ...file,
        change,
        before: earlierFile.before,
        beforeStored: earlierFile.beforeStored,
      });
    }
  }
  return [...filesByPath.values()];
}
