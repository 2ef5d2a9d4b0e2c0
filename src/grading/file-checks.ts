import { isAscii } from 'node:buffer';
import { constants } from 'node:fs';
import { type FileHandle, open, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isPathWithin } from '../common/paths/containment.ts';
import { type Check, type GradedCheck, isSubstantive, toUngradedCheck } from '../domain/criteria/criteria.ts';
import { createStatusScanner, isDocument, type StatusScanner } from '../domain/criteria/document-status.ts';
import { createNeedleCounter, type NeedleCounter, readChunks } from './needle-search.ts';

export type FileCheck = Exclude<Check, { kind: 'run' }>;
/** `directory` is a real path, and `name` is relative to it. */
type CheckTarget = { directory: string; name: string; signal?: AbortSignal };
type FileScanResult = { error: string } | { error: null; unfinishedReason: string | null };

const getErrorCode = (error: unknown): unknown => (error instanceof Error && 'code' in error ? error.code : error);

/** Tries each Unicode normalization form of `name`: Linux distinguishes them, although they look identical. */
async function resolveTargetPath({ directory, name }: CheckTarget): Promise<string | null> {
  for (const normalizedName of new Set([name, name.normalize('NFC'), name.normalize('NFD')])) {
    try {
      return await realpath(join(directory, normalizedName));
    } catch (error) {
      if (getErrorCode(error) !== 'ENOENT' && getErrorCode(error) !== 'ENOTDIR') throw error;
    }
  }
  return null;
}

/** Searches for all needles and the status line in one pass. Stops as soon as no further input can change a result. */
async function scanContent(
  file: FileHandle,
  size: number,
  target: CheckTarget,
  counters: NeedleCounter[],
  needsStatusLine: boolean,
) {
  let findStatus: StatusScanner | null | undefined;
  let status: string | null = null;
  for await (const chunk of readChunks(file.fd, size)) {
    target.signal?.throwIfAborted();
    if (findStatus === undefined) {
      const isStatusRelevant = needsStatusLine && isDocument(target.name, chunk.toString('latin1', 0, 2));
      findStatus = isStatusRelevant ? createStatusScanner(target.name) : null;
    }
    status ??= findStatus?.(chunk) ?? null;
    let text: string | undefined;
    const getText = () => {
      text ??= isAscii(chunk) ? chunk.toString('latin1') : chunk.toString().normalize();
      return text;
    };
    for (const counter of counters) counter.push(chunk, getText);
    if ((findStatus === null || status !== null) && counters.every((counter) => counter.isDone())) break;
  }
  return status;
}

/** No UTF-8 needle occurs in such a file, so `not-contains` would pass whatever it holds. */
async function hasUtf16ByteOrderMark(file: FileHandle): Promise<boolean> {
  const { buffer } = await file.read(Buffer.alloc(2), 0, 2, 0);
  return ['fffe', 'feff'].includes(buffer.toString('hex'));
}

async function scanTarget(
  target: CheckTarget,
  counters: NeedleCounter[],
  needsStatusLine: boolean,
): Promise<FileScanResult> {
  const { directory, name } = target;
  let file: FileHandle | undefined;
  try {
    const path = await resolveTargetPath(target);
    if (path === null) return { error: `${name} does not exist` };
    if (!isPathWithin(directory, path)) return { error: `${name} is a symlink that leads outside the workspace` };
    const stats = await stat(path);
    if (!stats.isFile()) return { error: `${name} is ${stats.isDirectory() ? 'a directory' : 'not a regular file'}` };
    if (counters.length === 0 && !needsStatusLine) return { error: null, unfinishedReason: null };
    // The flags guard against a link or a FIFO that has replaced the file since the `stat`.
    file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    if (counters.length > 0 && (await hasUtf16ByteOrderMark(file)))
      return { error: `${name} is UTF-16, and checks read UTF-8` };
    const status = await scanContent(file, stats.size, target, counters, needsStatusLine);
    return { error: null, unfinishedReason: status && `${name} is unfinished: its status line reads "${status}"` };
  } catch (error) {
    target.signal?.throwIfAborted();
    return { error: `${name} cannot be read (${getErrorCode(error)})` };
  } finally {
    await file?.close();
  }
}

/** The reason why the document fails the unfinished rule, or null if it passes. */
export async function findUnfinishedReason(target: CheckTarget): Promise<string | null> {
  const scanResult = await scanTarget(target, [], true);
  return scanResult.error === null ? scanResult.unfinishedReason : null;
}

function getCountFailureReason(check: FileCheck, name: string, matchCount: number): string | null {
  switch (check.kind) {
    case 'file':
      return null;
    case 'contains':
      return matchCount > 0 ? null : `${name} does not contain the needle`;
    case 'not-contains':
      return matchCount === 0 ? null : `${name} contains the needle`;
    case 'contains-at-least':
      return matchCount >= check.count ? null : `${name} contains the needle ${matchCount} time(s), not ${check.count}`;
  }
}

/** Grades the checks against one file, reading it once. */
export async function gradeFile(checks: readonly FileCheck[], target: CheckTarget): Promise<Map<Check, GradedCheck>> {
  const counters = new Map<Check, NeedleCounter>();
  for (const check of checks) {
    if (check.kind !== 'file')
      counters.set(check, createNeedleCounter(check.needle, 'count' in check ? check.count : 1));
  }
  const scanResult = await scanTarget(target, [...counters.values()], checks.some(isSubstantive));
  const getFailureReason = (check: FileCheck) => {
    if (scanResult.error !== null) return scanResult.error;
    if (scanResult.unfinishedReason !== null && isSubstantive(check)) return scanResult.unfinishedReason;
    return getCountFailureReason(check, target.name, counters.get(check)?.getCount() ?? 0);
  };
  return new Map(
    checks.map((check) => {
      const reason = getFailureReason(check);
      return [check, { ...toUngradedCheck(check), passed: reason === null, reason }];
    }),
  );
}
