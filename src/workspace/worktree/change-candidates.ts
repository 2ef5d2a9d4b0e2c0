import { constants } from 'node:fs';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { type Checkout, exportFiles, GITLINK_MODE, type TreeChange } from '../../git/checkout.ts';
import { findMissingObjects } from '../../git/objects.ts';
import { readVersionAt } from '../file-state.ts';
import type { ChangeCandidate, FileVersion } from '../snapshot/snapshot.ts';

/** The version of a file whose blob a partial clone lacks. It is booked like an unreadable file. */
function createUnknownVersion(gitMode: string): FileVersion {
  const mode = constants.S_IFREG | (Number.parseInt(gitMode, 8) & 0o777);
  return { node: { kind: 'file', mode, size: 0, ino: 0, mtimeMs: 0, ctimeMs: 0, copy: null }, source: null };
}

/** The base's version of each changed file is checked out, so that both sides have the same line endings. */
export async function buildCandidates(
  checkout: Checkout,
  base: string,
  changes: readonly TreeChange[],
  checked: readonly string[],
): Promise<ChangeCandidate[]> {
  const oldFiles = changes.filter(({ status, oldMode }) => status !== 'A' && oldMode !== GITLINK_MODE);
  const missingHashes = await findMissingObjects(
    checkout.git,
    oldFiles.map(({ oldHash }) => oldHash),
  );
  const readablePaths = oldFiles.flatMap(({ path, oldHash }) => (missingHashes.has(oldHash) ? [] : path));
  const baseDirectory = await exportFiles(checkout, base, readablePaths);
  const candidates = new Map<string, ChangeCandidate>();
  const yielder = createEventLoopYielder();
  for (const { path, status, oldMode, oldHash } of changes) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    candidates.set(path, {
      path,
      before: missingHashes.has(oldHash) ? createUnknownVersion(oldMode) : await readVersionAt(baseDirectory, path),
      after: status === 'D' ? null : await readVersionAt(checkout.workTree, path),
    });
  }
  for (const path of checked.filter((path) => !candidates.has(path))) {
    const version = await readVersionAt(checkout.workTree, path);
    candidates.set(path, { path, before: version, after: version });
  }
  return [...candidates.values()];
}
