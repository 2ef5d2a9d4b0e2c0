import type { Stats } from 'node:fs';
import { join } from 'node:path';
import { tryLstat } from '../../filesystem/file-operations.ts';
import type { DirectoryNode } from '../snapshot/directory-scan.ts';

const MAX_FILES = 100;
const MAX_FILE_BYTES = 256 * 1024;

/**
 * Lists the small ignored files outside ignored directories, such as `.env`, of which git has no copy. The traversal is
 * breadth-first, so that build outputs beside the sources do not exhaust `MAX_FILES` first.
 */
export function listSmallIgnoredFiles(directory: string, root: DirectoryNode): { path: string; stats: Stats }[] {
  const files = [];
  const queue = [{ prefix: '', directoryNode: root }];
  for (const { prefix, directoryNode } of queue) {
    for (const [name, node] of directoryNode.children) {
      if (node.kind === 'folder') queue.push({ prefix: `${prefix}${name}/`, directoryNode: node });
      if (node.kind !== 'ignored' || name === '.git') continue;
      const stats = tryLstat(join(directory, prefix, name));
      if (stats?.isFile() && stats.size <= MAX_FILE_BYTES) files.push({ path: prefix + name, stats });
      if (files.length === MAX_FILES) return files;
    }
  }
  return files;
}
