import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { createEventLoopYielder } from '../../common/concurrency/event-loop-yielder.ts';
import { type DirectoryNode, fileNodeSchema, statSignatureSchema, type TreeNode } from '../snapshot/directory-scan.ts';

export const storedNodeSchema = z.union([
  fileNodeSchema,
  statSignatureSchema.extend({ kind: z.literal('folder'), listing: z.string() }),
  z.object({ kind: z.literal('ignored') }),
]);
type StoredNode = z.infer<typeof storedNodeSchema>;
const listingSchema = z.array(z.tuple([z.string(), storedNodeSchema]));

/** Persists a scan in a baseline store, one file per directory. A directory that two scans share is written once. */
export function createListingStore() {
  const listingNames = new WeakMap<DirectoryNode, string>();
  const yielder = createEventLoopYielder();

  async function writeNode(
    storeDirectory: string,
    node: TreeNode,
    onWrite: (name: string, bytes: number) => void,
  ): Promise<StoredNode> {
    if (node.kind !== 'folder') return node;
    const { children, ...signature } = node;
    const listing = listingNames.get(node) ?? randomUUID();
    if (!listingNames.has(node)) {
      if (yielder.shouldYield()) await yielder.yieldControl();
      const rows: [string, StoredNode][] = [];
      for (const [name, child] of children)
        rows.push([name, child.kind === 'folder' ? await writeNode(storeDirectory, child, onWrite) : child]);
      const text = JSON.stringify(rows);
      fs.writeFileSync(join(storeDirectory, listing), text);
      onWrite(listing, text.length);
      listingNames.set(node, listing);
    }
    return { ...signature, listing };
  }

  /** Reads from `storeDirectory` only the directories that `cachedNode` does not already contain. */
  async function readNode(
    storeDirectory: string,
    storedNode: StoredNode | null,
    cachedNode: TreeNode | undefined,
  ): Promise<DirectoryNode | null> {
    if (storedNode?.kind !== 'folder') return null;
    const { listing, ...signature } = storedNode;
    const cachedDirectory = cachedNode?.kind === 'folder' ? cachedNode : undefined;
    if (cachedDirectory && listingNames.get(cachedDirectory) === listing) return cachedDirectory;
    if (yielder.shouldYield()) await yielder.yieldControl();
    const children = new Map<string, TreeNode>();
    for (const [name, row] of listingSchema.parse(JSON.parse(fs.readFileSync(join(storeDirectory, listing), 'utf8')))) {
      const child =
        row.kind === 'folder' ? await readNode(storeDirectory, row, cachedDirectory?.children.get(name)) : row;
      if (child) children.set(name, child);
    }
    const directoryNode = { ...signature, children };
    listingNames.set(directoryNode, listing);
    return directoryNode;
  }

  return { writeNode, readNode, getListingName: (directoryNode: DirectoryNode) => listingNames.get(directoryNode) };
}
