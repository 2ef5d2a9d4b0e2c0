import fs from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { cloneFile, lstatWithin } from '../filesystem/file-operations.ts';
import { encodeBytes } from '../filesystem/path-encoding.ts';
import { createFileNode } from './snapshot/directory-scan.ts';
import { type FileVersion, readVersionContent } from './snapshot/snapshot.ts';

export const fileStateSchema = z.object({ mode: z.number(), hash: z.string().nullable() }).nullable();
/** Null where there is no file. */
export type FileState = z.infer<typeof fileStateSchema>;

export async function readVersionAt(root: string, path: string): Promise<FileVersion | null> {
  const source = join(root, path);
  const node = await createFileNode(source, lstatWithin(root, path));
  return node && { node, source };
}

export async function getFileState(version: FileVersion | null): Promise<FileState> {
  return version && { mode: version.node.mode, hash: (await readVersionContent(version))?.hash ?? null };
}

export const readFileState = async (root: string, path: string): Promise<FileState> =>
  getFileState(await readVersionAt(root, path));

/** An unreadable file is in no known state. */
export const isSameState = (left: FileState, right: FileState): boolean =>
  left?.mode === right?.mode && left?.hash === right?.hash && left?.hash !== null;

/** Creates `target`, which must not exist, with the content and mode of `version`. */
export async function writeVersion(target: string, { node, source }: FileVersion): Promise<void> {
  if (node.kind === 'link') return fs.symlinkSync(encodeBytes(node.target), encodeBytes(target));
  if (source === null) throw new Error(`no content was saved for ${target}`);
  await cloneFile(source, target, node.size);
  fs.chmodSync(encodeBytes(target), node.mode);
}
