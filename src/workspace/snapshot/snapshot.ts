import { isUtf8 } from 'node:buffer';
import { realpathSync } from 'node:fs';
import { join, normalize, relative } from 'node:path';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import type { Redactor } from '../../common/redaction.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import type { SnapshotFile } from '../../domain/mission/snapshot-file.ts';
import { isSafeRelativePath, readFileWithHash, tryFileOperation } from '../../filesystem/file-operations.ts';
import { encodeBytes, formatBytes } from '../../filesystem/path-encoding.ts';
import { findConfidentialPaths } from './confidential-files.ts';
import { createDiffBuilder } from './diff-builder.ts';
import type { FileNode } from './directory-scan.ts';
import { GIT_MODES } from './patch.ts';

const MAX_FILE_BYTES = 10 * 1024 * 1024;
const MAX_BOOKING_BYTES = 256 * 1024 * 1024;

/** A file's metadata at one point in time, and the path of that content, or null if it was not saved. */
export type FileVersion = { node: FileNode; source: string | null };
/** A file that may have changed. Its two versions are the same object if it is known that it has not. */
export type ChangeCandidate = {
  path: string;
  before: FileVersion | null;
  after: FileVersion | null;
  wasIgnored?: boolean;
  /** Set where the path alone does not show that the content is the user's private data. */
  isConfidential?: boolean;
};
export type TrackedPaths = {
  /** Booked even if unchanged or ignored by git. */
  checked: readonly string[];
  /** Globs. A change to a matching file is booked even if git ignores the file. */
  protect?: readonly string[];
};
export type CollectOptions = TrackedPaths & {
  /** The message of a worktree's commit. It must have the mission's trailer. */
  commitMessage?: string;
  addedByEarlierTries?: readonly string[];
  storeBlob: (hash: string, content: Uint8Array) => Promise<void>;
};

/** The paths that checks name, and the files inside `directory` that their links lead to. */
export function resolveCheckedPaths(directory: string, checked: readonly string[]): string[] {
  const paths = checked.flatMap((path) => [
    normalize(path),
    tryFileOperation(() => relative(realpathSync.native(directory), realpathSync.native(join(directory, path)))) ?? '',
  ]);
  return [...new Set(paths.filter(isSafeRelativePath))];
}

export async function readVersionContent({
  node,
  source,
}: FileVersion): Promise<{ hash: string; content: Buffer | null } | null> {
  if (node.kind === 'link') {
    const content = Buffer.from(encodeBytes(node.target));
    return { hash: sha256(content), content };
  }
  if (source !== null) return readFileWithHash(source, MAX_FILE_BYTES);
  return node.hash ? { hash: node.hash, content: null } : null;
}

function getFileType(node: FileNode): SnapshotFile['type'] {
  if (node.kind === 'link') return 'symlink';
  return node.mode & 0o100 ? 'executable' : 'file';
}

function redactContent(content: Buffer, redact: Redactor): Buffer {
  // Latin-1 maps every byte to itself, so a secret is also found in a file that is not UTF-8.
  const encoding = isUtf8(content) ? 'utf8' : 'latin1';
  return Buffer.from(redact(content.toString(encoding)), encoding);
}

async function readVersion(version: FileVersion | null, redact: Redactor, isConfidential: boolean) {
  if (!version) return null;
  const raw = await readVersionContent(version);
  const rawHash = raw?.hash ?? null;
  const content = raw?.content && !isConfidential ? redactContent(raw.content, redact) : null;
  const bookedHash = content ? sha256(content) : rawHash;
  return { node: version.node, rawHash, bookedHash, content, gitMode: GIT_MODES[getFileType(version.node)] };
}
type VersionContent = Awaited<ReturnType<typeof readVersion>>;

function classifyChange(before: VersionContent, after: VersionContent): SnapshotFile['change'] {
  if (!before) return 'added';
  if (!after) return 'deleted';
  const hasSameContent =
    after.rawHash === null ? before.node.mtimeMs === after.node.mtimeMs : before.rawHash === after.rawHash;
  return hasSameContent && before.node.mode === after.node.mode ? 'unchanged' : 'modified';
}

/** Returns a function that stores a version's content within `MAX_BOOKING_BYTES`, and returns whether it is stored. */
function createContentStore(storeBlob: CollectOptions['storeBlob']) {
  const storedHashes = new Set<string>();
  let storedBytes = 0;
  return async (version: VersionContent): Promise<boolean> => {
    if (!version?.content || !version.bookedHash) return false;
    if (storedHashes.has(version.bookedHash)) return true;
    if (storedBytes + version.content.length > MAX_BOOKING_BYTES) return false;
    await storeBlob(version.bookedHash, version.content);
    storedHashes.add(version.bookedHash);
    storedBytes += version.content.length;
    return true;
  };
}

/**
 * Books the candidates that changed or that a check names. `changed` has the unredacted hash of each that changed.
 * `workspace` is the user's own directory, whose repository says which files are confidential.
 */
export async function takeSnapshot(
  workspace: string,
  candidates: readonly ChangeCandidate[],
  options: CollectOptions,
  redact: Redactor,
) {
  const yielder = createEventLoopYielder();
  const checkedPaths = new Set(options.checked);
  const diff = createDiffBuilder();
  const confidentialPaths = await findConfidentialPaths(workspace, candidates, new Set(options.addedByEarlierTries));
  const storeContent = createContentStore(options.storeBlob);
  const files: SnapshotFile[] = [];
  const changed: (ChangeCandidate & { rawHash: string | null })[] = [];
  // The checked files come first, so that they are the last to exceed `MAX_BOOKING_BYTES`.
  const compareCheckedFirst = (left: ChangeCandidate, right: ChangeCandidate) =>
    Number(checkedPaths.has(right.path)) - Number(checkedPaths.has(left.path)) || comparePaths(left, right);
  for (const candidate of candidates.toSorted(compareCheckedFirst)) {
    if (yielder.shouldYield()) await yielder.yieldControl();
    const isConfidential = confidentialPaths.has(candidate.path);
    const after = await readVersion(candidate.after, redact, isConfidential);
    const before =
      candidate.before === candidate.after ? after : await readVersion(candidate.before, redact, isConfidential);
    const path = redact(formatBytes(candidate.path));
    const change = classifyChange(before, after);
    const node = (after ?? before)?.node;
    if (!node || (change === 'unchanged' && !checkedPaths.has(candidate.path))) continue;
    files.push({
      path,
      change,
      type: getFileType(node),
      hash: after?.bookedHash ?? null,
      before: before?.bookedHash ?? null,
      bytes: after?.content?.length ?? after?.node.size ?? 0,
      stored: await storeContent(after),
      ...((await storeContent(before)) && { beforeStored: true }),
      ...(isConfidential && { confidential: true }),
    });
    if (change === 'unchanged') continue;
    changed.push({ ...candidate, rawHash: after?.rawHash ?? null });
    diff.addFile(path, before, after);
  }
  return { files: files.sort(comparePaths), diff: diff.getText(), changed };
}

const comparePaths = (left: { path: string }, right: { path: string }): number => (left.path < right.path ? -1 : 1);
